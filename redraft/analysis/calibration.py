"""Measures a loop's evaluators against people's labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from redraft.analysis.rates import MIN_ROW_COUNT, Estimate, estimate_rate
from redraft.analysis.threshold import ScoredRow, ThresholdProposal, propose_threshold
from redraft.policy.scores import meets_threshold
from redraft.records.base import Record
from redraft.records.config import RunConfig
from redraft.records.result import DraftEvaluation
from redraft.records.usage import Usage
from redraft.text import format_count


@dataclass(frozen=True)
class LabelledDraft:
    name: str
    """Where it came from, such as `Line 3` or a run's id."""
    draft: str
    label: bool
    inputs: dict[str, str]
    group: str
    """Drafts that are not independent, such as two answers to one task, share it."""
    criterion_labels: dict[str, bool] = field(default_factory=dict)


class Agreement(Record):
    name: str = ""
    row_count: int = 0
    agreement: Estimate | None = None
    false_pass_rate: Estimate | None = None
    """Of the drafts that the evaluators pass, the share labelled as failing."""
    false_fail_rate: Estimate | None = None
    """Of the drafts that they fail, the share labelled as passing."""
    baseline_agreement: float | None = None
    """That of always giving the commoner label."""
    note: str | None = None
    """Why there are no figures."""


class Disagreement(Record):
    name: str
    run_id: str
    label: bool
    score: float | None
    reasons: list[str]
    draft: str


class Calibration(Agreement):
    criteria: list[Agreement] = []
    disagreements: list[Disagreement] = []
    proposal: ThresholdProposal | None = None
    no_verdict_count: int = 0
    """Drafts that the evaluators did not decide. They are in no figure."""
    example_count: int = 0
    """Drafts that are a judge's own `examples`. They are in no figure."""
    error: str | None = None
    """Why the first undecided draft has no verdict."""
    scores: list[tuple[float, bool]] = []
    """Each draft's score and label."""
    usage: Usage = Usage()


def build_calibration(
    config: RunConfig, rows: Sequence[tuple[LabelledDraft, DraftEvaluation]], max_false_pass_rate: float | None
) -> Calibration:
    decided = [(row, evaluation) for row, evaluation in rows if not evaluation.error]
    overall = _measure_agreement(
        config.title, [(row.group, row.label, evaluation.passed) for row, evaluation in decided]
    )
    by_criterion = defaultdict(list)
    for row, evaluation in decided:
        for name, passed in _list_criteria(evaluation):
            by_criterion[name].append((row.group, row.criterion_labels.get(name.casefold(), row.label), passed))
    scored = [ScoredRow(row.group, row.label, _find_max_threshold(config, evaluation)) for row, evaluation in decided]
    return Calibration(
        **dict(overall),
        criteria=[
            _measure_agreement(name, outcomes)
            for name, outcomes in by_criterion.items()
            if len(outcomes) >= MIN_ROW_COUNT
        ],
        disagreements=[
            Disagreement(
                name=row.name,
                run_id=evaluation.id,
                label=row.label,
                score=evaluation.score,
                reasons=evaluation.reasons,
                draft=row.draft,
            )
            for row, evaluation in decided
            if evaluation.passed != row.label
        ],
        proposal=None
        if max_false_pass_rate is None or overall.note
        else propose_threshold(scored, max_false_pass_rate),
        no_verdict_count=len(rows) - len(decided),
        error=next((evaluation.error for _, evaluation in rows if evaluation.error), None),
        scores=[(evaluation.score, row.label) for row, evaluation in decided if evaluation.score is not None],
        usage=Usage.total(evaluation.usage for _, evaluation in rows),
    )


def _measure_agreement(name: str, outcomes: list[tuple[str, bool, bool]]) -> Agreement:
    """Each outcome is a draft's group, its label, and whether it passed."""
    count, pass_count = len(outcomes), sum(label for _, label, _ in outcomes)
    if count < MIN_ROW_COUNT:
        note = f"Too few labels for a figure: {format_count(count, 'draft')}. Label at least {MIN_ROW_COUNT}."
        return Agreement(name=name, row_count=count, note=note)
    if pass_count in (0, count):
        present, missing = ("pass", "fail") if pass_count else ("fail", "pass")
        return Agreement(
            name=name,
            row_count=count,
            note=f"All labels are '{present}', so there is no figure. Add drafts that {missing}.",
        )
    return Agreement(
        name=name,
        row_count=count,
        agreement=estimate_rate((group, label == passed) for group, label, passed in outcomes),
        false_pass_rate=estimate_rate((group, not label) for group, label, passed in outcomes if passed),
        false_fail_rate=estimate_rate((group, label) for group, label, passed in outcomes if not passed),
        baseline_agreement=max(pass_count, count - pass_count) / count,
    )


def _list_criteria(draft: DraftEvaluation) -> Iterator[tuple[str, bool]]:
    for evaluation in draft.evaluations:
        if evaluation.criteria:
            yield from ((result.name, result.passed) for result in evaluation.criteria)
        elif evaluation.status in ("passed", "failed"):
            yield evaluation.name, evaluation.status == "passed"


def _find_max_threshold(config: RunConfig, draft: DraftEvaluation) -> float | None:
    scores = {1.0, draft.score or 0, *(evaluation.score or 0 for evaluation in draft.evaluations)}
    return max((score for score in scores if meets_threshold(config, draft, score)), default=None)
