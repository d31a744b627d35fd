"""Word-level changes between two drafts, in linear time."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

from rapidfuzz.distance import Indel

_MAX_CHUNKS = 3000

_UNSPACED = "\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_SENTENCE = re.compile(r"[^.!?。\n]*[.!?。\n]+ *|.+")
_WORD = re.compile(rf" ?[^\s.,;:!?()\[\]{{}}<>=\"{_UNSPACED}]+| ?\S|\s")
_MAX_ALIGNED_TOKENS = 16_000
_CONTEXT_CHARS = 240
_MAX_CHANGED_CHARS = 20_000
_MAX_SHORT_MATCH_CHARS = 5


class DiffChunk(NamedTuple):
    """A range of text that is either equal in both drafts or replaced."""

    old: str
    new: str

    @property
    def is_same(self) -> bool:
        return self.old == self.new


class DiffSpan(NamedTuple):
    kind: str
    """same, removed, added, or gap for elided text."""
    text: str


def diff_drafts(old: str, new: str) -> list[DiffSpan]:
    """Long spans are elided, and the result is truncated after `_MAX_CHUNKS` chunks."""
    if old == new:
        return []
    remaining = iter_diff_chunks(old, new)
    spans = [span for chunk in islice(remaining, _MAX_CHUNKS) for span in _build_diff_spans(chunk)]
    return [*spans, DiffSpan("gap", "Later changes are not shown")] if next(remaining, None) else spans


def iter_diff_chunks(old: str, new: str) -> Iterator[DiffChunk]:
    """Sentences are matched first, and then the words of those that changed."""
    return _merge_adjacent_chunks(
        part
        for sentences in _diff_tokens(old, new, _SENTENCE)
        for part in ([sentences] if sentences.is_same else _diff_tokens(*sentences, _WORD))
    )


def _diff_tokens(old: str, new: str, token: re.Pattern[str]) -> Iterator[DiffChunk]:
    """Matching takes quadratic time, so long texts are split into the same number of parts and matched part by part."""
    before, after = token.findall(old), token.findall(new)
    count = max(len(before), len(after)) // _MAX_ALIGNED_TOKENS + 1
    for index in range(count):
        a, b = (side[len(side) * index // count : len(side) * (index + 1) // count] for side in (before, after))
        opcodes = Indel.opcodes(a, b).as_list()
        chunks = [DiffChunk("".join(a[i:j]), "".join(b[k:m])) for _, i, j, k, m in opcodes]
        yield from _merge_adjacent_chunks(_mark_short_matches_changed(chunks))


def _mark_short_matches_changed(chunks: list[DiffChunk]) -> Iterator[DiffChunk]:
    """A short match between two changes, such as "the", would fragment the diff, so it counts as changed."""
    for index, chunk in enumerate(chunks):
        is_short = len(chunk.old) <= _MAX_SHORT_MATCH_CHARS and "\n" not in chunk.old
        if chunk.is_same and is_short and 0 < index < len(chunks) - 1:
            yield from (DiffChunk(chunk.old, ""), DiffChunk("", chunk.new))
        else:
            yield chunk


def _merge_adjacent_chunks(parts: Iterator[DiffChunk]) -> Iterator[DiffChunk]:
    for _, group in groupby(parts, lambda chunk: chunk.is_same):
        old_parts, new_parts = zip(*group, strict=True)
        yield DiffChunk("".join(old_parts), "".join(new_parts))


def _build_diff_spans(chunk: DiffChunk) -> list[DiffSpan]:
    if chunk.is_same:
        return _elide_middle("same", chunk.new, _CONTEXT_CHARS)
    shared = " " if chunk.old[:1] == chunk.new[:1] == " " else ""
    return [
        *_elide_middle("same", shared, _CONTEXT_CHARS),
        *_elide_middle("removed", chunk.old.removeprefix(shared), _MAX_CHANGED_CHARS),
        *_elide_middle("added", chunk.new.removeprefix(shared), _MAX_CHANGED_CHARS),
    ]


def _elide_middle(kind: str, text: str, kept_chars: int) -> list[DiffSpan]:
    if len(text) <= 3 * kept_chars:
        return [DiffSpan(kind, text)] if text else []
    start, end = text[:kept_chars].rsplit(" ", 1)[0], text[-kept_chars:].split(" ", 1)[-1]
    description = "unchanged" if kind == "same" else f"more {kind}"
    return [
        DiffSpan(kind, start),
        DiffSpan("gap", f"{len(text) - len(start) - len(end):,} {description} characters"),
        DiffSpan(kind, end),
    ]
