"""Splits a draft into segments, so that findings can be highlighted in the text that they quote."""

from itertools import pairwise
from typing import NamedTuple

from redraft.documents.matcher import find_quote
from redraft.records.evaluation import Finding


class Annotation(NamedTuple):
    number: int
    finding: Finding
    message: str
    offsets: range
    """Empty if the finding's quote is not in the draft."""


class Segment(NamedTuple):
    text: str
    covering: list[Annotation]
    """The annotations that quote this segment. Quotes may overlap."""
    ending: list[Annotation]
    """The annotations whose quote ends with this segment."""


def locate_findings(text: str, findings: list[Finding]) -> list[Annotation]:
    """Sorted by position in `text`. Findings with no position come last."""
    located = [(_locate_quote(finding.quote, text), finding) for finding in findings]
    located.sort(key=lambda pair: pair[0].stop or len(text) + 1)
    return [
        Annotation(number, finding, finding.message.removeprefix(f"{finding.criterion}: "), offsets)
        for number, (offsets, finding) in enumerate(located, 1)
    ]


def split_at_annotations(text: str, annotations: list[Annotation]) -> list[Segment]:
    boundaries = {0, len(text)}.union(*((item.offsets.start, item.offsets.stop) for item in annotations))
    return [
        Segment(
            text[start:stop],
            covering=[annotation for annotation in annotations if start in annotation.offsets],
            ending=[annotation for annotation in annotations if stop == annotation.offsets.stop],
        )
        for start, stop in pairwise(sorted(boundaries))
    ]


def _locate_quote(quote: str, text: str) -> range:
    quote = quote if quote in text else find_quote(quote, text)
    start = text.find(quote)
    return range(start, start + len(quote))
