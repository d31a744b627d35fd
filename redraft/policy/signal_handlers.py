"""The state transition for each signal. `receive_signal` never raises: an exception would block the run."""

from datetime import datetime
from typing import Annotated, NamedTuple, get_args

from pydantic import Field

from redraft import limits
from redraft.errors import InputError, suggest_name
from redraft.fields import AnyText, Seconds
from redraft.policy.steps import Wait, get_next_step
from redraft.policy.stop_conditions import get_round_limit
from redraft.policy.transitions import grant_rounds, terminate_run, update_message, update_progress
from redraft.records.base import replace
from redraft.records.config import RunConfig
from redraft.records.message import Kind, Message, Outcome
from redraft.records.result import StopReason
from redraft.records.state import State, Termination
from redraft.text import clip, count_bytes
from redraft.validation import Strict, validate

_MAX_PROCESSED_MESSAGES = 200
_MAX_STORED_CHARS = 500
_MAX_KIND_CHARS = 50

Label = Annotated[AnyText, Field(max_length=200)]


class SignalPayload(Strict):
    """The object form of a signal. A bare string is its `text`; a bare number is its `round`, or `rounds`."""

    id: Label | None = None
    sender: Label = ""
    text: AnyText = ""
    round: int | None = Field(None, ge=1, le=1_000_000)
    rounds: int = Field(0, ge=0, le=limits.MAX_ROUNDS)
    tokens: int = Field(0, ge=0, le=10**12)
    cost_usd: float = Field(0, ge=0, le=1e9)
    time: Seconds | None = None


class _Decision(NamedTuple):
    state: State
    outcome: Outcome
    detail: str
    round: int | None = None


def receive_signal(state: State, config: RunConfig, kind: str, data: object, default_id: str, now: datetime) -> State:
    """`data` is the decoded payload, or the InputError that decoding raised."""
    message = Message(id=default_id, kind=clip(kind, _MAX_KIND_CHARS), received_at=now)
    try:
        payload = _parse_signal_payload(kind, data)
        message = replace(message, id=payload.id or default_id, sender=payload.sender, text=payload.text)
        if any(earlier.id == message.id for earlier in state.messages):
            return state
        state, outcome, detail, number = _apply_signal(config, state, kind, payload)
    except InputError as error:
        outcome, detail, number = "rejected", clip(str(error), _MAX_STORED_CHARS), None
    text = message.text if outcome == "queued" else clip(message.text, _MAX_STORED_CHARS)
    return _append_message(state, replace(message, text=text, outcome=outcome, detail=detail, round=number))


def record_unread_signal(state: State, kind: str, data: object, default_id: str) -> State:
    """For a signal that Temporal accepted, and that no worker processed before the workflow was closed."""
    try:
        payload = _parse_signal_payload(kind, data)
    except InputError:
        payload = SignalPayload()
    message = Message(
        id=payload.id or default_id,
        kind=clip(kind, _MAX_KIND_CHARS),
        sender=payload.sender,
        text=clip(payload.text, _MAX_STORED_CHARS),
        outcome="finished",
        detail="The run ended before a worker read it.",
    )
    is_duplicate = any(earlier.id == message.id for earlier in state.messages)
    return state if is_duplicate else replace(state, messages=[*state.messages, message])


def expire_review(state: State, config: RunConfig) -> State:
    """Applies `review.on_timeout`, which is never an approval."""
    if config.review.on_timeout == "continue":
        return update_progress(state, reviewed_round=len(state.rounds))
    reason = "rejected" if config.review.on_timeout == "reject" else "timeout"
    return terminate_run(state, Termination(reason=reason, error="Nobody reviewed the draft in time."))


def check_signal_text(kind: str, text: str, sizes: limits.SizeLimits) -> None:
    if kind in ("feedback", "edit") and not text.strip():
        raise InputError(f"The {kind} is empty. Send its text.")
    if (size := count_bytes(text)) > (limit := sizes.draft if kind == "edit" else limits.MAX_NOTE_BYTES):
        raise InputError(f"The text of the {kind} is {size:,} bytes, and the limit is {limit:,}. Shorten it.")


def _parse_signal_payload(kind: str, data: object) -> SignalPayload:
    if kind not in get_args(Kind):
        raise InputError(f"There is no signal '{kind}'. {suggest_name(kind, get_args(Kind))}")
    if isinstance(data, InputError):
        raise data
    number_field = {"approve": "round", "reject": "round", "extend": "rounds"}.get(kind)
    if number_field and not isinstance(data, dict | list) and str(data).strip().isdecimal():
        return validate(SignalPayload, {number_field: data})
    if data is not None and not isinstance(data, str | dict):
        raise InputError('Send a JSON string, an object such as {"text": "..."}, or nothing.')
    return validate(SignalPayload, {"text": data} if isinstance(data, str) else data or {})


