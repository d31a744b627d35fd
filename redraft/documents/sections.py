"""Splits a document into sections at its structure, and describes the surroundings of each."""

import re
from bisect import bisect_left, bisect_right
from functools import lru_cache
from itertools import accumulate, pairwise
from threading import Condition
from typing import NamedTuple
from zlib import crc32

from cachetools import LRUCache, cached

from redraft.documents.blocks import Block, find_blocks
from redraft.documents.boundaries import TextSpan, count_words
from redraft.documents.masks import find_protected_spans
from redraft.documents.passages import find_passages
from redraft.text import format_one_line

_BLOCK_RANK, _ITEM_RANK, _SENTENCE_RANK, _LINE_RANK = 7, 8, 9, 10
"""Boundaries are used in this order, after the headings of levels 1 to 6."""
_MIN_SECTION_SHARE = 0.1
_EDGE_CHARS = 160
_INLINE_MARKUP = re.compile(r"`[^`]{0,2000}`|\[[^\[\]]{0,2000}\]\([^\n)]{0,2000}\)|<[^<>]{0,2000}>")
_LINE_START = re.compile(r"(?<=\n)(?=\w)")


class _Boundary(NamedTuple):
    offset: int
    rank: int


class SectionContext(NamedTuple):
    heading_path: list[str]
    text_before: str
    text_after: str


def split_sections(text: str, max_words: int) -> list[TextSpan]:
    """Spans that cover `text`. One exceeds `max_words` only where a fence, table, quote or list item does."""
    boundaries = [_Boundary(0, 0), *_find_boundaries(text, max_words), _Boundary(len(text), 0)]
    sizes = (count_words(text[first.offset : second.offset]) for first, second in pairwise(boundaries))
    word_offsets = list(accumulate(sizes, initial=0))

    def rank_boundary(index: int, first: int, last: int) -> tuple[bool, int, int, int]:
        offset, rank = boundaries[index]
        smaller_side = min(word_offsets[index] - word_offsets[first], word_offsets[last] - word_offsets[index])
        # Among equals a hash of the content decides, so that a change elsewhere does not move the boundary.
        checksum = crc32(text[offset : offset + 30].partition("\n")[0].encode())
        return smaller_side < _MIN_SECTION_SHARE * max_words, rank, checksum, -smaller_side

    sections, ranges = [], [(0, len(boundaries) - 1)]
    while ranges:
        first, last = ranges.pop()
        if last - first < 2 or word_offsets[last] - word_offsets[first] <= max_words:
            sections.append(TextSpan(boundaries[first].offset, boundaries[last].offset))
        else:
            middle = min((rank_boundary(index, first, last), index) for index in range(first + 1, last))[1]
            ranges += [(middle, last), (first, middle)]
    return sections


def _find_boundaries(text: str, max_words: int) -> list[_Boundary]:
    boundaries, previous = [], None
    for block in _get_blocks(text):
        # A heading stays with what follows it.
        if previous and not 0 < previous.heading_level < (block.heading_level or _BLOCK_RANK):
            rank = block.heading_level or (_ITEM_RANK if block.kind == "item" else _BLOCK_RANK)
            boundaries.append(_Boundary(block.start, rank))
        if block.kind == "p" and count_words(paragraph := text[block.start : block.end]) > max_words:
            boundaries += [_Boundary(block.start + offset, rank) for offset, rank in _split_paragraph(paragraph)]
        previous = block
    return boundaries


def _split_paragraph(paragraph: str) -> list[tuple[int, int]]:
    """Plain text often has no blank lines. Offsets inside code, links and tags are left out."""
    ranks = {match.start(): _LINE_RANK for match in _LINE_START.finditer(paragraph)}
    ranks |= {passage.start: _SENTENCE_RANK for passage in find_passages(paragraph)[1:]}
    markup = [edge for match in _INLINE_MARKUP.finditer(paragraph) for edge in (match.start() + 1, match.end())]
    return sorted(item for item in ranks.items() if not bisect_right(markup, item[0]) % 2)


def get_section_context(text: str, section: TextSpan) -> SectionContext:
    blocks, path = _get_blocks(text), list[Block]()
    first = bisect_right(blocks, section.start, key=lambda block: block.start) - 1
    level = (blocks[first].start == section.start and blocks[first].heading_level) or _BLOCK_RANK
    for heading in reversed((headings := _get_headings(text))[: bisect_left(headings, (section.start,))]):
        if heading.heading_level < level:
            path.insert(0, heading)
            level = heading.heading_level
        if level == 1:
            break
    before = blocks[first - (blocks[first].start == section.start)] if section.start else None
    after = blocks[bisect_right(blocks, section.end, key=lambda block: block.start) - 1]
    preceding = _extract_prose(text[before.start : section.start]) if before else ""
    following = _extract_prose(text[section.end : after.end])
    return SectionContext(
        [format_one_line(_extract_prose(heading.title), 100) for heading in path],
        preceding if len(preceding) <= _EDGE_CHARS else "…" + preceding[-_EDGE_CHARS:],
        format_one_line(following, _EDGE_CHARS),
    )


def summarize_section(text: str) -> str:
    """Its headings and first words, by which a model can tell whether a note concerns it."""
    blocks = find_blocks(text)
    titles = [_extract_prose(block.title) for block in blocks if block.title]
    opening = next((text[block.start : block.end] for block in blocks if block.kind in ("p", "item")), "")
    return f"{format_one_line('; '.join(titles), 300)}: {format_one_line(_extract_prose(opening), 80)}".strip(": ")


@cached(LRUCache(32), condition=Condition())
def _get_blocks(text: str) -> list[Block]:
    """Cached, because every section of a document needs them. Concurrent callers wait for one parse."""
    return find_blocks(text)


@lru_cache(maxsize=32)
def _get_headings(text: str) -> list[Block]:
    return [block for block in _get_blocks(text) if block.heading_level]


def _extract_prose(text: str) -> str:
    """Without code blocks and link targets, which may have to stay away from the model."""
    edges = [0, *(edge for span in find_protected_spans(text) for edge in span), len(text)]
    return " ".join("".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)).split())
