"""One draft and its evaluation."""

from typing import Literal

from redraft.records.base import Record
from redraft.records.evaluation import Evaluation, Finding, Tier
from redraft.records.usage import Usage

Move = Literal["first", "fix", "spans", "repair", "rewrite", "patch", "restart", "resample", "supplied", "edit"]
"""How a draft was produced. The last two are written by users."""


PartState = Literal["unwritten", "outdated", "copied", "written", "edited"]
"""`outdated`: it has user input, and its source has changed. `copied`: it has nothing for a model to do."""


class Part(Record):
    """A section of a draft, with the section of the source that it was written from. Lengths are in characters."""

    length: int
    source_length: int
    source_blocks: str
    """The kind and digest of each block of its source, by which a fork finds what has changed."""
    state: PartState = "unwritten"
    notes: list[int] = []
    """The indexes of the run's notes that concern it."""
    applied_note_count: int = 0
    evaluations: list[Evaluation] = []

    @property
    def has_user_input(self) -> bool:
        return self.state in ("edited", "outdated") or self.applied_note_count > 0

    @property
    def is_pending(self) -> bool:
        return self.state in ("unwritten", "outdated") or self.applied_note_count < len(self.notes)


class Draft(Record):
    text: str
    thoughts: str = ""
    remarks: str = ""
    """What the model said about the draft. It is never evaluated."""
    parts: list[Part] = []
    """Empty unless the loop has `sections`."""
    unedited_text: str | None = None
    """The text that `parts` divide, from a user's edit until the parts have been fitted to it."""


class Round(Record):
    """The text is kept apart, so that a list of rounds stays small."""

    number: int
    move: Move
    model: str | None = None
    digest: str = ""
    broken_off: Literal["rule", "length"] | None = None
    """Set when the reply was stopped early, by a broken rule or the output limit. It is then not a draft."""
    fixes: list[str] = []
    """The changes that were made without a model."""
    notes: int = 0
    """The number of notes that its prompt included."""
    edits: int = 0
    evaluated: bool = False
    passed: bool = False
    tier: Tier = Tier.NONE
    """The most expensive tier that it reached. `score` belongs to that tier."""
    score: float | None = None
    evaluations: list[Evaluation] = []
    usage: Usage = Usage()

    @property
    def findings(self) -> list[Finding]:
        return [finding for evaluation in self.evaluations for finding in evaluation.findings]

    @property
    def failing(self) -> list[str]:
        """The criteria, or else the evaluators, that it did not meet."""
        return [
            name
            for evaluation in self.evaluations
            if evaluation.status == "failed"
            for name in [result.name for result in evaluation.criteria if not result.passed] or [evaluation.name]
        ]

    @property
    def outcome(self) -> str:
        """A key of `labels.ROUND_OUTCOMES`."""
        if self.broken_off:
            return "broken_off"
        if not self.evaluated:
            return "unevaluated"
        if self.passed:
            return "passed"
        if self.score is None:
            return "no_verdict"
        return {Tier.RULES: "failed_rules", Tier.PROGRAMS: "failed_programs"}.get(self.tier, "failed")

    @property
    def rank(self) -> tuple[int, bool, Tier, float, int]:
        """User input outranks a pass, a pass outranks a score, and a tie goes to the later round."""
        return self.notes + self.edits, self.passed, self.tier, -1 if self.score is None else self.score, self.number
