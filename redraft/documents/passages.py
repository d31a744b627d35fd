"""Divides a text into passages that can be revised alone: sentences with their punctuation."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import lru_cache

from redraft.documents.boundaries import TextSpan, find_sentences
from redraft.documents.code_blocks import find_code_blocks

_TRAILING_MARKS = re.compile(r"[^\w\s]*_*[^\w\s]*")
_NOT_PROSE = re.compile(r" {4}|\t| *[#|<>{\[]")
_PAIRED_MARKS = ("**", '"')
_MIN_TRIMMED_CHARS = 150
_MAX_TRIMMED_SHARE = 0.4
_TRIM_MARGIN = 1.3
"""Models count poorly, so they are asked to cut more than the excess."""


@lru_cache(maxsize=8)
def find_passages(text: str) -> list[TextSpan]:
    """Each sentence with its adjoining punctuation and emphasis, but without a list marker."""
    passages: list[TextSpan] = []
    for start, end in find_sentences(text):
        previous_end = passages[-1].end if passages else 0
        while start > previous_end and not text[start - 1].isspace():
            start -= 1
        trailing = _TRAILING_MARKS.match(text, end)
        passages.append(TextSpan(start, trailing.end() if trailing else end))
    return passages


def expand_span(text: str, span: TextSpan) -> TextSpan:
    """The sentences that `span` touches or, if it lies between sentences, its line."""
    passages = find_passages(text)
    first = bisect_right(passages, span.start, key=lambda passage: passage.end)
    touched = passages[first : bisect_right(passages, span.end - 1, key=lambda passage: passage.start)]
    if not touched:
        line_end = text.find("\n", span.end)
        return TextSpan(text.rfind("\n", 0, span.start) + 1, len(text) if line_end < 0 else line_end)
    start, end = touched[0].start, touched[-1].end
    # A mark whose partner is in another sentence stays outside, where no revision can drop it.
    for mark in _PAIRED_MARKS:
        if text.count(mark, start, end) % 2:
            start += len(mark) * text.startswith(mark, start)
            end -= len(mark) * (text.count(mark, start, end) % 2 and text.endswith(mark, start, end))
    return TextSpan(min(start, span.start), max(end, span.end))


def find_neighbors(text: str, span: TextSpan) -> tuple[str, str]:
    """The sentence before `span` and the one after it. Each is empty at an end of the text."""
    passages = find_passages(text)
    before = bisect_right(passages, span.start, key=lambda passage: passage.end)
    after = bisect_right(passages, span.end - 1, key=lambda passage: passage.start)
    return _join_spans(text, passages[max(before - 1, 0) : before]), _join_spans(text, passages[after : after + 1])


def find_insertion_point(text: str) -> int | None:
    """The end of a sentence in the longest paragraph. It is never the last sentence, which often has to stay last."""
    code_spans = [TextSpan(*block.span) for block in find_code_blocks(text)]
    paragraphs = _group_passages(text, find_passages(text)[:-1], len(text))
    for paragraph in sorted(paragraphs, key=lambda paragraph: paragraph.start - paragraph.end):
        line_start = text.rfind("\n", 0, paragraph.start) + 1
        if not (_NOT_PROSE.match(text, line_start) or any(map(paragraph.overlaps, code_spans))):
            return paragraph.end
    return None


def plan_trim(text: str, excess: int, count: Callable[[str], int]) -> list[tuple[TextSpan, int]]:
    """Passages to shorten, each with its target count, that together remove `excess`. Empty if they cannot."""
    groups = _group_passages(text, find_passages(text), _MIN_TRIMMED_CHARS)
    sizes = sorted(((count(text[slice(*span)]), span) for span in groups), reverse=True)
    remaining, targets = round(excess * _TRIM_MARGIN) + 2, []
    for size, span in sizes:
        if remaining > 0 and (cut := min(remaining, int(size * _MAX_TRIMMED_SHARE))):
            targets.append((expand_span(text, span), size - cut))
            remaining -= cut
    return [] if remaining > 0 else targets


def _group_passages(text: str, passages: list[TextSpan], min_chars: int) -> list[TextSpan]:
    """Joins sentences of one line until each group has `min_chars`."""
    groups: list[TextSpan] = []
    for passage in passages:
        last = groups[-1] if groups else None
        if last and last.end - last.start < min_chars and "\n" not in text[last.end : passage.start]:
            groups[-1] = TextSpan(last.start, passage.end)
        else:
            groups.append(passage)
    return groups


def _join_spans(text: str, spans: Iterable[TextSpan]) -> str:
    return " ".join(text[start:end] for start, end in spans)
