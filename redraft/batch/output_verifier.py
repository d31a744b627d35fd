"""Recognises, by its content, an output that the batch wrote without leaving a claim in this home directory."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from temporalio.client import Client

from redraft.batch.json_values import JSON_LINES_SUFFIXES, format_cell, parse_json
from redraft.batch.summary import RowResult, build_row_result, describe_failures
from redraft.batch.writer import OutputTable
from redraft.errors import InputError
from redraft.history.batch_rows import read_row_run
from redraft.text import compute_digest
lazy from redraft.batch.xlsx import read_records


async def is_unedited_output(temporal: Client, table: OutputTable, path: Path) -> bool:
    """True if it has exactly the input's rows and cells, and only results that the rows' runs have had."""
    with suppress(ValueError, TypeError, csv.Error, InputError):
        for record, (cells, result) in zip(_read_output(table, path), table.store.iter_rows(), strict=True):
            written = {name: record.pop(name, None) for name in table.added_columns}
            if not (_are_equal(record, cells) and await _is_recorded_result(temporal, table, result, written)):
                return False
        return True
    return False


def _read_output(table: OutputTable, path: Path) -> Iterator[dict[str, object]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        if table.suffix in JSON_LINES_SUFFIXES:
            yield from (dict(parse_json(line)) for line in file)
            return
        rows = read_records(path) if table.suffix == ".xlsx" else csv.reader(file, delimiter=table.delimiter)
        records = (dict[str, object](zip(table.columns, cells, strict=True)) for cells in rows)
        if _are_equal(next(records, {}), dict(table.columns)):
            yield from records


async def _is_recorded_result(
    temporal: Client, table: OutputTable, initial: RowResult, cells: dict[str, object]
) -> bool:
    is_initial = _are_equal(cells, table.get_result_cells(initial))
    if is_initial or (run := await read_row_run(temporal, initial.id)) is None:
        return is_initial
    result, state = build_row_result(run, will_restart=False), run.transcript.state
    written = {key: cells[name] for key, name in table.result_names.items()}
    has_ended = written["stop_reason"] or written.get("finalized")
    is_lagging = written["status"] in ("unfinished", "review") and not has_ended
    is_format_1_rejection = (result.status, written["status"]) == ("rejected", "failed")
    if not (is_lagging or is_format_1_rejection):
        return _are_equal(cells, table.get_result_cells(result))
    # The file was written before the row's last round, or before its review.
    draft = format_cell(written["draft"])
    digests = compute_digest(draft), compute_digest(draft.removeprefix("'"))
    problems = [describe_failures(round_) for round_ in state.rounds if round_.digest in digests] if draft else [""]
    return _normalize_cell(written["problem"]) in map(_normalize_cell, problems)


def _are_equal(first: dict[str, object], second: dict[str, object]) -> bool:
    return all(_normalize_cell(first.get(name)) == _normalize_cell(second.get(name)) for name in first | second)


def _normalize_cell(value: object) -> str:
    """Format 1 escaped more cells, trimmed their padding and respelled JSON numbers."""
    text = format_cell(value).removeprefix("'").strip()
    with suppress(ValueError):  # An .xlsx cell displays 15 significant digits.
        return text.lower() if text.upper() in ("TRUE", "FALSE") else text if text.isalpha() else f"{float(text):.15g}"
    return text
