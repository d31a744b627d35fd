"""Splits a model's reply into the deliverable and the remarks, so that what is evaluated is what the user gets."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from redraft.documents.code_blocks import (
    find_code_blocks,
    is_diff,
    is_prose_file,
    join_code_blocks,
    select_code_blocks,
)
from redraft.strategies.remark_classifier import MAX_REMARK_CHARS, RemarkClassifier, normalize_line
from redraft.text import join_paragraphs
lazy from redraft.strategies import remark_patterns as patterns

_MAX_PREFACES = 5
_MAX_CLOSING_LINES = 60
_OPEN_REMARKS, _CLOSE_REMARKS = "<remarks>", "</remarks>"
_BLANK_LINES = re.compile(r"(?:[ \t\r]*+\n)*+")
_SEPARATOR = re.compile(r"(?:-{3,}+|\*{3,}+|_{3,}+|—++)[ \t\r]*+")
# A separator that a key follows opens YAML front matter.
_LEADING_SEPARATOR = re.compile(rf"{_SEPARATOR.pattern}\n(?![a-z_][\w-]*+:)")
_LIST_ITEM = re.compile(r"\s|(?:[-*+•・]|\d++[.)、])(?:\s|$|(?<=[・、]))")
_DRAFT_TAG = re.compile(r"\s*+<((?:[a-z]++[_-])?draft(?:-\d+)?)>")
_LABEL_TAG = re.compile(r"\s*+<([^\W\d][\w -]{0,60}+)>")
_OTHER_TAG = re.compile(r"<(?!/?remarks>)/?[^\W\d][\w -]*+[>=/]")
_WRAPPER_FENCE = re.compile(r"(`{3,}+|~{3,}+) ?(?:(markdown|md)|text|txt|plaintext)?[ \t\r]*+\n", re.IGNORECASE)
_FENCE_TASK = re.compile(r"code ?(?:block|fence)|fenced|backticks|markdown (?:block|ticks|fence)")
_DOCUMENT_TASK = re.compile(
    r"\b(?:write|draft|revise|update|translate) (?:[\w-]+ ){0,4}"
    r"(?:readme|tutorial|guide|article|post|documentation|docs|page|manual|email|report|explanation)\b(?! pars| gen)"
)
_JSON_START = re.compile(r"^[ \t]*+(?=[\[{])", re.MULTILINE)
_OPEN_QUOTATION = re.compile(r"""\s*+["“„«「'‘](?:[^"“”»」]*+["“”»」]?\W*+)\Z""")  # noqa: RUF001


class ParsedReply(NamedTuple):
    text: str
    """The deliverable, or "" if the reply has none."""
    remarks: str
    """Everything else that the model said."""
    is_refusal: bool
    """Whether the reply only declines or apologizes. Its words are then in `remarks`."""


class _Split(NamedTuple):
    before: list[str]
    text: str
    after: list[str]


def parse_reply(reply: str, *, task: str, base: str = "", filenames: Sequence[str] = ()) -> ParsedReply:
    """`task` is all that the user told the writer, and `base` is the draft under revision: text in either is content.

    `filenames` are the files that the deliverable is saved as.
    """
    classifier = RemarkClassifier(task, base)
    is_code = filenames and not any(map(is_prose_file, filenames))
    before, text = _split_prefaces(reply, classifier)
    text, after = _split_tagged_remarks(text, classifier)
    if split := _unwrap_draft_tag(text, classifier) or (not is_code and _unwrap_invented_tag(text, classifier)):
        prefaces, text = _split_prefaces(split.text, classifier)
        text, tagged = _split_tagged_remarks(text, classifier)
        before, after = before + prefaces, tagged + split.after + after
    if split := _extract_file_content(text, filenames, classifier) or _unwrap_document_fence(text, classifier):
        text, tagged = _split_tagged_remarks(split.text, classifier)
        before, after = before + split.before, tagged + split.after + after
    elif not classifier.is_refusal(text):
        body, closing = _split_closing_remarks(text, classifier)
        if not (is_code and re.match("[#a-z]", closing)):  # A comment, or a key in YAML.
            text, after = body, [closing, *after]
    if not text.strip():
        remarks = _join_remarks(*before, *after)
        return ParsedReply("", remarks, classifier.is_refusal(remarks))
    if classifier.is_refusal(text):
        return ParsedReply("", _join_remarks(*before, text, *after), True)
    if not is_diff(text):  # A diff's last line may be a blank context line.
        text = text.rstrip("\r\n") if is_code else text.rstrip()
    return ParsedReply(_strip_leading_blank_lines(text), _join_remarks(*before, *after), False)


