"""The loop: everything that a user declares."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from redraft import limits
from redraft.errors import InputError, suggest_name
from redraft.fields import AnyText, Name, Text
from redraft.records.base import replace
from redraft.records.chat import Attachment
from redraft.records.config import Review, Stop
from redraft.spec.attachments import describe_input, is_attachment, parse_attachment, read_input_file
from redraft.spec.evaluator import Evaluator
from redraft.spec.output import Output, OutputRule, convert_type
from redraft.spec.project import PatchRule, Project
from redraft.spec.registry import STORED, AnyEvaluator
from redraft.spec.roles import Role
from redraft.spec.sections import Sections
from redraft.spec.strategy import Strategy
from redraft.spec.template import INPUT_NAME, Spec, TemplateRenderer
from redraft.spec.writers import Hook, Writer
from redraft.text import count_bytes, format_one_line, join_paragraphs
lazy from redraft.spec.loader import load_loop

_PROMPT_VARIABLES = ("task", "requirements", "briefing", "round", "draft", "findings", "score", "notes")
_FINALIZE_VARIABLES = ("stop_reason", "passed")


def _load_input(value: object) -> object:
    if value is None:
        raise ValueError("has no value. Write one here, or pass it with --set NAME=VALUE.")
    try:
        value = read_input_file(value) if isinstance(value, Path) else value
        if isinstance(value, str) and is_attachment(value):
            parse_attachment(value)
    except InputError as error:
        raise ValueError(str(error)) from None
    return value


Inputs = dict[Annotated[str, Field(pattern=f"^{INPUT_NAME}$")], Annotated[AnyText, BeforeValidator(_load_input)]]


class Loop(Spec):
    """What to write, how to evaluate it, and when to stop."""

    templated = [
        "name", "task", "draft", "refinement_instruction", "initialize", "generator", "evaluators", "optimizer",
        "finalize",
    ]  # fmt: skip

    name: Name | None = Field(None, description="A title for lists of runs. Default: the start of the task.")
    task: Text = Field(description="What to write. `{name}` is replaced for declared inputs only.")
    inputs: Inputs = {}
    draft: Text | None = Field(None, description="An existing draft to start from. It is round 1.")
    project: Project | None = Field(None, description="A directory to change. Each draft is then a patch.")
    sections: Sections | None = None
    output: Annotated[Output | None, BeforeValidator(convert_type)] = None
    initialize: Hook | None = Field(None, description="Runs first. Its text is added to the writer's task.")
    generator: Writer = Writer.model_construct()
    evaluators: list[AnyEvaluator] = Field([], max_length=limits.MAX_EVALUATORS)
    optimizer: Writer | None = Field(None, description="Writes the later drafts. Unset keys are the generator's.")
    refinement_instruction: Text | None = Field(None, description="Added to every request for a revision.")
    finalize: Hook | None = Field(None, description="Runs last, and sees the stop reason. Its text is `finalized`.")
    strategy: Strategy = Strategy.model_construct()
    stop: Stop = Stop.model_construct()
    review: Review = Review.model_construct()
    evaluate_only: bool | None = Field(None, description="Set by `evaluate`: every tier runs, and no writer is needed.")
    _declared: Loop | None = PrivateAttr(None)
    """In a copy whose inputs are filled in: the original."""

    @classmethod
    def load(cls, path: str | Path, **changes: Any) -> Loop:
        """Read a YAML, JSON or TOML file, and the files that it names. Mappings in `changes` are merged into it."""
        return load_loop(Path(path), changes)

    @field_validator("inputs", "generator", "evaluators", "strategy", "stop", "review", mode="before")
    @classmethod
    def _replace_empty_section(cls, value: object, info: ValidationInfo) -> object:
        return cls.model_fields[info.field_name or ""].default if value is None else value

    @model_validator(mode="after")
    def _check_loop(self, info: ValidationInfo) -> Self:
        if info.context == STORED:
            return self
        self._check_input_names()
        self._check_source_inputs()
        self._check_combinations()
        if self.stop.threshold is not None and not self.evaluators:
            raise ValueError("`stop.threshold` needs a score. Add an evaluator, or remove the threshold.")
        if (size := count_bytes(self.to_json())) > limits.EXTERNAL.loop:
            raise ValueError(limits.format_size_error("The loop with its inputs and files", size, limits.EXTERNAL.loop))
        if (size := count_bytes(self.with_inputs().draft or "")) > limits.EXTERNAL.draft:
            raise ValueError(limits.format_size_error("The draft", size, limits.EXTERNAL.draft))
        return self

    def _check_input_names(self) -> None:
        for location, role in self.get_roles():
            prompt = (role.prompt or "") if isinstance(role, Writer) else ""
            for name in _PROMPT_VARIABLES + (_FINALIZE_VARIABLES if location == "finalize" else ()):
                if name in self.inputs and f"{{{name}}}" in prompt:
                    raise ValueError(
                        f"`{location}.prompt` uses {{{name}}}, which is both an input and a variable of the run. "
                        "Rename the input."
                    )

    def _check_source_inputs(self) -> None:
        names = [("sections", self.sections.input)] if self.sections else []
        names += [
            (f"evaluators[{index}]", name)
            for index, evaluator in enumerate(self.evaluators)
            for name in evaluator.get_source_input_names()
        ]
        for location, name in names:
            if name not in self.inputs:
                hint = suggest_name(name, self.inputs) or f"Declare it under `inputs`, or pass --set {name}=@FILE."
                raise ValueError(f"`{location}.input` is '{name}', and the loop has no such input. {hint}")
            if is_attachment(self.inputs[name]):
                raise ValueError(
                    f"`{location}.input` needs text, and '{name}' is an attachment. Convert it to Markdown."
                )

    def _check_combinations(self) -> None:
        if len(shapes := [key for key in ("sections", "output", "project") if getattr(self, key)]) > 1:
            raise ValueError(f"`{shapes[0]}` and `{shapes[1]}` cannot be combined. Use one in each loop.")
        if self.evaluate_only and not (self.draft and self.stop.max_rounds == 1):
            raise ValueError("`evaluate_only` needs a `draft`, and `stop.max_rounds: 1`. Use `redraft evaluate`.")
        if self.sections and self.strategy.candidates > 1:
            raise ValueError("`strategy.candidates` cannot be combined with `sections`. Remove it.")

    @field_serializer("optimizer")
    def _dump_optimizer(self, optimizer: Writer | None) -> dict[str, Any] | None:
        """Only the keys that are set, since the others are the generator's."""
        return optimizer.model_dump(exclude_unset=True, exclude_none=True) if optimizer else None

    def to_json(self) -> str:
        # Defaults are written out, so that a run in flight keeps them when a release changes one.
        return self.model_dump_json(exclude_none=True)

    def with_inputs(self, overrides: dict[str, str] | None = None) -> Loop:
        """A copy with the inputs filled in, and with the rule that `output` implies. A value is never a template."""
        if not (self.inputs or self.output):
            return self
        declared = self._declared or self
        loop = declared.model_copy(update={"inputs": declared.inputs | (overrides or {})})
        if self.output:
            loop = replace(loop, evaluators=[OutputRule(output=self.output), *loop.evaluators])
        loop = loop.render(TemplateRenderer(loop.template_values))
        loop._declared = declared
        return loop

    @property
    def template_values(self) -> dict[str, str]:
        return {name: describe_input(value) for name, value in self.inputs.items()}

    def get_attachments(self) -> list[Attachment]:
        return [parse_attachment(value) for value in self.inputs.values() if is_attachment(value)]

    def mentions_input(self, name: str) -> bool:
        """Whether the writer's prompt has the input's placeholder."""
        declared = self._declared or self
        return f"{{{name}}}" in f"{declared.task} {declared.generator.prompt}"

    @property
    def source_text(self) -> str:
        """The input that the draft must correspond to, as a translation does. Empty if there is none."""
        names = [name for evaluator in self.evaluators for name in evaluator.get_source_input_names()]
        return self.inputs[self.sections.input] if self.sections else self.inputs[names[0]] if names else ""

    def with_snapshot(self) -> Self:
        """A copy that holds its project's files. Never call it for a loop from an untrusted source."""
        return replace(self, project=self.project.with_snapshot()) if self.project else self

    @property
    def title(self) -> str:
        return format_one_line(self.name or self.task, 80)

    @property
    def reviser(self) -> Writer:
        """The optimizer, with the generator's settings where it has none."""
        changes = self._dump_optimizer(self.optimizer) or {}
        return replace(
            self.generator, **{"prompt": None} | ({"function": None} if "model" in changes else {}) | changes
        )

    @property
    def draft_filenames(self) -> list[str]:
        """Empty unless a required evaluator expects code or data."""
        return [name for evaluator in self.evaluators if evaluator.required and (name := evaluator.draft_filename)]

    @property
    def writer_guidance(self) -> str:
        """What the writers are told besides the task, which a judge needs as well."""
        optimizer_instructions = self.optimizer.instructions if self.optimizer else None
        prompt = self.generator.prompt and TemplateRenderer(
            self.template_values | {"task": "(the task)"}, limits.EXTERNAL.payload
        )(self.generator.prompt)
        return join_paragraphs(*dict.fromkeys([self.generator.instructions, optimizer_instructions, prompt]))

    def get_evaluators_by_label(self) -> dict[str, Evaluator]:
        """The evaluators by their labels in results, cheapest tier first."""
        name_counts: Counter[str] = Counter()
        labelled: dict[str, Evaluator] = {}
        implicit = [PatchRule()] if self.project else []
        for evaluator in sorted([*implicit, *self.evaluators], key=lambda evaluator: evaluator.tier):
            label = name = evaluator.name or evaluator.type
            while label in labelled:
                name_counts[name] += 1
                label = f"{name} {name_counts[name] + 1}"
            labelled[label] = evaluator
        return labelled

    def get_roles(self) -> list[tuple[str, Role]]:
        """Every role that can call a model, with its key path in the loop."""
        judges = [
            (f"evaluators[{index}]", role)
            for index, evaluator in enumerate(self.evaluators)
            for role in evaluator.get_roles()
        ]
        hooks = {"initialize": self.initialize, "finalize": self.finalize}
        writers = [(key, writer) for key, writer in self.get_writers() if not writer.function]
        return [*writers, *((name, hook) for name, hook in hooks.items() if hook and hook.prompt), *judges]

    def get_writers(self) -> list[tuple[str, Writer]]:
        stronger = [
            ("strategy.escalate_to", replace(self.reviser, model=model, function=None))
            for model in self.strategy.escalate_to
        ]
        return [] if self.evaluate_only else [("generator", self.generator), ("optimizer", self.reviser), *stronger]
