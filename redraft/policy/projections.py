"""Views of a run's state: its status, its result and the writer's snapshot. Workers and clients share them."""

import json

from redraft.policy.steps import Wait, get_next_step
from redraft.policy.stop_conditions import count_stalled_rounds, get_round_limit
from redraft.policy.transitions import compact_rounds
from redraft.records.base import replace
from redraft.records.calls import Snapshot
from redraft.records.config import OUTPUT_LABEL, RunConfig
from redraft.records.result import RESUMABLE_STOP_REASONS, Action, Result, Status, Summary, WaitReason
from redraft.records.round import Round
from redraft.records.state import State

_RECENT_ROUNDS = 3


def get_result_round(config: RunConfig, state: State) -> Round | None:
    """The round whose draft the result gives."""
    if (termination := state.progress.termination) and termination.round:
        return state.rounds[termination.round - 1]
    if config.stop.keep == "last" and not (state.best and state.best.passed):
        return state.latest_complete
    return state.best


def describe_outcome(config: RunConfig, state: State) -> str:
    """All that the finalize step's result depends on: the stop reason and the chosen text."""
    chosen, termination = get_result_round(config, state), state.progress.termination
    return f"{termination and termination.reason} {chosen and chosen.digest}"


def build_result(run_id: str, config: RunConfig, state: State) -> Result:
    chosen, termination = get_result_round(config, state), state.progress.termination
    assert termination, "Only a run that has ended has a result."
    return Result(
        id=run_id,
        text=state.drafts[chosen.number].text if chosen else None,
        remarks=state.drafts[chosen.number].remarks if chosen else "",
        output=json.loads(state.drafts[chosen.number].text) if chosen and _has_valid_output(config, chosen) else None,
        output_type=config.output_type or None,
        passed=bool(chosen and chosen.passed),
        score=chosen.score if chosen else None,
        stop_reason=termination.reason,
        best_round=chosen.number if chosen else None,
        rounds=compact_rounds(state, chosen),
        usage=state.progress.usage,
        unapplied_messages=[message for message in state.messages if message.outcome != "applied"],
        error=termination.error,
        finalized=state.finalized,
    )


def _has_valid_output(config: RunConfig, round_: Round) -> bool:
    statuses = [evaluation.status for evaluation in round_.evaluations if evaluation.type == OUTPUT_LABEL]
    return config.output_type is not None and "passed" in statuses


def build_summary(run_id: str, config: RunConfig, state: State) -> Summary:
    progress, chosen = state.progress, get_result_round(config, state)
    return Summary(
        id=run_id,
        title=config.title,
        state=progress.phase,
        waiting_for=progress.waiting_for,
        stop_reason=progress.termination.reason if progress.termination else None,
        passed=bool(chosen and chosen.passed),
        score=chosen.score if chosen else None,
        round=len(state.rounds),
        usage=progress.usage,
    )


def build_status(run_id: str, config: RunConfig, state: State) -> Status:
    progress, chosen = state.progress, get_result_round(config, state)
    step = get_next_step(config, state) if progress.phase in ("review", "paused") else None
    wait = step if isinstance(step, Wait) else None
    wait_reason = _get_wait_reason(wait) if wait else None
    return Status(
        **dict(build_summary(run_id, config, state)),
        step=progress.step,
        wait_reason=wait_reason,
        deferred_stop_reason=wait.deferred.reason if wait and wait.deferred else None,
        allowed_actions=_get_allowed_actions(state, wait_reason),
        max_rounds=max(get_round_limit(config, state), len(state.rounds)),
        best_round=chosen.number if chosen else None,
        review_deadline=progress.review_deadline,
        rounds=state.rounds,
        messages=state.messages,
        error=progress.termination.error if progress.termination else None,
    )


def _get_wait_reason(wait: Wait) -> WaitReason:
    return "paused" if wait.phase == "paused" else "final_review" if wait.deferred else "round_review"


def _get_allowed_actions(state: State, wait_reason: WaitReason | None) -> list[Action]:
    progress, termination = state.progress, state.progress.termination
    is_open, can_resume = termination is None, progress.paused or wait_reason == "round_review"
    conditions: dict[Action, object] = {
        "approve": is_open and wait_reason and state.best,
        "reject": is_open and wait_reason and state.best,
        "feedback": is_open,
        "edit": is_open,
        "pause": is_open and progress.phase == "working" and not progress.paused,
        "resume": is_open and can_resume,
        "extend": is_open,
        "cancel": is_open,
        "attach": termination and termination.reason in RESUMABLE_STOP_REASONS,
        "fork": state.best,
    }
    return [action for action, is_allowed in conditions.items() if is_allowed]


def build_snapshot(config: RunConfig, state: State, base: Round | None) -> Snapshot:
    held = [round_ for round_ in state.complete_rounds if round_.number in state.drafts and round_ is not base]
    with_text = [*filter(None, [base]), *(held[-config.memory_rounds :] if config.memory_rounds else [])]
    numbers = sorted({round_.number for round_ in with_text + state.rounds[-_RECENT_ROUNDS:]})
    return Snapshot(
        next_round=len(state.rounds) + 1,
        base_round=base.number if base else None,
        rounds=[_drop_clean_evaluations(state.rounds[number - 1]) for number in numbers],
        drafts={round_.number: state.drafts[round_.number].text for round_ in with_text},
        base_remarks=state.drafts[base.number].remarks if base else "",
        base_parts=state.drafts[base.number].parts if base else [],
        notes=state.notes,
        briefing=state.briefing,
        stalled_rounds=count_stalled_rounds(state),
        is_last_round=len(state.rounds) + 1 >= get_round_limit(config, state),
        has_queued_note=bool(state.get_queued("feedback")),
        has_user_draft=any(round_.move in ("supplied", "edit") for round_ in state.rounds),
        has_repeated_draft=any(round_.digest == state.rounds[-1].digest for round_ in state.rounds[:-1]),
    )


def _drop_clean_evaluations(round_: Round) -> Round:
    kept = [evaluation for evaluation in round_.evaluations if evaluation.findings or evaluation.status == "failed"]
    return replace(round_, evaluations=kept)


def describe_wait(state: State, wait: Wait) -> str:
    if wait.phase == "paused":
        return "It is paused. Resume it to continue."
    review = f"A review of round {state.progress.best_round}"
    if wait.deferred is None:
        return f"{review}. Approve, reject, send a note or an edit, or resume for another round."
    if wait.deferred.reason == "passed":
        return f"{review}, which passed. Approve, reject, or send a note or an edit."
    cause = wait.deferred.error or f"It stopped at {wait.deferred.reason}."
    return f"{review}. {cause} Approve, reject, send a note or an edit, or extend the run."
