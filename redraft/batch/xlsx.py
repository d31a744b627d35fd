"""Reads an .xlsx sheet's cells as a spreadsheet displays them, and writes one that holds no formula."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from openpyxl import Workbook, load_workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import to_excel
from openpyxl.utils.escape import unescape
from openpyxl.worksheet.worksheet import Worksheet
from xlfmt import format_value  # type: ignore[import-untyped]

from redraft.batch.columns import InputColumns
from redraft.batch.json_values import format_cell
from redraft.batch.source import MAX_HEADER_LINE, InputRow, RowSource
from redraft.errors import InputError

_MAX_CELL_LENGTH = 32_767
_MAX_EXACT_DIGITS = 15
_MAX_COLUMN_WIDTH = 60
_UNSTORABLE = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_LOCALE_DATE_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
"""These follow the viewer's locale, which the file does not record, so they are read as ISO 8601."""


class DisplayedValue(str):
    """A cell's displayed text. An .xlsx output repeats its `value` and `number_format` instead."""

    value: object = None
    number_format = "General"
    problem = ""
    """Why the cell cannot be an input."""


class SheetSource(RowSource):
    def __init__(self, path: Path, input_columns: InputColumns, sheet: str) -> None:
        super().__init__(str(path), input_columns)
        self._path, self.sheet = path, sheet

    def read_rows(self) -> Iterator[InputRow]:
        content = self._path.read_bytes()
        sheet = self._select_sheet(_load_workbook(content, data_only=True))
        header_line, header = self._find_header(sheet)
        cells = _read_cells(sheet)
        for formula in _list_formula_cells(content, sheet.title):
            if (cell := sheet.cell(formula.row, formula.column)).value is None and cell.data_type == "n":
                uncalculated = DisplayedValue(getattr(formula.value, "text", formula.value))
                cells.setdefault(formula.row, {})[formula.column] = uncalculated
                uncalculated.problem = "a formula with no saved value. Open the file in a spreadsheet and save it"
        width = max([len(header), *(max(row) for row in cells.values())])
        header += [""] * (width - len(header))
        records = (
            (f"Row {line}", [cells[line].get(column, "") for column in range(1, width + 1)])
            for line in sorted(cells)
            if line > header_line
        )
        indexes = self.input_columns.match_columns(header)
        for row in self.read_table(header, records):
            values = list(row.cells.values())
            for name, index in indexes.items():
                if problem := getattr(values[index], "problem", ""):
                    row.problem = f"{row.label} has, under {name}, {problem}."
            yield row

    def _select_sheet(self, workbook: Workbook) -> Worksheet:
        """The named sheet, or else the only visible one that has the loop's columns."""
        self.sheet_names = [sheet.title for sheet in workbook.worksheets]
        if self.sheet:
            sheets = [sheet for sheet in workbook.worksheets if sheet.title.casefold() == self.sheet.casefold()]
        else:
            sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
            counts = [self.input_columns.count_matches(self._find_header(sheet)[1]) for sheet in sheets]
            sheets = [sheet for sheet, count in zip(sheets, counts, strict=True) if count == max(counts)]
        if len(sheets) != 1:
            names = ", ".join(map(repr, [sheet.title for sheet in sheets] or self.sheet_names))
            cause = f"no sheet {self.sheet!r}, only" if self.sheet else "several sheets:"
            raise InputError(f"has {cause} {names}. Name one with --sheet (sheet=).")
        self.sheet = sheets[0].title
        return sheets[0]

    def _find_header(self, sheet: Worksheet) -> tuple[int, list[str]]:
        rows = enumerate(sheet.iter_rows(max_row=sheet.min_row + MAX_HEADER_LINE), 1)
        candidates = ((line, [_read_cell(cell) for cell in cells]) for line, cells in rows)
        line, header = max(candidates, key=lambda candidate: self.rank_header(candidate[1], candidate[0]))
        while header and not header[-1]:
            header.pop()
        return line, header


def _read_cells(sheet: Worksheet) -> dict[int, dict[int, str]]:
    """The cells that are not blank, by row and column. All cells of a merged range have its value."""
    cells: dict[int, dict[int, str]] = {}
    # `iter_rows` would create every blank cell up to the last formatted one, which can be in row 1,048,576.
    for (line, column), cell in sheet._cells.items():
        if text := _read_cell(cell):
            cells.setdefault(line, {})[column] = text
    for merged in sheet.merged_cells.ranges:
        if text := cells.get(merged.min_row, {}).get(merged.min_col, ""):
            for line, column in merged.cells:
                cells.setdefault(line, {})[column] = text
    return cells


