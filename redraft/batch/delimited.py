"""Splits CSV and TSV into records. A quote in a TSV cell is either quoting or text, depending on its writer."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

from redraft.errors import InputError


@dataclass(frozen=True)
class RecordParser:
    delimiter: str
    column_count: int
    strips_optional_quotes: bool = True
    """Whether `"a, b"` in a TSV is the cell `a, b`, as Excel writes it."""
    has_quoted_header: bool = False

    def parse_records(self, lines: Iterator[str], line_number: int) -> Iterator[tuple[int, list[str], bool]]:
        """Yields each record's line number, its cells, and whether it has a quote that cannot be CSV quoting."""
        unread: list[str] = []
        consumed: list[str] = []

        def read_lines() -> Iterator[str]:
            while line := unread.pop() if unread else next(lines, ""):
                consumed.append(line)
                yield line

        while first_line := next(source := read_lines(), ""):
            cells = self._parse_quoted(first_line, source, consumed, line_number) if '"' in first_line else None
            has_literal_quote = cells is None and '"' in first_line
            if cells is None or self._keeps_quotes(consumed):
                cells = first_line.rstrip("\r\n").split(self.delimiter)
                unread += reversed(consumed[1:])
                del consumed[1:]
            yield line_number, cells, has_literal_quote
            line_number += len(consumed)
            consumed.clear()

    def _parse_quoted(self, line: str, source: Iterator[str], consumed: list[str], number: int) -> list[str] | None:
        """The cells under CSV's quoting rules, or None if the quotes of a TSV line are text."""
        is_tsv = self.delimiter == "\t"
        is_padded = not is_tsv and (f'{self.delimiter} "' in re.sub(" +", " ", line) or line.startswith(" "))
        lines = (text for part in ([line], source) for text in part)
        try:
            cells = next(csv.reader(lines, delimiter=self.delimiter, skipinitialspace=is_padded, strict=True))
        except csv.Error as error:
            if is_tsv:
                return None
            raise InputError(
                f"has a broken quote from line {number} on ({error}). "
                'Put quotes around the whole cell, and write a quote inside it as "".'
            ) from None
        if len(consumed) == 1:
            return cells
        nonblank = [text for text in consumed if text.strip()]
        multiline_text = "".join(cell for cell in cells if re.search("[\r\n]", cell))
        if is_tsv and self.column_count > 1 and all(text.count("\t") + 1 == self.column_count for text in nonblank):
            return None
        if is_tsv:
            is_ambiguous = self.column_count == 1 or bool(re.search(r"\S\t", multiline_text))
        else:  # Does the cell hold the delimiters of whole rows? In prose, a space or three digits follow a comma.
            delimiters = re.findall(rf"{re.escape(self.delimiter)}(?!\s|(?<=\d,)\d{{3}}\b)", multiline_text)
            is_ambiguous = len(delimiters) == (len(nonblank) - 1) * (self.column_count - 1) > 0
        if is_ambiguous and not self.has_quoted_header and '""' not in "".join(consumed):
            raise InputError(
                f"has a quote that opens on line {number} and closes on line {number + len(consumed) - 1}, so these "
                "lines are either one row or several. For several, put quotes around each whole cell, and write a "
                'quote inside it as "". For one, put quotes around the column names in the header too.'
            )
        return cells

    def _keeps_quotes(self, lines: list[str]) -> bool:
        """A spreadsheet quotes a TSV cell only if it has to, so quotes around a plain cell are part of its text."""
        if self.delimiter != "\t" or self.has_quoted_header or len(lines) > 1:
            return False
        cells = lines[0].rstrip("\r\n").split("\t")
        quoted = [cell for cell in cells if cell.startswith('"')]
        if any('""' in cell or not cell[1:].endswith('"') for cell in quoted):
            return False
        return not (self.strips_optional_quotes and all(re.search("[,;]", cell) for cell in quoted))
