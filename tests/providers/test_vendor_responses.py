"""Finish reasons, usage and errors in the forms that particular vendors send."""

import json
from dataclasses import replace
from threading import Event

import pytest

from redraft.providers.rate_limiter import RateLimiter
from redraft.records.chat import Tool
from redraft.testing import Fail, Raw, Say
from tests.loops import loop, run_to_end
from tests.providers.helpers import build_stream, only_chat
from tests.providers.test_replies import build_chunk

USAGE = {"prompt_tokens": 9, "completion_tokens": 5}
SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
only_responses = pytest.mark.parametrize("caller", ["responses"], indirect=True)


def build_done_stream(*events):
    stream = build_stream(*events)
    return replace(stream, body=f"{stream.body}data: [DONE]\n\n")


def build_error(status, /, **error):
    return Raw(json.dumps({"error": error}), status=status)


@only_chat
@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("STOP", "complete"),
        ("eos", "complete"),
        ("MAX_TOKENS", "length"),
        ("content_filter: RECITATION", "refused"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "lost"),
        ("stopped_by_operator", "lost"),
    ],
)
async def test_only_a_known_normal_finish_reason_is_complete(caller, reason, expected):
    reply = await caller.get_reply(build_done_stream(build_chunk(reason, content="Half a")))
    assert reply.finish == expected
    assert (reason in reply.detail) == (expected in ("refused", "lost"))


@only_chat
@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (build_done_stream(build_chunk("", content="a"), build_chunk("", content="") | {"usage": USAGE}), "complete"),
        (build_done_stream(build_chunk(content="a"), {"choices": [], "usage": USAGE}), "complete"),
        (
            Raw(json.dumps({"choices": [{"message": {"content": "a"}, "finish_reason": ""}], "usage": USAGE})),
            "complete",
        ),
        (build_done_stream(build_chunk(content="a"), {"usage": USAGE | {"completion_tokens": 1000}}), "length"),
        (build_done_stream(build_chunk(content="a")), "lost"),
        (build_stream(build_chunk(content="a"), {"choices": [], "usage": USAGE}), "lost"),
        (build_done_stream(*[build_chunk(content="a") | {"usage": USAGE}] * 2), "lost"),
    ],
)
async def test_a_reply_without_a_finish_reason_needs_its_final_usage_and_terminator(caller, entry, expected):
    assert (await caller.get_reply(entry)).finish == expected


@only_chat
async def test_groqs_usage_is_counted(caller):
    usage = (
        await caller.get_reply(build_stream(build_chunk("stop", content="a") | {"x_groq": {"usage": USAGE}}))
    ).usage
    assert (usage.input_tokens, usage.output_tokens, usage.estimated) == (9, 5, False)


@only_chat
async def test_output_that_groq_rejects_is_a_lost_reply(caller):
    assert (await caller.get_reply(Fail(400, code="tool_use_failed"))).finish == "lost"


@only_chat
async def test_fragments_of_reasoning_details_are_merged(caller):
    text, encrypted = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "data": "x", "index": 0}
    fragments = [text | {"text": "Let me "}, text | {"text": "look."}, text | {"signature": "s"}, encrypted, encrypted]
    call = {"index": 0, "id": "a", "function": {"name": "search", "arguments": "{}"}}
    chunks = [build_chunk(reasoning_details=[fragment]) for fragment in fragments]
    stream = build_stream(*chunks, build_chunk("tool_calls", tool_calls=[call]))
    reply = await caller.get_reply(stream, tools=[Tool(name="search", input_schema=SCHEMA)])
    expected = [text | {"text": "Let me look.", "signature": "s"}, encrypted, encrypted]
    assert reply.opaque["chat"]["reasoning_details"] == expected


TOO_LARGE = "Request too large for gpt-6 on tokens per min (TPM): Limit 30000, Requested 37313."
UPSTREAM_ERROR = json.dumps({"error": {"message": "prompt is too long: 9 tokens > 8 maximum"}})


@pytest.mark.parametrize(
    ("entry", "kind", "cause"),
    [
        (Fail(429, code="rate_limit_exceeded", message=TOO_LARGE), "quota", "below the size of this one request"),
        (Fail(413, code="rate_limit_exceeded", message=TOO_LARGE), "quota", "Requested 37313"),
        (Fail(400, message="You have reached your specified API usage limits."), "quota", "spending limit"),
        (build_error(400, status="INVALID_ARGUMENT", message="API key not valid."), "auth", "denied access"),
        (
            build_error(400, message="Provider returned error", metadata={"raw": UPSTREAM_ERROR}),
            "context_length",
            "9 tokens",
        ),
    ],
)
async def test_a_permanent_error_costs_one_request_and_names_its_cause(caller, entry, kind, cause, monkeypatch):
    monkeypatch.delattr(RateLimiter, "pause")
    error = await caller.get_error(entry)
    assert (error.kind, error.retryable, len(caller.server.requests)) == (kind, False, 1)
    assert cause in str(error)


