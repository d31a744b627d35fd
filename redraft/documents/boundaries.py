"""Word and sentence boundaries, from the Unicode data of `regex` and the segmenter of `sentencex`."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import regex
import sentencex  # type: ignore[import-untyped]

_CJK = r"\p{Han}\p{Hiragana}\p{Katakana}ー\u3099\u309a"
# Thai, Lao, Khmer, Myanmar and others, in which only a dictionary can find the words.
_COMPLEX_SCRIPT = r"\p{Line_Break=Complex_Context}"
UNSPACED_CHAR = f"[{_CJK}{_COMPLEX_SCRIPT}]"
# Hangul has spaces, but attaches particles to its words.
LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED_CHAR}\p{{Hangul}}]]"
_COMPLEX_SCRIPT_CHARS_PER_WORD = 4

_LIST_NUMBER = r"\d{1,3}[.)](?=[ \t]+\S)"
_WORD_SEPARATOR = regex.compile(rf"^[ \t>]*+{_LIST_NUMBER}|—", regex.MULTILINE)
_UNSPACED_RUN = regex.compile(rf"([{_CJK}]+)|{_COMPLEX_SCRIPT}+")
_CONTENT = regex.compile(r"[\p{L}\p{N}](?:.*[\p{L}\p{N}])?", regex.DOTALL)
# A blank line, a list marker, and either side of a heading or a table row. Other line breaks are wraps.
_BLOCK_SEPARATOR = regex.compile(
    rf"^[ \t>]*+(?:\r?$|[-*+•](?=[ \t]+\S)|{_LIST_NUMBER}|((?:#{{1,6}} |\|).*))", regex.MULTILINE
)
# sentencex never splits between paired delimiters, so a quoted paragraph would be one sentence.
_DELIMITER = regex.compile(
    r",(?<=[.!?][\"”][\s}\]]{0,20},)"
    r"|[\s\"*_`<>\p{Ps}\p{Pe}\p{Pi}\p{Pf}'](?<! )(?<!\w['\u2019](?=\w))"
)
# As in `"Why?" he asked.`, `**1.** Go` and `P.S. Go`.
_CONTINUATION = regex.compile(
    r"(?<=[\"'\p{Pe}\p{Pf}][*_]{0,3}[ ,;:]{1,3})\p{Ll}"
    r"|(?<=^[#*_\s]{0,12}(?:\d{1,3}|(?i:p\.){1,3}[sS])\.[*_\s]{1,6})"
)


class TextSpan(NamedTuple):
    """The characters `text[start:end]`."""

    start: int
    end: int

    def overlaps(self, other: TextSpan) -> bool:
        return self.start < other.end and other.start < self.end


def count_words(text: str) -> int:
    """Counts as word processors do: "well-known" is one word, and so is each Chinese or Japanese character."""
    text, word_count = _WORD_SEPARATOR.sub(" ", text), 0
    if not text.isascii():
        for run in _UNSPACED_RUN.finditer(text):
            word_count += math.ceil(len(run[0]) / (1 if run[1] else _COMPLEX_SCRIPT_CHARS_PER_WORD))
        text = _UNSPACED_RUN.sub(" ", text)
    return word_count + sum(token.isalnum() or any(map(str.isalnum, token)) for token in text.split())


def count_sentences(text: str) -> int:
    return len(find_sentences(text))


def find_sentences(text: str) -> list[TextSpan]:
    """Returns each sentence from its first to its last letter or digit. Headings and list items are sentences."""
    sentences: list[TextSpan] = []
    for offset, block in _split_blocks(text):
        first_index, end = len(sentences), 0
        for segment in sentencex.segment("en", _DELIMITER.sub(" ", block).encode(errors="replace").decode()):
            start, end = end, end + len(segment)
            if span := trim_span(block, start, end):
                continues = len(sentences) > first_index and _CONTINUATION.match(block, span.start)
                sentences.append(
                    TextSpan(sentences.pop().start if continues else offset + span.start, offset + span.end)
                )
    return sentences


def trim_span(text: str, start: int, end: int) -> TextSpan | None:
    """Narrows `text[start:end]` to its first and last letter or digit. Returns None if it has neither."""
    match = _CONTENT.search(text, start, end)
    return TextSpan(*match.span()) if match else None


def _split_blocks(text: str) -> Iterator[tuple[int, str]]:
    offset = 0
    for separator in _BLOCK_SEPARATOR.finditer(text):
        yield offset, text[offset : separator.start()]
        if separator[1]:
            yield separator.start(1), separator[1]
        offset = separator.end()
    yield offset, text[offset:]
