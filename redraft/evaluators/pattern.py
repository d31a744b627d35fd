"""The `regex` rule."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal, Self

from pydantic import Field, model_validator

from redraft.evaluators.bounds import Bounds
from redraft.fields import Count
from redraft.records.base import replace
from redraft.records.evaluation import MAX_FINDINGS, Finding, Verdict
from redraft.spec.evaluator import Fix, Rule
from redraft.spec.patterns import MATCH_SECONDS, Pattern, compile_pattern
from redraft.spec.template import TemplateRenderer
lazy from redraft.documents.matcher import quote_with_context
lazy from redraft.documents.passages import find_passages

_FLAGS = r"(?:\(\?[a-z]+\))?"
_OPTIONAL = r"(?:(?:\\[sW]|\[[^\]]*\]|\\?[^\w\\])[*?])*"
_LITERAL = r"((?:\\[^A-Za-z0-9]|[^\\.^$*+?{}\[\]|()])+?)"
_LITERAL_OPENING = re.compile(rf"{_FLAGS}\\A{_OPTIONAL}{_LITERAL}")
_LITERAL_ENDING = re.compile(rf"{_FLAGS}{_LITERAL}{_OPTIONAL}\\[Zz]")
_CASE_SENSITIVE_CONTENT = re.compile(r'://|`|~~~|\w@\w|\bwww\.|\]\(|\{\s*"')
_EXCERPT_CHARS = 40


class Regex(Rule):
    """Bounds on the number of matches. `^` and `$` match at each line."""

    type: Literal["regex"] = "regex"
    pattern: Pattern
    min: Count | None = Field(None, description="Default: 1, or 0 when `max` is set.")
    max: Count | None = Field(None, description="0 forbids the pattern.")

    @property
    def bounds(self) -> Bounds:
        return Bounds(1 if self.min is None and self.max is None else self.min, self.max)

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        self.bounds.check_order()
        return self

    def render(self, renderer: TemplateRenderer) -> Self:
        return replace(super().render(renderer), pattern=renderer(self.pattern, re.escape))

    def describe_requirements(self) -> list[str]:
        if self.max == 0:
            return [f"Nothing may match the regular expression /{self.pattern}/."]
        return [f"The regular expression /{self.pattern}/ must match {self.bounds.describe('time')}."]

    def check(self, text: str) -> Verdict:
        try:
            return self._count_matches(text)
        except TimeoutError:
            return Verdict.none("A pattern took too long to match. Remove its nested repeats, such as (a+)+.")

    def _count_matches(self, text: str) -> Verdict:
        matches = compile_pattern(self.pattern).finditer(text, timeout=MATCH_SECONDS, concurrent=True)
        allowed_count = sum(1 for _ in islice(matches, self.max))
        excess = [match.span() for match in islice(matches, MAX_FINDINGS)]
        count = allowed_count + len(excess) + sum(1 for _ in matches)
        if (score := self.bounds.score_count(count)) == 1:
            return Verdict(score=1)
        message = self.get_requirements()[0] + (f" (found: {count:,})" if count and self.max != 0 else "")
        findings = [Finding(message=message, quote=quote_with_context(text, *span), span=span) for span in excess]
        return Verdict(score=score, findings=findings or [self._describe_mismatch(message, text)])

    def _describe_mismatch(self, message: str, text: str) -> Finding:
        """For a pattern that is anchored to an end of the text, says what stands there instead."""
        is_at_start, is_at_end, passages = (
            "\\A" in self.pattern,
            self.pattern.endswith(("\\Z", "\\z")),
            find_passages(text),
        )
        edges = [f"starts with `{text[:_EXCERPT_CHARS]}`"] * is_at_start + [
            f"ends with `{text[-_EXCERPT_CHARS:]}`"
        ] * is_at_end
        period = "" if message.rstrip('"”').endswith((".", "!", "?")) else "."
        message = f"{message}{period} It now {' and '.join(edges)}." if edges else message
        if len(edges) != 1 or not passages:
            return Finding(message=message)
        return Finding(message=message, span=(0, passages[0].end) if is_at_start else (passages[-1].start, len(text)))

    def propose_fixes(self, text: str) -> Iterator[Fix]:
        for name, converted in ("lower", text.lower()), ("upper", text.upper()):
            if not _CASE_SENSITIVE_CONTENT.search(text) and self._demands_case(converted):
                yield Fix(f"Converted the draft to {name} case.", converted)
        # Wrapping or extending the text could only hide a match that is forbidden.
        if self.max == 0 or not self.bounds.low:
            return
        if '"' in self.pattern and "\\A" in self.pattern and not set(text[:1] + text[-1:]) & set('"“”'):
            yield Fix("Put the draft in quotation marks.", f'"{text}"')
        if match := _LITERAL_OPENING.fullmatch(self.pattern):
            yield Fix("Added the required opening.", _add_literal(text, _unescape_literal(match[1]), is_ending=False))
        if match := _LITERAL_ENDING.fullmatch(self.pattern):
            yield Fix("Added the required ending.", _add_literal(text, _unescape_literal(match[1]), is_ending=True))

    def _demands_case(self, converted: str) -> bool:
        """A rule is about letter case if any one letter in the other case breaks it. Otherwise it is about a word."""
        indexes = [match.start() for match in islice(re.finditer("[A-Za-z]", converted), 200)]
        samples = [
            converted[:index] + converted[index].swapcase() + converted[index + 1 :]
            for index in indexes[:: len(indexes) // 8 + 1]
        ]
        return (
            self.check(converted).meets(1)
            and bool(samples)
            and not any(self.check(sample).meets(1) for sample in samples)
        )


def _unescape_literal(literal: str) -> str:
    return re.sub(r"\\(.)", r"\1", literal, flags=re.DOTALL)


def _add_literal(text: str, literal: str, *, is_ending: bool) -> str:
    """Where the text has the same words with other case or punctuation, replaces those and adds no second copy."""
    words, is_quoted = (
        r"\W+".join(map(re.escape, re.findall(r"\w+", literal))),
        len(text) > 1 and text[0] == text[-1] == '"',
    )
    if is_quoted and '"' not in literal:
        return f'"{_add_literal(text[1:-1], literal, is_ending=is_ending)}"'
    pattern = rf"[*_\"“]*\b{words}\W*\Z" if is_ending else rf"\A\W*{words}\b[^\w\s]*"
    if words and (match := re.search(pattern, text, re.IGNORECASE)):
        return text if _has_unpaired_mark(match[0]) else text[: match.start()] + literal + text[match.end() :]
    if words and re.search(rf"\b{words}\b", text, re.IGNORECASE):
        return text
    # Only a whole sentence or line can stand next to the text without changing it.
    separator = "\n\n" if "\n" in text else " "
    if is_ending:
        is_sentence = literal[:1] == literal[:1].upper() and not text[-1:].isalnum()
        return f"{text}{separator}{literal}" if is_sentence else text
    return text if literal[-1:].isalnum() or literal[-1:].isspace() else f"{literal}{separator}{text}"


def _has_unpaired_mark(passage: str) -> bool:
    """Whether removing the marks of `passage` would leave the other half of a pair behind."""
    is_unbalanced = any(
        passage.count(opening) != passage.count(closing) for opening, closing in ("()", "[]", "{}", "“”")
    )
    return is_unbalanced or any(passage.count(mark) % 2 for mark in ("**", "*", "__", "_", "`", '"', "~~"))
