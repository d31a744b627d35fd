import json
import socket

import pytest

from redraft.testing import Fail, Raw, Say

SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}


@pytest.mark.parametrize(
    ("fail", "kind"),
    [
        (Fail(500), "outage"),
        (Fail(529), "outage"),
        (Fail(429), "rate_limit"),
        (Fail(401), "auth"),
        (Fail(402), "quota"),
        (Fail(429, code="insufficient_quota"), "quota"),
        (Fail(400, code="enforced_spend_limit_reached"), "quota"),
        (Fail(400, code="context_length_exceeded"), "context_length"),
        (Fail(400, message="prompt is too long: 9 tokens > 8 maximum"), "context_length"),
        (Fail(400, message="temperature is not supported"), "bad_request"),
        (Fail(404), "bad_request"),
        (Fail(429, inside="body"), "rate_limit"),
        (Fail(402, inside="body"), "quota"),
        (Fail(529, inside="stream"), "outage"),
        (Fail(400, inside="stream"), "bad_request"),
    ],
)
async def test_a_failure_costs_one_request_and_is_classified(caller, fail, kind):
    error = await caller.get_error(fail, output_schema=SCHEMA)
    assert (error.kind, error.retryable) == (kind, kind in ("outage", "rate_limit"))
    assert "'acme'" in str(error)
    assert fail.message in str(error)
    assert len(caller.server.requests) == 1


@pytest.mark.parametrize(
    "raw", [Raw("<h1>Down</h1>", status=502), Raw("<h1>Down</h1>"), Raw('{"code": 503, "message": "Down"}')]
)
async def test_an_error_page_is_an_outage(caller, raw):
    assert (await caller.get_error(raw)).kind == "outage"


@pytest.mark.parametrize("raw", [Raw('{"choices": null}'), Raw('{"choices": []}'), Raw(""), Raw("{[")])
async def test_a_200_with_neither_reply_nor_error_may_be_billed(caller, raw):
    reply = await caller.get_reply(raw)
    assert (reply.finish, reply.usage.estimated) == ("lost", True)


async def test_a_request_for_the_wrong_region_is_not_retryable(caller):
    event = json.dumps({"type": "error", "error": {"code": "data_residency_mismatch", "message": "Wrong region"}})
    assert (await caller.get_error(Raw(f"data: {event}\n\n", content_type="text/event-stream"))).kind == "bad_request"


async def test_a_server_that_is_down_is_an_outage(caller):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        caller.configure(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert (await caller.get_error("unused")).kind == "outage"


async def test_retry_after_is_exposed(caller):
    assert (await caller.get_error(Fail(429, retry_after=20))).retry_after == 20


@pytest.mark.parametrize("breaks", ["error", "close", "drop"])
async def test_a_broken_stream_loses_its_text_but_not_its_cost(caller, breaks):
    reply = await caller.get_reply(Say("x" * 40, chunks=4, breaks=breaks))
    assert (reply.finish, reply.text, reply.usage.output_tokens, reply.usage.estimated) == ("lost", "", 10, True)
    assert reply.detail


async def test_a_key_is_trimmed_and_never_echoed(caller, monkeypatch):
    monkeypatch.setenv("ACME_KEY", "sk-canary-key\n")
    monkeypatch.setenv("ACME_TEAM", "Token canary-team")
    caller.configure(api_key_env="ACME_KEY", headers_env={"x-team": "ACME_TEAM"})
    error = await caller.get_error(Fail(401, message="Bad key sk-canary-key for canary-team"))
    assert caller.server.requests[0].headers["authorization"] == "Bearer sk-canary-key"
    assert "canary" not in str(error)
    assert "ACME_KEY" in str(error)
    assert (error.__cause__, error.__context__) == (None, None)


async def test_a_key_with_a_line_break_inside_is_never_sent(caller, monkeypatch):
    monkeypatch.setenv("ACME_KEY", "sk-canary\nkey")
    caller.configure(api_key_env="ACME_KEY")
    error = await caller.get_error("unused")
    assert (error.kind, caller.server.requests) == ("auth", [])
    assert "canary" not in str(error)


@pytest.mark.parametrize("accepted", ["json_object", "prompt"])
async def test_a_rejected_output_format_falls_back_and_is_remembered(caller, accepted):
    def get_format(request):
        return next((name for name in ("json_schema", "json_object") if name in json.dumps(request.body)), "prompt")

    def answer(request):
        return "{}" if get_format(request) in (accepted, "prompt") else Fail(400, message=f"no {get_format(request)}")

    caller.script(answer)
    caller.script("{}", model="other")
    for model in ("writer", "writer", "other"):
        assert (await caller.complete(model=model, output_schema=SCHEMA)).text == "{}"
    steps = ["json_schema", "json_object", "prompt"]
    steps = ["json_schema", "prompt"] if caller.protocol == "anthropic" else steps[: steps.index(accepted) + 1]
    assert [get_format(request) for request in caller.server.requests] == [*steps, steps[-1], "json_schema"]


async def test_an_output_limit_above_an_unstated_maximum_names_the_setting(caller):
    error = await caller.get_error(Fail(400, message="max_tokens is too large for this model"))
    assert (error.kind, len(caller.server.requests)) == ("bad_request", 1)
    assert "max_output_tokens" in str(error)


@pytest.mark.parametrize("caller", ["chat"], indirect=True)
class TestTokenLimitField:
    @pytest.mark.parametrize("status", [400, 422])
    async def test_a_rejected_one_is_switched_permanently(self, caller, status):
        caller.script(lambda request: Fail(status, param="max_tokens") if "max_tokens" in request.body else "ok")
        assert [(await caller.complete()).text for _ in range(2)] == ["ok", "ok"]
        assert [request.body.get("max_completion_tokens") for request in caller.server.requests] == [None, 1000, 1000]

    async def test_each_is_tried_once(self, caller):
        await caller.get_error(Fail(400, param="max_tokens"))
        assert len(caller.server.requests) == 2

    async def test_an_ignored_one_is_switched(self, caller):
        choice = {"message": {"content": "long"}, "finish_reason": "stop"}
        await caller.get_reply(Raw(json.dumps({"choices": [choice], "usage": {"completion_tokens": 5000}})))
        await caller.complete()
        assert caller.server.requests[1].body["max_completion_tokens"] == 1000
