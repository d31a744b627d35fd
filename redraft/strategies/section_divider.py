"""Divides a draft into the parts that correspond to its source's sections, also after either has changed."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise, takewhile
from typing import NamedTuple

from rapidfuzz.distance import Indel

from redraft import limits
from redraft.documents.alignment import map_through_edit, map_through_structure
from redraft.documents.blocks import find_blocks
from redraft.documents.sections import split_sections
from redraft.errors import InputError
from redraft.policy.parts import get_part_texts, get_spans, split_margins
from redraft.records.base import replace
from redraft.records.evaluation import Tier
from redraft.records.round import Draft, Part
from redraft.text import compute_digest


class _SourceBlock(NamedTuple):
    section_index: int
    signature: str
    text: str


class _OldBlock(NamedTuple):
    part_index: int
    signature: str
    text: str
    """What the draft has for this block of the old source."""
    is_separable: bool
    """False if the part's blocks do not pair off with its source's. Its first block then has all of its text."""


def create_unwritten_draft(source: str, max_words: int) -> Draft:
    if not source.strip():
        raise InputError("The input that `sections` names is empty. Give it the document.")
    return Draft(text=source, parts=[_create_part(section, section) for section in _split_source(source, max_words)])


def divide_draft(draft: Draft, source: str, max_words: int) -> Draft:
    """For a draft that a user supplied, edited or forked."""
    if not draft.parts:
        return _divide_by_structure(draft, source, max_words)
    if draft.unedited_text is not None:
        draft = _follow_edit(draft, draft.unedited_text)
    spans = get_spans(part.source_length for part in draft.parts)
    is_current = spans[-1][1] == len(source) and all(
        part.source_blocks == _compute_signatures(source[slice(*span)])
        for part, span in zip(draft.parts, spans, strict=True)
    )
    return draft if is_current else _follow_source(draft, source, max_words)


def _split_source(source: str, max_words: int) -> list[str]:
    if len(spans := split_sections(source, max_words)) > limits.MAX_SECTIONS:
        raise InputError(
            f"The document has {len(spans):,} sections, and the limit is {limits.MAX_SECTIONS:,}. "
            "Raise `sections.max_words`, or split the document."
        )
    return [source[start:end] for start, end in spans]


def _create_part(source: str, text: str, **fields: object) -> Part:
    return replace(
        Part(source_length=len(source), source_blocks=_compute_signatures(source), length=len(text)), **fields
    )


def _split_blocks(text: str) -> list[tuple[str, str]]:
    """Each block's signature, which is its kind and digest, and its text."""
    pieces = [(block.kind, text[block.start : block.end]) for block in find_blocks(text)]
    return [(f"{kind}:{compute_digest(_normalize_block(kind, piece))[:10]}", piece) for kind, piece in pieces]


def _normalize_block(kind: str, text: str) -> str:
    """A table whose columns were only realigned has not changed."""
    text = text.strip().replace("\r\n", "\n")
    return (
        re.sub(r" *\| *", "|", re.sub(r"-{2,}(?=:? *(?:\||$))", "-", text, flags=re.MULTILINE))
        if kind == "table"
        else text
    )


def _compute_signatures(source: str) -> str:
    return " ".join(signature for signature, _ in _split_blocks(source))


def _cut_text(text: str, starts: list[int]) -> list[str]:
    return [text[start:end] for start, end in pairwise([0, *starts[1:], len(text)])]


def _divide_by_structure(draft: Draft, source: str, max_words: int) -> Draft:
    sections = _split_source(source, max_words)
    starts = list(accumulate(map(len, sections[:-1]), initial=0))
    texts = _cut_text(draft.text, map_through_structure(starts, source, draft.text))
    parts = [
        _create_part(section, text, state="edited" if text.strip() else "unwritten")
        for section, text in zip(sections, texts, strict=True)
    ]
    return replace(draft, parts=parts)


def _follow_edit(draft: Draft, unedited_text: str) -> Draft:
    starts = [start for start, _ in get_spans(part.length for part in draft.parts)]
    texts = _cut_text(draft.text, map_through_edit(starts, unedited_text, draft.text))
    parts = [
        part
        if new == old
        else replace(
            part, length=len(new), state=part.state if new.split() == old.split() else "edited", evaluations=[]
        )
        for part, old, new in zip(draft.parts, get_part_texts(unedited_text, draft.parts), texts, strict=True)
    ]
    return replace(draft, parts=parts, unedited_text=None)


