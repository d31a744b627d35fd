"""Reads a reply whose draft must correspond to a source text, as a translation does."""

import re

from redraft.documents.blocks import find_blocks
from redraft.policy.parts import split_margins
from redraft.strategies.reply_parser import ParsedReply
from redraft.text import join_paragraphs

_SURROUNDINGS = re.compile(r"<surroundings>.*?</surroundings>", re.DOTALL)
_OPENING_TAG = re.compile(r"<([\w-]+)>\s*\Z")


def remove_echoed_tags(reply: str, task: str, source: str) -> str:
    """A model often wraps its text in a tag of the prompt, such as the source's, or repeats the surroundings."""
    reply = reply if "<surroundings>" in source else _SURROUNDINGS.sub("", reply)
    source_start = task.find(source)
    task_tags = _OPENING_TAG.findall(task[max(source_start - 100, 0) : max(source_start, 0)])
    names = [
        name for name in (*task_tags, "deliverable") if f"<{name}>" not in source and reply.count(f"<{name}>") == 1
    ]
    if not names:
        return reply
    before, _, rest = reply.partition(f"<{names[0]}>")
    inner, _, after = rest.partition(f"</{names[0]}>")
    if inner.split() == source.split() and after.strip():  # It quotes the source, and then gives its own text.
        return after
    outside = join_paragraphs(*(re.sub("</?remarks>", "", text).strip() for text in (before, after)))
    return join_paragraphs(split_margins(inner)[1], outside and f"<remarks>{outside}</remarks>")


def restore_source_blocks(parsed: ParsedReply, reply: str, source: str) -> ParsedReply:
    """What looks like a preface, a remark or a wrapper is content if the source has a block in its position."""
    if parsed.text == (whole := split_margins(reply)[1]) or "<remarks>" in reply:
        return parsed
    expected, kept, given = ([block.kind for block in find_blocks(text)] for text in (source, parsed.text, whole))
    is_content = given == expected and (kept != expected or whole == source or whole.strip() == parsed.text)
    return ParsedReply(whole, "", False) if is_content else parsed