def build_failed_response(code):
    response = {"status": "failed", "error": {"code": code, "message": "The reason."}}
    return build_stream({"type": "response.created"}, {"type": "response.failed", "response": response})


@only_responses
@pytest.mark.parametrize("code", ["cyber_policy", "bio_policy", "misalignment_policy_violation", "invalid_prompt"])
async def test_a_response_that_fails_with_a_policy_code_is_a_refusal(caller, code):
    reply = await caller.get_reply(build_failed_response(code))
    assert (reply.finish, reply.detail) == ("refused", "The reason")


@only_responses
@pytest.mark.parametrize("code", ["invalid_image", "image_too_large", "image_parse_error", "data_residency_mismatch"])
async def test_a_response_that_fails_on_its_input_is_not_retried(caller, code):
    assert (await caller.get_error(build_failed_response(code))).kind == "bad_request"


@pytest.mark.parametrize("caller", ["anthropic"], indirect=True)
async def test_a_schema_that_could_not_be_enforced_is_omitted_from_the_retry(caller):
    caller.script(build_stream({"type": "message_delta", "delta": {"stop_reason": "schema_enforcement_failed"}}), "{}")
    replies = [await caller.complete(output_schema=SCHEMA) for _ in range(2)]
    assert [reply.finish for reply in replies] == ["lost", "complete"]
    assert "schema_enforcement_failed" in replies[0].detail
    assert ["output_config" in request.body for request in caller.server.requests] == [True, False]


@only_chat
async def test_flex_is_priced_by_the_tier_that_the_reply_reports(caller):
    tiers = ("default", "flex", "priority")
    events = [build_chunk("stop", content="a") | {"usage": USAGE, "service_tier": tier} for tier in tiers]
    caller.script(*map(build_stream, events), model="gpt-6.2-sol")
    costs = [(await caller.complete(model="gpt-6.2-sol", service_tier="flex")).usage.cost_usd for _ in tiers]
    assert [cost / costs[0] for cost in costs] == pytest.approx([1, 0.5, 2])
    assert caller.server.requests[0].body["service_tier"] == "flex"


@only_responses
@pytest.mark.parametrize(
    "entry", [Fail(429, code="resource_unavailable"), build_failed_response("resource_unavailable")]
)
async def test_flex_without_capacity_is_retried_unbilled_and_pauses_no_other_call(caller, entry, monkeypatch):
    monkeypatch.delattr(RateLimiter, "pause")
    error = await caller.get_error(entry, service_tier="flex")
    assert (error.retryable, "service_tier" in str(error)) == (True, True)


@only_chat
async def test_a_flex_call_has_a_longer_idle_timeout(caller, monkeypatch):
    monkeypatch.setattr("redraft.providers.transport.IDLE_TIMEOUT_SECONDS", 0.1)
    reply = await caller.get_reply(Say("never", hold=Event()), service_tier="flex")
    assert reply.detail == "the server sent no event for 0.15 seconds"


async def test_a_run_reports_an_unknown_finish_reason_after_three_replies(serving, model):
    model.scripts = {"writer": build_stream(build_chunk("strange", content="Half a") | {"usage": USAGE})}
    async with serving() as client:
        result = await run_to_end(client, loop(generator={"model": "chat:writer", "service_tier": "flex"}))
    assert (result.stop_reason, len(model.requests), model.requests[0].body["service_tier"]) == ("error", 3, "flex")
    assert "finish reason was strange" in result.error


async def test_a_refusal_ends_the_run_without_trying_the_fallbacks(serving, model):
    model.scripts = {"writer": Say("I", finish="refused"), "spare": "A draft"}
    async with serving() as client:
        result = await run_to_end(client, loop(generator={"model": "chat:writer", "fallbacks": ["chat:spare"]}))
    assert (result.stop_reason, model.calls("spare")) == ("refused", [])


async def test_anthropic_enforces_the_verdict_schema_for_30_criteria(serving, model):
    answers = [{"criterion": number, "verdict": "YES"} for number in range(1, 31)]
    model.scripts = {"writer": "A draft", "judge": json.dumps({"answers": answers})}
    judge = {"type": "judge", "model": "anthropic:judge", "criteria": [f"Rule {index}" for index in range(30)]}
    async with serving() as client:
        result = await run_to_end(client, loop(generator={"model": "chat:writer"}, evaluators=[judge]))
    assert (result.passed, model.rejected_requests) == (True, [])
    assert "format" in model.calls("judge")[0].body["output_config"]
