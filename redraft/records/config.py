"""The part of a loop that replayed code reads. An activity derives it, so the workflow never parses a loop."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from redraft.fields import Fraction, Name, Seconds
from redraft.limits import MAX_ROUNDS
from redraft.records.base import Record
from redraft.records.evaluation import Tier
from redraft.validation import Strict

HookKind = Literal["prompt", "function"]
OUTPUT_LABEL = "output"
SECTIONS_LABEL = "all sections"
"""The labels of the checks that `output` and `sections` add to a loop."""


class Stop(Strict):
    """A run stops when a draft passes, or at the first of these limits."""

    max_rounds: int = Field(4, ge=1, le=MAX_ROUNDS)
    threshold: Fraction | Annotated[list[Fraction], Field(min_length=1, max_length=MAX_ROUNDS)] | None = Field(
        None, description="The score that passes. A list rises by round, and `passed` is reported against its last."
    )
    max_tokens: int | None = Field(None, ge=1, description="Input and output tokens of all calls. Never overshot.")
    max_cost_usd: float | None = Field(None, gt=0, description="Never overshot.")
    timeout: Seconds | None = Field(None, description="Wall-clock time, without waits for review or a pause.")
    plateau: int | None = Field(None, ge=1, description="Stop after this many rounds in a row with no gain.")
    min_gain: Fraction = Field(0.01, description="The least rise in score that `plateau` counts as a gain.")
    consensus: bool = Field(False, description="Stop when every judge says that nothing is left to improve.")
    keep: Literal["best", "last"] = Field("best", description="The draft that the result gives.")

    @model_validator(mode="after")
    def _check_threshold_order(self) -> Self:
        if isinstance(self.threshold, list) and self.threshold != sorted(self.threshold):
            raise ValueError("a list of thresholds should rise, such as [0.6, 0.8, 0.9].")
        return self

    def get_threshold(self, round_number: int) -> float | None:
        if isinstance(self.threshold, list):
            return self.threshold[min(round_number, len(self.threshold)) - 1]
        return self.threshold

    @property
    def final_threshold(self) -> float | None:
        return self.get_threshold(MAX_ROUNDS)


class Review(Strict):
    """When a run waits for a person."""

    when: Literal["never", "before_finish", "every_round", "if_failed", "if_unsure"] = "never"
    timeout: Seconds | None = Field(None, description="How long each review waits. Default: for ever.")
    on_timeout: Literal["stop", "reject", "continue"] = Field("stop", description="No choice approves.")
    notify: Name | None = Field(None, description="A function or webhook of the worker, called when a wait starts.")


class EvaluatorConfig(Record):
    """An evaluator's envelope. Its other options stay opaque to the workflow."""

    label: str
    type: str
    tier: Tier
    required: bool = True
    weight: float = 1
    fixed_threshold: float | None = None
    """Set when `stop.threshold` does not apply to it."""
    default_threshold: float = 1
    cache_key: str = ""
    """A digest of everything but the draft that determines its verdict. Empty if a verdict is never reused."""
    activity: str = ""
    calls_models: bool = False
    is_per_section: bool = False
    heartbeat_seconds: float | None = None

    def get_threshold(self, loop_threshold: float | None) -> float:
        thresholds = self.fixed_threshold, loop_threshold, self.default_threshold
        return next(threshold for threshold in thresholds if threshold is not None)


class RunConfig(Record):
    title: str = ""
    evaluators: list[EvaluatorConfig] = []
    """In order of tier."""
    stop: Stop = Stop.model_construct()
    review: Review = Review.model_construct()
    candidates: int = 1
    runs_every_tier: bool = False
    section_concurrency: int = 0
    """Zero unless the loop has `sections`."""
    output_type: str | None = None
    """Set if the loop has `output`: the name of its Python type, or "" for a schema alone."""
    writer_heartbeat_seconds: float | None = None
    memory_rounds: int = 0
    """The number of earlier drafts that the writer needs besides the best one."""
    prompt_tokens: int = 0
    """An estimate, which an unbudgeted call is charged if it is cancelled."""
    initialize: HookKind | None = None
    finalize: HookKind | None = None

    def get_evaluator(self, label: str) -> EvaluatorConfig:
        return next(evaluator for evaluator in self.evaluators if evaluator.label == label)
