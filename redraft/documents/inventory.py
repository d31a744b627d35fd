"""Lists the elements of a Markdown text that a translation or a revision must carry over."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

lazy from markdown_it.common.utils import normalizeReference
lazy from markdown_it.token import Token

from redraft.documents.blocks import get_markdown_parser, hide_front_matter, is_indented_prose
from redraft.documents.masks import BARE_URL, MARKER
from redraft.text import format_one_line

_DEFINITION = re.compile(r"^ {0,3}\[([^\^\[\]\n][^\[\]\n]*)\]:\s*(\S+)(?=[ \t]*(?:[\"'(].*)?\r?$)", re.MULTILINE)
_FOOTNOTE = re.compile(r"\[\^[^\[\]\s]+\]")
HTML_TAG = re.compile(r"<(/?[A-Za-z][\w-]*)(?:\s[^<>]*)?/?>")
_HTML_TARGET = re.compile(r"""\b(?:href|src|name|id)=(?:"([^"]*)"|'([^']*)')""")
PLACEHOLDER = re.compile(
    r"\{\{[^{}\n]{1,200}\}\}|\{%[^\n%]{1,200}%\}|\$?\{\w[\w.]*(?:[:!][^{}\s]{1,20})?\}"
    r"|%(?:\(\w+\)|\d\$)?(?:\.\d)?[sdif@](?![A-Za-z])"
)
_NUMBER = re.compile(
    r"(?:(?<![\dA-Za-z\u00c0-\u052f)\]%-])[-\u2212])?\d+(?:[.,\u066b\u066c]\d+|['\u2019\u00a0\u202f\u2009]\d{3}(?!\d))*"
)
_DOTTED_DATE_OR_FULL_HOUR = re.compile(r"\b\d\d?\.\d\d?\.\d{4}\b|\b\d{4}\.\d\d?\.\d\d?\b|(?<=\d):00\b")
FRONT_MATTER_KEY = re.compile(r"^[\w-]+(?=:)", re.MULTILINE)
_SPACED_NUMBER = re.compile(r"(?<![\d.,])\d{1,3}(?: \d{3})+(?!\d)")
_MIN_REPEATED_CHARS = 40


class Element(NamedTuple):
    key: str
    """Equal for two elements if one preserves the other."""
    description: str
    position: int = 0
    """The number of paragraphs, headings and cells before it."""


class Inventory(NamedTuple):
    elements: dict[str, list[Element]]
    """By a kind of `preserves`, or "inline code", "markers", "spaced numbers" or "listed numbers"."""
    paragraphs: list[str]
    position_count: int

    def with_positions(self) -> Inventory:
        """A copy in which an element equals only one in the same paragraph."""
        located = {
            kind: [element._replace(key=f"{element.position} {element.key}") for element in elements]
            for kind, elements in self.elements.items()
        }
        return self._replace(elements=located)

    def count_keys(self, kind: str) -> Counter[str]:
        return Counter(element.key for element in self.elements.get(kind, []))

    def count_repeats(self) -> int:
        long_paragraphs = [paragraph for paragraph in self.paragraphs if len(paragraph) >= _MIN_REPEATED_CHARS]
        return len(long_paragraphs) - len(set(long_paragraphs))


@lru_cache(maxsize=32)
def find_link_labels(text: str) -> frozenset[str]:
    return frozenset(normalizeReference(label) for label, _ in _DEFINITION.findall(text))


@lru_cache(maxsize=32)
def build_inventory(text: str, link_labels: frozenset[str] = frozenset()) -> Inventory:
    """`link_labels` are those that other sections of the document define."""
    labels = link_labels | find_link_labels(text)
    environment = {"references": {label: {"href": f"[{label}]", "title": ""} for label in labels}}
    visible = hide_front_matter(text := text.removeprefix("\ufeff"))
    tokens = [piece for token in _parse_markdown(visible, environment) for piece in _expand_prose(token, environment)]
    front_matter = text[: len(visible) - len(visible.lstrip())]
    keys = [
        ("paragraphs", Element(key, f"the front matter key {key}")) for key in FRONT_MATTER_KEY.findall(front_matter)
    ]
    elements: dict[str, list[Element]] = defaultdict(list)
    position = 0
    for kind, element in [*keys, *_scan_prose(front_matter), *_scan_blocks(tokens)]:
        position += kind == "position"
        elements[kind].append(element._replace(position=position))
    for label, target in _DEFINITION.findall(text):
        elements["links"].append(Element(f"{normalizeReference(label)} {target}", f"the line [{label}]: {target}\n"))
    paragraphs = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "paragraph_open"]
    return Inventory(elements, paragraphs, position)


def _parse_markdown(text: str, environment: dict[str, Any]) -> list[Token]:
    return get_markdown_parser(inline=True).parse(text, environment)


def _expand_prose(token: Token, environment: dict[str, Any]) -> list[Token]:
    return [token, *_parse_markdown(token.content, environment)] if is_indented_prose(token) else [token]


