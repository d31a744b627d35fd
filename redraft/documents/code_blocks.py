"""Finds the fenced blocks of a reply, and selects those that make up a file."""

import ast
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import PurePosixPath

lazy from markdown_it import MarkdownIt

_PROSE_LANGUAGES = {"md", "markdown", "mdx", "rst"}
_ALIASES = (
    "py python python3 pyi|js javascript jsx mjs cjs node|ts typescript tsx|sh bash shell zsh|rs rust|go golang|rb ruby"
    "|cpp c++ cc cxx hpp|c h|cs csharp c#|kt kotlin|yml yaml|html htm|hs haskell|pl perl|tex latex|sql postgresql"
    "|diff patch|txt text plaintext console output|json jsonc|java|css|toml|xml|php|md markdown"
)
_LANGUAGES = {alias: group.split()[0] for group in _ALIASES.split("|") for alias in group.split()}
_PLACEHOLDER_FILENAMES = {"draft.txt", "draft.json"}
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_FENCE = re.compile(r"\s*+(?:`{3,}+|~{3,}+)[^`]*")
_STRING_START = re.compile(r"""(?:^|[=(]|return)\s*+[rfb]{0,2}("{3}|'{3}|/\*)|[=(] ?(`)(?!`)""")
_HERE_DOCUMENT = re.compile(r"""<<[-~<]?\s*+['"\\]?(\w+)""")
_FIRST_STATEMENT = re.compile(r"^[ \t]*+(?!#|//|-- )(\S.*)", re.MULTILINE)
_CODE_LINE = re.compile(
    r"(?:echo|printf|cat|tee|set|cd|export|import|require|package|use|const|local|def|puts|SELECT|INSERT|CREATE) "
    r"|[\w.$\[\]]+ ?(?::?=|<-)|[\w.]+\(|<\?|<!DOCTYPE|[^`]*(?:[;{]|; (?:do|then))$"
)
_DIFF = re.compile(r"\s*+(?:diff -|Index: |--- .*\n\+\+\+ |@@ |From [0-9a-f]{40} )")
_DEFINITION = re.compile(
    r"^(?:(?:export|default|public|pub|async|static|final|abstract) )*+"
    r"(?:def|class|function|func|fn|struct|interface|enum|impl|record|CREATE [A-Z]+|const(?= \w+ = (?:async )?\(.*=>))"
    r" +(?!Main\b|[Tt]est|example|demo)(\w+)",
    re.MULTILINE,
)
_NOT_PREAMBLE = re.compile(r"^(?![\s#)\]}]|\Z|//|(?:import|from|use) |(?:const )?[A-Z_][A-Z_\d]* ?[:=])", re.MULTILINE)
_PATH = r"(?<![\w./-])(?![A-Z][a-z]+\.js\b)([\w./-]+\.[A-Za-z]+)"
_FILE_LABEL = re.compile(rf"(?:\d\. |[\W_])*?(?:(?i:file(?:name)?|path)\W+)?{_PATH}(?:\W+\([\w ]+\))?\W*")
_FILE_MENTION = re.compile(rf"{_PATH}\W*(?:file)?:\W*$")
_EXAMPLE_CAPTION = re.compile(r"(?i)\b(?:usage|example|demo|(?:to|can) (?:use|test|call|run) (?:it|this))\b")
_OLD_CAPTION = re.compile(
    r"(?i)\W*(?:before|old|original)\W*$|(?!.*\b(?:fix|correct|new|updat|instead))"
    r".*\b(?:old|original|previous|buggy|current) (?:version|code|implementation|function)"
)
_MAX_CAPTION_CHARS = 200


@dataclass(frozen=True)
class CodeBlock:
    span: tuple[int, int]
    """Its offsets in the text, including the fences."""
    info: str
    code: str
    caption: str
    """The last line of prose before the block."""
    is_closed: bool

    @property
    def language(self) -> str:
        label = re.split(r"[\s:{,]", self.info)[0]
        return _normalize_language(label.rpartition(".")[2])


def split_lines(text: str) -> list[str]:
    """Keeps the line endings. Unlike `str.splitlines`, it splits only where Markdown and Python do."""
    return _LINE.findall(text)


