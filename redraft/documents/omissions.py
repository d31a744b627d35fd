"""Aligns a revision with its base, to put back what it left out and to undo changes that nobody asked for."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from rapidfuzz import fuzz, process
from rapidfuzz.distance import Indel

from redraft.documents.boundaries import TextSpan
from redraft.documents.passages import find_passages

_ABRIDGEMENT = (
    r"unchanged|unmodified|omitted|truncated|as (?:before|above|is)\b|the same|same as|no changes?\b|rest of|remaining"
    r"|remainder|continues|existing (?:code|text|content)|inchang|unverändert|sin cambios|invariat|不变|省略|変更なし"
)
_PLACEHOLDER = re.compile(
    rf"[*_]*(?:[\[(（]|<!--|/\*)(?=[^\])）\n]{{0,120}}?(?:{_ABRIDGEMENT}))[^\])）\n]{{0,200}}?(?:[\])）]|-->|\*/)[*_]*"  # noqa: RUF001
    rf"|^[ \t]*(?:#|//|\.\.\.|…)(?=[^\n]{{0,80}}$)[^\n]*?(?:{_ABRIDGEMENT})[^\n]*$"
    r"|^[^\w\n]*(?:the |all )?(?:rest|remainder|remaining|other|everything else|sections? \d)\b[^\n]{0,80}?"
    r"(?:unchanged|the same|as (?:before|is)|omitted)[^\w\n]*$"
    r"|^[ \t]*(?:#|//)?[ \t]*\[?(?:\.\.\.|…)\]?[ \t]*$",
    re.IGNORECASE | re.MULTILINE,
)
_LINE_START = re.compile(r"(?<=\n)(?=[ \t]*\S)")
_CODE_BLOCK_START = re.compile(r"(?:(?<=\n\n)|(?<=\n\r\n))(?=\S)")
_MIN_RETAINED_SHARE = 0.6
_MIN_OMITTED_CHARS = 60
_MAX_GROWTH_CHARS = 200
_MIN_SIMILARITY = 60
_MAX_COMPARISONS = 2_000_000
_MIN_CANDIDATES = 20
_RARE_WORD_COUNT = 3
_WORD = re.compile(r"[^\W\u3000-\u9fff]+|\w")  # In Chinese and Japanese, each character.


class _Unit(NamedTuple):
    """A sentence, a line or a block of code, with the white space that follows it."""

    text: str
    span: TextSpan

    def replace_text(self, text: str) -> str:
        """Keeps this unit's trailing white space."""
        return text.rstrip() + self.text[len(self.text.rstrip()) :]


class Segment(NamedTuple):
    text: str
    omitted: TextSpan | None = None
    """Where it stands in the base, if the revision left it out."""
    has_placeholder: bool = False


@dataclass(frozen=True)
class Revision:
    segments: list[Segment]
    is_related: bool
    """Whether any part of the revision resembles a part of the base."""

    @property
    def silent_omissions(self) -> dict[TextSpan, str]:
        return {
            segment.omitted: segment.text
            for segment in self.segments
            if segment.omitted and not segment.has_placeholder
        }

    def restore_text(self, removed: Container[TextSpan] = ()) -> str:
        """The revision with all that it left out, except the spans of the base that are meant to be `removed`."""
        return "".join(segment.text for segment in self.segments if segment.omitted not in removed).rstrip()


def has_placeholder(text: str, base: str) -> bool:
    """Whether `text` says that it leaves something out, in words that `base` does not have."""
    return any(not _is_substring(match[0].strip(), base) for match in _PLACEHOLDER.finditer(text))


def compare_revision(base: str, revised: str, *, is_code: bool) -> Revision:
    segments, is_related = list[Segment](), False
    for old, new, is_equal in _align_with_base(base, revised, is_code=is_code):
        kept = [unit for unit in (_strip_placeholder(unit, base) for unit in new) if unit.strip()]
        old_chars, is_marked = sum(len(unit.text) for unit in old), kept != new
        is_shortened = sum(map(len, kept)) < min(_MIN_RETAINED_SHARE * old_chars, old_chars - _MIN_OMITTED_CHARS)
        if not (is_equal or is_marked or is_shortened):
            segments += map(Segment, kept)
            continue
        for unit, replacement in zip(old, new, strict=True) if is_equal else _pair_similar_units(old, kept):
            is_related |= bool(unit and replacement)
            if replacement is not None:
                segments.append(Segment(unit.replace_text(replacement) if unit else replacement))
            elif unit:
                segments.append(Segment(unit.text, unit.span, is_marked))
    return Revision(segments, is_related)


