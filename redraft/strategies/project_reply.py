"""Parses a reply about several files into changes: edits and whole files, in the forms that models produce."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from redraft.documents.code_blocks import is_prose_file

_PATH = r"[\w@./\[\]()+-]*\w\.[A-Za-z]\w*|[\w./-]*(?:Makefile|Dockerfile)"
_TOKEN = re.compile(
    r"<(?P<tag>file(?:-\d+)?)\s+(?P<file>(?:path|name|file|filename)\s*=[^>\n]*)>"
    r"|<edit(?P<edit>(?:\s[^>\n]*)?)>|(?P<edit_end></edit>)"
    r"|<(?P<path_tag>path|file|filename)>\s*(?P<path>[^<\n]+?)\s*</(?P=path_tag)>"
    r"|<(?P<old_tag>old|search)>(?P<old>(?:(?!</?(?P=old_tag)>).)*)</(?P=old_tag)>\s*"
    r"(?:<(?P<new_tag>new|replace)>(?P<new>(?:(?!</?(?P=new_tag)>|<(?P=old_tag)>).)*)</(?P=new_tag)>|<new\s*/>)"
    r"|<new>(?P<whole>(?:(?!</?(?:new|old)>).)*)</new>(?=\s*</edit>)"
    r"|^<{5,9} ?SEARCH *\n(?P<search>(?:(?!^<{5}).)*?)^={5,9} *\n(?P<replace>(?:(?!^<{5}).)*?)^>{5,9} ?REPLACE"
    r"|^(?:--- [^\n]+\n\+\+\+ (?P<diff_path>[^\t\n]+)[^\n]*|\*\*\* (?:Update|Add) File: (?P<v4a_path>[^\n]+))\n"
    r"|^@@[^\n]*\n(?P<hunk>(?:(?!--- [^\n]+\n\+\+\+ )[-+ \\][^\n]*\n|\n)+)"
    r"|^(?P<indent> *)(?P<fence>`{3,}|~{3,})(?P<info>[^`\n]*)\n"
    r"|(?P<stray></?(?:old|new)>|^<{5,9} ?SEARCH)",
    re.DOTALL | re.MULTILINE,
)
_STARTS_WITH_MARKUP = re.compile(
    r"\s*(?:[^\n]{1,200}\n)?(?:<edit[\s>]|<old>|<file(?:-\d+)? \w+=|<{5,9} ?SEARCH|@@"
    r"|diff --git |--- .+\n\+\+\+ |\*\*\* Begin)"
)
_HUNK_BODY = re.compile(r"(?:[-+ ].*\n|\n)+")
_INCOMPLETE_EDIT = "An edit is incomplete: it needs both its old and its new text."
_MAX_CAPTION_CHARS = 300
_ATTRIBUTE = re.compile(r"""(?:path|file|name)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""")
_PATH_COMMENT = re.compile(
    rf"\s*(?:#|//|--|/\*|<!--)\s*(?:file(?:name|path)?:|path:)?\s*({_PATH})\s*(?:\*/|-->)?\n", re.IGNORECASE
)
_NOISE = re.compile(r"(?m)^(?:diff --git |index \w+\.\.|new file mode|\*\*\* (?:Begin|End)).*|</?(?:remarks|edits)>")
_OUTPUT_LANGUAGES = ("bash", "sh", "shell", "console", "text", "output", "plaintext")
_QUOTING_CAPTION = re.compile(
    r"\b(?:before|original|old|current(?:ly)?|buggy|example|usage|run|you can)\b", re.IGNORECASE
)
_PROPOSING_CAPTION = re.compile(r"\b(?:after|new|updated|fixed|corrected|revised)\b", re.IGNORECASE)


class Change(NamedTuple):
    path: str | None
    """As the reply wrote it, or None if it named no file."""
    old: str | None
    """None for a whole file."""
    new: str
    error: str | None = None
    """Set if the markup is incomplete."""


@dataclass
class ParsedChanges:
    changes: list[Change] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """The text outside the changes."""


def parse_changes(reply: str, known_paths: Container[str] = ()) -> ParsedChanges:
    """`known_paths` lets a caption name a file whose path has spaces or no extension."""
    parser = _ReplyParser(known_paths)
    parser.parse(re.sub(r"\A\s*<think>.*?</think>", "", reply.replace("\r\n", "\n"), flags=re.DOTALL) + "\n", None)
    return ParsedChanges(list(dict.fromkeys(parser.result.changes)), parser.result.remarks)


class _ReplyParser:
    def __init__(self, known_paths: Container[str]) -> None:
        self.result, self._known_paths = ParsedChanges(), known_paths

    def parse(self, text: str, outer_path: str | None) -> None:
        position, path, section_path, is_edit_empty = 0, outer_path, outer_path, False
        while match := _TOKEN.search(text, position):
            prose, position = text[position : match.start()], match.end()
            caption = prose.strip().rpartition("\n")[2][-_MAX_CAPTION_CHARS:]
            heading = "".join(re.findall(r"(?m)^#+ .*", prose)[-1:])[:_MAX_CAPTION_CHARS]
            if named := self._find_path(caption):
                prose = prose.rstrip().removesuffix(caption) if len(caption.split()) <= 3 else prose
            named = named or self._find_path(heading)
            if match["edit_end"] and caption and is_edit_empty:
                self.result.changes.append(Change(path, None, "", _INCOMPLETE_EDIT))
            is_edit_empty = match["edit"] is not None
            if caption:  # A path applies to the edits that follow it, until other text intervenes.
                path = section_path = named or outer_path
            self._add_remark(prose)
            if match["tag"]:
                position = self._parse_file_tag(text, match)
            elif match["fence"]:
                position = self._parse_fence(text, match, named or outer_path, caption, path)
            elif match["edit"] is not None or match["edit_end"]:
                path = _read_attribute(match["edit"] or "") or section_path
            elif header := match["path"] or match["diff_path"] or match["v4a_path"]:
                path = header.strip().strip('"')
                section_path = section_path if text.endswith("<edit>", 0, match.start() - len(prose)) else path
                if match["v4a_path"] and (body := _HUNK_BODY.match(text, position)):
                    self.result.changes.append(_parse_hunk(path, body[0]))
                    position = body.end()
            else:
                self.result.changes.append(_parse_edit(path, match))
        self._add_remark(text[position:])

    def _parse_file_tag(self, text: str, match: re.Match[str]) -> int:
        path, closing = _read_attribute(match["file"]), f"</{match['tag']}>"
        if match["file"].endswith("/"):
            self.result.changes.append(Change(path, None, ""))
            return match.end()
        following = re.compile(rf"(?m)^<{match['tag']}\s+path=").search(text, match.end())
        limit = following.start() if following else len(text)
        # The file may itself contain the closing tag, so one on a line of its own is preferred.
        end = max(text.find(f"\n{closing}", match.end(), limit) + 1, 0) or text.rfind(closing, match.end(), limit)
        if end < 0:
            self.result.changes.append(Change(path, None, "", f"The file has no {closing}."))
            return limit
        body = _strip_cdata(text[match.end() : end]).removeprefix("\n")
        fenced = re.fullmatch(r"\s*(`{3,})([^`\n]*)\n(.*\n)?\1\s*", body, re.DOTALL)
        if fenced and (not is_prose_file(path or "") or fenced[2] in ("markdown", "md")):
            body = fenced[3] or ""
        if re.match(r"\s*(?:<edit[\s>]|<old>|<{5,9} ?SEARCH|@@ )", body):
            self.parse(body + "\n", path)
        else:
            self.result.changes.append(Change(path, None, body))
        return end + len(closing)

    def _parse_fence(self, text: str, match: re.Match[str], path: str | None, caption: str, last: str | None) -> int:
        info, (body_end, end) = match["info"].strip(), _find_fence_end(text, match)
        body = re.sub(rf"(?m)^ {{0,{len(match['indent'])}}}", "", text[match.end() : body_end])
        labelled = _read_attribute(info) or self._find_path(info.replace(":", " "))
        if _STARTS_WITH_MARKUP.match(body):
            self.parse(body, labelled or path or last)
            return end
        if info == "diff" and not (labelled or path or "").endswith((".diff", ".patch")):
            self.result.changes.append(_parse_hunk(labelled or path, body))
            return end
        if comment := _PATH_COMMENT.match(body):
            labelled = labelled or comment[1]
        path = labelled or path
        is_output = info in _OUTPUT_LANGUAGES and not (path and (is_prose_file(path) or path.endswith("sh")))
        is_quote = _QUOTING_CAPTION.search(caption.replace(path or "", "")) and not _PROPOSING_CAPTION.search(caption)
        if not labelled and (is_output or is_quote):
            self._add_remark(text[match.start() : end])
        elif body_end == end or (path and is_prose_file(path) and _has_ambiguous_end(text[end:], match["fence"])):
            self.result.changes.append(
                Change(path, None, "", "The end of the file is unclear. Send it in a <file> tag.")
            )
        else:
            self.result.changes += self._split_files(path, body) if comment else [Change(path, None, body)]
        return end

    def _split_files(self, path: str | None, body: str) -> list[Change]:
        """Splits a block that starts with a path comment at each later comment that names another known file."""
        changes = [Change(path, None, "")]
        for line in re.findall(r".*\n", body):
            if (
                (comment := _PATH_COMMENT.fullmatch(line))
                and changes[-1].new
                and ("/" in comment[1] or comment[1] in self._known_paths)
            ):
                changes.append(Change(comment[1], None, ""))
            changes[-1] = changes[-1]._replace(new=changes[-1].new + line)
        return changes

    def _find_path(self, caption: str) -> str | None:
        """The one path that `caption` names. In a sentence, a name such as `cart.total` counts only if it is known."""
        bare = re.sub(r"(?i)^(?:\d+\. *)?(?:(?:new |updated )?file(?:name)?|path)\b", "", caption.strip("#*` "))
        if (bare := bare.strip("#*`:\"' ")) in self._known_paths or re.fullmatch(_PATH, bare):
            return bare
        names = {name.strip("([") for name in re.findall(_PATH, caption)}
        paths = [name for name in names if "/" in name or name in self._known_paths or f"file `{name}`" in caption]
        return paths[0] if len(paths) == 1 else None

    def _add_remark(self, text: str) -> None:
        if remark := _NOISE.sub("", text).strip():
            self.result.remarks.append(remark)


def strip_path_comment(text: str, path: str, source: str) -> str:
    """Removes a first line that only labels the file, unless the file already starts with it."""
    comment = _PATH_COMMENT.match(text)
    is_label = (
        comment and f"/{path}".endswith(f"/{comment[1].removeprefix('./')}") and not source.startswith(comment[0])
    )
    return text[comment.end() :].lstrip("\n") if comment and is_label else text


def _iter_fences(text: str, fence: str, start: int = 0) -> Iterator[re.Match[str]]:
    return re.compile(rf"(?m)^( *){fence}+([^`\n]*)\n").finditer(text, start)


def _find_fence_end(text: str, opening: re.Match[str]) -> tuple[int, int]:
    """The start and end of the closing fence. A fence that has a language, or is indented further, is content."""
    depth = 1
    for fence in _iter_fences(text, opening["fence"], opening.end()):
        if len(fence[1]) < len(opening["indent"]) + 4:
            depth += 1 if fence[2].strip() else -1
        if depth == 0:
            return fence.span()
    return len(text), len(text)


def _has_ambiguous_end(following: str, fence: str) -> bool:
    """Whether the fence that seemed to close a Markdown file may have opened a block inside it."""
    return any(not match[2].strip() for match in list(_iter_fences(following, fence))[:1])


def _parse_edit(path: str | None, match: re.Match[str]) -> Change:
    if match["old"] is not None:
        return Change(path, _trim_tag_body(match["old"], path), _trim_tag_body(match["new"] or "", path))
    if match["whole"] is not None:
        return Change(path, None, _trim_tag_body(match["whole"], path))
    if match["search"] is not None:
        return Change(path, match["search"].removesuffix("\n"), match["replace"].removesuffix("\n"))
    if match["hunk"]:
        return _parse_hunk(path, match["hunk"])
    return Change(path, None, "", _INCOMPLETE_EDIT)


def _parse_hunk(path: str | None, hunk: str) -> Change:
    lines = [line for line in hunk.rstrip("\n").split("\n") if not line.startswith("\\")]
    old, new = ("\n".join(line[1:] for line in lines if not line.startswith(sign)) for sign in "+-")
    return Change(path, old.strip("\n"), new.strip("\n"))


def _read_attribute(attributes: str) -> str | None:
    match = _ATTRIBUTE.search(attributes)
    return match[match.lastindex or 0].strip() if match else None


def _strip_cdata(text: str) -> str:
    return re.sub(r"(?s)\A\s*<!\[CDATA\[(.*)\]\]>\s*\Z", r"\1", text)


def _trim_tag_body(text: str, path: str | None) -> str:
    """Removes the line breaks that only lay out the tags, and a fence around code."""
    fenced = re.fullmatch(r"\s*```\w*\n((?:(?!```).)*)\n```\s*", text, re.DOTALL)
    return (
        fenced[1]
        if fenced and path and not is_prose_file(path)
        else re.sub(r"\A[ \t]*\n|\n[ \t]*\Z", "", _strip_cdata(text))
    )
