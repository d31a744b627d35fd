"""Applies a model's edit or whole file to source code, where indentation and line endings matter."""

import ast
import html
import re
import textwrap
from collections.abc import Iterator

from rapidfuzz.distance import Indel

from redraft.documents.code_blocks import parse_python
from redraft.documents.omissions import has_placeholder
from redraft.documents.patches import split_lines

_BOM = "\ufeff"
_COMMENT = re.compile(r"\s*(?:#|//|/\*|<!--|--|\{/\*)")
_ELLIPSIS_COMMENT = re.compile(rf"(?m)^{_COMMENT.pattern}.*(?:\.\.\.|…).*$")
_DECLARATION = re.compile(r"(?m)^(?:export|async|function|const|let|var|class|interface|type|func|fn|pub|def)\b")
_MAX_UNREPLACED_LINES = 2

type _Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class EditError(ValueError):
    """An edit or a whole file cannot be applied. The message is for the model."""


def normalize_source(text: str) -> str:
    """The form that a model sees and edits: LF line endings, and no byte order mark."""
    return text.removeprefix(_BOM).replace("\r\n", "\n")


def restore_encoding(original: str, revised: str) -> str:
    """Gives the normalized `revised` the byte order mark of `original`, and each unchanged line its own ending."""
    lines, new = split_lines(original.removeprefix(_BOM)), split_lines(revised)
    newline = "\r\n" if 2 * original.count("\r\n") > original.count("\n") else "\n"
    parts = [_BOM * original.startswith(_BOM)]
    for operation in Indel.opcodes([line.replace("\r\n", "\n") for line in lines], new):
        if operation.tag == "equal":
            parts += lines[operation.src_start : operation.src_end]
        else:
            parts += [line.replace("\n", newline) for line in new[operation.dest_start : operation.dest_end]]
    return "".join(parts)


def count_matches(source: str, old: str) -> int:
    return len(_find_matches(source, old))


def apply_edit(path: str, source: str, old: str, new: str) -> str:
    """Replaces the one occurrence of `old`. It may differ from the source in indentation and white space."""
    if not (matches := _find_matches(source, old)) and (matches := _find_matches(source, html.unescape(old))):
        old, new = html.unescape(old), html.unescape(new)
    if len(matches) != 1:
        raise EditError(
            f"The old text occurs {len(matches)} times. Include a neighbouring line."
            if matches
            else "The old text is not in the file. Copy it exactly."
        )
    [(start, end)] = matches
    if _has_omission(old, new):
        raise EditError("The new text has a placeholder for omitted code. Write every line.")
    line_start = source.rfind("\n", 0, start) + 1
    prefix = source[line_start:start]
    if prefix.strip():
        return source[:start] + (new if old == old.strip() else new.strip()) + source[end:]
    if not new.strip() and (rest := re.compile(r"[ \t]*(?:\n|\Z)").match(source, end)):
        return source[:line_start] + source[rest.end() :]
    new = new if old == old.rstrip() else new.rstrip()
    candidates = [
        source[:line_start] + text + source[end:] for text in _iter_indentations(source[line_start:end], old, new)
    ]
    is_python = path.endswith((".py", ".pyi"))
    return next((text for text in candidates if not is_python or parse_python(text)), candidates[0])


def replace_file(path: str, source: str | None, text: str) -> str:
    """The contents for a whole-file reply. `source` is None for a new file. An abridged `text` is never accepted."""
    ending = source[len(source.rstrip("\n")) :] if source else "\n"
    text = text.rstrip("\n") + ending if text.strip() else ""
    if _has_omission(source or "", text):
        raise EditError("It has a placeholder for omitted code. Send edits, or every line of the file.")
    if not source:
        return text
    is_python = path.endswith((".py", ".pyi"))
    if is_python and (spliced := _splice_functions(source, text)):
        return spliced
    if _drops_lines(source, text) or (_drops_definitions if is_python else _drops_declarations)(source, text):
        raise EditError("It leaves out part of the file. Send edits instead, also for what you mean to delete.")
    return text


def _find_matches(source: str, old: str) -> list[tuple[int, int]]:
    """Spans without the outer white space: whole lines if there are such matches, and else parts of lines."""
    if not (core := old.strip()):
        return []
    indent = re.escape(_get_indent(old.strip("\n")))
    loose = r"[ \t]*\n\s*".join(
        r"[ \t]+".join(map(re.escape, line.split())) for line in core.split("\n") if line.strip()
    )
    # `x = 1` must not match a part of `max = 10`.
    before, after = (r"\b" if re.match(r"\w", char) else "" for char in (core[0], core[-1]))
    patterns = [rf"^{indent}({re.escape(core)})[ \t]*$"] if indent else []
    patterns += [
        rf"^[ \t]*({re.escape(core)})[ \t]*$",
        rf"{before}({re.escape(core)}){after}",
        rf"{before}({loose}){after}",
    ]
    for pattern in patterns:
        # The lookahead also counts occurrences that overlap.
        if spans := [match.span(1) for match in re.finditer(f"(?={pattern})", source, re.MULTILINE)]:
            return spans
    return []


