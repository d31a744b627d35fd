"""The verdict of one evaluator on one draft."""

from enum import IntEnum
from typing import Annotated, Literal, Self

from pydantic import AfterValidator

from redraft.records.base import Record
from redraft.records.usage import Usage
from redraft.text import clip

MAX_FINDINGS = 30

LongText = Annotated[str, AfterValidator(lambda text: clip(text, 2000))]
ShortText = Annotated[str, AfterValidator(lambda text: clip(text, 300))]


class Tier(IntEnum):
    """Evaluators run cheapest tier first, and a failed tier skips the rest."""

    NONE = 0
    RULES = 1
    PROGRAMS = 2
    JUDGES = 3


class Suggestion(Record):
    """Where a fault of the whole draft can be fixed: a passage to rewrite or, if `span` is empty, where to insert."""

    span: tuple[int, int]
    instruction: LongText


class Finding(Record):
    """One thing to fix."""

    message: LongText
    quote: ShortText = ""
    """The passage of the draft that it is about."""
    criterion: ShortText = ""
    span: tuple[int, int] | None = None
    """The fault's start and end in the draft, in characters. By default, those of `quote`."""
    suggestions: list[Suggestion] = []
    requires_removal: bool = False
    """Whether a revision may drop any part of the draft to fix it."""


class CriterionResult(Record):
    """The answer on one criterion, test or claim, or from one judge of a panel."""

    name: ShortText
    passed: bool
    score: float
    answer: str = ""
    """As it was given, such as GOOD, 8 or SUPPORTED."""
    evidence: ShortText = ""


class Verdict(Record):
    """What an evaluator reports. Whether that passes is for the loop to decide."""

    score: float | None = None
    """From 0 to 1. Null means no verdict, which is neither a pass nor a zero."""
    vetoed: bool = False
    """It cannot pass whatever its score, as when a criterion is under its own minimum."""
    criteria: list[CriterionResult] = []
    findings: Annotated[list[Finding], AfterValidator(lambda findings: findings[:MAX_FINDINGS])] = []
    feedback: LongText = ""
    """The evaluator's summary or, with no verdict, the reason."""
    focus_areas: list[ShortText] = []
    needs_improvement: bool | None = None
    disagreement: float | None = None
    """For a panel: the highest score minus the lowest."""

    @classmethod
    def none(cls, reason: str) -> Self:
        return cls(feedback=reason)

    def meets(self, threshold: float) -> bool:
        # A weighted mean that equals the threshold can come out a rounding error below it.
        return self.score is not None and not self.vetoed and self.score >= threshold - 1e-9


class Evaluation(Verdict):
    name: str
    type: str
    tier: Tier
    status: Literal["passed", "failed", "no_verdict", "skipped"]
    required: bool = True
    usage: Usage = Usage()
    key: str = ""
    """Identifies the evaluator and its inputs, so that the verdict can be reused for the same text."""

    @property
    def reasons(self) -> list[str]:
        evidence = [
            f"{result.name}: {result.evidence}"
            for result in self.criteria
            if result.evidence and result.passed == (self.status == "passed")
        ]
        return list(dict.fromkeys(evidence + [finding.message for finding in self.findings])) or [self.feedback] * bool(
            self.feedback
        )
