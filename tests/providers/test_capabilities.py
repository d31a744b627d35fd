"""Requests are adapted to what a model accepts. The error messages are those of the vendors and servers."""

import json

import pytest

from redraft.providers import Models, ProviderError
from redraft.providers.schemas import flatten_tool_schema
from redraft.records.chat import Request, Tool, Turn
from redraft.testing import Fail, Say
from tests.providers.helpers import only_chat, serve_http
from tests.providers.test_attachments import PNG

SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
SEARCH = Tool(name="search", input_schema={"type": "object", "properties": {}})
ALWAYS_THINKS = '"thinking.type.disabled" is not supported for this model. Use "thinking.type.adaptive".'


def get_effort(body):
    if body.get("thinking") == {"type": "disabled"}:
        return "none"
    return body.get("reasoning_effort") or (body.get("reasoning") or body.get("output_config") or {}).get("effort")


@pytest.mark.parametrize(
    ("caller", "effort", "message", "expected"),
    [
        ("anthropic", "none", ALWAYS_THINKS, "low"),
        (
            "anthropic",
            "xhigh",
            "This model does not support effort level 'xhigh'. Supported levels: high, low, max, medium.",
            "high",
        ),
        ("anthropic", "low", "This model does not support the effort parameter.", None),
        (
            "responses",
            "minimal",
            "Unsupported value for 'reasoning.effort'. Supported values are: 'none', 'low'.",
            "low",
        ),
        ("responses", "max", "Unsupported value for 'reasoning.effort'. Supported values are: 'low', 'high'.", "high"),
        ("responses", "low", "Unsupported parameter: 'reasoning.effort' is not supported with this model.", None),
        ("chat", "high", '"llama3.2" does not support thinking', None),
        ("chat", "none", "Reasoning is mandatory for this endpoint and cannot be disabled.", "minimal"),
    ],
    indirect=["caller"],
)
async def test_a_rejected_effort_becomes_the_nearest_supported_one(caller, effort, message, expected):
    caller.script(lambda request: "ok" if get_effort(request.body) == expected else Fail(400, message=message))
    assert [(await caller.complete(effort=effort)).text for _ in range(2)] == ["ok", "ok"]
    assert [get_effort(request.body) for request in caller.server.requests] == [effort, expected, expected]


@pytest.mark.parametrize("caller", ["anthropic"], indirect=True)
async def test_anthropics_description_of_a_model_is_used_after_a_rejection(caller):
    features = {"effort": {"high": {"supported": True}}, "thinking": {"types": {"disabled": {"supported": False}}}}

    def respond(request):
        if request.path == "/v1/models/writer":
            return 200, {"max_tokens": 600, "capabilities": features}
        if get_effort(request.json) != "high":
            return 400, {"error": {"message": ALWAYS_THINKS}}
        return 200, {"type": "message", "content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"}

    with serve_http(respond) as (url, requests):
        caller.configure(base_url=url)
        assert (await caller.complete(effort="none")).text == "ok"
    assert (len(requests), requests[-1].json["max_tokens"]) == (3, 600)


async def test_an_image_is_not_sent_to_an_ollama_model_without_vision(monkeypatch):
    request = Request(turns=[Turn(role="user", text="Describe.", attachments=[PNG])], max_output_tokens=99)
    with serve_http(lambda request: (200, {"capabilities": ["completion"]})) as (url, requests):
        monkeypatch.setenv("OLLAMA_HOST", url)
        models = Models({})
        with pytest.raises(ProviderError, match=r"ollama:llama cannot read 'a\.png'"):
            await models.complete("ollama:llama", request)
        await models.aclose()
    assert [request.path for request in requests] == ["/api/show"]