def _get_indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _iter_indentations(actual: str, old: str, new: str) -> Iterator[str]:
    """The readings of `new`, likeliest first. `actual` is the matched text, from the start of its line."""
    actual_lines, old_lines = ([line for line in text.split("\n") if line.strip()] for text in (actual, old))
    first, *rest = new.split("\n")
    actual_indent, old_indent = _get_indent(actual_lines[0]), _get_indent(old_lines[0])
    if actual_indent == old_indent:
        yield new
        yield "\n".join([actual_indent + first.lstrip(), *rest])
        return
    # Either every line is shifted, or only the first lost its indentation, as it does after an opening tag.
    indents = {_get_indent(line): _get_indent(real) for line, real in zip(old_lines, actual_lines, strict=False)}
    indents[old_indent] = actual_indent

    def shift_line(line: str) -> str:
        indent = max((known for known in indents if line.startswith(known)), key=len, default=None)
        return line if indent is None or not line.strip() else indents[indent] + line[len(indent) :]

    shifted = "\n".join(map(shift_line, [first, *rest]))
    first_only = "\n".join([first if _get_indent(first) == actual_indent else actual_indent + first.lstrip(), *rest])
    if len(old_lines) > 1:
        is_absolute = list(map(_get_indent, old_lines[1:])) == list(map(_get_indent, actual_lines[1:]))
    else:
        is_absolute = all(line.startswith(actual_indent) for line in rest if line.strip())
    yield from (first_only, shifted) if is_absolute else (shifted, first_only)


def _iter_hunks(source: str, text: str) -> Iterator[tuple[list[str], list[str]]]:
    """The deleted and added non-blank lines of each run of changes."""
    old, new = ([line.strip() for line in part.split("\n") if line.strip()] for part in (source, text))
    old_end = new_end = 0
    for block in Indel.opcodes(old, new).as_matching_blocks():
        yield old[old_end : block.a], new[new_end : block.b]
        old_end, new_end = block.a + block.size, block.b + block.size


def _has_omission(source: str, text: str) -> bool:
    """A comment such as `# the remaining items` is a placeholder only where code has gone missing."""
    for deleted, added in _iter_hunks(source, text):
        placeholders = [line for line in added if has_placeholder(line, "")]
        deleted_count = sum(not _COMMENT.match(line) for line in deleted)
        if placeholders and (
            deleted_count > len(added) - len(placeholders) or any(map(_ELLIPSIS_COMMENT.match, placeholders))
        ):
            return True
    return False


def _drops_lines(source: str, text: str) -> bool:
    hunks = list(_iter_hunks(source, text))
    moved = {line for _, added in hunks for line in added}
    dropped = [(sum(line not in moved for line in deleted), len(added)) for deleted, added in hunks]
    is_cut_off = any(count and not added for count, added in (dropped[0], dropped[-1])) and 2 * len(text) < len(source)
    return is_cut_off or any(count > 3 * added + _MAX_UNREPLACED_LINES for count, added in dropped)


def _drops_declarations(source: str, text: str) -> bool:
    return len(_DECLARATION.findall(text)) < len(_DECLARATION.findall(source))


def _list_definitions(tree: ast.AST) -> list[_Definition]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)]


def _drops_definitions(source: str, text: str) -> bool:
    """Whether definitions are gone and not merely renamed, or a name that is still in use has lost its own."""
    old, new = parse_python(source), parse_python(text)
    if not (old and new):
        return bool(old) and 2 * len(text) < len(source)
    used = {node.id for node in ast.walk(new) if isinstance(node, ast.Name)}
    return _count_implemented(new) < _count_implemented(old) or bool(used & (_list_bound(old) - _list_bound(new)))


def _count_implemented(tree: ast.Module) -> int:
    """The definitions with more than `pass`, `...` or a docstring in their body, and the module's assignments."""

    def is_stub(node: ast.stmt) -> bool:
        return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))

    assignments = [node for node in tree.body if isinstance(node, ast.Assign | ast.AnnAssign)]
    return len(assignments) + sum(not all(map(is_stub, node.body)) for node in _list_definitions(tree))


def _list_bound(tree: ast.Module) -> set[str]:
    """The names that `tree` imports or assigns."""
    nodes = list(ast.walk(tree))
    imported = {node.asname or node.name.partition(".")[0] for node in nodes if isinstance(node, ast.alias)}
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return imported | assigned | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _splice_functions(source: str, text: str) -> str | None:
    """If `text` holds only new versions of some functions of `source`, puts each in place of its namesake."""
    text = textwrap.dedent(text)
    old, new = parse_python(source), parse_python(text)
    if not (old and new and new.body) or re.search(r"(?m)^#", text):
        return None
    lines, new_lines, spans = split_lines(source), split_lines(text), {}
    definitions: dict[str, list[_Definition]] = {}
    for definition in _list_definitions(old):
        definitions.setdefault(definition.name, []).append(definition)
    for node in new.body:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            return None
        namesakes = definitions.get(node.name, [])
        if len(namesakes) != 1:
            return None
        [target] = namesakes
        # Decorators that the reply omits are kept.
        start = min(item.lineno for item in [target, *(target.decorator_list if node.decorator_list else [])]) - 1
        body = "".join(new_lines[min(item.lineno for item in [node, *node.decorator_list]) - 1 : node.end_lineno])
        body = textwrap.indent(body.removesuffix("\n") + "\n", _get_indent(lines[start]))
        drops_docstring = ast.get_docstring(target) and not ast.get_docstring(node)
        if drops_docstring or _count_implemented(ast.Module([node], [])) < _count_implemented(ast.Module([target], [])):
            return None
        spans[start, target.end_lineno] = body
    for (start, end), body in sorted(spans.items(), reverse=True):
        lines[start:end] = [body]
    spliced = "".join(lines)
    return (spliced if source.endswith("\n") else spliced.removesuffix("\n")) if parse_python(spliced) else None
