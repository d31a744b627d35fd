"""Checks parsed JSON against the TypedDicts with which the vendors' SDKs declare their parameters.

pydantic cannot do this: it validates `Iterable` fields lazily, and compiles all 550 types before it checks one.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, Required, Union, get_args, get_origin, get_type_hints

_JSON_TYPES: dict[object, str] = {
    NoneType: "null",
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    str: "a string",
    dict: "an object",
    **dict.fromkeys([list, Iterable, Sequence], "an array"),
}
# Fields of a Chat Completions reply that clients send back, and that OpenAI's request types lack.
_EXTENSIONS = {
    "ChatCompletionAssistantMessageParam": (
        "annotations",
        "parsed",
        "reasoning",
        "reasoning_content",
        "reasoning_details",
    ),
    "Function": ("parsed_arguments",),
    "ChatCompletionMessageFunctionToolCallParam": ("extra_content", "index"),
}

Location = tuple[str | int, ...]


class Violation(NamedTuple):
    location: Location
    code: str
    """OpenAI's error code."""
    message: str


class _Fields(NamedTuple):
    annotations: dict[str, Any]
    required: list[str]


def find_violation(value: Any, annotation: Any, location: Location = ()) -> Violation | None:
    """For a union that rejects `value`, the deepest violation among the members that its `type` and `role` select."""
    value_type: type = type(value)
    if not (candidates := _select_by_type(annotation, value_type)):
        expected = " or ".join(dict.fromkeys(filter(None, map(_get_json_type, _flatten_union(annotation)))))
        return Violation(location, "invalid_type", f"expected {expected}, but got {_JSON_TYPES[value_type]}")
    if isinstance(value, dict) and len(candidates) > 1:
        for key in ("type", "role"):
            if isinstance(tag := value.get(key), str) and not (candidates := _select_by_tag(candidates, key, tag)):
                return Violation((*location, key), "invalid_value", f"{tag!r} is not supported")
    violations = []
    for candidate in candidates:
        if not (violation := next(filter(None, _check_contents(value, candidate, location)), None)):
            return None
        violations.append(violation)
    return max(violations, key=lambda violation: len(violation.location))


def _check_contents(value: Any, annotation: Any, location: Location) -> Iterator[Violation | None]:
    arguments = get_args(annotation)
    if fields := _get_fields(annotation):
        for name, item in value.items():
            if name in fields.annotations:
                yield find_violation(item, fields.annotations[name], (*location, name))
            else:
                yield Violation((*location, name), "unknown_parameter", "unknown parameter")
        for name in fields.required:
            if name not in value:
                yield Violation((*location, name), "missing_required_parameter", "missing required parameter")
    elif get_origin(annotation) is Literal:
        if value not in arguments:
            yield Violation(location, "invalid_value", f"{value!r} is not one of {', '.join(map(repr, arguments))}")
    elif arguments:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield find_violation(item, arguments[-1], (*location, key))


@cache
def _select_by_type(annotation: Any, value_type: Any) -> tuple[Any, ...]:
    return tuple(
        member
        for member in _flatten_union(annotation)
        if member is object or (member, value_type) == (float, int) or _get_json_type(member) == _JSON_TYPES[value_type]
    )


@cache
def _select_by_tag(members: tuple[Any, ...], key: str, tag: str) -> tuple[Any, ...]:
    return tuple(
        member
        for member in members
        if not (fields := _get_fields(member)) or not find_violation(tag, fields.annotations.get(key, NoneType))
    )


def _get_json_type(annotation: Any) -> str | None:
    """None for a type that has no JSON form, such as a file or a response model."""
    if get_origin(annotation) is Literal:
        return _JSON_TYPES[type(get_args(annotation)[0])]
    return _JSON_TYPES.get(dict if _get_fields(annotation) else get_origin(annotation) or annotation)


def _flatten_union(annotation: Any) -> tuple[Any, ...]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Required or origin is Annotated:
        return _flatten_union(arguments[0])
    return tuple(item for member in arguments for item in _flatten_union(member)) if origin is Union else (annotation,)


@cache
def _get_fields(annotation: Any) -> _Fields | None:
    """None unless `annotation` is a TypedDict."""
    if not hasattr(annotation, "__required_keys__"):
        return None
    # `__required_keys__` is wrong in a module whose annotations are strings.
    hints = get_type_hints(annotation, include_extras=True)
    required = [name for name, hint in hints.items() if get_origin(hint) is Required]
    return _Fields(dict.fromkeys(_EXTENSIONS.get(annotation.__name__, ()), object) | hints, required)
