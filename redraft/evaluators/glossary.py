"""The `glossary` rule."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from redraft.evaluators.source_rule import SourceRule
from redraft.fields import Name, Texts
from redraft.records.evaluation import Finding, Verdict
from redraft.spec.document import Document
lazy from redraft.documents.blocks import find_blocks, hide_front_matter
lazy from redraft.documents.boundaries import TextSpan
lazy from redraft.documents.inventory import FRONT_MATTER_KEY, HTML_TAG, PLACEHOLDER
lazy from redraft.documents.masks import blank_spans, find_protected_spans
lazy from redraft.documents.matcher import TextMatcher, quote_with_context

_INLINE_CODE_OR_LINK_LABEL = re.compile(r"`[^`\n]+`|(?<=\])\[[^\[\]\n]+\]|^ {0,3}\[[^\[\]\n]+\]:", re.MULTILINE)


class Glossary(SourceRule):
    """Wherever an input uses a term, the draft uses the given equivalent."""

    file_option_schemas = {"terms": {"type": "string"}}

    type: Literal["glossary"] = "glossary"
    terms: dict[Name, Annotated[Texts, Field(min_length=1)]] = Field(
        min_length=1, max_length=5000, description="For each term, its equivalent or a list of its accepted forms."
    )

    @classmethod
    def resolve_paths(cls, options: dict[str, Any], directory: Path) -> dict[str, Any]:
        terms = options.get("terms")
        return options | {"terms": Document.read(directory / terms).data} if isinstance(terms, str) else options

    def describe_requirements(self) -> list[str]:
        """Only the terms that the source uses, so that a large glossary costs few tokens."""
        pairs = [f'"{term}" as "{self.terms[term][0]}"' for term in self._find_terms(self._source)]
        return [f"Render {', '.join(pairs)}."] if pairs else []

    def check(self, text: str) -> Verdict:
        source_blocks, draft_blocks = find_blocks(self._source), find_blocks(text)
        # Where the blocks correspond, each is checked alone, so that one correct use does not excuse the others.
        if [block.kind for block in source_blocks] == [block.kind for block in draft_blocks]:
            pairs = [
                (self._source[first.start : first.end], TextSpan(second.start, second.end))
                for first, second in zip(source_blocks, draft_blocks, strict=True)
            ]
        else:
            pairs = [(self._source, TextSpan(0, len(text)))]
        used = list(self._find_terms(self._source))
        outcomes = [
            outcome for source, span in pairs if used for outcome in self._check_passage(source, text, span, used)
        ]
        findings = [finding for finding in outcomes if finding]
        return Verdict(score=1 - len(findings) / max(len(outcomes), 1), findings=findings)

    def _check_passage(self, source: str, text: str, span: TextSpan, terms: list[str]) -> Iterator[Finding | None]:
        """Yields None for each term that is rendered correctly."""
        if not (used := self._find_terms(source, terms)):
            return
        passage = text[slice(*span)]
        matcher, leftovers = TextMatcher(_blank_markup(passage), whole_words=False), self._find_terms(passage, terms)
        for term in used:
            forms = self.terms[term]
            hits = [hit for form in forms for hit in matcher.find_spans(form) if _starts_word(passage, hit)]
            leftover = next((old for old in leftovers.get(term, []) if not any(map(old.overlaps, hits))), None)
            message = f'Render "{term}" as "{forms[0]}".'
            if leftover:
                start, end = span.start + leftover.start, span.start + leftover.end
                yield Finding(message=message, quote=quote_with_context(text, start, end), span=(start, end))
            else:
                location = (span.start, span.start + len(passage.rstrip())) if len(passage) < len(text) else None
                yield None if hits else Finding(message=message, span=location)

    def _find_terms(self, text: str, terms: list[str] | None = None) -> dict[str, list[TextSpan]]:
        """Plurals count. A term inside a longer one, such as "note" in "credit note", does not."""
        matcher, found, taken = TextMatcher(_blank_markup(text)), {}, set[int]()
        for term in sorted(terms or self.terms, key=len, reverse=True):
            spans = [span for form in (term, _pluralize_term(term)) for span in matcher.find_spans(form)]
            if spans := [span for span in spans if span.start not in taken]:
                found[term] = spans
                taken.update(offset for span in spans for offset in range(*span))
        return found


def _pluralize_term(term: str) -> str:
    return term + ("es" if term.endswith(("s", "x", "z", "ch", "sh")) else "s")


def _blank_markup(text: str) -> str:
    """Overwrites with spaces what a translation leaves as it is."""

    def blank_match(match: re.Match[str]) -> str:
        return " " * len(match[0])

    visible = hide_front_matter(text)
    body_start = len(visible) - len(visible.lstrip())
    text = (
        FRONT_MATTER_KEY.sub(blank_match, text[:body_start])
        + blank_spans(text, find_protected_spans(text))[body_start:]
    )
    for pattern in _INLINE_CODE_OR_LINK_LABEL, HTML_TAG, PLACEHOLDER:
        text = pattern.sub(blank_match, text)
    return text


def _starts_word(text: str, span: TextSpan) -> bool:
    """Any ending is allowed, as inflections and compounds need. A script without letter case has no such test."""
    return not all(char.lower() != char.upper() for char in (text[span.start - 1 : span.start], text[span.start]))
