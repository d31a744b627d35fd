"""Replaces code blocks and link targets with short markers, so that a model can neither change nor bill them."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import accumulate, count

from redraft.documents.blocks import get_markdown_parser, hide_front_matter, is_indented_prose
from redraft.documents.boundaries import TextSpan
from redraft.documents.code_blocks import split_lines

BARE_URL = re.compile(r"(?<![A-Za-z])(?:https?|ftp)://(?:(?![<>\"`()\[\]|])[!-~]|\([!-'*-~]*\))+(?<![.,;:!?*_'])")
_LINK_MARKER_PREFIX = "https://link.test/"
"""A link's marker is a URL, because a model removes the link around anything else."""
MARKER = re.compile(
    rf"(?:(?P<code>%%)\s?|{re.escape(_LINK_MARKER_PREFIX)})(?P<name>[CL]x*\d+)(?(code)\s?%%)", re.IGNORECASE
)
_MARKER_AT_LINE_START = re.compile(rf"^[ \t]*(?P<marker>{MARKER.pattern})", re.IGNORECASE | re.MULTILINE)
_LINK_TARGET = re.compile(
    r"(?:(?<=\]\()|(?<=\]: ))(?:<[^<>\n]*+>|(?:[^\s()]|\([^\s()]*+\))++)(?=\)|[ \t]+[\"'(]|[ \t]*\r?$)"
    rf"|(?:(?<=href=\")|(?<=src=\"))[^\"\s]++|{BARE_URL.pattern}",
    re.MULTILINE,
)
_FOOTNOTE = re.compile(r"\[\^[^\]]*\]: $")


def find_code_spans(text: str) -> list[TextSpan]:
    """Fenced and indented blocks at any depth, without the list or quote marks before their first line."""
    if not re.search(r"```|~~~|    |\t", text):
        return []
    lines, spans = split_lines(text), []
    offsets = list(accumulate(map(len, lines), initial=0))
    for token in get_markdown_parser(inline=False).parse(hide_front_matter(text)):
        if token.type in ("fence", "code_block") and token.map and not is_indented_prose(token):
            first, end = token.map
            opening = token.markup or "    " + token.content.partition("\n")[0]
            start = offsets[first] + max(lines[first].find(opening), 0)
            spans.append(TextSpan(start, start + len(text[start : offsets[min(end, len(lines))]].rstrip("\r\n"))))
    return spans


def find_protected_spans(text: str) -> list[TextSpan]:
    """The code blocks and the link targets outside them, in order."""
    code = find_code_spans(text)
    return sorted(code + _find_link_spans(blank_spans(text, code)))


def blank_spans(text: str, spans: list[TextSpan]) -> str:
    """Overwrites the ordered `spans` with spaces, which keeps every offset valid."""
    pieces, end = [], 0
    for span in spans:
        pieces += [text[end : span.start], " " * (span.end - span.start)]
        end = span.end
    return "".join([*pieces, text[end:]])


def _find_link_spans(text: str) -> list[TextSpan]:
    matches = _LINK_TARGET.finditer(text)
    return [
        TextSpan(*match.span()) for match in matches if not _FOOTNOTE.search(text, match.start() - 50, match.start())
    ]


class Masker:
    """Masks what `source` holds wherever it stands in a prompt. `kinds` may include "code" and "links"."""

    def __init__(self, source: str, kinds: Collection[str]) -> None:
        code_spans = find_code_spans(source)
        code = [source[slice(*span)] for span in code_spans if "code" in kinds]
        links = [source[slice(*span)] for span in _find_link_spans(blank_spans(source, code_spans)) if "links" in kinds]
        # The source's own markers, as in a manual of this feature, must not be taken for ours.
        own = {name.upper().rstrip("0123456789")[1:] for _, name in MARKER.findall(source)}
        infix = next("X" * length for length in count() if "X" * length not in own)
        self._code = {block: f"C{infix}{number}" for number, block in enumerate(dict.fromkeys(code), 1)}
        self._links = {link: f"L{infix}{number}" for number, link in enumerate(dict.fromkeys(links), 1)}
        counts = Counter(code)
        self._indents = {
            self._code[block]: source[source.rfind("\n", 0, span.start) + 1 : span.start]
            for block, span in zip(code, code_spans, strict=False)
            if counts[block] == 1
        }
        self._originals = {name: original for original, name in (self._code | self._links).items()}

    def mask_text(self, text: str) -> str:
        for block in sorted(self._code, key=len, reverse=True):
            first, *rest = text.split(block)
            # A short indented block can also be the start of a longer word.
            text = first + "".join(
                (block if piece[:1].isalnum() else f"%%{self._code[block]}%%") + piece for piece in rest
            )
        return _LINK_TARGET.sub(
            lambda link: _LINK_MARKER_PREFIX + self._links[link[0]] if link[0] in self._links else link[0], text
        )

    def unmask_text(self, text: str) -> str:
        def restore_indent(line: re.Match[str]) -> str:
            indent = self._indents.get(line["name"].upper(), "-")
            return line[0] if indent.strip() else indent + line["marker"]

        # A nested block's other lines keep their indentation, so its first line must have its own again.
        text = _MARKER_AT_LINE_START.sub(restore_indent, text)
        return MARKER.sub(lambda marker: self._originals.get(marker["name"].upper(), marker[0]), text)
