"""The registry of a worker's Python functions, which calls them with a timeout and redacts their exceptions."""

import asyncio
import inspect
import pkgutil
import runpy
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import anyio.to_thread

from redraft.config import Config
from redraft.errors import InputError, RedraftError, suggest_name
from redraft.redaction import redact_secrets
from redraft.spec.output import register_type
from redraft.text import clip

Function = Callable[..., Any]
Functions = Iterable[Function] | Mapping[str, Function]


class FunctionError(RedraftError):
    """A registered function raised an exception or exceeded its timeout."""


class FunctionRegistry:
    def __init__(self, config: Config, functions: Functions = ()) -> None:
        self._functions = {
            reference.rpartition(":")[2]: load_reference(reference, config.folder, "function")
            for reference in config.functions
        }
        self._functions |= index_by_name(functions)
        for name, function in self._functions.items():
            if isinstance(function, type):
                register_type(name, function)

    def __contains__(self, name: str) -> bool:
        return name in self._functions

    def is_async(self, name: str) -> bool:
        return inspect.iscoroutinefunction(self._functions.get(name))

    def check(self, name: str) -> None:
        if name not in self._functions:
            raise InputError(
                f"The worker has no function '{name}'. {suggest_name(name, self._functions)} "
                "List it under `functions` in redraft.toml, or pass it in `functions=`."
            )

    async def call(self, name: str, *arguments: object, seconds: float) -> object:
        """Passes the `arguments` that it accepts, and a timeout of `seconds`. A sync one runs in a thread."""
        self.check(name)
        function = self._functions[name]
        try:
            async with asyncio.timeout(seconds) as timeout:
                positional, keywords = _select_arguments(function, arguments)
                call = partial(function, *positional, **keywords)
                result = await anyio.to_thread.run_sync(call, abandon_on_cancel=True)
                return await result if inspect.isawaitable(result) else result
        except (Exception, SystemExit) as error:
            problem = f"took over {seconds:g} s" if timeout.expired() else f"raised {type(error).__name__}: {error}"
        raise FunctionError(clip(redact_secrets(f"The function '{name}' {problem}"), 1000))


def index_by_name(functions: Functions) -> dict[str, Function]:
    if isinstance(functions, Mapping):
        return dict(functions)
    named: dict[str, Function] = {}
    for function in functions:
        name = getattr(function, "__name__", None)
        if name is None or named.setdefault(name, function) is not function:
            raise InputError(f"{function!r} has no unique `__name__`. Pass the functions as a mapping of names.")
    return named


def _select_arguments(
    function: Function, arguments: tuple[object, ...]
) -> tuple[tuple[object, ...], dict[str, object]]:
    """The positional and keyword arguments that `function` accepts. A second argument is the `Context`."""
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    named = [parameter for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]
    positional = [parameter for parameter in named if parameter.kind != parameter.KEYWORD_ONLY]
    required_count = sum(parameter.default is parameter.empty for parameter in positional)
    if not positional or required_count > 1 or len(arguments) < 2:
        return arguments[: max(required_count, bool(positional))], {}
    optional = [parameter for parameter in named[1:] if _accepts_context(parameter)]
    explicit = [p for p in optional if p.name in ("context", "ctx") or "Context" in str(p.annotation)]
    target = next(iter(explicit or [parameter for parameter in optional if parameter in positional[1:2]]), None)
    if target in positional[1:2]:
        return arguments, {}
    return arguments[:1], {target.name: arguments[1]} if target else {}


def _accepts_context(parameter: inspect.Parameter) -> bool:
    """False where the default or the annotation shows another purpose, as in `limit=100` or `limit: int = None`."""
    is_untyped = parameter.annotation in (parameter.empty, "Any", "object")
    has_value = parameter.default is not None and parameter.default is not parameter.empty
    return "Context" in str(parameter.annotation) or (is_untyped and not has_value)


def load_reference(reference: str, base_directory: Path, kind: str) -> Any:
    """Imports `module:name`, or `path/to/file.py:name` relative to `base_directory`."""
    source, _, name = reference.rpartition(":")
    try:
        is_file = source.endswith(".py")
        return runpy.run_path(str(base_directory / source))[name] if is_file else pkgutil.resolve_name(reference)
    except Exception as error:
        problem = redact_secrets(f"{type(error).__name__}: {error}")
        raise InputError(f"Cannot load the {kind} {reference} of redraft.toml ({problem}). Check its name.") from None
