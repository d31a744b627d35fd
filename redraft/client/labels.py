"""Reads labelled drafts from rows, or from the approvals and rejections of stored runs."""

from collections.abc import Mapping

from redraft.analysis.calibration import LabelledDraft
from redraft.batch.columns import InputColumns, normalize_name
from redraft.batch.reader import Rows, open_source
from redraft.batch.source import InputRow
from redraft.client.run_list import RunFilter
from redraft.errors import InputError
from redraft.fields import parse_label
from redraft.spec import Loop
from redraft.spec.template import PLACEHOLDER
lazy from redraft.client.client import Client

_CRITERION_PREFIX = "label:"


def read_rows(rows: Rows, columns: InputColumns, sheet: str = "", encoding: str = "") -> list[InputRow]:
    """Raises InputError for the first invalid row, since leaving it out would change the figures unnoticed."""
    source = open_source(rows, columns, sheet=sheet, encoding=encoding)
    with source.translate_errors():
        found = list(source.read_rows())
    if problem := next((row.problem for row in found if row.problem), None):
        raise InputError(f"{source.name}: {problem}")
    return found


def read_labelled_rows(
    loop: Loop, rows: Rows, shared_inputs: Mapping[str, str], sheet: str, encoding: str
) -> list[LabelledDraft]:
    """A row with a blank label is skipped."""
    required = [name for name in loop.inputs if name not in shared_inputs]
    optional = [name for name in dict.fromkeys(PLACEHOLDER.findall(loop.task)) if name not in loop.inputs]
    if clash := next((name for name in required + optional if normalize_name(name) == "label"), None):
        raise InputError(f"The loop has an input '{clash}', which would show the judge the labels. Rename it.")
    found = read_rows(rows, InputColumns(["draft", *required, "label"], [*optional, "group"]), sheet, encoding)
    return [_parse_row(row, required + optional) for row in found if row.inputs["label"]]


def _parse_row(row: InputRow, input_names: list[str]) -> LabelledDraft:
    if not row.inputs["draft"]:
        raise InputError(f"{row.label} has a label and an empty draft. Add the draft, or remove the row.")
    try:
        label = parse_label(row.inputs["label"])
        criterion_labels = {
            column[len(_CRITERION_PREFIX) :].strip().casefold(): parse_label(value)
            for column, value in row.cells.items()
            if column.lower().startswith(_CRITERION_PREFIX) and value not in ("", None)
        }
    except ValueError as error:
        raise InputError(f"{row.label}: a label {error}") from None
    inputs = {name: row.inputs[name] for name in input_names if name in row.inputs}
    return LabelledDraft(
        row.label, row.inputs["draft"], label, inputs, row.inputs.get("group") or row.label, criterion_labels
    )


async def read_reviewed_runs(client: Client, loop: Loop) -> list[LabelledDraft]:
    """The drafts that people approved or rejected, in the runs and batch rows that have this loop's task."""
    drafts = []
    for stop_reason in "approved", "rejected":
        cursor: str | None = ""
        while cursor is not None:
            page = await client.list_page(
                RunFilter(stop_reason=stop_reason, includes_rows=True), limit=200, cursor=cursor
            )
            for run_id in (run.id for run in page.runs if run.rows is None):
                transcript = await client.get(run_id).transcript()
                termination = transcript.state.progress.termination
                # A review that timed out names no round.
                if transcript.declared.task == loop.task and termination and termination.round:
                    text = transcript.draft(termination.round).text
                    drafts.append(
                        LabelledDraft(run_id, text, stop_reason == "approved", transcript.declared.inputs, run_id)
                    )
            cursor = page.next
    return sorted(drafts, key=lambda draft: draft.name)