def find_code_blocks(text: str, *, skip_strings: bool = False) -> list[CodeBlock]:
    """With `skip_strings`, a fence in a string literal or here-document does not close its block."""
    if not _has_fence(text):
        return []
    lines = split_lines(text)
    offsets = list(accumulate(map(len, lines), initial=0))
    masked = _mask_quoted_fences(lines) if skip_strings else lines
    blocks, previous_end = [], 0
    for token in _get_markdown_parser().parse("".join(masked).removesuffix("\n") + "\n"):
        if token.type != "fence" or token.map is None:
            continue
        start, end = token.map
        line_count = token.content.count("\n")
        # `token.content` is masked and has normalized line endings, so the code is taken from the source.
        indent = re.compile(rf" {{0,{lines[start].index(token.markup)}}}")
        body = lines[start + 1 : start + 1 + line_count]
        code = "".join(body if lines[start].startswith(token.markup) else (indent.sub("", row, 1) for row in body))
        caption = "".join(lines[previous_end:start]).strip().rpartition("\n")[2][-_MAX_CAPTION_CHARS:]
        span = offsets[start], offsets[min(end, len(lines))]
        blocks.append(CodeBlock(span, token.info.strip(), code, caption, is_closed=end - start > line_count + 1))
        previous_end = end
    return blocks


def select_code_blocks(text: str, filenames: Sequence[str]) -> list[CodeBlock] | None:
    """The blocks to save under each of `filenames`, in order. None if `text` is to be saved whole."""
    paths = [PurePosixPath(filename) for filename in filenames]
    paths = [path for path in paths if _get_file_language(path) != "txt"] or paths
    selections = [_select_blocks_for_file(text, path) for path in paths]
    # One draft serves every file, so a reply is left whole if the files would take different parts of it.
    return selections[0] if selections and selections.count(selections[0]) == len(selections) else None


def join_code_blocks(blocks: Sequence[CodeBlock]) -> str:
    return "\n\n".join(block.code for block in blocks)


def extract_code(text: str, *filenames: str) -> str:
    blocks = select_code_blocks(text, filenames)
    return text if blocks is None else join_code_blocks(blocks)


def is_diff(text: str) -> bool:
    return bool(_DIFF.match(text))


def is_prose_file(filename: str) -> bool:
    return _get_file_language(PurePosixPath(filename)) in _PROSE_LANGUAGES


@cache
def _get_markdown_parser() -> MarkdownIt:
    return MarkdownIt("zero").enable(["fence", "code", "list", "heading"]).disable(["inline", "text_join"])


def _has_fence(text: str) -> bool:
    return "```" in text or "~~~" in text


def _normalize_language(label: str) -> str:
    return _LANGUAGES.get(label.lower(), label.lower())


def _get_file_language(path: PurePosixPath) -> str:
    return _normalize_language(path.suffix[1:] or path.name)


def _select_blocks_for_file(text: str, path: PurePosixPath) -> list[CodeBlock] | None:
    language = _get_file_language(path)
    if language in _PROSE_LANGUAGES or not _has_fence(text) or _is_unfenced_source_code(text, language):
        return None
    blocks = find_code_blocks(text, skip_strings=True)
    if not (blocks := [block for block in blocks if block.code.strip()] or blocks):
        return None
    if language == "txt":  # The language is unknown. Commands and their output usually accompany the code.
        main_block = max(blocks, key=lambda block: (block.language not in ("sh", "txt"), *_rank_block(block, path)))
        language = main_block.language
    candidates = (
        [block for block in blocks if block.language == language]
        or [block for block in blocks if not block.language]
        or blocks
    )
    labels = {block: _find_file_label(block, path, has_alternative=len(candidates) > 1) for block in blocks}
    if path.name in _PLACEHOLDER_FILENAMES:
        path = labels[max(reversed(candidates), key=lambda block: _rank_block(block, path))] or path
    named = {block for block, label in labels.items() if label and _has_same_path_suffix(label, path)}
    return _select_complementary_blocks(named | {block for block in candidates if not labels[block]}, path, named)


def _has_same_path_suffix(label: PurePosixPath, path: PurePosixPath) -> bool:
    return all(left == right for left, right in zip(label.parts[::-1], path.parts[::-1], strict=False))


