"""The conditions under which a run writes no further draft."""

from redraft.labels import OUTPUT_LIMIT_ERROR
from redraft.policy.scores import is_missing_verdict, meets_threshold
from redraft.records.config import RunConfig
from redraft.records.evaluation import Tier
from redraft.records.result import StopReason
from redraft.records.round import Round
from redraft.records.state import State, Termination


def get_round_limit(config: RunConfig, state: State) -> int:
    return config.stop.max_rounds + state.progress.extra_rounds


def get_remaining_seconds(config: RunConfig, state: State) -> float | None:
    if config.stop.timeout is None:
        return None
    return config.stop.timeout + state.progress.extra_seconds - state.progress.worked_seconds


def get_stop_reason(config: RunConfig, state: State) -> Termination | None:
    if (latest := state.latest) is None or state.get_queued("feedback"):
        return None
    if state.best and state.best.passed:
        return Termination(reason="passed")
    if is_missing_verdict(latest):
        missing = [evaluation for evaluation in latest.evaluations if evaluation.status == "no_verdict"]
        error = " ".join(f"{evaluation.name}: {evaluation.feedback}" for evaluation in missing)
        return Termination(reason="no_verdict", error=error)
    if latest.number >= state.progress.persist_until and (reason := _get_early_stop_reason(config, state, latest)):
        return Termination(reason=reason)
    if latest.number < get_round_limit(config, state):
        return None
    return Termination(reason="max_rounds") if state.best else Termination(reason="error", error=OUTPUT_LIMIT_ERROR)


def _get_early_stop_reason(config: RunConfig, state: State, latest: Round) -> StopReason | None:
    stop, judged = config.stop, [evaluation for evaluation in latest.evaluations if evaluation.tier == Tier.JUDGES]
    if latest.broken_off:
        return None
    if meets_threshold(config, latest, stop.get_threshold(latest.number)):
        return "threshold"
    if stop.consensus and judged and all(evaluation.needs_improvement is False for evaluation in judged):
        return "consensus"
    return "plateau" if stop.plateau and count_stalled_rounds(state, stop.min_gain) >= stop.plateau else None


def count_stalled_rounds(state: State, min_gain: float = 0) -> int:
    """The number of rounds since the last one that improved on the best by `min_gain`."""
    best: Round | None = None
    for round_ in state.complete_rounds:
        if best is None or _is_improvement(round_, best, min_gain):
            best = round_
    return len(state.rounds) - (best.number if best else 0)


def _is_improvement(round_: Round, best: Round, min_gain: float) -> bool:
    if round_.rank[:3] != best.rank[:3]:
        return round_.rank[:3] > best.rank[:3]
    return round_.rank[3] - best.rank[3] >= max(min_gain - 1e-9, 1e-9)
