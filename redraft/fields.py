"""Validated field types that loops, settings and signals share."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from redraft import limits
from redraft.errors import InputError
from redraft.text import clip

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LABELS = dict.fromkeys(["pass", "passed", "true", "yes", "1", "approved"], True)
_LABELS |= dict.fromkeys(["fail", "failed", "false", "no", "0", "rejected"], False)
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?)?")


def coerce_to_text(value: object) -> object:
    # JSON cannot hold a Path, so a loop that reaches a worker never makes it read a file.
    if isinstance(value, Path):
        try:
            return read_text(value)
        except InputError as error:
            raise ValueError(str(error)) from None
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _reject_surrogates(text: str) -> str:
    if not text.isascii() and (surrogate := _SURROGATE.search(text)):
        raise ValueError(f"is not valid Unicode, at character {surrogate.start() + 1:,}. Convert it to UTF-8.")
    return text


def _reject_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty. Write something, or remove it.")
    return text


def coerce_to_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def parse_label(value: object) -> bool:
    if (word := str(value).strip().lower()) not in _LABELS:
        raise ValueError(f"should be pass or fail, not {clip(word, 50)!r}.")
    return _LABELS[word]


def _parse_duration(value: object) -> object:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, str):
        return value
    if not (match := _DURATION.fullmatch(value.strip().lower())):
        raise ValueError("should be a duration, such as 90s, 10m, 2h or 1d.")
    return float(match[1]) * _SECONDS_PER_UNIT[(match[2] or "s")[0]]


def _check_model_name(model: str) -> str:
    if not re.fullmatch(r"[\w.-]+:\S+", model):
        raise ValueError("should be endpoint:model, such as openai:gpt-6-luna or anthropic:claude-sonnet-5-6.")
    return model


AnyText = Annotated[str, BeforeValidator(coerce_to_text), AfterValidator(_reject_surrogates)]
Text = Annotated[AnyText, AfterValidator(_reject_blank)]
Texts = Annotated[list[Text], BeforeValidator(coerce_to_list), Field(max_length=1000)]
Name = Annotated[Text, Field(max_length=200)]
ModelName = Annotated[str, Field(max_length=300), AfterValidator(_check_model_name)]
ModelNames = Annotated[list[ModelName], BeforeValidator(coerce_to_list), Field(max_length=10)]
Seconds = Annotated[
    float, Field(gt=0, le=366 * 86400), BeforeValidator(_parse_duration, json_schema_input_type=float | str)
]
Fraction = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Count = Annotated[int, Field(ge=0)]


def read_text(path: Path, max_bytes: int = limits.EXTERNAL.loop) -> str:
    try:
        if (size := path.stat().st_size) > max_bytes:
            raise InputError(limits.format_size_error(str(path), size, max_bytes))
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text with the UTF-8 encoding.")
    return text