def _apply_signal(config: RunConfig, state: State, kind: str, payload: SignalPayload) -> _Decision:
    if termination := state.progress.termination:
        return _Decision(state, "finished", f"The run has already finished ({termination.reason}).")
    check_signal_text(kind, payload.text, state.sizes)
    match kind:
        case "feedback":
            return _queue_note(state, payload.text)
        case "edit":
            return _queue_edit(state)
        case "approve" | "reject":
            return _end_run_with_round(state, payload.round, "approved" if kind == "approve" else "rejected")
        case "pause":
            return _Decision(update_progress(state, paused=True), "applied", "The run pauses after its current step.")
        case "resume":
            return _resume_run(config, state)
        case "cancel":
            state = terminate_run(state, Termination(reason="cancelled"))
            return _Decision(state, "applied", "The run ends with its best draft.")
        case _:
            return _extend_limits(config, state, payload)


def _queue_note(state: State, text: str) -> _Decision:
    notes = [*state.notes, text]
    if len(notes) > limits.MAX_NOTES or sum(map(count_bytes, notes)) > limits.MAX_ALL_NOTES_BYTES:
        raise InputError(
            f"A run takes {limits.MAX_NOTES} notes and {limits.MAX_ALL_NOTES_BYTES:,} bytes of them. "
            "Summarize them in the task of a new run."
        )
    return _Decision(_leave_review_phase(state), "queued", "It will be applied in the next draft.")


def _queue_edit(state: State) -> _Decision:
    for earlier in state.get_queued("edit"):
        text = clip(earlier.text, _MAX_STORED_CHARS)
        state = update_message(state, earlier, text=text, outcome="stale", detail="A later edit replaced it.")
    return _Decision(_leave_review_phase(state), "queued", "It will be the next round.")


def _end_run_with_round(state: State, number: int | None, reason: StopReason) -> _Decision:
    is_waiting = state.progress.phase != "working"
    number = number or (state.progress.best_round if is_waiting else None)
    if detail := _explain_stale_approval(state, number, is_waiting=is_waiting):
        return _Decision(state, "stale", detail, number)
    state = terminate_run(state, Termination(reason=reason, round=number))
    return _Decision(state, "applied", f"Round {number} is {reason}.", number)


def _explain_stale_approval(state: State, number: int | None, *, is_waiting: bool) -> str | None:
    if number is None:
        return 'No draft is waiting for review. Name the round that you read, as in {"round": 1}.'
    if number > len(state.rounds) or (round_ := state.rounds[number - 1]).broken_off:
        return f"Round {number} has no draft. Look at the run again."
    is_outdated = state.get_queued("edit") or round_.notes < len(state.notes) or round_.edits < state.rounds[-1].edits
    if is_outdated and not is_waiting:
        return f"A note or an edit came after round {number}. Wait for the draft that applies it."
    if number not in state.drafts:
        return f"Round {number} is too far back. Send its text as an edit, and approve that."
    return None


def _resume_run(config: RunConfig, state: State) -> _Decision:
    if not isinstance(step := get_next_step(config, state), Wait):
        return _Decision(state, "stale", "The run is not paused.")
    if step.deferred:
        detail = "This review is the last step. Approve, reject, send a note or an edit, or extend the run."
        return _Decision(state, "stale", detail)
    reviewed_round = len(state.rounds) if step.phase == "review" else state.progress.reviewed_round
    return _Decision(update_progress(state, paused=False, reviewed_round=reviewed_round), "applied", "The run resumes.")


def _extend_limits(config: RunConfig, state: State, payload: SignalPayload) -> _Decision:
    if not (payload.rounds or payload.tokens or payload.cost_usd or payload.time):
        raise InputError('Say what to add: `rounds`, `tokens`, `cost_usd` or `time`, as in {"rounds": 2}.')
    state = update_progress(
        _clear_step_failure(state),
        extra_rounds=state.progress.extra_rounds + payload.rounds,
        extra_tokens=state.progress.extra_tokens + payload.tokens,
        extra_cost_usd=state.progress.extra_cost_usd + payload.cost_usd,
        extra_seconds=state.progress.extra_seconds + (payload.time or 0),
    )
    if payload.rounds:
        state = grant_rounds(state, config, until=len(state.rounds) + payload.rounds)
    return _Decision(state, "applied", f"The limits are raised. It may go to round {get_round_limit(config, state)}.")


def _clear_step_failure(state: State) -> State:
    """The step is then retried. No signal fixes an `error`."""
    failure = state.progress.step_failure
    return update_progress(state, step_failure=None) if failure and failure.reason != "error" else state


def _leave_review_phase(state: State) -> State:
    state = _clear_step_failure(state)
    return update_progress(state, phase="working") if state.progress.phase == "review" else state


def _append_message(state: State, new: Message) -> State:
    """Notes and queued messages always stay in the state. The oldest of the others remain only in history."""
    messages = [*state.messages, new]
    processed = [
        message.id
        for message in messages
        if message.outcome != "queued" and (message.kind, message.outcome) != ("feedback", "applied")
    ]
    dropped = set(processed[:-_MAX_PROCESSED_MESSAGES])
    return replace(state, messages=[message for message in messages if message.id not in dropped])