def get_stable_prefix(streamed: str, *, task: str, base: str = "") -> str:
    """A prefix of `parse_reply(reply, task=task, base=base).text` for every `reply` that starts with `streamed`.

    It does not hold with `filenames`, where a later code block may replace any text.
    """
    prefaces, text = _split_prefaces(streamed, classifier := RemarkClassifier(task, base))
    if (tag := _LABEL_TAG.match(text)) and classifier.is_invented_tag(tag[1]):
        return ""
    if _OPEN_REMARKS in streamed.removesuffix(text).rpartition(_CLOSE_REMARKS)[2]:
        return ""  # A later closing tag would extend the leading remarks.
    text = text.partition(_OPEN_REMARKS)[0]
    if (index := text.rfind("<")) >= 0 and _OPEN_REMARKS.startswith(text[index:]):
        text = text[:index]
    if not _is_start_certainly_content(text, has_preface=bool(prefaces)):
        return ""
    text = _strip_trailing_separators(text[: _locate_closing(text, _may_be_closing_remark, is_partial=True)]).rstrip()
    may_be_refusal = len(text) <= MAX_REMARK_CHARS and patterns.REFUSAL_MARKER.match(
        normalize_line(text).lstrip(), partial=True
    )
    return "" if may_be_refusal or _OPEN_QUOTATION.match(text) else text


def _is_start_certainly_content(text: str, *, has_preface: bool) -> bool:
    """Whether no continuation can turn the start of `text` into a preface or a wrapper."""
    line, newline, rest = text.partition("\n")
    if _DRAFT_TAG.match(text) or _WRAPPER_FENCE.match(text) or not re.search(r"[^\W_]", text):
        return False
    if _LABEL_TAG.fullmatch(f"{text}>"):
        return False
    if not newline and re.fullmatch(r"\W*+[\w-]*+\s*+" if has_preface else r"\s*+[<`~]\W*+[\w-]*+\s*+", line):
        return False
    if has_preface and _SEPARATOR.fullmatch(line):
        return "\n" in rest
    if len(line) > MAX_REMARK_CHARS or not patterns.LEADING_MARKER.match(normalize_line(line), partial=not newline):
        return True
    # The next line may show that this one is a preface.
    line, newline, _ = _strip_leading_blank_lines(rest).partition("\n")
    return bool(newline or len(line) > MAX_REMARK_CHARS) and not patterns.LEADING_MARKER.match(normalize_line(line))


def _may_be_closing_remark(line: str, preceding: str, items: str) -> bool:
    return bool((patterns.HEADING_MARKER if items else patterns.TRAILING_MARKER).match(normalize_line(line)))


def _split_prefaces(text: str, classifier: RemarkClassifier) -> tuple[list[str], str]:
    prefaces, text = list[str](), _strip_leading_blank_lines(text)
    for _ in range(_MAX_PREFACES):
        if text.lstrip().startswith(_OPEN_REMARKS) and _is_remarks_tag_markup(classifier):
            text = text.lstrip().removeprefix(_OPEN_REMARKS)
            preface, _, rest = text.partition(_CLOSE_REMARKS if _CLOSE_REMARKS in text else "\n\n")
        elif length := _get_first_preface_length(text, classifier):
            preface, rest = text[:length], text[length:]
            if not rest.strip() and not preface.rstrip("* \r").endswith((":", "\uff1a")):
                break
        else:
            break
        prefaces.append(preface)
        text = _strip_leading_blank_lines(rest.lstrip(" "))
        if separator := _LEADING_SEPARATOR.match(text):
            text = _strip_leading_blank_lines(text[separator.end() :])
    return prefaces, text


