"""State transitions. Each takes a frozen state and returns the next. The journal detects changes by identity."""

from datetime import datetime
from typing import Any

from redraft.policy.scores import score_round
from redraft.policy.stop_conditions import get_round_limit
from redraft.records.base import replace
from redraft.records.calls import Candidate, Preparation
from redraft.records.chat import JsonObject
from redraft.records.config import RunConfig
from redraft.records.message import Message
from redraft.records.result import Phase
from redraft.records.round import Draft, Move, Round
from redraft.records.state import State, Termination
from redraft.records.usage import Usage
from redraft.text import clip, compute_digest, count_bytes

ROUNDS_PER_NOTE = 2
"""One to apply the note, and one to fix what that broke."""
_MAX_HELD_DRAFTS = 50
_MAX_EVALUATION_BYTES = 300_000


def update_progress(state: State, **changes: Any) -> State:
    """The primitive of the named transitions in `policy`. Workflows do not call it."""
    return replace(state, progress=replace(state.progress, **changes))


def apply_preparation(state: State, preparation: Preparation) -> State:
    default_model = state.progress.default_model or preparation.default_model
    state = update_progress(state, default_model=default_model, external_storage=preparation.external_storage)
    if preparation.draft and not state.rounds:
        return put_round(state, create_round(state, "supplied"), Draft(text=preparation.draft))
    return state


def set_step(state: State, step: str) -> State:
    return update_progress(state, step=step)


def set_phase(state: State, phase: Phase, waiting_for: str | None = None, deadline: datetime | None = None) -> State:
    return update_progress(state, phase=phase, step="", waiting_for=waiting_for, review_deadline=deadline)


def finish_step(state: State, seconds: float, failure: Termination | None) -> State:
    worked_seconds = state.progress.worked_seconds + seconds
    return drop_old_drafts(update_progress(state, worked_seconds=worked_seconds, step_failure=failure))


def extend_timeout(state: State, seconds: float) -> State:
    return update_progress(state, extra_seconds=state.progress.extra_seconds + seconds)


def charge_usage(state: State, usage: Usage) -> State:
    return update_progress(state, usage=state.progress.usage + usage)


def set_reserved(state: State, reserved: Usage) -> State:
    return update_progress(state, reserved=reserved)


def merge_strategy_state(state: State, changes: JsonObject) -> State:
    return update_progress(state, strategy_state=state.progress.strategy_state | changes) if changes else state


def set_briefing(state: State, text: str) -> State:
    return replace(state, briefing=text)


def set_finalized(state: State, text: str) -> State:
    return replace(state, finalized=text)


def terminate_run(state: State, termination: Termination) -> State:
    """The first termination stands."""
    return state if state.progress.termination else update_progress(state, termination=termination)


def suspend_run(state: State) -> State:
    """Ends a row so that its batch can continue it later. A reviewer's decision stands."""
    termination = state.progress.termination or Termination(reason="cancelled")
    return update_progress(state, termination=replace(termination, by_batch=True))


def append_error(state: State, error: str) -> State:
    termination = state.progress.termination or Termination(reason="error")
    return update_progress(state, termination=replace(termination, error=f"{termination.error or ''} {error}".strip()))


def create_round(state: State, move: Move, **fields: Any) -> Round:
    """The next round. It inherits the note and edit counts of the last complete round, unless `fields` set them."""
    last = state.latest_complete
    inherited = {"notes": last.notes if last else 0, "edits": (last.edits if last else 0) + (move == "edit")}
    return Round(number=len(state.rounds) + 1, move=move, **inherited | fields)


def put_round(state: State, round_: Round, draft: Draft) -> State:
    """Appends a round or replaces the one with its number, and updates `best_round`."""
    rounds = list(state.rounds)
    rounds[round_.number - 1 : round_.number] = [replace(round_, digest=compute_digest(draft.text))]
    state = replace(state, rounds=rounds, drafts=state.drafts | {round_.number: draft})
    best = max(state.complete_rounds, key=lambda round_: round_.rank, default=None)
    return update_progress(state, best_round=best.number if best else None)


def build_candidate_round(config: RunConfig, state: State, candidate: Candidate, note_count: int) -> Round:
    fields = {
        "model": candidate.model,
        "fixes": candidate.fixes,
        "notes": note_count,
        "evaluations": candidate.evaluations,
    }
    round_ = create_round(state, candidate.move, **fields)
    if candidate.broken_off:
        return replace(round_, broken_off=candidate.broken_off, evaluated=True)
    return score_round(config, round_)


def add_written_round(state: State, config: RunConfig, round_: Round, draft: Draft) -> State:
    """Appends a model's draft, and marks the notes that its prompt included as applied."""
    state = put_round(state, round_, draft)
    queued = state.get_queued("feedback")
    included = queued[: max(0, len(queued) - (len(state.notes) - round_.notes))]
    if not included or round_.broken_off:
        return state
    for note in included:
        detail = f"It was applied in round {round_.number}."
        state = update_message(state, note, outcome="applied", round=round_.number, detail=detail)
    return grant_rounds(state, config, until=round_.number + ROUNDS_PER_NOTE - 1)


def accept_edit(state: State) -> State:
    """Makes the queued edit the next round. It does not count towards `max_rounds`."""
    edit, round_ = state.get_queued("edit")[0], create_round(state, "edit")
    draft = Draft(text=edit.text)
    if state.best and (base := state.drafts[state.best.number]).parts:
        draft = replace(draft, parts=base.parts, unedited_text=base.unedited_text or base.text)
    state = put_round(state, round_, draft)
    state = update_progress(state, extra_rounds=state.progress.extra_rounds + 1)
    detail = f"It is round {round_.number}."
    return update_message(state, edit, text=clip(edit.text, 200), outcome="applied", round=round_.number, detail=detail)


def grant_rounds(state: State, config: RunConfig, *, until: int) -> State:
    extra_rounds = state.progress.extra_rounds + max(0, until - get_round_limit(config, state))
    return update_progress(state, extra_rounds=extra_rounds, persist_until=until)


def update_message(state: State, target: Message, **changes: Any) -> State:
    messages = [replace(message, **changes) if message is target else message for message in state.messages]
    return replace(state, messages=messages)


def get_required_rounds(state: State) -> set[int]:
    """The rounds that the result may give: the best, the last complete one, and one that a reviewer decided on."""
    progress, last = state.progress, state.latest_complete
    numbers = progress.best_round, last and last.number, progress.termination and progress.termination.round
    return {number for number in numbers if number}


def drop_old_drafts(state: State) -> State:
    """Keeps the required drafts, and as many recent ones as fit in the size limit of one draft."""
    remaining_bytes, kept = state.sizes.draft, get_required_rounds(state)
    for number in sorted(state.drafts.keys() - kept, reverse=True)[:_MAX_HELD_DRAFTS]:
        remaining_bytes -= count_bytes(state.drafts[number].text) + count_bytes(state.drafts[number].thoughts)
        if remaining_bytes >= 0:
            kept.add(number)
    return replace(state, drafts={number: draft for number, draft in state.drafts.items() if number in kept})


def compact_rounds(state: State, kept: Round | None) -> list[Round]:
    """The rounds, with evaluations only for `kept` and for as many of the latest as fit a size limit."""
    remaining_bytes, rounds = _MAX_EVALUATION_BYTES, []
    for round_ in reversed(state.rounds):
        fits = remaining_bytes > 0
        remaining_bytes -= len(round_.model_dump_json()) if fits else 0
        rounds.append(round_ if fits or round_ is kept else replace(round_, evaluations=[]))
    return rounds[::-1]
