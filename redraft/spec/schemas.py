"""JSON Schemas from a loop, which must be self-contained, and must not be able to stall a worker."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

lazy import jsonschema_rs

from redraft.errors import InputError
from redraft.records.chat import JsonObject
from redraft.records.evaluation import Finding, Verdict
from redraft.spec.document import Document
from redraft.text import clip

_MAX_REFERENCES = 1000
"""Compiling a chain of many more can exhaust memory, which aborts the process."""
_REFERENCE = re.compile(r'"\$(ref|dynamicRef|recursiveRef)":')
_SCORE_FOR_PARSING = 0.5
_CHECKER = Path(__file__).with_name("schema_errors.py")


class _IgnoredKeyword:
    def __init__(self, *arguments: object) -> None: ...

    def validate(self, instance: object) -> None: ...


def check_schema(schema: JsonObject) -> JsonObject:
    """Must be fast: it also runs in a user's workflow that builds a `Loop`."""
    if (count := len(_REFERENCE.findall(json.dumps(schema)))) > _MAX_REFERENCES:
        raise ValueError(f"has {count:,} references, and the limit is {_MAX_REFERENCES:,}. Drop unused `$defs`.")
    slow_to_compile: dict[str, Any] = dict.fromkeys(("unevaluatedProperties", "unevaluatedItems"), _IgnoredKeyword)
    try:
        jsonschema_rs.validator_for(schema, retriever=_reject_remote_reference, keywords=slow_to_compile)
    except ValueError as error:
        raise ValueError(f"is not a valid JSON Schema: {clip(getattr(error, 'message', str(error)), 500)}") from None
    return schema


def resolve_schema_path(options: dict[str, Any], directory: Path) -> dict[str, Any]:
    """In a loop file, `schema` may name a file."""
    match options.get("schema"):
        case str(name) | {"file": str(name)}:
            if not (document := Document.read(directory / name)).text.strip():
                raise InputError(f"{document.path} is empty. Write the JSON Schema in it.")
            return options | {"schema": document.data}
    return options


def describe_schema(schema: JsonObject | None) -> str:
    if schema is None:
        return "Write valid JSON and nothing else."
    compact = json.dumps(schema, separators=(",", ":"), ensure_ascii=False)
    return f"Write only JSON data that fits this JSON Schema: {compact}"


def check_json(text: str, schema: JsonObject | None) -> Verdict:
    try:
        json.loads(text, parse_constant=_reject_constant)
    except (ValueError, RecursionError) as error:
        quote = text[max(0, error.pos - 20) : error.pos + 20].strip() if isinstance(error, json.JSONDecodeError) else ""
        message = f"It is not valid JSON ({error}). Write the JSON alone, with no text around it."
        return Verdict(score=0, findings=[Finding(message=message, quote=quote)])
    if (errors := find_schema_errors(schema, text) if schema is not None else []) is None:
        return Verdict.none("The schema took too long to check. Simplify its nested references and patterns.")
    return build_json_verdict(errors)


def build_json_verdict(errors: list[tuple[str, str]]) -> Verdict:
    """From the path and the message of each error in valid JSON."""
    findings = [Finding(message=f"At {path}: {_shorten_message(message)}") for path, message in errors]
    return Verdict(score=_SCORE_FOR_PARSING * (1 + 1 / (1 + len(errors))), findings=findings)


def find_schema_errors(schema: JsonObject, text: str) -> list[tuple[str, str]] | None:
    """The path and message of the first errors in a JSON text. None if the check exceeded its CPU or memory limit."""
    request = json.dumps([schema, text]).encode()
    process = subprocess.run([sys.executable, "-P", _CHECKER], input=request, capture_output=True)
    return None if process.returncode else [(path, message) for path, message in json.loads(process.stdout)]


def _reject_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def _shorten_message(message: str) -> str:
    # The message starts with the whole offending value and ends with what is wrong with it.
    return message if len(message) < 300 else clip(message, 100) + message[-200:]


def _reject_remote_reference(uri: str) -> NoReturn:
    raise ValueError("a worker fetches nothing. Copy that schema into `$defs`.")
