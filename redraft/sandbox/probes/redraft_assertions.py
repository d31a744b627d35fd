"""Instruments the `assert` statements of a command's scripts, so that a failure prints its values.

Like `sitecustomize`, it runs in the workspace's interpreter and imports nothing that a draft could shadow.
"""

from __future__ import annotations

import _ast
import _warnings
import builtins
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType, FrameType
    from typing import Any

BUILTIN_NAME = "@redraft"  # Not an identifier, so it collides with no name in a script.
MAX_VALUE_COUNT, MAX_REPR_CHARS, MAX_LABEL_CHARS = 8, 120, 60
RECORDED_TYPES = (_ast.Call, _ast.Name, _ast.Attribute, _ast.Subscript, _ast.Await)
OPAQUE_TYPES = (_ast.Lambda, _ast.GeneratorExp, _ast.ListComp, _ast.SetComp, _ast.DictComp, _ast.JoinedStr)
# For each frame that is in an assertion: the index, source text and value of each subexpression, and if it is compared.
recorded_values: dict[FrameType, list[tuple[int, str, Any, bool]]] = {}
get_frame = sys._getframe  # Scripts may mock `sys`.


def record_value(index: int, label: str, is_operand: bool, value: Any) -> Any:
    frame = get_frame(1)
    while frame.f_code.co_name == "<genexpr>" and frame.f_back:
        frame = frame.f_back
    values = recorded_values.setdefault(frame, [])
    while values and values[-1][0] >= index:  # From the previous item of `all(...)` or `any(...)`.
        values.pop()
    values.append((index, label, value, is_operand))
    return value


def release_values() -> None:
    recorded_values.pop(get_frame(1), None)


def explain_failure(source: str, variable_names: tuple[str, ...]) -> None:
    """Stores the values on the AssertionError that is being handled. Its message and notes stay as they are."""
    frame, error = get_frame(1), sys.exc_info()[1]
    if error and error.__traceback__ and not error.__traceback__.tb_next:  # Otherwise a callee raised it.
        values = [item[1:] for item in sorted(recorded_values.get(frame, []), key=lambda item: not item[3])]
        values += [(name, frame.f_locals[name], False) for name in variable_names if name in frame.f_locals]
        lines = [source] * bool(source) + list(dict.fromkeys(format_values(values)))[:MAX_VALUE_COUNT]
        vars(error)[BUILTIN_NAME] = "".join(f"  {line}\n" for line in lines)


def get_explanation(error: BaseException | None) -> str:
    return str(getattr(error, "__dict__", {}).get(BUILTIN_NAME, ""))


def format_repr(value: Any) -> str:
    try:
        return repr(value).replace("\n", " ")
    except Exception:
        return f"<{type(value).__name__} object>"


def truncate_text(text: str, limit: int, focus_index: int = 0) -> str:
    """Keeps both ends of a long `text`, and the characters around `focus_index`."""
    if len(text) <= limit:
        return text
    edge = limit // 6
    start = max(edge, min(focus_index - edge, len(text) - 5 * edge))
    end = start + 4 * edge
    return text[:edge] + "…" * (start > edge) + text[start:end] + "…" * (end < len(text) - edge) + text[-edge:]


def format_values(values: list[tuple[str, Any, bool]]) -> Iterator[str]:
    reprs = [(label, format_repr(value), is_operand) for label, value, is_operand in values]
    operand_reprs = [text for _, text, is_operand in reprs if is_operand]
    difference_index = next((i for i, chars in enumerate(zip(*operand_reprs[-2:])) if chars[0] != chars[-1]), 0)
    for label, text, is_operand in reprs:
        is_literal = not label or label == text
        if (is_literal and len(text) <= MAX_REPR_CHARS) or (text.startswith("<") and not is_operand):
            continue  # The traceback shows a short literal, and `<function f>` is no help.
        yield f"{label or 'literal'} = {truncate_text(text, MAX_REPR_CHARS, difference_index * is_operand)}"


def walk_nodes(node: Any) -> Iterator[Any]:
    if isinstance(node, _ast.AST):
        yield node
        node = [getattr(node, name, None) for name in node._fields]
    for child in node if isinstance(node, list) else []:
        yield from walk_nodes(child)


