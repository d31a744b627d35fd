"""The base of the rules that compare a draft with one of the loop's inputs."""

from typing import Self

from pydantic import Field, PrivateAttr

from redraft.fields import Name
from redraft.spec.evaluator import Rule
from redraft.spec.template import TemplateRenderer


class SourceRule(Rule):
    input: Name = Field(description="The input that holds the source text.")
    _source: str = PrivateAttr("")

    @property
    def default_scope(self) -> str:
        return "section"

    def get_source_input_names(self) -> list[str]:
        return [self.input]

    def render(self, renderer: TemplateRenderer) -> Self:
        rendered = super().render(renderer)
        rendered._source = renderer.values.get(self.input, "")
        return rendered
