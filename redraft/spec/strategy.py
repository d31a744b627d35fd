"""The `strategy` section of a loop."""

from typing import Literal

from pydantic import Field

from redraft.fields import Fraction, ModelNames
from redraft.spec.template import Spec


class Strategy(Spec):
    """How the next draft is made from a failed one."""

    revise: Literal["auto", "repair", "patch", "restart", "resample"] = Field(
        "auto", description="`auto` chooses each round, from what failed and what has worked in this run."
    )
    rewrite_below: Fraction | None = Field(None, description="Ask for a rewrite below this score, else a minor fix.")
    memory: Literal["flat", "attempts", "conversation"] = Field(
        "flat", description="Whether prompts also show earlier attempts, as a list or as a conversation."
    )
    memory_rounds: int = Field(5, ge=1, le=50, description="The most attempts that memory shows.")
    escalate_to: ModelNames = Field([], description="Stronger models, in order.")
    escalate_after: int = Field(2, ge=1, description="The rounds that each model gets before the next takes over.")
    candidates: int = Field(1, ge=1, le=8, description="Drafts written and evaluated in parallel in each round.")
    auto_fix: bool = Field(True, description="Apply the fixes that need no model, such as a required letter case.")
    cut_streams: bool = Field(True, description="Stop a reply in mid-stream once it is far too long to be used.")
