"""JSON whose numbers keep their spelling, so that `19.90` and `1e3` reach the prompt and the output as typed."""

import json
from typing import Any, Self

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")


class _SpelledNumber(float):
    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


def parse_json(text: str) -> Any:
    return json.loads(
        text, parse_float=_SpelledNumber, parse_int=lambda digits: (_SpelledNumber if digits == "-0" else int)(digits)
    )


def format_json(value: object, space: str = " ") -> str:
    match value:
        case _SpelledNumber():
            return value.spelling
        case dict():
            members = (f"{format_json(key)}:{space}{format_json(item, space)}" for key, item in value.items())
            return "{" + f",{space}".join(members) + "}"
        case list():
            return "[" + f",{space}".join(format_json(item, space) for item in value) + "]"
    return json.dumps(value, ensure_ascii=False)


def format_cell(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else format_json(value, space="")
