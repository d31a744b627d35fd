import json
from datetime import date
from decimal import Decimal
from typing import Any, Literal

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field, TypeAdapter, create_model

from redraft.providers.schemas import build_anthropic_schema, build_openai_schema
from redraft.testing import Fail


class Line(BaseModel):
    title: str = Field(min_length=1)
    quantity: int = Field(1, ge=1)
    price: Decimal


class Invoice(BaseModel):
    issued: date
    currency: Literal["EUR", "USD"]
    first_line: Line = Field(description="Shown in the summary.")
    lines: list[Line] = Field(min_length=2)
    note: str | None = None


class Node(BaseModel):
    children: list[Node]


def build_schema(annotation):
    return create_model("Value", value=annotation).model_json_schema()


LINE = {"title": "Tea", "quantity": 2, "price": "1.50"}
INVOICE = {"issued": "2027-01-07", "currency": "EUR", "first_line": LINE, "lines": [LINE, LINE], "note": None}
OPTIONAL_PROPERTY = {"type": "object", "properties": {"name": {"type": "string"}}}
OPEN_DICTIONARY = build_schema(dict[str, float])
ROOT_ARRAY = TypeAdapter(list[Line]).json_schema()


def get_sent_format(request):
    body = request.body
    output_format = body.get("response_format") or (body.get("text") or body.get("output_config") or {}).get("format")
    return output_format and output_format.get("json_schema", output_format)


@pytest.mark.parametrize("convert", [build_openai_schema, build_anthropic_schema])
def test_a_converted_schema_accepts_valid_data_and_no_other_properties(convert):
    original = Invoice.model_json_schema()
    schema = convert(original)
    assert jsonschema_rs.is_valid(schema, INVOICE)
    assert not jsonschema_rs.is_valid(schema, INVOICE | {"first_line": LINE | {"other": 1}})
    assert not jsonschema_rs.is_valid(schema, INVOICE | {"currency": "GBP"})
    assert schema["$defs"]["Line"]["properties"]["title"] == {"type": "string", "description": '{"minLength": 1}'}
    assert original == Invoice.model_json_schema()


def test_openai_gets_bounds_and_anthropic_gets_optional_properties():
    openai, anthropic = (convert(Line.model_json_schema()) for convert in (build_openai_schema, build_anthropic_schema))
    assert (openai["required"], openai["properties"]["quantity"]["minimum"]) == (["title", "quantity", "price"], 1)
    assert anthropic["required"] == ["title", "price"]
    assert set(anthropic["properties"]["quantity"]) == {"type", "description"}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (OPEN_DICTIONARY, (False, False)),
        (build_schema(Any), (False, False)),
        (build_schema(list), (False, False)),
        (build_schema(tuple[int, str]), (False, False)),
        ({"type": "object"}, (False, False)),
        ({"type": "object", "properties": {"a": True}}, (False, False)),
        ({"type": "object", "properties": {"a": {"$ref": "other.json"}}}, (False, False)),
        ({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}, (True, False)),
        (Node.model_json_schema(), (True, False)),
        (OPTIONAL_PROPERTY, (False, True)),
        (ROOT_ARRAY, (False, True)),
    ],
)
def test_a_schema_is_strict_only_if_that_preserves_its_meaning(schema, expected):
    assert (bool(build_openai_schema(schema)), bool(build_anthropic_schema(schema))) == expected


async def test_an_open_dictionary_is_sent_as_non_strict_or_omitted(caller):
    await caller.get_reply("{}", output_schema=OPEN_DICTIONARY)
    [request] = caller.server.requests
    sent = get_sent_format(request)
    assert (
        sent is None if caller.protocol == "anthropic" else (sent["strict"], sent["schema"]) == (False, OPEN_DICTIONARY)
    )


async def test_a_root_array_is_never_constrained_to_an_object(caller):
    await caller.get_reply("[]", output_schema=ROOT_ARRAY)
    [request] = caller.server.requests
    sent = get_sent_format(request)
    assert sent["schema"]["type"] == "array" if caller.protocol == "anthropic" else sent is None


@pytest.mark.parametrize(
    "fail",
    [
        Fail(400, message="The compiled grammar is too large, which would cause performance issues."),
        Fail(400, message="Schema is too complex for compilation."),
        Fail(500, message="invalid JSON schema in format"),
    ],
)
async def test_a_rejection_is_remembered_for_that_schema_only(caller, fail):
    caller.script(lambda request: fail if "currency" in json.dumps(request.body) else "{}")
    for model in (Invoice, Line, Invoice):
        assert (await caller.complete("Write JSON.", output_schema=model.model_json_schema())).text == "{}"
    has_schema = ["schema" in (get_sent_format(request) or {}) for request in caller.server.requests]
    assert has_schema == [True, False, True, False]