@only_chat
@pytest.mark.parametrize(
    "template",
    [
        "This model's maximum context length is 8192 tokens. However, you requested {total} tokens "
        "({input} in the messages, {limit} in the completion).",
        "'max_tokens' or 'max_completion_tokens' is too large: {limit}. This model's maximum context length is 8192 "
        "tokens and your request has {input} input tokens ({limit} > 8192 - {input}).",
        "This model's maximum context length is 8192 tokens. However, you requested {limit} output tokens and your "
        "prompt contains at least {minimum} input tokens, for a total of at least 8193 tokens.",
        "This model's maximum context length is 8192 tokens. However, you requested {limit} output tokens and your "
        "prompt contains 11 characters (more than 0 characters, which is the upper bound for 0 input tokens).",
        "input length and `max_tokens` exceed context limit: {input} + {limit} > 8192",
    ],
)
@pytest.mark.parametrize(("text", "input_tokens"), [("Write this.", 20), ("灯" * 3000, 3000)], ids=["short", "dense"])
async def test_the_output_limit_is_lowered_to_fit_the_context(caller, template, text, input_tokens):
    def answer(request):
        limit = request.max_output_tokens
        message = template.format(input=input_tokens, limit=limit, total=input_tokens + limit, minimum=8193 - limit)
        return Fail(400, message=message) if input_tokens + limit > 8192 else "ok"

    assert (await caller.get_reply(answer, text=text, max_output_tokens=8192)).text == "ok"
    request_count = len(caller.server.requests)
    assert request_count <= 4
    assert caller.server.requests[-1].max_output_tokens > (8192 - input_tokens) * 0.7
    await caller.complete(text, max_output_tokens=8192)
    assert caller.server.requests[request_count].max_output_tokens < 8192


@only_chat
async def test_a_prompt_that_exceeds_the_context_by_itself_costs_one_request(caller):
    message = "This model's maximum context length is 8192 tokens. (9000 in the messages, 1000 in the completion)"
    error = await caller.get_error(Fail(400, message=message))
    assert (error.kind, len(caller.server.requests)) == ("context_length", 1)


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large: 8192. This model supports at most 4096 completion tokens, whereas you provided 8192.",
        "max_tokens: 8192 > 4096, which is the maximum allowed number of output tokens for claude-3-haiku-20240307",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 4096]",
        "it has a maxOutputTokens value of 8192 but the supported range is from 1 (inclusive) to 4097 (exclusive)",
    ],
)
async def test_the_output_limit_is_lowered_to_the_models_maximum(caller, message):
    caller.script(lambda request: Fail(400, message=message) if request.max_output_tokens > 4096 else Say("x" * 20_000))
    replies = [await caller.complete(max_output_tokens=8192) for _ in range(2)]
    assert [(reply.finish, reply.is_at_model_limit) for reply in replies] == [("length", True)] * 2
    assert [request.max_output_tokens for request in caller.server.requests] == [8192, 4096, 4096]


@only_chat
async def test_instructions_move_to_the_user_turn_if_the_system_role_is_rejected(caller):
    fail = Fail(400, message="Unsupported value: 'messages[0].role' does not support 'system' with this model.")
    caller.script(fail, "ok")
    await caller.complete(instructions="Be brief.")
    assert caller.server.requests[1].body["messages"] == [{"role": "user", "content": "Be brief.\n\nWrite."}]


@only_chat
async def test_tools_and_an_output_schema_are_never_sent_together(caller):
    for may_call_tools in (True, False):
        await caller.get_reply("{}", tools=[SEARCH], output_schema=SCHEMA, may_call_tools=may_call_tools)
    sent = [{"tools", "tool_choice", "response_format"} & set(request.body) for request in caller.server.requests]
    assert sent == [{"tools"}, {"response_format"}]


@only_chat
async def test_tools_stay_declared_for_a_gateway_that_requires_them(caller):
    caller.script(Fail(400, message="Bedrock doesn't support tool calling without `tools=` param specified."), "ok")
    await caller.complete(tools=[SEARCH], may_call_tools=False)
    assert caller.server.requests[1].body["tool_choice"] == "none"


def build_variant(kind, name):
    return {"properties": {"kind": {"const": kind}, name: {"type": "string"}}, "required": ["kind", name]}


@pytest.mark.parametrize(
    ("keyword", "required"), [("oneOf", ["kind"]), ("anyOf", ["kind"]), ("allOf", ["kind", "path", "url"])]
)
async def test_a_tool_schema_with_a_root_combinator_is_sent_as_one_object(caller, keyword, required):
    variants = [build_variant("file", "path"), {"$ref": "#/$defs/Web"}]
    schema = {"type": "object", keyword: variants, "$defs": {"Web": build_variant("web", "url")}}
    flat = flatten_tool_schema(schema)
    assert (keyword in flat, list(flat["properties"]), flat["required"]) == (False, ["kind", "path", "url"], required)
    assert flat["properties"]["kind"] == {"anyOf": [{"const": "file"}, {"const": "web"}]}
    await caller.get_reply("ok", tools=[Tool(name="read", input_schema=schema)])
    assert json.dumps(flat) in json.dumps(caller.server.requests[0].body)
