"""The state from which a new workflow execution starts: after continue-as-new, a resumed error, or a fork."""

from redraft.policy.transitions import (
    compact_rounds,
    drop_old_drafts,
    get_required_rounds,
    put_round,
    update_progress,
)
from redraft.records.base import replace
from redraft.records.evaluation import Evaluation, Tier
from redraft.records.message import Message
from redraft.records.round import Round
from redraft.records.state import Progress, State
from redraft.records.usage import Usage


def build_continued_state(state: State, previous_execution: str, max_bytes: float) -> State:
    """If the state exceeds `max_bytes`, only the required rounds keep their drafts and evaluations."""
    rounds = compact_rounds(state, state.best)
    state = replace(drop_old_drafts(state), rounds=rounds, previous_execution=previous_execution)
    if len(state.model_dump_json().encode()) <= max_bytes:
        return state
    required = get_required_rounds(state) | {len(state.rounds)}
    return replace(
        state,
        drafts={number: draft for number, draft in state.drafts.items() if number in required},
        rounds=[round_ if round_.number in required else replace(round_, evaluations=[]) for round_ in rounds],
    )


def reopen_state(state: State, previous_execution: str) -> State:
    """The state of a run that has ended, ready to continue from the step at which it stopped."""
    termination = state.progress.termination
    state = replace(build_continued_state(state, previous_execution, state.sizes.payload), finalized=None)
    state = update_progress(state, termination=None, step_failure=None, phase="working", default_model=None)
    if termination and termination.reason == "no_verdict":
        return replace(state, rounds=[*state.rounds[:-1], replace(state.rounds[-1], evaluated=False)])
    return state


def invalidate_evaluation(state: State) -> State:
    """Makes the next step evaluate the best draft again. Only judges' verdicts with a matching cache key are reused."""
    if (best := state.best) is None:
        return state
    number, rounds = best.number, state.rounds
    if best is not state.latest:
        # Only the latest round is ever evaluated, so the draft gets a round of its own that `max_rounds` ignores.
        number = len(rounds) + 1
        state = update_progress(state, extra_rounds=state.progress.extra_rounds + 1)
    unscored = {"passed": False, "tier": Tier.NONE, "score": None}
    state = replace(state, rounds=[replace(best, **unscored) if round_ is best else round_ for round_ in rounds])
    usage = best.usage if number == best.number else Usage()
    reset = replace(
        best, number=number, evaluated=False, evaluations=_get_judge_evaluations(best), usage=usage, **unscored
    )
    return put_round(state, reset, state.drafts[best.number])


def build_fork_state(state: State, source: Round, run_id: str, note: Message | None) -> State:
    """A new run whose round 1 is `source`. Its judges' verdicts are copied, so that none is paid for twice."""
    judged = _get_judge_evaluations(source)
    notes = [message for message in state.messages if (message.kind, message.outcome) == ("feedback", "applied")]
    fork = State(
        progress=Progress(extra_rounds=1),
        messages=[replace(message, round=1) for message in notes[: source.notes]] + ([note] if note else []),
        briefing=state.briefing,
        forked_from=f"{run_id}, round {source.number}",
    )
    first = Round(number=1, move="supplied", model=source.model, notes=source.notes, evaluations=judged)
    return put_round(fork, first, state.drafts[source.number])


def _get_judge_evaluations(round_: Round) -> list[Evaluation]:
    return [evaluation for evaluation in round_.evaluations if evaluation.tier == Tier.JUDGES]
