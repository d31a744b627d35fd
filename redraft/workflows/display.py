"""How a run appears in the Temporal UI: its Markdown details, its memo and its search attributes."""

from temporalio import workflow
from temporalio.common import RawValue

from redraft.labels import MOVES, ROUND_OUTCOMES, RUN_STATES, format_stop_reason
from redraft.policy.projections import build_summary, get_result_round
from redraft.records.config import RunConfig
from redraft.records.result import Summary
from redraft.records.round import Round
from redraft.records.state import State
from redraft.temporal.memo import FORMAT_MEMO, SUMMARY_MEMO
from redraft.temporal.payloads import pack_model
from redraft.temporal.search_attributes import OUTCOME, STATE, format_ui_panel
from redraft.text import format_bullets, format_count, join_paragraphs

_MAX_ROUNDS = 20
_MAX_DRAFT_CHARS = 4000
_MAX_PANEL_CHARS = 1500


class Display:
    def __init__(self, run_id: str, state: State) -> None:
        self.has_search_attributes = False
        self._id = run_id
        has_memo = SUMMARY_MEMO in workflow.info().raw_memo
        self._listed_state = (state.progress.phase, state.progress.waiting_for) if has_memo else None

    def refresh(self, config: RunConfig, state: State) -> None:
        summary = build_summary(self._id, config, state)
        workflow.set_current_details(_format_run_details(summary, state, get_result_round(config, state)))
        # Each upsert is a write to the visibility store, so the steps between waits make none.
        if self._listed_state != (listed_state := (summary.state, summary.waiting_for)):
            self._listed_state = listed_state
            workflow.upsert_memo(self.build_memo(config, state))
        if self.has_search_attributes and workflow.info().typed_search_attributes.get(STATE) != summary.state:
            outcome = [OUTCOME.value_set(summary.stop_reason)] if summary.stop_reason else []
            workflow.upsert_search_attributes([STATE.value_set(summary.state), *outcome])

    def build_memo(self, config: RunConfig, state: State) -> dict[str, RawValue]:
        return {SUMMARY_MEMO: pack_model(build_summary(self._id, config, state)), **FORMAT_MEMO}


def _format_run_details(summary: Summary, state: State, chosen: Round | None) -> str:
    """Text from users and models appears only inside fences, because the UI renders HTML."""
    termination, deadline = state.progress.termination, state.progress.review_deadline
    reason = summary.waiting_for or (termination.error if termination else None)
    findings = format_bullets(finding.message for finding in chosen.findings) if chosen else ""
    headline = format_stop_reason(summary.stop_reason) if summary.stop_reason else RUN_STATES[summary.state].text
    return join_paragraphs(
        f"**{headline}** · {format_count(summary.round, 'round')} · {summary.usage.describe()}",
        reason and format_ui_panel(reason, _MAX_PANEL_CHARS),
        f"The review ends on {deadline:%Y-%m-%d at %H:%M} UTC." if deadline else None,
        _format_round_table(state.rounds[-_MAX_ROUNDS:], chosen),
        _format_section("Still failing", findings),
        _format_section("Notes", format_bullets(state.notes)),
        _format_section(f"Best draft: round {chosen.number}", state.drafts[chosen.number].text, _MAX_DRAFT_CHARS)
        if chosen
        else None,
    )


def _format_section(title: str, text: str, max_chars: int = _MAX_PANEL_CHARS) -> str:
    return text and f"### {title}\n\n{format_ui_panel(text, max_chars)}"


def _format_round_table(rounds: list[Round], chosen: Round | None) -> str:
    rows = [
        [
            f"**{round_.number} best**" if round_ is chosen else str(round_.number),
            MOVES[round_.move],
            ROUND_OUTCOMES[round_.outcome].text,
            "" if round_.score is None else f"{round_.score:.2f}",
            f"{round_.usage.total_tokens:,}",
        ]
        for round_ in rounds
    ]
    header = [_format_table_row(["Round", "Move", "Result", "Score", "Tokens"]), "|:--" * 5 + "|"]
    return "\n".join([*header, *map(_format_table_row, rows)]) if rows else ""


def _format_table_row(cells: list[str]) -> str:
    # The UI gives cells no padding.
    return "".join(f"| {cell}\N{EM SPACE} " for cell in cells) + "|"
