"""The `panel` evaluator: several judges in parallel, and how far they disagree."""

from typing import Any, Literal

from pydantic import Field

from redraft.evaluators.judge import Criteria, Criterion, Rubric, merge_improvement_flags
from redraft.fields import Name
from redraft.policy.scores import compute_weighted_mean
from redraft.records.base import replace
from redraft.records.evaluation import Verdict
from redraft.spec.evaluator import CallEstimate
from redraft.spec.roles import Role
lazy from redraft.evaluators.context import EvaluationContext
lazy from redraft.strategies.model_client import NoAnswerError, gather_calls


class Panelist(Role):
    """One judge of a panel."""

    templated = ["instructions", "criteria"]

    name: Name | None = None
    criteria: Criteria = Field([], description="Criteria of its own, beside the panel's.")
    weight: float = Field(1, gt=0, le=1e6, description="Its share of the mean.")


class Panel(Rubric):
    """Several judges in parallel."""

    templated = ["description", "criteria", "judges"]

    type: Literal["panel"] = "panel"
    judges: list[Panelist] = Field(min_length=2, max_length=15)
    combine: Literal["mean", "minimum", "majority"] = "mean"

    def list_criteria(self) -> list[Criterion]:
        return self.criteria + [criterion for judge in self.judges for criterion in judge.criteria]

    def get_roles(self) -> list[Role]:
        return list(self.judges)

    @classmethod
    def override_model(cls, options: dict[str, Any], model: str) -> dict[str, Any]:
        match options.get("judges"):
            case list(judges) if all(isinstance(judge, dict) for judge in judges):
                return options | {"judges": [judge | {"model": model} for judge in judges]}
        return options

    def estimate_calls(self, task: str) -> list[CallEstimate]:
        return [self.estimate_role_calls(task, judge, self.criteria + judge.criteria) for judge in self.judges]

    async def evaluate(self, context: EvaluationContext) -> Verdict:
        names = [judge.name or f"judge {number}" for number, judge in enumerate(self.judges, 1)]
        verdicts = await gather_calls(
            self._ask_panelist(judge, context, name) for name, judge in zip(names, self.judges, strict=True)
        )
        named = list(zip(names, verdicts, strict=True))
        if (combined := self._combine_scores(verdicts)) is None:
            return Verdict.none(
                " ".join(f"{name}: {verdict.feedback}" for name, verdict in named if verdict.score is None)
            )
        scores = [verdict.score for verdict in verdicts if verdict.score is not None]
        return Verdict(
            score=combined.score,
            vetoed=combined.vetoed,
            criteria=[
                replace(result, name=f"{result.name} ({name})")
                for name, verdict in named
                for result in verdict.criteria
            ],
            findings=[finding for verdict in verdicts for finding in verdict.findings],
            feedback=_summarize_verdicts(named),
            focus_areas=list(dict.fromkeys(area for verdict in verdicts for area in verdict.focus_areas)),
            needs_improvement=merge_improvement_flags([verdict.needs_improvement for verdict in verdicts]),
            disagreement=round(max(scores) - min(scores), 6),
        )

    async def _ask_panelist(self, judge: Panelist, context: EvaluationContext, name: str) -> Verdict:
        try:
            return await self.ask_judge(judge, self.criteria + judge.criteria, context, name)
        except NoAnswerError as error:
            return Verdict.none(str(error))

    def _combine_scores(self, verdicts: list[Verdict]) -> Verdict | None:
        """None if too few judges gave a verdict."""
        quorum = len(verdicts) // 2 + 1 if self.combine == "majority" else len(verdicts)
        given = [
            (verdict.score, verdict.vetoed, judge.weight)
            for verdict, judge in zip(verdicts, self.judges, strict=True)
            if verdict.score is not None
        ]
        if len(given) < quorum:
            return None
        if self.combine == "mean":
            mean = compute_weighted_mean((score, weight) for score, _, weight in given)
            return Verdict(score=mean, vetoed=2 * sum(vetoed for _, vetoed, _ in given) >= len(verdicts))
        # The panel passes exactly when the lowest verdict within the best quorum does.
        score, vetoed, _ = sorted(given, key=lambda verdict: (verdict[1], -verdict[0]))[quorum - 1]
        return Verdict(score=score, vetoed=vetoed)


def _summarize_verdicts(named: list[tuple[str, Verdict]]) -> str:
    scores = ", ".join(
        f"{name}: {'no verdict' if verdict.score is None else f'{verdict.score:.2f}'}" for name, verdict in named
    )
    results = [result for _, verdict in named for result in verdict.criteria]
    disputed = sorted(
        {result.name for result in results if result.passed} & {result.name for result in results if not result.passed}
    )
    return f"{scores}. They disagree on: {'; '.join(disputed)}." if disputed else f"{scores}."
