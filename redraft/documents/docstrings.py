"""Removes and restores the docstrings of a task's Python stubs, so that a model need not copy them."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from redraft.documents.code_blocks import parse_python, split_lines

type _Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_MIN_DOCSTRING_CHARS = 100
_MAX_PARSE_ATTEMPTS = 50
_HEADER = re.compile(r"(?m)(?:^(?P<indent>[ \t]*)|\b)(?:async +)?(?:def|class) +\w+ *[(:\[]")
_STUB_STATEMENT = re.compile(r"pass|\.\.\.|raise NotImplementedError(?:\(.*\))?")
_VARIANT_DECORATOR = re.compile(r"\b(?:overload|setter|deleter)$")


@dataclass(frozen=True)
class _Docstring:
    literal: str
    """As the task has it, with its quotes and with LF line endings."""
    indent: str

    def format_lines(self, indent: str, newline: str) -> list[str]:
        first, *rest = self.literal.split("\n")
        rest = [indent + line.removeprefix(self.indent) if line.startswith(self.indent) else line for line in rest]
        return [line + newline for line in (indent + first, *rest)]


def has_stub_docstring(task: str) -> bool:
    """Whether `task` contains an unimplemented Python function or class with a long docstring."""
    return bool(_find_stub_docstrings(task))


def restore_docstrings(code: str, task: str) -> str:
    """Adds each stub's docstring to the definition with the same qualified name in `code`, if that has none."""
    lines = split_lines(code)
    for node, docstring in _pair_definitions_with_docstrings(code, task):
        if ast.get_docstring(node) is not None:
            continue
        index, prefix = _locate_body_start(node, lines)
        newline = _detect_newline_style(code)
        if prefix.strip():  # The body is on the header's line.
            indent = _slice_line_by_bytes(lines[node.lineno - 1], node.col_offset)
            indent += "\t" if "\t" in (indent or docstring.indent) else "    "
            body = indent + lines[index].removeprefix(prefix)
            lines[index : index + 1] = [prefix.rstrip() + newline, *docstring.format_lines(indent, newline), body]
        else:
            lines[index:index] = docstring.format_lines(prefix, newline)
    restored = "".join(lines)
    return restored if parse_python(restored) else code


def strip_docstrings(code: str, task: str) -> str:
    """Removes the docstrings that `restore_docstrings` would add again exactly, unless one is a whole body."""
    lines = split_lines(code)
    for node, docstring in _pair_definitions_with_docstrings(code, task):
        index, prefix = _locate_body_start(node, lines)
        expected = docstring.format_lines(prefix, _detect_newline_style(code))
        has_code = len(node.body) > 1 and not _is_string_statement(node.body[1])
        if has_code and lines[index : index + len(expected)] == expected:
            del lines[index : index + len(expected)]
    return "".join(lines)


def _pair_definitions_with_docstrings(code: str, task: str) -> list[tuple[_Definition, _Docstring]]:
    """From the bottom of `code` upwards, so that an edit does not shift the line numbers of the next match."""
    docstrings = _find_stub_docstrings(task)
    module = parse_python(code) if docstrings else None
    definitions = dict(_walk_definitions(module)) if module else {}
    matches = [(node, docstrings[name]) for name, node in definitions.items() if name in docstrings]
    return sorted(matches, key=lambda match: -match[0].lineno)


def _locate_body_start(node: _Definition, lines: list[str]) -> tuple[int, str]:
    """Returns the line index at which the body starts, and the text before its first statement on that one's line."""
    statement = node.body[0]
    prefix = _slice_line_by_bytes(lines[statement.lineno - 1], statement.col_offset)
    index: int = (getattr(statement, "decorator_list", None) or [statement])[0].lineno - 1
    while not prefix.strip() and lines[index - 1].strip()[:1] in ("", "#"):
        index -= 1
    return index, prefix


def _slice_line_by_bytes(line: str, byte_offset: int) -> str:
    return line.encode()[:byte_offset].decode()


def _detect_newline_style(code: str) -> str:
    return match[0] if (match := re.search(r"\r\n?|\n", code)) else "\n"


def _find_stub_docstrings(task: str) -> dict[str, _Docstring]:
    docstrings: dict[str, _Docstring] = {}
    for source, module in _parse_embedded_definitions(re.sub(r"\r\n?", "\n", task)):
        for name, node in _walk_definitions(module):
            if len(ast.get_docstring(node, clean=False) or "") > _MIN_DOCSTRING_CHARS and _is_stub_definition(node):
                indent = re.split(r"\S", source.split("\n")[node.body[0].lineno - 1])[0]
                literal = ast.get_source_segment(source, node.body[0]) or ""
                docstrings.setdefault(name, _Docstring(literal, indent or "    "))
    return docstrings


def _parse_embedded_definitions(text: str) -> Iterator[tuple[str, ast.Module]]:
    """Yields the source and the tree of each outermost definition in `text`, whatever prose or fences surround it."""
    offset = 0
    while header := _HEADER.search(text, offset):
        indent, offset = header["indent"] or "", header.end()
        # A dedented line ends the definition, unless it is inside a string or brackets.
        boundary = re.compile(rf"(?m)^[ \t]{{0,{len(indent)}}}[^\s#]|```[ \t]*$|\Z")
        for end in islice(boundary.finditer(text, offset), _MAX_PARSE_ATTEMPTS):
            source = "if True:\n" * bool(indent) + text[header.start() : end.start()]
            if module := parse_python(source):
                yield source, module
                offset = end.start()
                break


def _walk_definitions(parent: ast.AST, scope: str = "") -> Iterator[tuple[str, _Definition]]:
    """Yields qualified names. A suffix distinguishes an overload or a setter from the function of the same name."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            suffixes = [
                suffix for item in node.decorator_list for suffix in _VARIANT_DECORATOR.findall(ast.unparse(item))
            ]
            yield "@".join([scope + node.name, *suffixes]), node
            yield from _walk_definitions(node, f"{scope}{node.name}.")
        elif not isinstance(node, ast.expr):
            yield from _walk_definitions(node, scope)


def _is_stub_definition(node: _Definition) -> bool:
    """A class is also a stub if one of its methods is."""
    body = node.body[_is_string_statement(node.body[0]) :]
    if isinstance(node, ast.ClassDef) and any(_is_stub_definition(method) for _, method in _walk_definitions(node)):
        return True
    return all(_STUB_STATEMENT.fullmatch(ast.unparse(statement)) for statement in body)


def _is_string_statement(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant(value=str())):
            return True
    return False
