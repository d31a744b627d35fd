"""The `contains` and `excludes` rules."""

from heapq import nsmallest
from typing import Literal, Self

from pydantic import Field, model_validator

from redraft.fields import Texts
from redraft.records.base import replace
from redraft.records.evaluation import MAX_FINDINGS, Finding, Suggestion, Verdict
from redraft.spec.evaluator import Rule
from redraft.spec.template import TemplateRenderer
lazy from redraft.documents.matcher import TextMatcher, quote_with_context
lazy from redraft.documents.passages import find_insertion_point


class PhraseRule(Rule):
    templated = ["description", "all", "any"]

    all: Texts = []
    any: Texts = []
    case_sensitive: bool = False
    whole_words: bool = Field(True, description="False also finds a phrase inside a longer word.")

    @model_validator(mode="after")
    def _require_phrases(self) -> Self:
        if not (self.all or self.any):
            raise ValueError("needs phrases, such as `any: [first, second]`.")
        return self

    def render(self, renderer: TemplateRenderer) -> Self:
        """A phrase that an empty input leaves blank is dropped: it would be found in every text."""
        rule = super().render(renderer)
        return replace(rule, all=list(filter(str.strip, rule.all)), any=list(filter(str.strip, rule.any)))

    def _build_matcher(self, text: str, *, lenient: bool) -> TextMatcher:
        return TextMatcher(text, case_sensitive=self.case_sensitive, whole_words=self.whole_words, lenient=lenient)


class Contains(PhraseRule):
    """Every phrase of `all`, and at least one of `any`."""

    type: Literal["contains"] = "contains"

    def describe_requirements(self) -> list[str]:
        requirements = {
            f"Include {_format_phrases(self.all)}.": self.all,
            f"Include one of {_format_phrases(self.any)}.": self.any,
        }
        return [requirement for requirement, phrases in requirements.items() if phrases]

    def check(self, text: str) -> Verdict:
        has_phrase = self._build_matcher(text, lenient=False).has_phrase
        missing = {
            f'"{phrase}" is missing. Include it.': f'"{phrase}"' for phrase in self.all if not has_phrase(phrase)
        }
        if self.any and not any(map(has_phrase, self.any)):
            missing[f"Include one of {_format_phrases(self.any)}."] = f"one of {_format_phrases(self.any)}"
        position = find_insertion_point(text) if missing else None
        findings = [
            Finding(
                message=message,
                suggestions=[]
                if position is None
                else [
                    Suggestion(span=(position, position), instruction=f"Write one short sentence that uses {phrase}.")
                ],
            )
            for message, phrase in missing.items()
        ]
        return Verdict(score=1 - len(findings) / max(len(self.all) + bool(self.any), 1), findings=findings)


class Excludes(PhraseRule):
    """None of the phrases, whether they are listed under `any` or `all`."""

    type: Literal["excludes"] = "excludes"

    @property
    def default_scope(self) -> str:
        return "section"

    def describe_requirements(self) -> list[str]:
        return [f"Do not use {_format_phrases(self.any + self.all)}."] if self.any or self.all else []

    def check(self, text: str) -> Verdict:
        matcher = self._build_matcher(text, lenient=True)
        spans = {phrase: matcher.find_spans(phrase) for phrase in self.any + self.all}
        # First hits sort first, so that one frequent phrase cannot use up MAX_FINDINGS.
        hits = ((index, span, phrase) for phrase in spans for index, span in enumerate(spans[phrase]))
        findings = [
            Finding(message=f'Do not use "{phrase}".', quote=quote_with_context(text, *span), span=span)
            for _, span, phrase in nsmallest(MAX_FINDINGS, hits)
        ]
        return Verdict(score=1 - sum(map(bool, spans.values())) / max(len(spans), 1), findings=findings)


def _format_phrases(phrases: list[str]) -> str:
    return ", ".join(f'"{phrase}"' for phrase in phrases)
