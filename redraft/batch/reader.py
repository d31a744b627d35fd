"""Reads rows, one at a time, from CSV, TSV, JSON Lines, a directory or a list of mappings."""

import codecs
import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from pydantic_core import from_json, to_jsonable_python

from redraft import limits
from redraft.batch.columns import InputColumns
from redraft.batch.delimited import RecordParser
from redraft.batch.json_values import JSON_LINES_SUFFIXES, format_cell, parse_json
from redraft.batch.output_file import is_batch_output
from redraft.batch.source import MAX_HEADER_LINE, InputRow, RowSource, normalize_input
from redraft.errors import InputError
from redraft.spec.attachments import read_input_file
lazy from redraft.batch.xlsx import SheetSource

type Rows = Path | Sequence[Mapping[str, Any]]

_DELIMITERS = ",;\t|"
_XLSX_SUFFIXES = (".xlsx", ".xlsm")
_UNSUPPORTED_SPREADSHEET_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
_HIDDEN_FILE_NAME = re.compile(r"\..*|~\$.*|thumbs\.db|desktop\.ini", re.IGNORECASE | re.DOTALL)


def open_source(
    rows: Rows, columns: InputColumns, sheet: str = "", encoding: str = "", output_path: Path | None = None
) -> RowSource:
    source: RowSource
    if not isinstance(rows, Path):
        source = MappingSource(rows, columns)
    elif rows.is_dir():
        source = DirectorySource(rows, columns, output_path)
    elif rows.suffix.lower() in _UNSUPPORTED_SPREADSHEET_SUFFIXES:
        raise InputError(f"{rows} is in the {rows.suffix} format, which cannot be read. Save it as .xlsx or CSV.")
    elif rows.suffix.lower() in _XLSX_SUFFIXES:
        source = SheetSource(rows, columns, sheet)
    else:
        source = TextFileSource(rows, columns, encoding)
    if sheet and not source.sheet:
        raise InputError(f"{source.name} is not an .xlsx file, so it has no sheets. Remove --sheet (sheet=).")
    if encoding and not isinstance(source, TextFileSource):
        raise InputError(f"{source.name} is not a CSV, TSV or JSON Lines file. Remove --encoding (encoding=).")
    return source


class TextFileSource(RowSource):
    def __init__(self, path: Path, input_columns: InputColumns, encoding: str) -> None:
        super().__init__(str(path), input_columns)
        self._path, self._encoding = path, encoding
        try:
            "".encode(encoding or "utf-8")
        except LookupError, ValueError:
            raise InputError(f"{encoding!r} is not a text encoding. Name one such as cp1252 or utf-16.") from None

    def read_rows(self) -> Iterator[InputRow]:
        with self._path.open("rb") as raw_file:
            has_mark = raw_file.read(3) == codecs.BOM_UTF8
        is_utf8 = has_mark or codecs.lookup(self._encoding or "utf-8").name.startswith("utf-8")
        # Excel needs the byte-order mark to read the output, which is always UTF-8.
        self.byte_order_mark = "\ufeff" * (has_mark or not is_utf8)
        is_json = self._path.suffix.lower() in (*JSON_LINES_SUFFIXES, ".json")
        try:
            with self._path.open(encoding="utf-8-sig" if is_utf8 else self._encoding, newline="") as file:
                yield from self._read_json_rows(file) if is_json else self._read_delimited_rows(file)
        except UnicodeError:
            raise InputError(
                f"is not {self._encoding or 'UTF-8'} text. Name its encoding with --encoding (encoding=), such as "
                'cp1252 or utf-16, or save it as "CSV UTF-8".'
            ) from None

    def _read_delimited_rows(self, file: TextIO) -> Iterator[InputRow]:
        csv.field_size_limit(max(csv.field_size_limit(), limits.EXTERNAL.payload))
        header_line, header, has_quoted_header = self._find_header(file)

        def parse_body(parser: RecordParser) -> Iterator[tuple[int, list[str], bool]]:
            file.seek(0)
            yield from parser.parse_records(islice(file, header_line, None), header_line + 1)

        parser = RecordParser(self.delimiter, len(header), has_quoted_header=has_quoted_header)
        self.input_columns.check_required(header)
        if self.delimiter == "\t" and any(has_literal_quote for *_, has_literal_quote in parse_body(parser)):
            parser = replace(parser, strips_optional_quotes=False)
        return self.read_table(header, ((f"Line {line}", cells) for line, cells, _ in parse_body(parser)))

    def _find_header(self, file: TextIO) -> tuple[int, list[str], bool]:
        """Also sets `delimiter`, to the one with which the header names the most inputs."""
        lines = [line.removeprefix("\ufeff") for line in islice(file, MAX_HEADER_LINE)]
        candidates = []
        for delimiter in ("\t" if self._path.suffix.lower() == ".tsv" else "") + _DELIMITERS:
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            with suppress(csv.Error):
                for cells in reader:
                    if any(map(str.strip, cells)):
                        candidates.append((cells, reader.line_num, delimiter))
        if not candidates:
            raise InputError("is empty. Give it a header and a row for each draft.")
        header, line, self.delimiter = max(candidates, key=lambda candidate: self.rank_header(*candidate[:2]))
        return line, header, lines[line - 1].startswith('"') and lines[line - 1].rstrip().endswith('"')

    def _read_json_rows(self, file: TextIO) -> Iterator[InputRow]:
        rows = (self._parse_json_row(f"Line {line}", text) for line, text in enumerate(file, 1) if text.strip())
        yield from _collect_columns(self, rows)
        if not self.columns:
            raise InputError('has no rows. Put one object on each line, such as {"product": "a kettle"}.')

    def _parse_json_row(self, label: str, text: str) -> InputRow:
        try:
            from_json(text, allow_inf_nan=False)  # Rejects NaN, lone surrogates and extreme nesting.
            cells = parse_json(text)
        except ValueError as error:
            return InputRow(label, {}, problem=f"{label} is not JSON: {str(error).replace('line 1 ', '')}. Fix it.")
        if not isinstance(cells, dict):
            return InputRow(label, {}, problem=f"{label} is not an object. Put one {{...}} on each line.")
        return _fill_inputs(self, InputRow(label, cells), cells, lambda value: normalize_input(format_cell(value)))


