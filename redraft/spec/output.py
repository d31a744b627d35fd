"""Typed output: the `output` section of a loop, and the Python types that it can name."""

import json
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PydanticUserError, TypeAdapter, ValidationError

from redraft.fields import Name
from redraft.records.base import replace
from redraft.records.chat import JsonObject
from redraft.records.config import OUTPUT_LABEL
from redraft.records.evaluation import Verdict
from redraft.records.result import Result
from redraft.redaction import redact_secrets
from redraft.spec.contradictions import find_contradiction
from redraft.spec.evaluator import Rule
from redraft.spec.schemas import build_json_verdict, check_json, check_schema, describe_schema
from redraft.spec.template import Spec
from redraft.text import compute_digest

_adapters: dict[str, TypeAdapter[Any]] = {}
"""The types that this process has given to a loop or a worker, since a stored loop can only name one."""


def _check_satisfiable(schema: JsonObject) -> JsonObject:
    if contradiction := find_contradiction(schema):
        raise ValueError(f"cannot be met: {contradiction}. Correct the schema.")
    return schema


class Output(Spec):
    """The draft is JSON data of this schema, and `result.output` holds it. In Python, pass a pydantic model."""

    json_schema: Annotated[JsonObject, AfterValidator(check_schema), AfterValidator(_check_satisfiable)] = Field(
        alias="schema"
    )
    python_type: Name | None = Field(None, description="Set from Python: the type that validates the data.")
    has_validators: bool = Field(False, description="Set from Python: a worker needs the type, as a function.")

    @property
    def adapter(self) -> TypeAdapter[Any] | None:
        return _find_adapter(self.python_type)

    @property
    def function_name(self) -> str:
        """The name under which another process registers the type."""
        return (self.python_type or "").rpartition(":")[2]


class OutputRule(Rule):
    """A loop with `output` gets this rule. The Python type decides where there is one, and otherwise the schema."""

    is_fixed_by_edits = False

    type: Literal["output"] = "output"
    name: str = OUTPUT_LABEL
    output: Output

    @property
    def draft_filename(self) -> str:
        return "draft.json"

    def describe_requirements(self) -> list[str]:
        return [describe_schema(self.output.json_schema)]

    def check(self, text: str) -> Verdict:
        adapter = self.output.adapter
        verdict = check_json(text, None if adapter else self.output.json_schema)
        if adapter and not verdict.findings:
            try:
                adapter.validate_json(text)
            except ValidationError as error:
                errors = [
                    ("/" + "/".join(map(str, details["loc"])), redact_secrets(details["msg"]))
                    for details in error.errors()
                ]
                verdict = build_json_verdict(errors)
        return replace(verdict, findings=[replace(finding, requires_removal=True) for finding in verdict.findings])


def register_type(name: str, python_type: Any) -> TypeAdapter[Any]:
    _adapters[name] = TypeAdapter(python_type)
    return _adapters[name]


def convert_type(value: Any) -> object:
    """Turns a Python type, such as `Invoice` or `list[Invoice]`, into the keys of an `Output`."""
    if value is None or isinstance(value, dict | str | list | Output):
        return value
    short_name = value.__name__ if isinstance(value, type) else str(value)[-100:].replace(":", "")
    try:
        schema = TypeAdapter(value).json_schema()
    except (PydanticUserError, TypeError) as error:
        raise ValueError(
            f"should be a type that pydantic can describe in JSON: {str(error).partition('\n')[0]}"
        ) from None
    # Two types can have one name, as when a function defines them.
    name = f"{compute_digest(f'{value!r} {schema}')}:{short_name}"
    adapter = register_type(name, value)
    return {"schema": schema, "python_type": name, "has_validators": _has_validators(adapter.core_schema)}


def convert_output(result: Result) -> Result:
    """Makes `result.output` an instance of the loop's type, if this process knows that type."""
    if result.output is None or (adapter := _find_adapter(result.output_type)) is None:
        return result
    with suppress(ValidationError):  # The type has changed since the run, whose result must stay readable.
        return replace(result, output=adapter.validate_json(result.text or json.dumps(result.output)))
    return result


def _find_adapter(python_type: str | None) -> TypeAdapter[Any] | None:
    return (_adapters.get(python_type) or _adapters.get(python_type.rpartition(":")[2])) if python_type else None


def _has_validators(core_schema: object) -> bool:
    if isinstance(core_schema, dict):
        is_function = str(core_schema.get("type")).startswith("function-") or (
            "post_init" in core_schema and core_schema["post_init"]
        )
        return bool(is_function) or any(
            _has_validators(value) for key, value in core_schema.items() if key != "serialization"
        )
    return isinstance(core_schema, list | tuple) and any(map(_has_validators, core_schema))