def _find_file_label(block: CodeBlock, path: PurePosixPath, *, has_alternative: bool) -> PurePosixPath | None:
    """The file name in the info string, the caption or a first-line comment of `block`."""
    first_line = block.code[:_MAX_CAPTION_CHARS].partition("\n")[0]
    matches = (
        re.search(_PATH, block.info[:_MAX_CAPTION_CHARS]),
        _FILE_LABEL.fullmatch(block.caption),
        _FILE_LABEL.fullmatch(first_line) if re.match(r"# |//|/\*|-- |<!--", first_line) else None,
        # A sentence may name a file for another reason: "This fixes the failure in test_calc.py:".
        _FILE_MENTION.search(block.caption) if has_alternative else None,
    )
    labels = (PurePosixPath(match[1]) for match in matches if match)
    return next((label for label in labels if label.suffix[1:] in _LANGUAGES or label.suffix == path.suffix), None)


def _rank_block(block: CodeBlock, path: PurePosixPath) -> tuple[bool, int, int]:
    """A usage example or a test imports the module, and defines less than it does."""
    module = re.escape(path.stem)
    uses_module = re.search(rf"""(?m)^(?:from|import) {module}\b|['"]\./{module}(?:\.\w+)?['"]""", block.code)
    definition_count = len(set(_DEFINITION.findall(block.code)) - {"main"})
    is_current = not uses_module and not _OLD_CAPTION.match(block.caption)
    return is_current, definition_count, 0 if definition_count else len(block.code)


def _select_complementary_blocks(blocks: set[CodeBlock], path: PurePosixPath, named: set[CodeBlock]) -> list[CodeBlock]:
    """The best of `blocks`, and the others that add definitions, imports or constants to it."""
    ranks = {block: _rank_block(block, path) for block in blocks}
    # The last block wins a tie: a reply that quotes the old code gives the fixed code after it.
    ranked = sorted(blocks, key=lambda block: (ranks[block][0], block in named, ranks[block], block.span), reverse=True)
    selected, defined = ranked[:1], {name for block in ranked[:1] for name in _DEFINITION.findall(block.code)}
    for block in ranked[1:]:
        names = set(_DEFINITION.findall(block.code))
        is_later = block.span > selected[0].span
        is_example = is_later and _EXAMPLE_CAPTION.search(block.caption)
        is_preamble = not is_later and not _NOT_PREAMBLE.search(block.code)
        is_other_file = is_later and block.code.startswith(("package ", "#!"))
        is_addition = defined and (names or is_preamble) and defined.isdisjoint(names)
        if is_addition and ranks[block][0] and not (is_example or is_other_file):
            selected.append(block)
            defined |= names
    return sorted(selected, key=lambda block: block.span)


def _is_unfenced_source_code(text: str, language: str) -> bool:
    """Whether `text` is source code that contains a fence, judged by its first line that is not a comment."""
    line = match[1].strip() if (match := _FIRST_STATEMENT.search(text)) else ""
    if text.lstrip().startswith("#!") or is_diff(text):
        return True
    is_yaml = language == "yml" and re.match(r"(?:- )?[a-z_][\w-]*:(?: |$)|---$", line)
    # A file name or an introduction may precede the first fence.
    is_code = is_yaml or (_CODE_LINE.match(line) and not line.endswith(":"))
    return bool(is_code) or (language in ("py", "txt") and parse_python(text) is not None)


def _mask_quoted_fences(lines: list[str]) -> list[str]:
    """Hides the fences in multiline strings, comments and here-documents that are terminated."""
    masked, start, closer, terminator = list(lines), 0, None, None
    last_indexes = {line.strip(" \t\r\n;"): index for index, line in enumerate(lines)}
    for index, line in enumerate(lines):
        if terminator:
            terminator = None if line.strip(" \t\r\n;") == terminator else terminator
            masked[index] = _mask_fence(line)
        elif closer:
            if closer in line and not _FENCE.fullmatch(line):
                masked[start:index], closer = map(_mask_fence, lines[start:index]), None
        elif (here_document := _HERE_DOCUMENT.search(line)) and last_indexes.get(here_document[1], 0) > index:
            terminator = here_document[1]
        elif opener := _STRING_START.search(line):
            end = (opener[1] or opener[2]).replace("/*", "*/")
            start, closer = index, None if end in line[opener.end() :] else end
    return masked


def _mask_fence(line: str) -> str:
    return line.replace("```", "xxx").replace("~~~", "xxx")


def parse_python(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None