def _get_first_preface_length(text: str, classifier: RemarkClassifier) -> int:
    line, _, rest = text.partition("\n")
    rest = _strip_leading_blank_lines(rest)
    precedes_wrapper = bool(_DRAFT_TAG.match(rest)) or _is_markdown_fence(rest)
    if length := classifier.get_preface_length(line, precedes_wrapper=precedes_wrapper):
        return length
    is_introduced = classifier.is_acknowledgement(line) and classifier.get_preface_length(
        rest.partition("\n")[0], precedes_wrapper=False
    )
    return len(line) if is_introduced else 0


def _is_markdown_fence(text: str) -> bool:
    return bool((fence := _WRAPPER_FENCE.match(text)) and fence[2])


def _is_remarks_tag_markup(classifier: RemarkClassifier) -> bool:
    """False if the deliverable uses the tag itself, other than in the documentation comments of C#."""
    return all(
        text.count(_OPEN_REMARKS) == text.count(f"/ {_OPEN_REMARKS}") for text in (classifier.task, classifier.base)
    )


def _split_tagged_remarks(text: str, classifier: RemarkClassifier) -> tuple[str, list[str]]:
    """Splits off the `<remarks>` elements that end `text`."""
    remarks = list[str]()
    while len(remarks) < _MAX_CLOSING_LINES and _OPEN_REMARKS in text and _is_remarks_tag_markup(classifier):
        before, _, element = text.rpartition(_OPEN_REMARKS)
        content, is_closed, after = element.partition(_CLOSE_REMARKS)
        line = before.rpartition("\n")[2]
        if line.endswith(("`", "/ ")) or not (is_closed or not line or line.rstrip().endswith((".", "!", "?", "。"))):
            break
        if after.strip() and not _is_only_remarks(after, classifier):
            break
        text, remarks = before if is_diff(before) else _strip_trailing_separators(before), [content + after, *remarks]
    return text, remarks


def _unwrap_draft_tag(text: str, classifier: RemarkClassifier) -> _Split | None:
    """Removes the tags that models copy from the prompt."""
    if not (tag := _DRAFT_TAG.match(text)):
        return None
    content, is_closed, after = text[tag.end() :].rpartition(f"</{tag[1]}>")
    if classifier.is_in_task_or_base(f"<{tag[1]}>") and (after.strip() or f"<{tag[1]}>" in classifier.base):
        return None
    return _Split([], content, [after]) if is_closed else _Split([], after, [])


def _unwrap_invented_tag(text: str, classifier: RemarkClassifier) -> _Split | None:
    """Removes a tag such as `<product description>`, closed or not, if it is the only markup in `text`."""
    if not (tag := _LABEL_TAG.match(text)) or not classifier.is_invented_tag(tag[1]):
        return None
    content, _, after = text[tag.end() :].partition(f"</{tag[1]}>")
    is_wrapper = not _OTHER_TAG.search(content) and _is_only_remarks(after, classifier)
    return _Split([], content.lstrip(" "), [after]) if is_wrapper else None


def _extract_file_content(text: str, filenames: Sequence[str], classifier: RemarkClassifier) -> _Split | None:
    if (blocks := select_code_blocks(text, filenames)) is None:
        return _extract_unfenced_json(text) if filenames and all(name.endswith(".json") for name in filenames) else None
    edges = [0, *(offset for block in blocks for offset in block.span), len(text)]
    before, *after = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    if all(name.lower().endswith(".txt") for name in filenames):
        # A command may also check prose, in which code blocks are examples.
        introduction = re.split(r"```|~~~", before, maxsplit=1)[0].strip()
        is_document = introduction.startswith("# ") or "\n\n" in introduction or _DOCUMENT_TASK.search(classifier.task)
        if is_document or _is_markdown_fence(text):
            return None
    return _Split([before], join_code_blocks(blocks), after)


