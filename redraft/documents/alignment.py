"""Finds where the boundaries of one text lie in another that corresponds to it."""

import re
from bisect import bisect_right
from collections.abc import Hashable, Sequence
from itertools import accumulate

from rapidfuzz.distance import Indel

from redraft.documents.blocks import find_blocks

_SEGMENT = re.compile(r"(?:[^\n.!?。]++[.!?。]*+|[\n.!?。])\s*+")
_DIGITS = re.compile(r"\d+")


def map_through_edit(offsets: list[int], old: str, new: str) -> list[int]:
    """The positions in `new`, an edited copy of `old`, that correspond to `offsets` in `old`."""
    old_segments, new_segments = _SEGMENT.findall(old), _SEGMENT.findall(new)
    old_starts, new_starts = (list(accumulate(map(len, side), initial=0)) for side in (old_segments, new_segments))
    old_keys, new_keys = ([segment.strip() for segment in side] for side in (old_segments, new_segments))
    return _map_offsets(offsets, old_keys, old_starts, new_keys, new_starts)


def map_through_structure(offsets: list[int], source: str, draft: str) -> list[int]:
    """The same for a `draft` in other words than `source`, by the kinds of their blocks and the numbers in them."""
    return _map_offsets(offsets, *_list_signatures(source), *_list_signatures(draft))


def _list_signatures(text: str) -> tuple[list[str], list[int]]:
    keys, starts = [], []
    for block in find_blocks(text):
        # Two keys for each block, so that blocks of one kind are paired even if their numbers differ.
        keys += [block.kind, " ".join(_DIGITS.findall(text, block.start, block.end))]
        starts += [block.start, block.start]
    return keys, [*starts, len(text)]


def _map_offsets(
    offsets: list[int],
    old_keys: Sequence[Hashable],
    old_starts: list[int],
    new_keys: Sequence[Hashable],
    new_starts: list[int],
) -> list[int]:
    targets: list[int] = []
    new_end = 0
    for old_start, new_start, size in Indel.opcodes(old_keys, new_keys).as_matching_blocks():
        # Keys that were replaced are paired off in order.
        targets += [min(new_end + step, new_start) for step in range(old_start - len(targets))]
        targets += range(new_start, new_end := new_start + size)
    targets.append(len(new_keys))
    mapped = []
    for offset in offsets:
        index = bisect_right(old_starts, offset) - 1
        start = new_starts[targets[index]]
        end = new_starts[min(targets[index] + 1, len(new_keys))]
        mapped.append(min(start + offset - old_starts[index], end))
    return list(accumulate(mapped, max))
