"""An evaluator plugin with options of its own, which calls a model."""

from typing import Literal

from pydantic import BaseModel

from redraft import Finding, Verdict
from redraft.evaluators import EvaluationContext, Evaluator, Prompt, Tier
from redraft.spec import Role


class TermList(BaseModel):
    terms: list[str]


class Jargon(Evaluator, Role):
    """Fails a draft that uses terms which its audience would not know. `Role` adds `model` and the related keys."""

    tier = Tier.JUDGES
    templated = ("description", "audience")

    type: Literal["jargon"] = "jargon"
    audience: str
    allowed: tuple[str, ...] = ()

    def describe_requirements(self) -> list[str]:
        return [f"Use only terms that {self.audience} would know."]

    async def evaluate(self, context: EvaluationContext) -> Verdict:
        instructions = f'List the terms of the text that {self.audience} would not know, as JSON: {{"terms": [...]}}.'
        reply, _ = await context.ask_json(self, Prompt.from_text(instructions, context.draft), TermList.model_validate)
        terms = [term for term in reply.terms if term in context.draft and term not in self.allowed]
        findings = [Finding(message=f'Replace or explain "{term}".', quote=term) for term in terms]
        return Verdict(score=1 / (1 + len(terms)), findings=findings)