def _extract_unfenced_json(text: str) -> _Split | None:
    """An unfenced object or array on lines of its own, between lines of prose."""
    if not (start := _JSON_START.search(text)):
        return None
    try:
        end = json.JSONDecoder().raw_decode(text, start.end())[1]
    except ValueError, RecursionError:
        return None
    before, after = text[: start.end()], text[end:]
    is_fragment = re.search(r"[\[{]", before) or re.match(r'\s*+[\]},"]', after) or _JSON_START.search(after)
    return None if is_fragment else _Split([before], text[start.end() : end], [after])


def _unwrap_document_fence(text: str, classifier: RemarkClassifier) -> _Split | None:
    """Removes a fence around a whole document."""
    opening = _WRAPPER_FENCE.match(text)
    if not opening or _FENCE_TASK.search(classifier.task) or _WRAPPER_FENCE.match(classifier.base):
        return None
    marker, is_markdown, body = opening[1], opening[2], text[opening.end() :]
    # Models nest fences of equal length, so the last fence closes the wrapper, and not the first as in CommonMark.
    closings = list(re.finditer(rf"^{marker}{marker[0]}*+[ \t\r]*+$", body, re.MULTILINE))
    content, after = (body[: closings[-1].start()], body[closings[-1].end() :]) if closings else (body, "")
    nested = find_code_blocks(content)
    if not is_markdown and len(closings) > 1 and not all(block.info for block in nested):
        return None
    if not all(block.is_closed for block in nested):  # Either the wrapper is unclosed, or `text` has several blocks.
        return _Split([], body, []) if is_markdown and nested[0].info else None
    is_comment = is_markdown and len(after) < len(content) and "\n#" not in after
    return _Split([], content, [after]) if is_comment or _is_only_remarks(after, classifier) else None


def _is_only_remarks(text: str, classifier: RemarkClassifier) -> bool:
    return not text.strip() or _split_closing_remarks(f"```\n\n{text.strip()}", classifier)[0].strip() == "```"


def _split_closing_remarks(text: str, classifier: RemarkClassifier) -> tuple[str, str]:
    if (start := _locate_closing(text, classifier.is_closing_remark)) == len(text):
        return text, ""
    return text[:start] if is_diff(text) else _strip_trailing_separators(text[:start]), text[start:]


def _locate_closing(text: str, is_closing_remark: Callable[[str, str, str], bool], *, is_partial: bool = False) -> int:
    """The offset of the remarks that end `text`, or its length. With `is_partial`, the last line is incomplete."""
    closing_start, items = len(text), list[str]()
    for start, line in islice(_iterate_lines_backwards(text), _MAX_CLOSING_LINES):
        if start == 0:
            break
        if is_partial and start + len(line) == len(text) and _may_become_closing_remark(line):
            closing_start = start
        elif _SEPARATOR.fullmatch(line) and not items:
            continue
        elif not (is_item := _LIST_ITEM.match(line)) and is_closing_remark(line, text[:start], "\n".join(items)):
            closing_start, items = start, []
        elif items and not (is_item and _LIST_ITEM.match(items[-1])):
            break  # A heading introduces a list or a single paragraph.
        else:
            items.insert(0, line)
    return closing_start


def _may_become_closing_remark(line: str) -> bool:
    return not re.search(r"[^\W\d_]", line) or bool(patterns.TRAILING_MARKER.match(normalize_line(line), partial=True))


def _iterate_lines_backwards(text: str) -> Iterator[tuple[int, str]]:
    """Yields the offset and the text of each line that is not blank."""
    end = len(text)
    while end > 0:
        start = text.rfind("\n", 0, end) + 1
        if (line := text[start:end]).strip():
            yield start, line
        end = start - 1


def _strip_trailing_separators(text: str) -> str:
    for start, line in _iterate_lines_backwards(text):
        if not _SEPARATOR.fullmatch(line):
            return text[: start + len(line)]
    return ""


def _strip_leading_blank_lines(text: str) -> str:
    return text[match.end() :] if (match := _BLANK_LINES.match(text)) else text


def _join_remarks(*remarks: str) -> str:
    return join_paragraphs(*(_strip_trailing_separators(remark).strip() for remark in remarks))