def read_records(path: Path) -> Iterator[list[str]]:
    """The rows of a file that `write_sheet` wrote."""
    for cells in _load_workbook(path.read_bytes()).worksheets[0].iter_rows():
        yield [_read_cell(cell) for cell in cells]


def _load_workbook(content: bytes, **options: bool) -> Workbook:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions, which are not needed.
            return load_workbook(BytesIO(content), keep_links=False, **options)
    except Exception:  # openpyxl passes on whatever its ZIP and XML parsers raise.
        raise InputError(
            "is not a readable .xlsx file: it is damaged, has a password or is in another format. "
            "Save it again as .xlsx, without a password."
        ) from None


def _list_formula_cells(content: bytes, title: str) -> list[Any]:
    with closing(_load_workbook(content, read_only=True)) as workbook, warnings.catch_warnings(action="ignore"):
        (sheet := workbook[title]).reset_dimensions()
        return [cell for cells in sheet.iter_rows() for cell in cells if cell.data_type == "f"]


def _read_cell(cell: Any) -> str:
    value, number_format = cell.value, cell.number_format
    if value is None or (isinstance(value, str) and cell.data_type != "e"):
        return unescape(value or "")
    text = str(value).upper() if isinstance(value, bool | str) else str(value)
    if cell.data_type == "n" and number_format.casefold() in ("general", "@"):
        text = f"{value:.{_MAX_EXACT_DIGITS}g}" if isinstance(value, float) else text
    elif cell.data_type in ("n", "d"):
        with suppress(Exception):  # A format that xlfmt cannot apply leaves the plain value.
            serial = to_excel(value) if cell.data_type == "d" else value  # type: ignore[no-untyped-call]
            text = format_value(serial, _LOCALE_DATE_FORMATS.get(number_format, number_format)).strip() or text
    displayed = DisplayedValue(text)
    displayed.value, displayed.number_format = value, number_format
    if cell.data_type == "e":
        displayed.problem = f"the error {value}. Fix that cell"
    return displayed


def write_sheet(path: Path, title: str, header: Sequence[str], iter_rows: Callable[[], Iterable[list[object]]]) -> None:
    """A text that exceeds a cell's capacity continues in added columns: `draft (2)`, `draft (3)`."""
    part_counts, widths = [1] * len(header), [len(heading) for heading in header]
    for row in iter_rows():
        for index, value in enumerate(row):
            part_counts[index] = max(part_counts[index], len(_split_text(text := format_cell(value))))
            widths[index] = max(widths[index], len(text))
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet(title)
    sheet.freeze_panes, alignment = "A2", Alignment(vertical="top", wrap_text=True)
    columns = [(index, part) for index, count in enumerate(part_counts) for part in range(count)]
    for number, (index, _) in enumerate(columns, 1):
        sheet.column_dimensions[get_column_letter(number)].width = min(widths[index] + 3, _MAX_COLUMN_WIDTH)

    def build_cell(value: object, part: int = 0, font: Font | None = None) -> Cell:
        cell = WriteOnlyCell(sheet)
        if isinstance(value, DisplayedValue) and not (part or value.problem):
            cell.value, cell.number_format = value.value, value.number_format  # type: ignore[assignment]
        elif isinstance(value, int | float) and abs(value) < 10**_MAX_EXACT_DIGITS and not part:
            cell.value = value
        elif text := "".join(_split_text(format_cell(value))[part : part + 1]):
            cell.value = text
            # `quotePrefix` keeps it text even after a user has edited the cell.
            cell.data_type, cell.quotePrefix = "s", text[0] in "=+-@"
            cell.number_format = "@" if text.isdigit() else "General"
        cell.alignment = alignment
        if font:
            cell.font = font
        return cell

    headings = (f"{header[index]} ({part + 1})" if part else header[index] for index, part in columns)
    sheet.append([build_cell(heading, font=Font(name="Calibri", size=11, bold=True)) for heading in headings])
    for row in iter_rows():
        sheet.append([build_cell(row[index], part) for index, part in columns])
    workbook.save(path)


def _split_text(text: str) -> list[str]:
    """Parts that each fit a cell, with the format's `_xHHHH_` escape for characters that XML cannot hold."""
    escaped = _UNSTORABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    if len(escaped.encode("utf-16-le")) <= 2 * _MAX_CELL_LENGTH:
        return [escaped]
    return _split_text(text[: len(text) // 2]) + _split_text(text[len(text) // 2 :])
