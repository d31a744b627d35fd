"""From verdicts to scores and a pass. Code decides the pass, never a judge."""

from collections.abc import Iterable

from redraft.records.base import replace
from redraft.records.config import EvaluatorConfig, RunConfig
from redraft.records.evaluation import Evaluation, Finding, Tier, Verdict
from redraft.records.round import Round
from redraft.text import compute_digest


def build_evaluation(
    evaluator: EvaluatorConfig, verdict: Verdict | None, loop_threshold: float | None, key: str = ""
) -> Evaluation:
    """Applies the threshold. A `verdict` of None means that the evaluator was skipped."""
    envelope = Evaluation(
        name=evaluator.label, type=evaluator.type, tier=evaluator.tier, required=evaluator.required, status="skipped"
    )
    if verdict is None:
        return envelope
    threshold = evaluator.get_threshold(loop_threshold)
    status = "no_verdict" if verdict.score is None else "passed" if verdict.meets(threshold) else "failed"
    if status == "failed":
        verdict = _fail_criteria_below(verdict, threshold)
    return replace(envelope, **{name: getattr(verdict, name) for name in Verdict.model_fields}, status=status, key=key)


def _fail_criteria_below(verdict: Verdict, threshold: float) -> Verdict:
    """A verdict that is reused under a higher threshold has no findings for the criteria that now fall short."""
    below = [
        result for result in verdict.criteria if result.passed and not Verdict(score=result.score).meets(threshold)
    ]
    findings = [
        Finding(message=f"{result.name}: {result.evidence or 'not fully met'}", criterion=result.name)
        for result in below
    ]
    return replace(
        verdict,
        criteria=[replace(result, passed=False) if result in below else result for result in verdict.criteria],
        findings=verdict.findings + findings,
        focus_areas=verdict.focus_areas + [result.name for result in below],
    )


def have_required_passed(evaluations: Iterable[Evaluation]) -> bool:
    return all(evaluation.status == "passed" for evaluation in evaluations if evaluation.required)


def compute_weighted_mean(scores_and_weights: Iterable[tuple[float, float]]) -> float | None:
    pairs = list(scores_and_weights)
    total = sum(weight for _, weight in pairs)
    return round(sum(score * weight for score, weight in pairs) / total, 12) if total else None


def score_round(config: RunConfig, round_: Round) -> Round:
    """Sets the `tier`, `score` and `passed` that follow from the round's evaluations."""
    weights = {evaluator.label: evaluator.weight for evaluator in config.evaluators}
    counted = [
        evaluation
        for evaluation in round_.evaluations
        if evaluation.status != "skipped" and (evaluation.required or weights[evaluation.name] > 0)
    ]
    tier = max((evaluation.tier for evaluation in counted), default=Tier.NONE)
    score = compute_weighted_mean(
        (evaluation.score, weights[evaluation.name])
        for evaluation in counted
        if evaluation.tier == tier and evaluation.score is not None
    )
    round_ = replace(round_, tier=tier, score=score)
    return replace(round_, passed=round_.evaluated and meets_threshold(config, round_, config.stop.final_threshold))


def meets_threshold(config: RunConfig, round_: Round, threshold: float | None) -> bool:
    """Whether every required evaluator, and the round's score, pass under this value of `stop.threshold`."""
    for evaluation in round_.evaluations:
        if evaluation.required and not evaluation.meets(config.get_evaluator(evaluation.name).get_threshold(threshold)):
            return False
    # If all are required, each has met its own threshold, which may be below the loop's.
    has_advisory = any(not evaluation.required and evaluation.tier == round_.tier for evaluation in round_.evaluations)
    return threshold is None or not has_advisory or Verdict(score=round_.score).meets(threshold)


def is_missing_verdict(round_: Round) -> bool:
    """The round did not pass, yet no evaluator failed it, so a revision has nothing to fix."""
    statuses = {evaluation.status for evaluation in round_.evaluations if evaluation.required or round_.score is None}
    return not round_.passed and "no_verdict" in statuses and "failed" not in statuses


def get_cache_key(evaluator: EvaluatorConfig, note_count: int, briefing: str | None) -> str:
    """Rules see neither notes nor the briefing, so their verdicts outlast a change to those."""
    if evaluator.tier == Tier.RULES or not evaluator.cache_key:
        return evaluator.cache_key
    return f"{evaluator.cache_key}-{note_count}" + (f"-{compute_digest(briefing)}" if briefing else "")
