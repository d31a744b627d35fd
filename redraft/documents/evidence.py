"""Verifies that the evidence which a model cites is in the sources."""

from itertools import pairwise

import regex

from redraft.documents.boundaries import TextSpan, find_sentences, trim_span
from redraft.documents.matcher import TextMatcher

_ELLIPSIS = regex.compile(r"[\[(]?(?:\.(?: ?\.){2,}+|…++)[\])]?")
_PASSAGE_SEPARATOR = regex.compile(r"\n|(?<=[.!?।][\"”]?)\s|(?<=[。\uff01\uff1f])")
# A line that starts in lower case continues a wrapped sentence, unless it is a `key: value` record.
_RECORD_BREAK = regex.compile(r"\n(?![ \t>]*+\p{Ll}(?![\w -]{0,40}[:=]))")
_SENTENCE_CONTEXT_CHARS = 200


def find_evidence(cited: str, sources: list[TextMatcher]) -> str:
    """Returns the passages that `cited` quotes, as the sources have them, or "" if one is not there.

    Passages are whole words. Wherever `cited` omits text, the passage must reach the boundary of its sentence:
    otherwise "Dogs are ... allowed" would be evidence from "Dogs are not allowed".
    """
    if not any(map(str.isalnum, cited)):
        return ""
    parts, passages = _ELLIPSIS.split(cited), []
    # The ellipsis can be the source's own.
    for source in sources if len(parts) > 1 else []:
        for span in source.find_spans(cited):
            return source.text[span.start : span.end]
    for index, part in enumerate(parts):
        cut_before, cut_after = index > 0, index < len(parts) - 1
        if passage := _find_quote_in_sources(part, sources, cut_before, cut_after):
            passages.append(passage)
            continue
        pieces = [piece for piece in _PASSAGE_SEPARATOR.split(part) if any(map(str.isalnum, piece))]
        passages += [
            _find_quote_in_sources(piece, sources, cut_before or number > 1, cut_after or number < len(pieces))
            for number, piece in enumerate(pieces, 1)
        ]
    return " … ".join(passages) if all(passages) else ""


def _find_quote_in_sources(quote: str, sources: list[TextMatcher], cut_before: bool, cut_after: bool) -> str:
    if any(map(str.isalnum, quote)):
        for source in sources:
            for span in source.find_quote_spans(quote):
                if not (cut_before or cut_after) or _is_cut_between_sentences(source.text, span, cut_before, cut_after):
                    return source.text[span.start : span.end]
    return ""


def _is_cut_between_sentences(text: str, span: TextSpan, cut_before: bool, cut_after: bool) -> bool:
    offset = max(0, span.start - _SENTENCE_CONTEXT_CHARS)
    window = text[offset : span.end + _SENTENCE_CONTEXT_CHARS]
    passage = trim_span(window, span.start - offset, span.end - offset)
    breaks = [0, *(match.end() for match in _RECORD_BREAK.finditer(window)), len(window)]
    sentences = [
        TextSpan(start + sentence.start, start + sentence.end)
        for start, end in pairwise(breaks)
        for sentence in find_sentences(window[start:end])
    ]
    # A passage can include a list number, which is part of no sentence.
    return passage is not None and not any(
        (cut_before and start < passage.start < end) or (cut_after and start < passage.end < end)
        for start, end in sentences
    )
