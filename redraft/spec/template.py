"""`{name}` placeholders. Only known names are replaced, in one pass, and nothing is evaluated."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Self

from redraft import limits
from redraft.validation import Strict

INPUT_NAME = r"[^{}\n]+"
PLACEHOLDER = re.compile(rf"\{{({INPUT_NAME})\}}")


class TemplateTooLargeError(ValueError):
    """A template would grow past its limit."""


class TemplateRenderer:
    """Fills templates, and refuses when a few placeholders would grow into more text than a loop may hold."""

    def __init__(self, values: Mapping[str, str], max_chars: int = limits.EXTERNAL.loop) -> None:
        self.values = values
        self._remaining_chars = max_chars

    def __call__(self, template: str, escape: Callable[[str], str] = str) -> str:
        return PLACEHOLDER.sub(lambda match: self._get_value(match, escape), template)

    def _get_value(self, match: re.Match[str], escape: Callable[[str], str]) -> str:
        if (value := self.values.get(match[1])) is None:
            return match[0]
        self._remaining_chars -= len(value)
        if self._remaining_chars < 0:
            raise TemplateTooLargeError(f"Filling in {match[0]} makes too much text. Use it fewer times.")
        return escape(value)


class Spec(Strict):
    """A part of a loop."""

    templated: ClassVar[Sequence[str]] = ()
    """The fields in which inputs are filled in."""

    def render(self, renderer: TemplateRenderer) -> Self:
        return self.model_copy(update={name: _render_value(getattr(self, name), renderer) for name in self.templated})


def _render_value(value: object, renderer: TemplateRenderer) -> object:
    match value:
        case str():
            return renderer(value)
        case list():
            return [_render_value(item, renderer) for item in value]
        case Spec():
            return value.render(renderer)
    return value