def parse_template(source: str, location: Any) -> Any:
    """Parses the statement `source`, in which `probe` is this module, at the position of the node `location`."""
    tree: Any = compile(source, "", "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
    for node in walk_nodes(tree):
        vars(node).update({name: getattr(location, name) for name in node._attributes})
        if isinstance(node, _ast.Name) and node.id == "probe":
            node.id = BUILTIN_NAME
    return tree.body[0]


class AssertionRewriter:
    def __init__(self, source: bytes, filename: str) -> None:
        self.lines, self.filename, self.value_count = source.splitlines(), filename, 0

    def get_source(self, node: Any) -> str:
        lines = self.lines[node.lineno - 1 : node.end_lineno]
        lines[-1] = lines[-1][: node.end_col_offset]
        lines[0] = lines[0][node.col_offset :]
        return b" ".join(line.strip() for line in lines).decode(errors="replace")

    def rewrite_expression(self, node: Any, is_operand: bool = False) -> Any:
        if isinstance(node, list):
            return [self.rewrite_expression(child, is_operand) for child in node]
        if not isinstance(node, _ast.AST) or isinstance(getattr(node, "ctx", None), _ast.Store):
            return node
        is_literal = not any(isinstance(child, RECORDED_TYPES) for child in walk_nodes(node))
        if isinstance(node, _ast.Call) and getattr(node.func, "id", "") in ("all", "any") and node.args:
            generator: Any = node.args[0]
            if isinstance(generator, _ast.GeneratorExp):
                generator.elt = self.rewrite_expression(generator.elt)
        for name in () if isinstance(node, OPAQUE_TYPES) else node._fields:
            child = getattr(node, name, None)
            if name != "func":
                setattr(node, name, self.rewrite_expression(child, isinstance(node, _ast.Compare)))
            elif isinstance(child, _ast.Attribute):
                child.value = self.rewrite_expression(child.value)
        if not isinstance(node, _ast.expr if is_operand else RECORDED_TYPES):
            return node
        self.value_count += 1
        label = "" if is_literal else truncate_text(self.get_source(node), MAX_LABEL_CHARS)
        call = parse_template(f"probe.record_value({self.value_count}, {label!r}, {is_operand})", node).value
        call.args.append(node)
        return call

    def rewrite_assertion(self, node: Any, variable_names: tuple[str, ...]) -> Any:
        # Before Python 3.13, a traceback shows one line of a statement, and none for `python -c`.
        is_shown = sys.version_info >= (3, 13) or (node.lineno == node.end_lineno and self.filename != "<string>")
        source = "" if is_shown else self.get_source(node)
        wrapper = parse_template(
            f"try: pass\nexcept AssertionError: probe.explain_failure({source!r}, {variable_names!r}); raise\n"
            "finally: probe.release_values()",
            node,
        )
        node.test, wrapper.body = self.rewrite_expression(node.test), [node]
        return wrapper

    def rewrite_statement(self, node: Any, variable_names: tuple[str, ...] = ()) -> Any:
        """`variable_names` are the parameters of the enclosing function and the variables of its enclosing loops."""
        if isinstance(node, _ast.Assert):
            return self.rewrite_assertion(node, variable_names)
        if isinstance(node, (_ast.FunctionDef, _ast.AsyncFunctionDef)):
            if any("jit" in self.get_source(decorator) for decorator in node.decorator_list):
                return node  # A JIT compiler cannot compile the instrumentation.
            variable_names = tuple(child.arg for child in walk_nodes(node.args) if isinstance(child, _ast.arg))
        elif isinstance(node, (_ast.For, _ast.AsyncFor, _ast.While)):
            header = node.test if isinstance(node, _ast.While) else node.target
            variable_names = (*(child.id for child in walk_nodes(header) if type(child) is _ast.Name), *variable_names)
        for name in ("body", "orelse", "finalbody", "handlers", "cases"):
            if hasattr(node, name):
                setattr(node, name, [self.rewrite_statement(child, variable_names) for child in getattr(node, name)])
        return node


def instrument_code(code: CodeType, source: str) -> CodeType | None:
    """Returns None if `source` has no assertion, is not the source of `code`, or cannot be instrumented."""
    if "assert" not in source:
        return None
    filters = sys.modules.get("warnings", _warnings).filters
    filters.insert(0, ("ignore", None, Warning, None, 0))  # The original compilation has issued the warnings.
    try:
        rewriter = AssertionRewriter(source.encode(), code.co_filename)
        tree = rewriter.rewrite_statement(compile(source, "", "exec", _ast.PyCF_ONLY_AST, dont_inherit=True))
        if rewriter.value_count and compile(source, code.co_filename, "exec", dont_inherit=True) == code:
            instrumented: CodeType = compile(tree, code.co_filename, "exec", dont_inherit=True)
            return instrumented
    except Exception:  # Such as a RecursionError, or too many nested blocks.
        pass
    finally:
        del filters[0]
    return None


def watch_main_script(get_source: Callable[[str], str], run_script: Callable[[FrameType, CodeType], None]) -> None:
    """Calls `run_script` before the script's first statement, since no import hook applies to a script."""

    def handle_event(frame: FrameType, event: str, argument: Any) -> None:
        if frame.f_globals is main_globals:
            sys.setprofile(None)
            code = None if frame.f_back else instrument_code(frame.f_code, get_source(frame.f_code.co_filename))
            if code:
                sys.call_tracing(run_script, (frame, code))

    main_globals = vars(sys.modules["__main__"])
    if sys.argv[0] != "-m":
        sys.setprofile(handle_event)


def watch_modules(get_source: Callable[[str], str]) -> None:
    path_finder = sys.modules["_frozen_importlib_external"].PathFinder

    class Finder:
        @staticmethod
        def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
            # pytest explains assertions itself, and coverage would measure the added branches.
            if "_pytest" in sys.modules or "coverage" in sys.modules or sys.meta_path[-2:] != [Finder, path_finder]:
                return None
            spec = path_finder.find_spec(name, path, target)
            source = get_source(spec.origin) if spec and str(spec.origin).endswith(".py") else ""
            try:
                code = "assert" in source and instrument_code(spec.loader.get_code(name), source)
            except Exception:  # The regular import raises it again, with no frame of the probe.
                return None
            if code:
                spec.loader.get_code = lambda name: code
            return spec

    sys.meta_path.insert(sys.meta_path.index(path_finder), Finder)


def watch_assertions(get_source: Callable[[str], str], run_script: Callable[[FrameType, CodeType], None]) -> None:
    """`get_source` returns the source for a file name, or "" for a file that must not be instrumented."""

    def print_exception(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        print_original(kind, error, traceback)
        os.write(2, get_explanation(error).encode(errors="replace"))

    if hasattr(_ast, "TypeIgnore") and not (sys.flags.optimize or sys.flags.inspect):  # Python 3.8 added end positions.
        print_original, sys.excepthook = sys.excepthook, print_exception
        watch_modules(get_source)
        watch_main_script(get_source, run_script)


vars(builtins)[BUILTIN_NAME] = sys.modules[__name__]