class MappingSource(RowSource):
    def __init__(self, rows: Sequence[Mapping[str, Any]], input_columns: InputColumns) -> None:
        super().__init__("`rows`", input_columns)
        self._rows = rows

    def read_rows(self) -> Iterator[InputRow]:
        return _collect_columns(self, (self._build_row(index, values) for index, values in enumerate(self._rows)))

    def _build_row(self, index: int, values: Mapping[str, Any]) -> InputRow:
        cells = {str(name): _convert_to_json(value, fallback=str) for name, value in values.items()}
        return _fill_inputs(self, InputRow(f"`rows[{index}]`", cells), values, _format_value)


class DirectorySource(RowSource):
    def __init__(self, path: Path, input_columns: InputColumns, output_path: Path | None) -> None:
        super().__init__(str(path), input_columns)
        self._path, self._output_path = path, output_path and output_path.resolve()
        self.columns = {"file": "file"}

    def read_rows(self) -> Iterator[InputRow]:
        if len(names := self.input_columns.required) > 1:
            raise InputError(
                f"is a directory, whose files fill one input, but the loop has {len(names)}: {', '.join(names)}. "
                "Give all but one of them a value with --set NAME=VALUE (inputs=)."
            )
        paths = [path for path in sorted(self._path.iterdir()) if self._is_row(path)]
        if not paths:
            raise InputError("has no files. Hidden files and subdirectories are not read.")
        for path in paths:
            row = InputRow(f"The file {path.name!r}", {"file": path.name})
            try:
                row.inputs = {names[0]: read_input_file(path)}
            except InputError as error:
                row.problem = str(error)
            yield row

    def _is_row(self, path: Path) -> bool:
        is_broken_link = not path.exists()
        if _HIDDEN_FILE_NAME.fullmatch(path.name) or not (path.is_file() or is_broken_link):
            return False
        return path.resolve() != self._output_path and not is_batch_output(path)


def _collect_columns(source: RowSource, rows: Iterable[InputRow]) -> Iterator[InputRow]:
    for row in rows:
        yield row
        source.columns |= {name: name for name in row.cells}
    if source.columns:
        source.input_columns.check_required(list(source.columns))


def _fill_inputs(
    source: RowSource, row: InputRow, values: Mapping[str, Any], format_value: Callable[[Any], str]
) -> InputRow:
    try:
        indexes, listed = source.input_columns.match_columns(list(map(str, values))), list(values.values())
        row.inputs = {name: format_value(listed[index]) for name, index in indexes.items()}
    except InputError as error:
        row.problem = f"{row.label} {error}"
    return row


def _format_value(value: object) -> str:
    if isinstance(value, Path):
        try:
            return read_input_file(value)
        except InputError as error:
            raise InputError(f"has an unusable file. {error}") from None

    def reject_value(item: object) -> None:
        raise InputError(f"has a value of type {type(item).__name__}. Pass text, JSON data, or a file's Path.")

    return format_cell(_convert_to_json(value, fallback=reject_value))


def _convert_to_json(value: object, fallback: Callable[[object], object]) -> object:
    if isinstance(value, float) and math.isnan(value):  # As pandas represents a missing value.
        return None
    if isinstance(value, set | frozenset):  # Its order differs between processes, which would change the row's id.
        value = sorted(value, key=str)
    with suppress(ValueError):
        return value if isinstance(value, str) else to_jsonable_python(value, inf_nan_mode="strings")
    return fallback(value)
