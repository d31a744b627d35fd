"""What all sources of rows share: tables with a header, and records with named values."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from redraft.batch.columns import InputColumns
from redraft.errors import InputError

MAX_HEADER_LINE = 30


@dataclass
class InputRow:
    label: str
    """Names the row in an error message, such as `Line 3`."""
    cells: dict[str, Any]
    """By column, as the output repeats them."""
    inputs: dict[str, str] = field(default_factory=dict)
    problem: str = ""


class RowSource(ABC):
    """`columns` is complete once the rows have been read."""

    delimiter = ","
    byte_order_mark = ""
    sheet = ""
    sheet_names: Sequence[str] = ()

    def __init__(self, name: str, input_columns: InputColumns) -> None:
        self.name, self.input_columns = name, input_columns
        self.columns: dict[str, str] = {}
        """Maps each column's unique name to its heading in the source."""

    @abstractmethod
    def read_rows(self) -> Iterator[InputRow]:
        """Raises InputError, without the source's name, if it is invalid. An invalid row has a `problem`."""

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Adds the source's name to the errors of `read_rows`."""
        try:
            yield
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror or error}. Check the path.") from None
        except InputError as error:
            raise InputError(f"{self.name} {error}") from None

    def rank_header(self, cells: Sequence[str], line: int) -> tuple[int, int, int]:
        """The header is the line that names the most inputs. A title may stand above it."""
        match_count, width = self.input_columns.count_matches(cells), sum(bool(cell.strip()) for cell in cells)
        # Where no line names an input, the message should list the first that looks like a header.
        return match_count, width if match_count else min(width, 2), -line

    def read_table(self, header: list[str], records: Iterable[tuple[str, list[str]]]) -> Iterator[InputRow]:
        """`records` has each row's label and cells."""
        indexes, width = self.input_columns.match_columns(header), len(header)
        for index, heading in enumerate(header, 1):
            name = heading.strip()
            while not name or name in self.columns:
                name = f"{name or 'column'}_{index}"
            self.columns[name] = heading
        for label, cells in records:
            stripped = list(map(str.strip, cells))
            if not any(stripped) or (width > 1 and stripped == list(map(str.strip, header))):
                continue
            cells += [""] * (width - len(cells))
            row = InputRow(label, {}, {name: normalize_input(cells[index]) for name, index in indexes.items()})
            if any(stripped[width:]):
                cells[width - 1] = self.delimiter.join(cells[width - 1 :])
                row.problem = f"{label} has more cells than the header. Quote any cell that holds {self.delimiter!r}."
            row.cells = dict(zip(self.columns, cells, strict=False))
            yield row


def normalize_input(text: str) -> str:
    """A row keeps its id when its file is saved with other line ends or padding."""
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()
