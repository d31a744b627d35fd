"""Finds phrases in a text regardless of typography and Markdown, as spans of the original text."""

import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import accumulate

import regex

from redraft.documents.boundaries import LETTER, UNSPACED_CHAR, TextSpan

_CONTEXT_CHARS = 30
# Masking overwrites characters with this ignorable one, which keeps every index valid until folding deletes it.
_MASK = "\u2060"
_IGNORABLE = r"\p{Default_Ignorable_Code_Point}"
_WORD_CHAR = rf"[{LETTER}\d]"
_EQUIVALENTS = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in [
        (_IGNORABLE, ""),
        (r"\s", " "),
        (r"[\u2018-\u201b\u02bc\u00b4\u2032]", "'"),
        (r"[\u201c-\u201f\u2033«»]", '"'),
        (r"[\u2010-\u2015\u2212]", "-"),
    ]
]

# A delimiter run is literal between spaces (2 * 3) and within a word (snake_case, 2*3, 2**3).
_EMPHASIS = regex.compile(
    rf"""(?=[*_`])(?:
    (?: (?<!\S)[*_]++(?!\S) | (?<={_WORD_CHAR})(?:_++|\*)(?={_WORD_CHAR}) | (?<=\d)\*\*(?=\d) )(*SKIP)(*FAIL)
    | [*_`]++ )""",
    regex.V1 | regex.VERBOSE,
)
# Link syntax, inline HTML, backslash escapes and block quote markers.
_OTHER_MARKUP = regex.compile(
    r"\](?:\([^\s()]*+\))?|\[|</?(?:[biu]|em|strong|code|mark)>|\\(?=[[:punct:]])|^>++", regex.MULTILINE
)
_EXTRA_WHITESPACE = regex.compile(
    rf"\s[\s{_IGNORABLE}]++|\n(?<={UNSPACED_CHAR}\n)(?={UNSPACED_CHAR})",
    regex.V1,
)
_HAS_MARKUP = regex.compile(r"[*_`]")
# A rule that names one of these alone, such as an em dash or a curly quote, means that character and no equivalent.
_TYPOGRAPHIC_PHRASE = regex.compile(rf"(?![\x00-,.-\x7f]+$)[\p{{P}}\s{_IGNORABLE}]+")

# These patterns match at an index of folded text that is not a boundary. Repeats are bounded, to keep search linear.
_INSIDE_CHARACTER = r"(?=[\u0300-\u036f\u3099\u309a\u1160-\u11ff])"
# The comma of 1,500 or 2,5, but not those of 1,2,3.
_NUMBER_SEPARATOR = r"(?<=\d)(?:\.|,(?=\d{3}(?!\d))|(?<!\d,\d{1,9}),(?!\d{1,9},\d))(?=\d)"
_INSIDE_WORD = rf"""{_INSIDE_CHARACTER}
    | (?<={_WORD_CHAR})(?={_WORD_CHAR})
      (?!(?<=(?<!{_WORD_CHAR})\d{{1,20}}){LETTER}{{1,9}}+(?!{_WORD_CHAR}))  # except before the unit of 750ml
      (?!(?<=\b[vV])\d)                                                     # and after the prefix of v2.0
    | (?={_NUMBER_SEPARATOR}) | (?<={_NUMBER_SEPARATOR}) | (?<=(?<!\S)\.)(?=\d)
    | (?<=[nN])(?='[tT]\b) | (?<={LETTER}')(?=(?i:[stdm]|re|ve|ll)\b)       # can't; the suffix of Acme's
    | (?<=\b{LETTER})(?=\+\+|\#(?!{LETTER}))                                # C++, C#
"""
_AMBIGUOUS_BOUNDARY = rf"""
    (?<={_WORD_CHAR})(?=_{_WORD_CHAR}|\p{{No}}) | (?<={_WORD_CHAR}_)(?={_WORD_CHAR})  # snake_case, m²
    | (?<=(?<![^\s(=:])-)(?=\d)                                             # -5
    | (?<=\d)(?=:\d\d) | (?<=\d:)(?=\d\d)                                   # 9:30
    | (?<=(?<![\d/])\d)(?=/\d\d?(?![\d/])) | (?<=(?<![\d/])\d/)(?=\d\d?(?![\d/]))  # 1/2
"""
_CHARACTER_INTERIOR, _WORD_INTERIOR, _STRICT_WORD_INTERIOR = (
    regex.compile(pattern, regex.V1 | regex.VERBOSE)
    for pattern in (_INSIDE_CHARACTER, _INSIDE_WORD, f"{_INSIDE_WORD}|{_AMBIGUOUS_BOUNDARY}")
)


class _FoldingTable(dict[int, str]):
    """A table for `str.translate` that computes each entry on first use."""

    def __init__(self, case_sensitive: bool) -> None:
        self._case_sensitive = case_sensitive

    def __missing__(self, code_point: int) -> str:
        char = chr(code_point)
        folded = next((replacement for pattern, replacement in _EQUIVALENTS if pattern.match(char)), char)
        # Decomposed, "10²" would equal "102", and "Acme™" would be one word.
        if not unicodedata.decomposition(char).startswith(("<super>", "<fraction>")):
            folded = unicodedata.normalize("NFKD", folded)
        if not self._case_sensitive:
            folded = "i" if char == "İ" else folded.casefold()
        return self.setdefault(code_point, folded)


