"""Compares what a run reports with the provider's log. Each check yields the violations that it finds."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from benchmarks.soak.provider import FORBIDDEN_WORD, PRICE, REQUIRED_WORD, Call
from redraft import Message, Result

_COMPLETION_LATENCY_SECONDS = 1
"""The time allowed between the end of a reply and its activity's completion reaching the server."""
_FLOAT_TOLERANCE = 1e-9


@dataclass
class RunRecord:
    """Everything that the client, the history and the provider observed of one run."""

    index: int
    max_tokens: int | None = None
    max_cost_usd: float | None = None
    result: Result | None = None
    receipts: list[Message] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    """From the run's final transcript."""
    recorded_at: dict[int, float] = field(default_factory=dict)
    """When Temporal first recorded each reply, by serial number."""
    execution_count: int = 0
    calls: list[Call] = field(default_factory=list)

    @property
    def id(self) -> str:
        return f"soak-{self.index}"

    @property
    def is_budgeted(self) -> bool:
        return bool(self.max_tokens or self.max_cost_usd)


def find_lost_runs(run: RunRecord) -> Iterator[str]:
    expected_reasons = ["passed", "max_rounds"]
    expected_reasons += ["cancelled"] if any(receipt.kind == "cancel" for receipt in run.receipts) else []
    expected_reasons += ["budget"] if run.is_budgeted else []
    if run.result is None:
        yield "it never finished"
    elif run.result.stop_reason not in expected_reasons:
        yield f"its stop reason is {run.result.stop_reason}: {run.result.error}"


def find_lost_messages(run: RunRecord) -> Iterator[str]:
    if run.result is None:
        return
    applied = {message.id: message for message in run.messages if message.outcome == "applied"}
    unapplied_ids = {message.id for message in run.result.unapplied_messages}
    for receipt in run.receipts:
        if message := applied.get(receipt.id):
            if not _has_effect(message, run.result, run.calls):
                yield f"'{receipt.id}' is reported as applied, but had no effect"
        elif receipt.id not in unapplied_ids and receipt.outcome != "finished":
            yield f"'{receipt.id}' is neither applied nor listed as unapplied"


def _has_effect(message: Message, result: Result, calls: list[Call]) -> bool:
    if message.kind == "cancel":
        return result.stop_reason == "cancelled"
    return any(call.step == f"round {message.round}" and message.text in call.notes for call in calls)


def find_false_passes(run: RunRecord) -> Iterator[str]:
    if run.result is None or (text := run.result.text) is None:
        return
    if (draft := next((call for call in run.calls if call.text == text), None)) is None:
        yield f"'{text}' is not a complete reply"
    elif run.result.passed or run.result.stop_reason == "passed":
        verdicts = [call for call in run.calls if call.step == f"draft {draft.serial}" and call.text]
        if REQUIRED_WORD not in text or FORBIDDEN_WORD in text or not any(call.approves for call in verdicts):
            yield f"'{text}' passed without meeting its criteria"


def find_repeated_recorded_calls(run: RunRecord) -> Iterator[str]:
    for call in run.calls:
        if call.text and (recorded_at := run.recorded_at.get(call.serial)):
            if _is_requested_after(run, call.step, recorded_at):
                yield f"{call.step} was requested again after its reply was recorded"
        elif call.text and run.result and run.result.text == call.text:
            yield f"the reply to {call.step} was not found in history, so this check cannot detect repeats"


def find_budget_overshoots(run: RunRecord) -> Iterator[str]:
    if (ratio := compute_budget_ratio(run)) > 1 + _FLOAT_TOLERANCE:
        yield f"the bill is {ratio:.1%} of max_tokens={run.max_tokens}, max_cost_usd={run.max_cost_usd}"


def compute_budget_ratio(run: RunRecord) -> float:
    """The provider's bill over the run's tightest limit, or 0 without one. It uses no figure that the run reports."""
    input_tokens = sum(call.billed_input_tokens for call in run.calls)
    output_tokens = sum(call.billed_output_tokens for call in run.calls)
    bills = (input_tokens + output_tokens, run.max_tokens), (PRICE.cost(input_tokens, output_tokens), run.max_cost_usd)
    return max((bill / limit for bill, limit in bills if limit), default=0)


def count_outage_repeats(run: RunRecord, outages: list[tuple[float, float]]) -> int:
    """Valid replies that were in flight during one of the server's `outages`, never recorded, and requested again."""

    def overlaps_outage(call: Call) -> bool:
        ended_at = call.received_at + call.duration_seconds + _COMPLETION_LATENCY_SECONDS
        return any(call.received_at <= end and start <= ended_at for start, end in outages)

    unrecorded = [call for call in run.calls if call.text and call.serial not in run.recorded_at]
    return sum(overlaps_outage(call) and _is_requested_after(run, call.step, call.received_at) for call in unrecorded)


def _is_requested_after(run: RunRecord, step: str, timestamp: float) -> bool:
    return any(call.step == step and call.received_at > timestamp for call in run.calls)


CHECKS = {
    "Runs lost or stuck": find_lost_runs,
    "Messages lost": find_lost_messages,
    "Wrong passes": find_false_passes,
    "Recorded calls repeated": find_repeated_recorded_calls,
    "Budget overshoots": find_budget_overshoots,
}