def _scan_blocks(tokens: list[Token]) -> Iterator[tuple[str, Element]]:
    last_words = ""
    cell_counts: list[int] | None = None
    for index, token in enumerate(tokens):
        match token.type:
            case "code_block" if is_indented_prose(token):
                yield "paragraphs", Element("indent", "the indentation of a paragraph")
            case "list_item_open":
                following = tokens[index + 2].content if index + 2 < len(tokens) else ""
                checkbox = following[:3].lower() if re.match(r"\[[ xX]\] ", following) else ""
                marker = f"{f'{token.info}.' if token.info else '-'} {checkbox}".strip()
                yield (
                    "lists",
                    Element(f"{token.level} {marker}", f'a list item "{marker}" at depth {token.level // 2 + 1}'),
                )
            case "fence" | "code_block":
                # The code itself is never quoted, since a finding is shown to the model.
                location = f'after "{last_words}"' if last_words else "at the start"
                key = f"{token.info.strip()}\n{token.content.rstrip()}"
                yield "code", Element(key, f"the code block {location}")
            case "heading_open":
                title = format_one_line(_join_text(tokens[index + 1].children or []), 60)
                yield "headings", Element(token.tag, f'the heading "{"#" * int(token.tag[1])} {title}"')
            case "html_block":
                yield from _scan_html(token.content)
                yield from _scan_prose(HTML_TAG.sub("\n", token.content))
            case "table_open":
                cell_counts = []
            case "tr_open" if cell_counts is not None:
                cell_counts.append(0)
            case "table_close" if cell_counts:
                shape = f"{len(cell_counts)} rows and {sum(cell_counts)} filled cells"
                yield "tables", Element(str(cell_counts), f"a table of {shape}")
                cell_counts = None
            case "inline":
                yield "position", Element("", "")
                yield from _scan_inline(token.children or [])
                last_words = " ".join(BARE_URL.sub("", _join_text(token.children or [])).split()[-6:])[-60:]
                if cell_counts:
                    cell_counts[-1] += bool(token.content)


def _scan_inline(tokens: list[Token]) -> Iterator[tuple[str, Element]]:
    for token in tokens:
        if token.type == "code_inline":
            yield "inline code", Element(token.content, f"the code `{token.content}`")
        elif token.type == "html_inline":
            yield from _scan_html(token.content)
        elif token.type in ("link_open", "image") and not (token.markup == "autolink" and "://" in str(token.attrs)):
            target = get_markdown_parser(inline=True).normalizeLinkText(
                str(token.attrGet("href") or token.attrs.get("src", ""))
            )
            yield "links", Element(target, f"the link […]{target}" if target[:1] == "[" else f"the link […]({target})")
    yield from _scan_prose(_join_text(tokens))


def _join_text(tokens: Iterable[Token]) -> str:
    return "".join(
        token.content
        if token.type in ("text", "image")
        else "\n" * token.type.endswith(("break", "inline", "link_close"))
        for token in tokens
    )


def _scan_html(html: str) -> Iterator[tuple[str, Element]]:
    for name in HTML_TAG.findall(html):
        yield "html", Element(name.lower(), f"the tag <{name}>")
    yield from [("html", Element("comment", "an HTML comment"))] * html.count("<!--")
    for match in _HTML_TARGET.finditer(html):
        yield "links", Element(match[1] or match[2] or "", f"the attribute {match[0]}")


def _scan_prose(prose: str) -> Iterator[tuple[str, Element]]:
    for kind, noun, pattern in (
        ("links", "link", BARE_URL),
        ("links", "footnote", _FOOTNOTE),
        ("markers", "marker", MARKER),
        ("placeholders", "placeholder", PLACEHOLDER),
    ):
        yield from ((kind, Element(match[0], f"the {noun} {match[0]}")) for match in pattern.finditer(prose))
        prose = pattern.sub("\n", prose)
    prose = _DOTTED_DATE_OR_FULL_HOUR.sub(lambda match: match[0].replace(":00", "").replace(".", "/"), prose)
    # "1 000" and "80,443" may each be one number or two, so every reading is listed.
    joined = _SPACED_NUMBER.sub(lambda match: match[0].replace(" ", "\u00a0"), prose)
    listed = re.sub(r",(?=\d{3})", ", ", prose)
    for kind, reading in ("numbers", prose), ("spaced numbers", joined), ("listed numbers", listed):
        yield from (
            (kind, Element(_normalize_number(number), f"the number {number} (in digits)"))
            for number in _NUMBER.findall(reading)
        )


def _normalize_number(number: str) -> str:
    """1,234.5 and 1 234,5 are equal, in any script's digits. 1.5 and 15 are not."""
    digits = re.sub(r"\d", lambda digit: str(unicodedata.digit(digit[0])), number.replace("\u2212", "-"))
    digits = re.sub(r"^0+(?=\d+$)", "", digits)
    is_grouped = not re.match(r"-?0\D", digits)
    return re.sub(r"(?<=\d)\D", ".", re.sub(r"(?<=\d)\D(?=\d{3}(?!\d))", "", digits) if is_grouped else digits)