_FOLDING_TABLES = {case_sensitive: _FoldingTable(case_sensitive) for case_sensitive in (False, True)}


class _FoldedText:
    """A text in which equivalent characters are equal, with the mapping back to its original indexes."""

    def __init__(self, text: str, case_sensitive: bool) -> None:
        self._table = _FOLDING_TABLES[case_sensitive]
        self._masked = _EXTRA_WHITESPACE.sub(lambda run: (" " * (len(run[0]) > 1)).ljust(len(run[0]), _MASK), text)
        # NFD only reorders combining marks here, so it keeps the length.
        self.text = unicodedata.normalize("NFD", self._masked.translate(self._table))

    @cached_property
    def _end_offsets(self) -> array[int]:
        return array("I", accumulate(map(len, map(self._table.__getitem__, map(ord, self._masked)))))

    def find_spans(self, phrase: str, interior: regex.Pattern[str]) -> Iterator[TextSpan]:
        start = self.text.find(phrase)
        while start >= 0:
            end = start + len(phrase)
            if interior.match(self.text, start) or interior.match(self.text, end):
                end = start + 1
            else:
                yield TextSpan(bisect_right(self._end_offsets, start), bisect_left(self._end_offsets, end) + 1)
            start = self.text.find(phrase, end)


class TextMatcher:
    """Searches one text for any number of phrases, each in time linear in the text.

    `lenient` also accepts the hits that are in doubt, such as "user" in "user_id" and "5" in "-5". Set it for
    forbidden phrases, where a missed hit is the worse error.
    """

    def __init__(
        self, text: str, *, case_sensitive: bool = False, whole_words: bool = True, lenient: bool = False
    ) -> None:
        self.text, self._case_sensitive, self._lenient = text, case_sensitive, lenient
        word_interior = _WORD_INTERIOR if lenient else _STRICT_WORD_INTERIOR
        self._interior = word_interior if whole_words else _CHARACTER_INTERIOR
        self._without_emphasis = _mask_matches(_EMPHASIS, text)
        self._without_markup = _mask_matches(_OTHER_MARKUP, self._without_emphasis)
        self._with_markup = text.replace("\u200b", " ")
        self._folded: dict[str, _FoldedText] = {}

    def has_phrase(self, phrase: str) -> bool:
        return any(self._find_candidates(phrase))

    def find_spans(self, phrase: str) -> list[TextSpan]:
        """Returns every hit in order, without overlaps. A span can start or end inside emphasis."""
        spans: list[TextSpan] = []
        for span in sorted(self._find_candidates(phrase)):
            if not spans or span.start >= spans[-1].end:
                spans.append(span)
        return spans

    def find_quote_spans(self, quote: str) -> list[TextSpan]:
        """Like `find_spans`, but ignores the quotation marks and emphasis that a model adds to `quote`."""
        quote = quote.strip().strip("\"'“”\u2018\u2019«»「」…")
        return self.find_spans(quote) or self.find_spans(_EMPHASIS.sub("", quote))

    def _find_candidates(self, phrase: str) -> Iterator[TextSpan]:
        folded_phrase = _fold_phrase(phrase, self._case_sensitive)
        if not folded_phrase or _TYPOGRAPHIC_PHRASE.fullmatch(phrase):
            pattern = r"\s+".join(map(regex.escape, phrase.split()))
            yield from (TextSpan(*match.span()) for match in regex.finditer(pattern, self.text) if pattern)
            return
        interior = self._interior if any(map(str.isalnum, phrase)) else _CHARACTER_INTERIOR
        variants = [self._without_emphasis, self._without_markup]
        if self._lenient or _HAS_MARKUP.search(phrase):
            variants.append(self._with_markup)
        for variant in dict.fromkeys(variants):
            if variant not in self._folded:
                self._folded[variant] = _FoldedText(variant, self._case_sensitive)
            yield from self._folded[variant].find_spans(folded_phrase, interior)


def find_quote(quote: str, text: str) -> str:
    """Returns the passage of `text` that `quote` cites, or "" if there is none."""
    spans = _get_quote_matcher(text).find_quote_spans(quote) if quote else []
    return text[slice(*spans[0])] if spans else ""


def quote_with_context(text: str, start: int, end: int) -> str:
    """Returns `text[start:end]` with a few whole words on each side, to distinguish it from other hits."""
    before, after = text[max(0, start - _CONTEXT_CHARS) : start], text[end : end + _CONTEXT_CHARS]
    before = before.split(" ", 1)[-1] if len(before) == _CONTEXT_CHARS else before
    after = after.rsplit(" ", 1)[0] if len(after) == _CONTEXT_CHARS else after
    return (before.rpartition("\n")[2] + text[start:end] + after.partition("\n")[0]).strip()


@lru_cache(maxsize=1)
def _get_quote_matcher(text: str) -> TextMatcher:
    """Cached, because a verdict resolves many quotes in the same draft."""
    return TextMatcher(text, whole_words=False)


def _mask_matches(pattern: regex.Pattern[str], text: str) -> str:
    return pattern.sub(lambda match: _MASK * len(match[0]), text)


@lru_cache(maxsize=4096)
def _fold_phrase(phrase: str, case_sensitive: bool) -> str:
    return _FoldedText(phrase, case_sensitive).text.strip()
