"""The `length` rule."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, Self

from pydantic import model_validator

from redraft.evaluators.bounds import Bounds
from redraft.fields import Count
from redraft.records.evaluation import Finding, Suggestion, Verdict
from redraft.spec.evaluator import Rule
from redraft.text import format_count
lazy from redraft.documents.boundaries import count_sentences, count_words
lazy from redraft.documents.passages import find_insertion_point, plan_trim

_NOUNS = {"words": "word", "chars": "character", "lines": "line", "sentences": "sentence"}
_MAX_REPAIRABLE_RATIO = 1.5


class Length(Rule):
    """Bounds on the number of words, characters, non-blank lines or sentences."""

    is_fixed_by_edits = False

    type: Literal["length"] = "length"
    min_words: Count | None = None
    max_words: Count | None = None
    min_chars: Count | None = None
    max_chars: Count | None = None
    min_lines: Count | None = None
    max_lines: Count | None = None
    min_sentences: Count | None = None
    max_sentences: Count | None = None

    def iter_bounds(self) -> Iterator[tuple[str, Bounds]]:
        for unit in _NOUNS:
            if (bounds := Bounds(getattr(self, f"min_{unit}"), getattr(self, f"max_{unit}"))) != (None, None):
                yield unit, bounds

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if not any(self.iter_bounds()):
            raise ValueError("needs a bound, such as `max_words: 300`.")
        for unit, bounds in self.iter_bounds():
            bounds.check_order(f"_{unit}")
        return self

    def describe_requirements(self) -> list[str]:
        return [f"Write {bounds.describe(_NOUNS[unit])}." for unit, bounds in self.iter_bounds()]

    def check(self, text: str) -> Verdict:
        scores, findings = [], []
        for unit, bounds in self.iter_bounds():
            count = _count_units(unit, text)
            scores.append(bounds.score_count(count))
            if scores[-1] < 1:
                message = f"It has {format_count(count, _NOUNS[unit])}. Write {bounds.describe(_NOUNS[unit])}."
                is_too_long = bounds.high is not None and count > bounds.high
                suggestions = _suggest_changes(text, unit, count, bounds)
                findings.append(Finding(message=message, suggestions=suggestions, requires_removal=is_too_long))
        return Verdict(score=sum(scores) / len(scores), findings=findings)

    def check_prefix(self, prefix: str) -> Verdict:
        for unit, bounds in self.iter_bounds():
            if bounds.high is not None and _count_units(unit, prefix) > _MAX_REPAIRABLE_RATIO * bounds.high + 2:
                message = f"It was stopped far over the limit. Write {bounds.describe(_NOUNS[unit])}."
                return Verdict(score=0, findings=[Finding(message=message)])
        return Verdict()


def _suggest_changes(text: str, unit: str, count: int, bounds: Bounds) -> list[Suggestion]:
    """A trim or an insertion, for a count of words or characters that is near its bounds."""
    if unit not in ("words", "chars"):
        return []
    if bounds.high is not None and count > bounds.high:
        targets = plan_trim(text, count - bounds.high, partial(_count_units, unit))
        return [
            Suggestion(span=span, instruction=f"Shorten it to at most {format_count(size, _NOUNS[unit])}.")
            for span, size in targets
        ]
    shortfall = (bounds.low or 0) - count
    if shortfall > count or (position := find_insertion_point(text)) is None:
        return []
    size = min(round(shortfall * 1.2) + 5, (bounds.high or 10**9) - count)
    return [
        Suggestion(
            span=(position, position),
            instruction=f"Write about {format_count(size, _NOUNS[unit])} that add something new.",
        )
    ]


def _count_units(unit: str, text: str) -> int:
    if unit == "lines":
        return sum(bool(line.strip()) for line in text.splitlines())
    return len(text) if unit == "chars" else count_words(text) if unit == "words" else count_sentences(text)
