"""The base classes of evaluators. One class holds an evaluator's options and all of its behaviour."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self
lazy import asyncio

from pydantic import Field

from redraft.fields import Fraction, Name, Text, Weight
from redraft.records import calls
from redraft.records.base import replace
from redraft.records.chat import JsonObject
from redraft.records.evaluation import Tier, Verdict
from redraft.records.resources import RequiredResources
from redraft.spec.roles import Role
from redraft.spec.template import Spec, TemplateRenderer
lazy from redraft.evaluators.context import EvaluationContext

DEFAULT_THRESHOLD = 0.8


class CallEstimate(NamedTuple):
    """Model calls that one evaluation makes at most, for the worst case that `redraft check` prints."""

    role: Role
    prompt_chars: int = 0
    """Without the draft and Redraft's own wording."""
    call_count: int = 1
    includes_draft: bool = True


class Fix(NamedTuple):
    description: str
    text: str


class Evaluator(Spec):
    """Subclass it, declare the options as fields, and register it in the entry point group `redraft.evaluators`."""

    tier: ClassVar[Tier]
    activity: ClassVar[str] = calls.EVALUATE
    lists_criteria: ClassVar[bool] = False
    """Whether its verdicts have the same criteria for every draft, so that a batch can total them."""
    file_option_schemas: ClassVar[dict[str, JsonObject]] = {}
    """For each option that `resolve_paths` handles, the JSON Schema of its form in a loop file."""
    templated = ["description"]

    type: str
    name: Name | None = Field(None, description="Its label in results. Default: its type.")
    description: Text | None = Field(None, description="The requirement in your own words, for the writer.")
    required: bool = Field(True, description="False makes it advisory: it scores, but cannot fail a draft by itself.")
    weight: Weight = Field(1, description="Its share of the score of its tier.")
    threshold: Fraction | None = Field(None, description="The score at which it passes.")
    scope: Literal["section", "whole"] | None = Field(
        None, description="With `sections`, what it reads. Default: a section for judges and rules on wording."
    )

    async def evaluate(self, context: EvaluationContext) -> Verdict:
        """Runs again from its start after each model call, so given the same replies it must make the same calls."""
        raise NotImplementedError

    async def fix_draft(self, context: EvaluationContext) -> str | None:
        """Returns `context.draft` with the fixes that need no model, or None if there is no change."""
        return None

    @property
    def is_graded(self) -> bool:
        """False for an exact check, which `stop.threshold` must not loosen."""
        return False

    @property
    def default_threshold(self) -> float:
        return DEFAULT_THRESHOLD if self.is_graded else 1.0

    @property
    def default_scope(self) -> str:
        return "section" if self.tier == Tier.JUDGES else "whole"

    @property
    def is_per_section(self) -> bool:
        return (self.scope or self.default_scope) == "section"

    def bind_document(self, document: str) -> Self:
        """Called before it evaluates a section, with the whole source."""
        return self

    def get_example_drafts(self) -> list[str]:
        """The labelled drafts that its prompt shows, which `calibrate` leaves out of its figures."""
        return []

    def get_source_input_names(self) -> list[str]:
        """The inputs that it compares the draft with."""
        return []

    def describe_requirements(self) -> list[str]:
        """What the writer is told before the first draft, unless the evaluator has a `description`."""
        return []

    def get_roles(self) -> list[Role]:
        """The models that it calls."""
        return [self] if isinstance(self, Role) else []

    def get_resources(self) -> RequiredResources:
        """The `functions` and `commands` that the worker must grant."""
        return RequiredResources()

    def estimate_calls(self, task: str) -> list[CallEstimate]:
        return [CallEstimate(role, len(task) + len(role.instructions or "")) for role in self.get_roles()]

    @property
    def draft_filename(self) -> str | None:
        """If it expects code or data, a file name for that. The draft is then taken out of its Markdown fence."""
        return None

    @classmethod
    def resolve_paths(cls, options: dict[str, Any], directory: Path) -> dict[str, Any]:
        """Resolves the options of a loop file that are paths from its `directory`."""
        return options

    @classmethod
    def override_model(cls, options: dict[str, Any], model: str) -> dict[str, Any]:
        """Applies `--judge-model`."""
        return options | {"model": model} if issubclass(cls, Role) else options

    def get_requirements(self) -> list[str]:
        return [self.description] if self.description else self.describe_requirements()

    def get_threshold(self, loop_threshold: float | None) -> float:
        thresholds = self.threshold, loop_threshold if self.is_graded else None, self.default_threshold
        return next(threshold for threshold in thresholds if threshold is not None)

    def render(self, renderer: TemplateRenderer) -> Self:
        rendered = super().render(renderer)
        return rendered if (rendered.description or "-").strip() else replace(rendered, description=None)


class Rule(Evaluator):
    """An exact check of the text alone. It costs nothing, so it runs on every reply."""

    tier = Tier.RULES
    is_fixed_by_edits: ClassVar[bool] = True
    """False if a failure usually takes a rewrite of the whole draft."""

    def check(self, text: str) -> Verdict:
        raise NotImplementedError

    def check_prefix(self, prefix: str) -> Verdict:
        """Fails a reply that starts with `prefix` only if it is beyond repair, so that its stream can be cut."""
        return Verdict()

    def get_masked_content(self) -> tuple[str, list[str]] | None:
        """A text, and which of its "code" and "links" the writer gets only as markers."""
        return None

    def propose_fixes(self, text: str) -> Iterable[Fix]:
        """Changes to a failing text that cannot alter its meaning. One is kept if it helps and breaks no rule."""
        return ()

    async def evaluate(self, context: EvaluationContext) -> Verdict:
        # In a thread, because a slow pattern must not delay the heartbeats of other runs.
        return await asyncio.to_thread(self.check, context.draft)
