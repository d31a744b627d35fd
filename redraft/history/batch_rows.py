"""Reads a row's run from history, and decides whether a new start of its batch continues it."""

from dataclasses import dataclass
from datetime import datetime

from temporalio.client import Client, WorkflowExecutionStatus

from redraft.errors import RunNotFoundError
from redraft.history.migration import sum_unjournaled_usage
from redraft.history.reader import HistoryReader
from redraft.history.transcript import Transcript
from redraft.policy.continuation import invalidate_evaluation, reopen_state
from redraft.policy.scores import get_cache_key
from redraft.policy.steps import Finish, Wait, get_next_step
from redraft.policy.transitions import charge_usage, grant_rounds, update_progress
from redraft.records.base import replace
from redraft.records.evaluation import Evaluation, Tier
from redraft.records.result import RESUMABLE_STOP_REASONS
from redraft.records.state import Signal, State
from redraft.spec import Loop
from redraft.temporal.memo import is_outdated

_FORMAT_1_SENDER = "its batch"


@dataclass(frozen=True)
class RowRun:
    transcript: Transcript
    is_outdated: bool
    is_suspended: bool
    """Its batch or Temporal stopped it, not its own loop or a user."""
    unread_signals: list[Signal]

    def started_before(self, batch_started_at: datetime | None) -> bool:
        return batch_started_at is None or self.transcript.started_at < batch_started_at

    def plan_restart(self, loop: Loop, *, retry_failed: bool = False, retry_errors: bool = False) -> State | None:
        """The state from which the closed run continues under the batch's `loop`, or None if its result stands."""
        declared, termination = self.transcript.declared, self.transcript.state.progress.termination
        assert termination, "Only a closed run is restarted."
        reason, state = termination.reason, self._reopen_state()
        if reason in ("approved", "rejected"):  # Only the finalize step can be missing.
            decision = replace(termination, by_batch=False, error=None)
            return update_progress(state, termination=decision) if self.is_suspended else None
        config = replace(self.transcript.config, stop=loop.stop, review=loop.review)
        step = get_next_step(config, state)
        is_at_end = isinstance(step, Finish) or (isinstance(step, Wait) and step.deferred is not None)
        # A function or a workspace may have changed, and running it again costs no tokens.
        has_programs = any(evaluator.tier == Tier.PROGRAMS for evaluator in config.evaluators)
        if self.is_suspended:
            pass
        elif (retry_failed and reason != "passed") or (retry_errors and reason in RESUMABLE_STOP_REASONS):
            state = update_progress(state, worked_seconds=0)
            state = grant_rounds(state, config, until=len(state.rounds) + loop.stop.max_rounds) if is_at_end else state
        elif reason in ("cancelled", "refused", *RESUMABLE_STOP_REASONS) or not (
            (has_programs and reason != "timeout")
            or (declared.stop != loop.stop and not is_at_end)
            # Format 1 ran a row without these until its last execution.
            or (declared.review.when != loop.review.when and isinstance(step, Wait))
            or (loop.finalize and not declared.finalize)
        ):
            return None
        return invalidate_evaluation(state) if has_programs and state.latest and state.latest.evaluated else state

    def _reopen_state(self) -> State:
        state = update_progress(reopen_state(self.transcript.state, self.transcript.execution), paused=False)
        messages = [
            message
            for message in state.messages
            if message.sender != _FORMAT_1_SENDER and not (self.unread_signals and message.outcome == "finished")
        ]
        state = replace(state, messages=messages)
        if not self.is_outdated:
            return state

        def update_key(evaluation: Evaluation, note_count: int) -> Evaluation:
            """The loop is the same, so a judge's verdict is as valid under the current cache key."""
            evaluator = self.transcript.config.get_evaluator(evaluation.name)
            key = get_cache_key(evaluator, note_count, state.briefing) if evaluation.tier == Tier.JUDGES else ""
            return replace(evaluation, key=key)

        rounds = [
            replace(round_, evaluations=[update_key(evaluation, round_.notes) for evaluation in round_.evaluations])
            for round_ in state.rounds
        ]
        return replace(state, rounds=rounds)


async def read_row_run(temporal: Client, row_id: str) -> RowRun | None:
    try:
        reader = await HistoryReader.open(temporal, row_id)
    except RunNotFoundError:
        return None
    transcript, signals = await reader.read(), []
    is_format_1 = is_outdated(reader.description.raw_info.memo.fields)
    if was_terminated := reader.description.status == WorkflowExecutionStatus.TERMINATED:
        unread = await reader.decode_unread_signals()
        signals = [signal for signal in unread if not _is_from_format_1_batch(signal)]
        if is_format_1:
            transcript.state = charge_usage(transcript.state, await sum_unjournaled_usage(temporal, reader))
    termination = transcript.state.progress.termination
    was_cancelled_by_batch = any(
        (message.kind, message.sender, message.outcome) == ("cancel", _FORMAT_1_SENDER, "applied")
        for message in transcript.state.messages
    )
    is_suspended = was_terminated or was_cancelled_by_batch or bool(termination and termination.by_batch)
    return RowRun(transcript, is_format_1, is_suspended, signals)


def _is_from_format_1_batch(signal: Signal) -> bool:
    return isinstance(signal.payload, dict) and signal.payload.get("sender") == _FORMAT_1_SENDER
