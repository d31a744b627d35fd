"""Writes the rows with their results as CSV, TSV, .xlsx or JSON Lines."""

import csv
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from redraft.batch.columns import normalize_name
from redraft.batch.json_values import JSON_LINES_SUFFIXES, format_cell, format_json, parse_json
from redraft.batch.row_store import RowStore
from redraft.batch.summary import RowResult
from redraft.spec import Loop
lazy from redraft.batch.xlsx import write_sheet

_RESULT_COLUMNS: dict[str, Callable[[RowResult], object]] = {
    "draft": lambda row: row.text,
    "finalized": lambda row: row.finalized,
    "status": lambda row: row.status,
    "score": lambda row: row.score,
    "stop_reason": lambda row: row.stop_reason,
    "problem": lambda row: row.problem or None,
    "rounds": lambda row: row.rounds,
    "tokens": lambda row: row.usage.total_tokens,
    "cost_usd": lambda row: row.usage.cost_usd and round(row.usage.cost_usd, 8),
    "run_id": lambda row: row.id if row.stop_reason or row.rounds else None,
}
_FORMULA_START = re.compile(r"[\t\r]|[\s\0]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_VALUE = re.compile(
    r"""[ ]*(?:
        [+-][ ]?[$€£¥₹]?[\d.,][\d.,'\u2019 \xa0\u202f]*(?:[eE][+-]?\d+)?[ \xa0\u202f]?[%$€£¥₹]?  # A signed number.
        | \+(?=(?:\D*\d){7})[\d ().\xa0/-]+(?:(?<=[ ])(?:x|ext\.?[ ]?)\d+)?  # A phone number.
        | -+ | \+ | \+/-
    )[ ]*""",
    re.VERBOSE,
)
"""Starts like a formula, but has no function call and no cell reference of its own."""


class OutputTable:
    """The layout of an output file whose name ends in `suffix`: the source's columns, and then the results."""

    def __init__(self, store: RowStore, loop: Loop, suffix: str) -> None:
        self.store, self.suffix, source = store, suffix.lower(), store.source
        # A spreadsheet that saved semicolons expects them.
        self.delimiter = "\t" if self.suffix == ".tsv" else ";" if source.delimiter == ";" else ","
        taken_names = set(map(normalize_name, source.columns))
        keys = [key for key in _RESULT_COLUMNS if key != "finalized" or loop.finalize]
        self.result_names = {key: _reserve_name(key, "redraft_", taken_names) for key in keys}
        self._field_names: dict[str | None, str] = {}
        """The column of each field of the typed output, or under None that of the whole value."""
        if loop.output:
            fields = [] if self.suffix in JSON_LINES_SUFFIXES else _list_fields(loop.output.json_schema)
            self._field_names = {field: _reserve_name(field, "output_", taken_names) for field in fields}
            self._field_names = self._field_names or {None: _reserve_name("output", "redraft_", taken_names)}
        self.added_columns = [*self._field_names.values(), *self.result_names.values()]
        self.columns = source.columns | {name: name for name in self.added_columns}
        """Maps each column's unique name to its heading."""

    def get_result_cells(self, result: RowResult) -> dict[str, object]:
        # The draft is parsed again so that its numbers keep their spelling.
        data = None if result.output is None else parse_json(result.text or "")
        fields = (data if isinstance(data, dict) else {}) | {None: data}
        cells = {name: fields.get(field) for field, name in self._field_names.items()}
        return cells | {name: _RESULT_COLUMNS[key](result) for key, name in self.result_names.items()}

    def write_file(self, path: Path) -> None:
        source, header = self.store.source, list(self.columns.values())
        if self.suffix == ".xlsx":
            write_sheet(path, source.sheet or "Results", header, self._iter_cells)
            return
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            if self.suffix in JSON_LINES_SUFFIXES:
                file.writelines(format_json(record) + "\n" for record in self._iter_records())
                return
            file.write(source.byte_order_mark)
            (writer := csv.writer(file, delimiter=self.delimiter)).writerow(map(escape_formula, header))
            writer.writerows([escape_formula(format_cell(cell)) for cell in cells] for cells in self._iter_cells())

    def _iter_records(self) -> Iterator[dict[str, object]]:
        return (cells | self.get_result_cells(result) for cells, result in self.store.iter_rows())

    def _iter_cells(self) -> Iterator[list[object]]:
        return ([record.get(name) for name in self.columns] for record in self._iter_records())


def escape_formula(cell: str) -> str:
    """Prefixes an apostrophe, with which a spreadsheet shows the cell as text."""
    return f"'{cell}" if _FORMULA_START.match(cell) and not _PLAIN_VALUE.fullmatch(cell) else cell


def _reserve_name(name: str, prefix: str, taken_names: set[str]) -> str:
    while normalize_name(name) in taken_names:
        name = prefix + name
    taken_names.add(normalize_name(name))
    return name


def _list_fields(schema: dict[str, Any]) -> list[str]:
    """The top-level properties. The root of a recursive model's schema is a reference."""
    definition = schema.get("$defs", {}).get(schema.get("$ref", "").removeprefix("#/$defs/"))
    return list((definition if isinstance(definition, dict) else schema).get("properties", ()))
