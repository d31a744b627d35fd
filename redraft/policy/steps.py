"""The state machine that gives a run's next step."""

from dataclasses import dataclass
from typing import Literal

from redraft.policy.stop_conditions import get_stop_reason
from redraft.records.config import RunConfig
from redraft.records.state import State, Termination


@dataclass(frozen=True)
class Initialize: ...


@dataclass(frozen=True)
class AcceptEdit: ...


@dataclass(frozen=True)
class Write: ...


@dataclass(frozen=True)
class Evaluate: ...


@dataclass(frozen=True)
class Wait:
    phase: Literal["review", "paused"]
    deferred: Termination | None = None
    """The termination that follows this review, unless the reviewer asks for more."""


@dataclass(frozen=True)
class Finish:
    termination: Termination


Step = Initialize | AcceptEdit | Write | Evaluate | Wait | Finish


def get_next_step(config: RunConfig, state: State) -> Step:
    progress, latest = state.progress, state.latest
    if progress.termination:
        return Finish(progress.termination)
    if progress.paused:
        return Wait("paused")
    if state.get_queued("edit"):
        return AcceptEdit()
    if progress.step_failure:
        return _get_final_step(config, state, progress.step_failure)
    if latest and not latest.evaluated:
        return Evaluate()
    if termination := get_stop_reason(config, state):
        return _get_final_step(config, state, termination)
    is_unreviewed = latest and not latest.broken_off and progress.reviewed_round < latest.number
    if config.review.when == "every_round" and is_unreviewed and not state.get_queued("feedback"):
        return Wait("review")
    return Initialize() if config.initialize and state.briefing is None else Write()


def _get_final_step(config: RunConfig, state: State, termination: Termination) -> Wait | Finish:
    when = config.review.when
    is_reviewed = when in ("before_finish", "every_round") or (when == "if_failed" and termination.reason != "passed")
    is_reviewed = is_reviewed or (when == "if_unsure" and termination.reason == "no_verdict")
    # A reviewer cannot fix an error. The review takes place once the run has been resumed.
    can_review = state.best and termination.reason != "error" and state.progress.reviewed_round < len(state.rounds)
    # A row that ran out of its batch's budget is unfinished, unless a reviewer is waiting for it.
    is_reviewed = is_reviewed and (bool(state.messages) or not termination.by_batch)
    return Wait("review", termination) if is_reviewed and can_review else Finish(termination)
