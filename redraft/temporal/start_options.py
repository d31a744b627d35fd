"""The options with which a run is started, whether by a client or as a child workflow."""

import re
import secrets
from collections.abc import Sequence
from typing import Any

from temporalio.common import SearchAttributePair, TypedSearchAttributes

from redraft.records.result import Summary
from redraft.records.state import BatchLink, Continuation, Signal, State
from redraft.spec import Loop
from redraft.temporal.memo import FORMAT_MEMO, SUMMARY_MEMO
from redraft.temporal.payloads import pack_compact, pack_json, pack_model
from redraft.temporal.search_attributes import BATCH, STATE, format_ui_panel
from redraft.text import format_bullets, join_paragraphs


def generate_run_id() -> str:
    return f"run-{secrets.token_hex(5)}"


def build_start_options(
    run_id: str,
    loop: Loop,
    state: State | None = None,
    *,
    signals: Sequence[Signal] = (),
    batch: BatchLink | None = None,
    indexed: bool = False,
) -> dict[str, Any]:
    """The keywords that `start_workflow` and `start_child_workflow` share. `indexed`: our search attributes exist."""
    filled = loop.with_inputs()
    title = filled.title
    attributes = [SearchAttributePair(STATE, "working")]
    attributes += [SearchAttributePair(BATCH, batch.batch_id)] if batch else []
    if state is None:
        argument = pack_json(loop.to_json())
    else:
        declared = loop.model_dump(mode="json", exclude_none=True)
        argument = pack_compact(Continuation(loop=declared, state=state, signals=list(signals), batch=batch))
    return {
        "arg": argument,
        "id": run_id,
        "memo": {SUMMARY_MEMO: pack_model(Summary(id=run_id, title=title)), **FORMAT_MEMO},
        "search_attributes": TypedSearchAttributes(attributes if indexed else []),
        # The UI renders it as Markdown.
        "static_summary": re.sub(r"[\\`*_\[\]<>#|~&:@]", r"\\\g<0>", title),
        "static_details": _format_static_details(filled),
    }


def _format_static_details(loop: Loop) -> str:
    """Unlike a run's current details, the Temporal UI can show this with no worker."""
    checks = format_bullets(
        line
        for label, evaluator in loop.get_evaluators_by_label().items()
        # The requirements of such a rule take a scan of the whole source.
        for line in (not evaluator.get_source_input_names() and evaluator.get_requirements()) or [label]
    )
    return join_paragraphs(
        "### Task", format_ui_panel(loop.task, 1000), checks and "### Checks", checks and format_ui_panel(checks, 1000)
    )
