"""Divides Markdown or plain text into its top-level blocks, with a CommonMark parser."""

import re
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

from redraft.documents.code_blocks import split_lines

_FRONT_MATTER = re.compile(r"\A\ufeff?---[ \t]*\r?\n[\w\"'-]+ ?:(?:.*\n)*?(?:---|\.\.\.)[ \t]*(?:\r?\n|\Z)")
_SENTENCE_END = re.compile(r"\w \w+[.!?][\"')”]?\s*\Z|[。\uff01\uff1f]\s*\Z")
_CODE_SYMBOL = re.compile(r"[{}=<>$#|\\]|\w[(_]\w|\(\)|//|--\w")
_KINDS = {
    "paragraph_open": "p", "list_item_open": "item", "fence": "code", "code_block": "code", "table_open": "table",
    "blockquote_open": "quote", "html_block": "html", "hr": "hr",
}  # fmt: skip


class Block(NamedTuple):
    """The characters `text[start:end]`, with the blank lines and link definitions that follow it."""

    start: int
    end: int
    kind: str
    """`h1` to `h6`, `front`, or a value of `_KINDS`."""
    title: str = ""

    @property
    def heading_level(self) -> int:
        return int(self.kind[1]) if self.kind[1:].isdigit() else 0


@cache
def get_markdown_parser(*, inline: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable("table")
    return parser if inline else parser.disable("inline")


def hide_front_matter(text: str) -> str:
    """Its closing `---` would turn it into a heading. The result has the same lines, at the same offsets."""
    return _FRONT_MATTER.sub(lambda match: re.sub(r"[^\r\n]", " ", match[0]), text)


def is_indented_prose(token: Token) -> bool:
    """Plain text and admonitions indent paragraphs, which CommonMark takes for code."""
    return token.type == "code_block" and bool(
        _SENTENCE_END.search(token.content) and not _CODE_SYMBOL.search(token.content)
    )


def find_blocks(text: str) -> list[Block]:
    """The blocks cover the whole text. Each item of a top-level list is a block."""
    offsets, visible = list(accumulate(map(len, split_lines(text)), initial=0)), hide_front_matter(text)
    tokens = get_markdown_parser(inline=False).parse(visible.removeprefix("\ufeff"))
    blocks = [Block(0, 0, "front")] if visible != text else []
    for index, token in enumerate(tokens):
        if token.map and token.level == (token.type == "list_item_open"):
            start = offsets[token.map[0]] if blocks else 0
            if token.type == "heading_open":
                blocks.append(Block(start, 0, token.tag, tokens[index + 1].content))
            elif token.type in _KINDS:
                blocks.append(Block(start, 0, _KINDS[token.type]))
    blocks = [*(blocks or [Block(0, 0, "p")]), Block(len(text), 0, "")]
    return [block._replace(end=following.start) for block, following in pairwise(blocks)]
