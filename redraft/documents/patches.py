"""Writes unified diffs in git's format, and applies them byte for byte."""

import codecs
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import unified_diff

from redraft.errors import InputError

_NO_NEWLINE = "\\ No newline at end of file\n"
_HUNK_HEADER = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,\d+)? @@")
_NEW_FILE_HEADER = re.compile(r'diff --git (?:"a/(.+)" ("b/\1")|a/(.+) (b/\3))\r?\n')
_UNSUPPORTED = re.compile(
    r"deleted file|rename from|copy from|old mode|new file mode (?!100644)|GIT binary|Binary files"
)


class PatchError(InputError):
    """A patch is malformed, does not apply, or changes a file that it may not."""


@dataclass
class _Hunk:
    start: int
    """The index of its first line in the original, according to its header."""
    is_new_file: bool
    lines: list[str] = field(default_factory=list)

    def get_side(self, sign: str) -> list[str]:
        return [line[1:] for line in self.lines if line[0] in (" ", sign)]


def split_lines(text: str) -> list[str]:
    """At LF only, as git does. Each line keeps its ending."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def format_patch(originals: Mapping[str, str], files: Mapping[str, str]) -> str:
    """The patch that gives each path of `files` its contents. A path that `originals` lacks is a new file."""
    parts = []
    for path, text in sorted(files.items()):
        if (original := originals.get(path)) == text:
            continue
        old, new = _quote_path(f"a/{path}"), _quote_path(f"b/{path}")
        parts.append(f"diff --git {old} {new}\n" + "new file mode 100644\n" * (original is None))
        # The tab ends a name that has spaces.
        tab = "\t" * (" " in path)
        names = "/dev/null" if original is None else old + tab, new + tab
        lines = unified_diff(split_lines(original or ""), split_lines(text), *names)
        parts += [line if line.endswith("\n") else f"{line}\n{_NO_NEWLINE}" for line in lines]
    return "".join(parts)


def parse_patch(patch: str) -> dict[str, list[_Hunk]]:
    """Hunks by path. Line counts are ignored, since a person who edits a patch does not update them."""
    hunks: dict[str, list[_Hunk]] = {}
    lines, path, hunk = split_lines(patch.rstrip("\n") + "\n" if patch.strip() else ""), "", None
    numbered, old = iter(enumerate(lines)), ""
    for index, line in numbered:
        following = [*lines[index + 1 : index + 3], "", ""]
        if line.startswith("diff "):
            hunk = None
            if following[0].startswith("new file") and (header := _NEW_FILE_HEADER.match(line)):
                hunks.setdefault(_parse_path(header[2] or header[4]), [])
        elif line.startswith("--- ") and following[0].startswith("+++ ") and following[1].startswith("@@"):
            old, path, hunk = _parse_path(line[4:]), _parse_path(next(numbered)[1][4:]), None
            if old not in (path, "/dev/null"):
                raise PatchError(f"Line {index + 1} of the patch deletes or renames {old}, which a draft cannot do.")
        elif path and (header := _HUNK_HEADER.match(line)):
            hunks.setdefault(path, []).append(hunk := _Hunk(int(header[1]) - (header[2] != "0"), old != path))
        elif hunk and hunk.lines and line.startswith("\\"):
            hunk.lines[-1] = hunk.lines[-1].removesuffix("\n")
        elif hunk and (line[0] in " +-" or line in ("\n", "\r\n")):
            # An editor may have stripped the space from an empty line of context.
            hunk.lines.append(line if line[0] in " +-" else f" {line}")
        elif _UNSUPPORTED.match(line):
            raise PatchError(
                f"Line {index + 1} of the patch ({line.strip()}): a draft only changes or adds text files."
            )
        elif hunk or not (line.isspace() or line.startswith(("index ", "new file mode"))):
            raise PatchError(f"Line {index + 1} is not part of a unified diff, which a project's draft must be.")
    return hunks


def apply_hunks(path: str, original: str, hunks: list[_Hunk]) -> str:
    lines, output, position = split_lines(original), list[str](), 0
    if original and any(hunk.is_new_file for hunk in hunks):
        raise PatchError(f"The patch creates {path}, which already exists.")
    # A browser or an editor may have converted the patch's line endings.
    keys = [line.rstrip("\r\n") for line in lines]
    for number, hunk in enumerate(hunks, 1):
        old = hunk.get_side("-")
        expected = [line.rstrip("\r\n") for line in old]
        starts = sorted(range(position, len(lines) - len(old) + 1), key=lambda start: abs(start - hunk.start))
        start = next((start for start in starts if keys[start : start + len(old)] == expected), None)
        if start is None:
            raise PatchError(f"Hunk {number} of {path} does not match the file as it was when the run started.")
        output += [*lines[position:start], *_build_new_lines(hunk, lines[start : start + len(old)])]
        position = start + len(old)
    output += lines[position:]
    return "".join([*(line if line.endswith("\n") else f"{line}\n" for line in output[:-1]), *output[-1:]])


def _build_new_lines(hunk: _Hunk, matched: list[str]) -> Iterator[str]:
    """Context comes from the file. Added lines get the file's line ending if the hunk's own endings differ from it."""
    converted = [
        actual for actual, line in zip(matched, hunk.get_side("-"), strict=True) if actual != line and "\n" in actual
    ]
    remaining = iter(matched)
    for line in hunk.lines:
        if line[0] == "+" and converted:
            yield re.sub(r"\r?\n", "\r\n" if converted[0].endswith("\r\n") else "\n", line[1:])
        elif line[0] == "+":
            yield line[1:]
        elif (actual := next(remaining)) and line[0] == " ":
            yield actual


def _quote_path(path: str) -> str:
    return '"{}"'.format(path.replace('"', '\\"')) if '"' in path else path


def _parse_path(name: str) -> str:
    name = name.partition("\t")[0].rstrip("\r\n")
    if name.startswith('"'):
        try:
            name = codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode()
        except UnicodeError:
            raise PatchError(f"The patch has an invalid quoted path: {name}") from None
    return re.sub(r"^[ab]/", "", name)
