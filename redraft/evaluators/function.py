"""The `python` evaluator: a registered function, whose return value becomes a verdict."""

from numbers import Real
from typing import Literal

from pydantic import Field

from redraft.fields import Name, Seconds
from redraft.records import calls
from redraft.records.evaluation import Finding, Tier, Verdict
from redraft.records.resources import RequiredResources
from redraft.spec.evaluator import Evaluator
lazy from redraft.evaluators.context import EvaluationContext


class Python(Evaluator):
    """A function of the worker that returns a bool, a score from 0 to 1, or findings."""

    tier = Tier.PROGRAMS
    activity = calls.FUNCTION

    type: Literal["python"] = "python"
    name: Name = Field(description="The name under which the function is registered.")
    timeout: Seconds = Field(60, le=3600)

    @property
    def is_graded(self) -> bool:
        return True

    def get_resources(self) -> RequiredResources:
        return RequiredResources(functions=[self.name])

    async def evaluate(self, context: EvaluationContext) -> Verdict:
        context.resources.check_function(self.name)
        returned = await context.resources.functions.call(self.name, context.draft, context.run, seconds=self.timeout)
        return self.convert_to_verdict(returned)

    def convert_to_verdict(self, returned: object) -> Verdict:
        requirement = self.description or f"It must pass the check '{self.name}'."
        match returned:
            case bool():
                return Verdict(
                    score=float(returned),
                    vetoed=not returned,
                    findings=[] if returned else [Finding(message=requirement)],
                )
            case Real() if 0 <= float(returned) <= 1:
                score = float(returned)
                return Verdict(
                    score=score, findings=[Finding(message=f"{requirement} It scores {score:.2f} of 1.")] * (score < 1)
                )
            case Verdict() if returned.score is None or 0 <= returned.score <= 1:
                return returned
            case str() | Finding():
                return self.convert_to_verdict([returned] if returned else [])
            case list() | tuple() if all(isinstance(item, str | Finding) for item in returned):
                findings = [Finding(message=item) if isinstance(item, str) else item for item in returned]
                return Verdict(score=1 / (1 + len(findings)), vetoed=bool(findings), findings=findings)
        description = returned if isinstance(returned, Real) or returned is None else f"a {type(returned).__name__}"
        return Verdict.none(
            f"'{self.name}' returned {description}. Return a bool, a score from 0 to 1, or a list of findings."
        )
