"""Validation of user input, with error messages that name the key and the remedy."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from redraft.errors import InputError, suggest_name


class Strict(BaseModel):
    """Unknown keys are errors, and errors never echo a value, which may be a secret."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: object) -> object:
        if isinstance(data, dict) and not data.keys() <= (known := _get_known_keys(cls)):
            key = str(next(key for key in data if key not in known))
            raise PydanticCustomError(
                "unknown_key", "unknown key. {hint}", {"key": key, "hint": suggest_name(key, known)}
            )
        return data


@cache
def _get_known_keys(model: type[BaseModel]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items())


KeyPath = tuple[str | int, ...]

_MAX_ERRORS = 10
_MAPPING_EXPECTED = "should be a mapping of keys to values."
_MESSAGES = {
    "missing": "is required. Add it.",
    "model_type": _MAPPING_EXPECTED,
    "dict_type": _MAPPING_EXPECTED,
    "model_attributes_type": _MAPPING_EXPECTED,
    "list_type": "should be a list, such as [first, second].",
    "string_type": "should be text. In YAML, put quotes around text that holds ': ' or starts with { or [.",
}


def validate[Model: BaseModel](
    model: type[Model], data: object, locate_key: Callable[[KeyPath], str] = lambda path: "", *, context: object = None
) -> Model:
    """Raises InputError with one line for each invalid key. `locate_key` gives a key's file and line."""
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        raise InputError(describe_errors(error, data, locate_key)) from None


def describe_errors(
    error: ValidationError, data: object, locate_key: Callable[[KeyPath], str] = lambda path: ""
) -> str:
    errors = _drop_other_union_member_errors(error.errors()[:_MAX_ERRORS], data)
    return "\n".join(dict.fromkeys(_format_validation_error(details, data, locate_key) for details in errors))


def _drop_other_union_member_errors(errors: list[ErrorDetails], data: object) -> list[ErrorDetails]:
    """For a union, keeps only the errors of the member type that the value has."""
    specific_paths = [_get_error_key_path(details, data) for details in errors if not details["type"].endswith("_type")]

    def is_other_member_error(details: ErrorDetails) -> bool:
        path = _get_error_key_path(details, data)
        return details["type"].endswith("_type") and any(other[: len(path)] == path for other in specific_paths)

    return [details for details in errors if not is_other_member_error(details)]


def _format_validation_error(details: ErrorDetails, data: object, locate_key: Callable[[KeyPath], str]) -> str:
    path = _get_error_key_path(details, data)
    dotted = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")
    return ": ".join(part for part in (locate_key(path), dotted, _get_error_message(details)) if part)


def _get_error_key_path(details: ErrorDetails, data: Any) -> KeyPath:
    """The error's location in the user's own data, without the union tags that pydantic adds to it."""
    path: list[str | int] = []
    for key in details["loc"]:
        with suppress(LookupError, TypeError):
            data = data[key]
            path.append(key)
    if details["type"] == "missing":
        path.append(details["loc"][-1])
    if details["type"] == "unknown_key":
        path.append(details["ctx"]["key"])
    return tuple(path)


def _get_error_message(details: ErrorDetails) -> str:
    message = _MESSAGES.get(details["type"], details["msg"]).removeprefix("Value error, ").removeprefix("Input ")
    return message if message.endswith((".", "?")) else f"{message}."