def restrict_changes(base: str, revised: str, scope: Sequence[TextSpan]) -> str:
    """`base` with only those changes of `revised` that are to the sentences or lines which `scope` touches."""
    parts = []
    for old, new, is_equal in _align_with_base(base, revised, is_code=False):
        allowed = [] if is_equal else [unit for unit in old if any(map(unit.span.overlaps, scope))]
        new = [unit for unit in new if not has_placeholder(unit, base)]
        max_chars = 2 * sum(len(unit.text) for unit in old) + _MAX_GROWTH_CHARS
        if allowed and allowed == old and sum(map(len, new)) <= max_chars:
            parts.append(old[-1].replace_text("".join(new)) if new else "")
            continue
        pairs = _pair_similar_units(old, new) if allowed else ()
        replacements = {unit: text for unit, text in pairs if unit in allowed and text}
        parts += [unit.replace_text(replacements.get(unit, unit.text)) for unit in old]
    return "".join(parts).rstrip() + base[len(base.rstrip()) :]


def _align_with_base(base: str, revised: str, *, is_code: bool) -> Iterator[tuple[list[_Unit], list[str], bool]]:
    """Runs of the base's units with the revision's units that correspond to them, and whether those are equal."""
    by_blocks = is_code and not has_placeholder(revised, base)
    old, new = (_split_units(text.rstrip() + "\n\n", is_code=is_code, by_blocks=by_blocks) for text in (base, revised))
    operations = Indel.opcodes(*([" ".join(unit.text.split()) for unit in units] for units in (old, new)))
    for is_equal, group in groupby(operations, key=lambda operation: operation.tag == "equal"):
        hunk = list(group)
        new_units = new[hunk[0].dest_start : hunk[-1].dest_end]
        yield old[hunk[0].src_start : hunk[-1].src_end], [unit.text for unit in new_units], is_equal


def _split_units(text: str, *, is_code: bool, by_blocks: bool) -> list[_Unit]:
    """Top-level blocks, lines or sentences, which join to `text`."""
    unit_start = _CODE_BLOCK_START if by_blocks else _LINE_START
    starts = {0, len(text), *(match.start() for match in unit_start.finditer(text))}
    if not is_code:
        in_placeholder = {i for match in _PLACEHOLDER.finditer(text) for i in range(match.start() + 1, match.end())}
        starts |= {
            following.start
            for passage, following in pairwise(find_passages(text))
            if "\n" not in text[passage.end : following.start] and following.start not in in_placeholder
        }
    return [_Unit(text[start:end], TextSpan(start, end)) for start, end in pairwise(sorted(starts))]


def _strip_placeholder(unit: str, base: str) -> str:
    return _PLACEHOLDER.sub(lambda match: match[0] if _is_substring(match[0].strip(), base) else "", unit)


@lru_cache(maxsize=8)
def _is_substring(placeholder: str, base: str) -> bool:
    """Cached, because a revision repeats the same placeholder, and each search scans all of `base`."""
    return placeholder in base


def _pair_similar_units(old: list[_Unit], new: list[str]) -> Iterator[tuple[_Unit | None, str | None]]:
    """Pairs each new unit with the most similar old one after the last pair. A unit without a partner gets None.

    Above `_MAX_COMPARISONS`, the candidates are the next few units and those that share one of its rarest words.
    """
    position, window = 0, max(_MAX_COMPARISONS // max(len(new), 1), _MIN_CANDIDATES)
    word_index = _build_word_index(old if len(old) > window else [])
    for text in new:
        indexes = set(range(position, min(position + window, len(old))))
        postings = sorted(filter(None, map(word_index.get, dict.fromkeys(_WORD.findall(text)))), key=len)
        for posting in postings[:_RARE_WORD_COUNT]:
            indexes.update(posting[(start := bisect_left(posting, position)) : start + _MIN_CANDIDATES])
        candidates = {index: old[index].text for index in sorted(indexes)}
        if match := process.extractOne(text, candidates, scorer=fuzz.ratio, score_cutoff=_MIN_SIMILARITY):
            yield from ((unit, None) for unit in old[position : match[2]])
            position = match[2] + 1
        yield old[position - 1] if match else None, text
    yield from ((unit, None) for unit in old[position:])


def _build_word_index(units: list[_Unit]) -> dict[str, list[int]]:
    """The ascending indexes of the units that contain each word."""
    word_index = defaultdict(list)
    for index, unit in enumerate(units):
        for word in set(_WORD.findall(unit.text)):
            word_index[word].append(index)
    return word_index
