"""What an evaluator is given: the draft, the run around it, and durable model calls."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from redraft.errors import InputError
from redraft.records.base import replace
from redraft.records.calls import Context
from redraft.records.evaluation import CriterionResult, Finding
from redraft.spec.project import Project
from redraft.spec.roles import Role
from redraft.text import clip, wrap_in_tag
from redraft.validation import describe_errors
lazy from redraft.documents.json_objects import parse_reply_object
lazy from redraft.resources import WorkerResources
lazy from redraft.strategies.model_client import Answer, ModelClient, NoAnswerError, Prompt

_MAX_PARSE_ATTEMPTS = 3


@dataclass(frozen=True)
class EvaluationContext:
    draft: str
    run: Context
    """The run's id, task, inputs, round and notes."""
    resources: WorkerResources
    label: str = ""
    threshold: float = 1
    """The score at which this evaluator passes."""
    writer_guidance: str = ""
    """What the writer was told besides the task: its instructions, its own prompt and the `initialize` text."""
    open_findings: list[Finding] = field(default_factory=list)
    """The findings on the draft that this one revises."""
    earlier_criteria: list[CriterionResult] = field(default_factory=list)
    """This evaluator's latest result for each criterion, from earlier drafts."""
    client: ModelClient | None = None
    project: Project | None = None
    """If set, `draft` is a patch against its files."""

    def format_guidance(self) -> str:
        """`writer_guidance` as a paragraph of a judge's prompt."""
        return self.writer_guidance and f"The writer was also told:\n{wrap_in_tag('guidance', self.writer_guidance)}"

    async def ask(self, role: Role, prompt: Prompt, name: str = "") -> Answer:
        """One answer of a role's model, within the run's budget. `name` tells an evaluator's calls apart in the UI."""
        if self.client is None:
            raise InputError("It calls a model that it does not declare. Return that role from `get_roles`.")
        return await self.client.ask(role, prompt, f"{self.label}, {name}" if name else self.label)

    async def ask_json[T](
        self, role: Role, prompt: Prompt, parse: Callable[[dict[str, Any]], T], name: str = ""
    ) -> tuple[T, Answer]:
        """Asks again while `parse` raises ValueError. If no attempt succeeds, the evaluator gives no verdict."""

        def parse_object(value: dict[str, Any]) -> T:
            try:
                return parse(value)
            except ValidationError as error:
                raise ValueError(describe_errors(error, value)) from None

        retry_prompt = prompt
        for _ in range(_MAX_PARSE_ATTEMPTS):
            answer = await self.ask(role, retry_prompt, name)
            if answer.reply.finish == "length":
                raise NoAnswerError("The verdict was cut off by the output limit. Raise its `max_output_tokens`.")
            try:
                return parse_reply_object(
                    answer.reply.text, parse_object, untrusted=[self.draft, *answer.tool_results]
                ), answer
            except ValueError as error:
                problem = clip(str(error), 300)
            *earlier, last = prompt.turns
            reminder = f"{last.text}\n\nYour last reply could not be read: {problem} Reply with the JSON object alone."
            retry_prompt = replace(prompt, turns=[*earlier, replace(last, text=reminder)])
        raise NoAnswerError(f"No verdict could be read in {_MAX_PARSE_ATTEMPTS} tries: {problem} Try a stronger model.")