def _follow_source(draft: Draft, source: str, max_words: int) -> Draft:
    """Keeps the draft's text for each unchanged block, so that only the changed ones are written again."""
    old = list(_list_old_blocks(draft))
    new = [
        _SourceBlock(index, signature, text)
        for index, section in enumerate(_split_source(source, max_words))
        for signature, text in _split_blocks(section)
    ]
    common_notes = sorted(set.intersection(*(set(part.notes) for part in draft.parts)))
    runs = _find_kept_runs(old, new)
    kept_indexes = {index for start, _, size in runs for index in range(start, start + size)}
    pieces, old_end, new_end = list[tuple[Part, str]](), 0, 0
    for old_start, new_start, size in [*runs, (len(old), len(new), 0)]:
        replaced = [
            old[index] for index in takewhile(lambda index: index not in kept_indexes, range(old_end, len(old)))
        ]
        notes = sorted({note for block in replaced for note in draft.parts[block.part_index].notes} | set(common_notes))
        # Showing the writer its earlier text doubles the input, so it is done only where people have had a say.
        previous = "".join(block.text for block in replaced if draft.parts[block.part_index].has_user_input)
        pieces += _create_changed_parts(new[new_end:new_start], previous, notes)
        old_end, new_end = old_start + size, new_start + size
        if size:
            section = "".join(block.text for block in new[new_start:new_end])
            pieces.append(_create_kept_part(draft.parts[old[old_start].part_index], old[old_start:old_end], section))
    return replace(draft, text="".join(text for _, text in pieces), parts=[part for part, _ in pieces])


def _list_old_blocks(draft: Draft) -> Iterator[_OldBlock]:
    for index, (part, text) in enumerate(zip(draft.parts, get_part_texts(draft.text, draft.parts), strict=True)):
        signatures, blocks = part.source_blocks.split(), _split_blocks(text)
        kinds = [
            [signature.partition(":")[0] for signature in side] for side in (signatures, (block[0] for block in blocks))
        ]
        is_separable = kinds[0] == kinds[1] and part.state != "outdated"
        for position, signature in enumerate(signatures):
            yield _OldBlock(
                index, signature, blocks[position][1] if is_separable else text * (position == 0), is_separable
            )


def _find_kept_runs(old: list[_OldBlock], new: list[_SourceBlock]) -> list[tuple[int, int, int]]:
    """The old index, new index and length of each run of unchanged blocks within one old part, in the new order."""
    matches = Indel.opcodes([block.signature for block in old], [block.signature for block in new]).as_matching_blocks()
    old_indexes = {match.b + step: match.a + step for match in matches for step in range(match.size)}
    moved: dict[str, deque[int]] = defaultdict(deque)
    for index in sorted(set(range(len(old))) - set(old_indexes.values())):
        moved[old[index].signature].append(index)
    for index, block in enumerate(new):
        if index not in old_indexes and moved[block.signature]:
            old_indexes[index] = moved[block.signature].popleft()
    block_counts, runs = Counter(block.part_index for block in old), []
    pairs = enumerate(sorted(old_indexes.items()))
    # Within a run, both indexes advance in step.
    for (part_index, *_), group in groupby(
        pairs, lambda item: (old[item[1][1]].part_index, *(index - item[0] for index in item[1]))
    ):
        (_, (new_start, old_start)), *rest = group
        if old[old_start].is_separable or len(rest) + 1 == block_counts[part_index]:
            runs.append((old_start, new_start, len(rest) + 1))
    return runs


def _create_kept_part(old_part: Part, blocks: list[_OldBlock], section: str) -> tuple[Part, str]:
    (leading, _, trailing), body = split_margins(section), split_margins("".join(block.text for block in blocks))[1]
    text, signatures = leading + body + trailing if body else "", _compute_signatures(section)
    # A verdict on a whole part holds for a piece of it only if it is a pass, and rules cost nothing to run again.
    evaluations = [
        replace(evaluation, findings=[]) if signatures != old_part.source_blocks else evaluation
        for evaluation in old_part.evaluations
        if signatures == old_part.source_blocks or (evaluation.status == "passed" and evaluation.tier == Tier.JUDGES)
    ]
    fields = {"source_length": len(section), "source_blocks": signatures, "length": len(text)}
    return replace(old_part, **fields, evaluations=evaluations), text


def _create_changed_parts(blocks: list[_SourceBlock], previous: str, notes: list[int]) -> Iterator[tuple[Part, str]]:
    """`previous` is the draft's text for the blocks that these replace."""
    sections = [
        "".join(block.text for block in group) for _, group in groupby(blocks, lambda block: block.section_index)
    ]
    starts = list(accumulate(map(len, sections[:-1]), initial=0))
    texts = _cut_text(previous, map_through_structure(starts, "".join(sections), previous)) if sections else []
    for section, old_text in zip(sections, texts, strict=True):
        leading, body, trailing = split_margins(section)
        text = leading + ((old_body := split_margins(old_text)[1]) or body) + trailing
        yield _create_part(section, text, state="outdated" if old_body else "unwritten", notes=notes), text
