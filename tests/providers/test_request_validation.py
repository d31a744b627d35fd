"""The scripted model rejects the requests that the vendors reject."""

import anthropic
import httpx2
import openai
import pytest

MESSAGES = [{"role": "user", "content": "Hi"}]
PATHS = {"responses": "/v1/responses", "chat": "/v1/chat/completions", "anthropic": "/v1/messages"}
BODIES = {
    "responses": {"input": MESSAGES},
    "chat": {"messages": MESSAGES},
    "anthropic": {"messages": MESSAGES, "max_tokens": 100},
}
STRING = {"type": "string"}


def build_object(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def build_nested_object(depth):
    return build_object(child=build_nested_object(depth - 1)) if depth else STRING


def build_wide_object(property_count):
    return build_object(**{f"field_{index}": STRING for index in range(property_count)})


def build_user_messages(**block):
    return [{"role": "user", "content": [block]}]


@pytest.fixture
def get_rejection(server):
    """Returns the error message of a request, or None if it is accepted."""
    server.scripts["writer"] = "A draft"

    def send_request(protocol, **fields):
        body = {"model": "writer", **BODIES[protocol], **fields}
        response = httpx2.post(server.url + PATHS[protocol], json=body, verify=False, timeout=None)
        assert response.status_code in (200, 400)
        return response.json()["error"]["message"] if response.is_error else None

    return send_request


@pytest.mark.parametrize(
    ("protocol", "fields", "expected"),
    [
        ("responses", {"max_tokens": 5}, "'max_tokens': unknown parameter"),
        ("responses", {"reasoning": {"effort": "huge"}}, "'reasoning.effort': 'huge' is not one of"),
        ("responses", {"input": build_user_messages(type="text", text="Hi")}, "'input[0].content[0].type'"),
        ("responses", {"tools": [{"type": "function", "strict": False, "parameters": {}}]}, "'tools[0].name': missing"),
        ("chat", {"max_tokens": True}, "'max_tokens': expected an integer or null, but got a boolean"),
        ("chat", {"messages": [{"role": "tool", "content": "1"}]}, "'messages[0].tool_call_id': missing"),
        ("chat", {"tools": [{"type": "function", "function": {"name": "a.b"}}]}, "must match"),
        ("chat", {"messages": build_user_messages(type="image_url", image_url={"url": "data:a;base64,?"})}, "base64"),
        ("anthropic", {"temperature": 0}, "temperature: unknown parameter"),
        ("anthropic", {"messages": build_user_messages(type="text", text="Hi", ttl=1)}, "messages.0.content.0.ttl"),
        ("anthropic", {"messages": build_user_messages(type="text", text=" ")}, "non-whitespace"),
        ("anthropic", {"tools": [{"name": "add", "input_schema": {"anyOf": []}}]}, "at the top level"),
    ],
)
def test_an_invalid_parameter_is_named(get_rejection, protocol, fields, expected):
    assert expected in get_rejection(protocol, **fields)


@pytest.mark.parametrize(
    ("schema", "openai_error", "anthropic_error"),
    [
        (build_object(oneOf=STRING, minimum={"enum": [{"oneOf": 1}]}), None, None),
        ({"type": "array", "items": STRING}, "root", None),
        (build_object(name=STRING) | {"required": []}, "Missing 'name'", None),
        (build_object(scores={"type": ["object", "null"]}), "additionalProperties", "additionalProperties"),
        (build_object(names={"type": "array", "items": {"oneOf": [STRING]}}), "oneOf", "oneOf"),
        (build_object(score={"type": "number", "minimum": 0}), None, "minimum"),
        (build_object(names={"type": "array", "items": STRING, "minItems": 2}), None, "minItems"),
        (build_object(child={"$ref": "#"}), None, "Circular"),
        (build_object() | {"$defs": {"Node": build_object(child={"$ref": "#/$defs/Node"})}}, None, "Circular"),
        (
            build_object(a={"$ref": "#/$defs/Name"}, b={"$ref": "#/$defs/Name"}) | {"$defs": {"Name": STRING}},
            None,
            None,
        ),
        (build_nested_object(10), None, None),
        (build_nested_object(11), "nested", None),
        (build_wide_object(80), None, "grammar is too large"),
        (build_wide_object(5001), "limit is 5000", "grammar is too large"),
        (build_object(number={"enum": list(range(1001))}), "limit is 1000", None),
        (build_object() | {"properties": 1}, "malformed", "malformed"),
    ],
)
def test_each_vendor_has_its_own_schema_limits(get_rejection, schema, openai_error, anthropic_error):
    strict = {"name": "reply", "strict": True, "schema": schema}
    results = [
        (get_rejection("responses", text={"format": {"type": "json_schema", **strict}}), openai_error),
        (get_rejection("chat", response_format={"type": "json_schema", "json_schema": strict}), openai_error),
        (
            get_rejection("anthropic", output_config={"format": {"type": "json_schema", "schema": schema}}),
            anthropic_error,
        ),
    ]
    for message, expected in results:
        assert expected in message if expected else message is None


def test_the_sdks_read_the_rejection_and_no_script_entry_is_consumed(server):
    server.scripts["writer"] = ["first", "second"]
    with openai.OpenAI(base_url=server.url, api_key="key") as client:
        with pytest.raises(openai.BadRequestError) as openai_error:
            client.responses.create(model="writer", input="Hi", extra_body={"seed": 1})
        assert client.responses.create(model="writer", input="Hi").output_text == "first"
    with (
        anthropic.Anthropic(base_url=server.url, api_key="key") as client,
        pytest.raises(anthropic.BadRequestError) as anthropic_error,
    ):
        client.messages.count_tokens(model="writer", messages=MESSAGES, extra_body={"max_tokens": 1})

    assert (openai_error.value.code, openai_error.value.param) == ("unknown_parameter", "seed")
    assert anthropic_error.value.type == "invalid_request_error"
    assert (len(server.rejected_requests), len(server.requests), len(server.counter_requests)) == (2, 1, 0)


def test_validation_can_be_disabled(server, get_rejection):
    server.validate_requests = False
    assert get_rejection("chat", top_k=5) is None
