"""What budgets rely on: bounds on input tokens and prices, and usage that is never less than the bill."""

import asyncio
import socket
import threading

import pytest

from redraft.config import Endpoint
from redraft.providers import Models
from redraft.records.chat import Request, Turn
from redraft.testing import Fail, Say
from tests.providers.helpers import build_stream, only_chat

PROSE = "The committee reviewed the quarterly report, and asked for a shorter summary of its findings. " * 1064
with_counter = pytest.mark.parametrize("caller", ["responses", "anthropic"], indirect=True)


def build_request(prefix, suffix=""):
    return Request(turns=[Turn(role="user", text=prefix + suffix, stable_chars=len(prefix))], max_output_tokens=1000)


@with_counter
async def test_the_vendors_counter_gives_a_tight_bound_and_is_not_a_call(caller):
    caller.script("ok")
    bound = await caller.models.get_input_token_bound("acme:writer", build_request(PROSE))
    assert caller.server.requests == []
    assert not {"stream", "max_tokens", "max_output_tokens", "store"} & set(caller.server.counter_requests[0].body)
    billed = (await caller.complete(PROSE)).usage.input_tokens
    assert billed < bound < billed * 1.03


@with_counter
async def test_an_endpoint_without_a_counter_is_asked_once(caller):
    caller.server.token_counters = False
    for model in ("acme:writer", "acme:judge"):
        assert await caller.models.get_input_token_bound(model, build_request(PROSE)) > len(PROSE) / 4
    assert len(caller.server.counter_requests) == 1


@with_counter
@pytest.mark.parametrize("is_listening", [False, True], ids=["refused", "silent"])
async def test_a_failing_counter_falls_back_on_the_estimate(caller, monkeypatch, is_listening):
    monkeypatch.setattr("redraft.providers.endpoint_client.COUNTER_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        if is_listening:
            listener.listen()
        caller.configure(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}")
        assert await caller.models.get_input_token_bound("acme:writer", build_request(PROSE)) > len(PROSE) / 4


@with_counter
async def test_a_counter_that_rejects_one_request_is_used_for_the_next(caller):
    statuses = []

    async def respond(reader, writer):
        await reader.readuntil(b"Write.")
        statuses.append(200 if statuses else 400)
        writer.write(b'HTTP/1.1 %d Status\r\nconnection: close\r\n\r\n{"input_tokens": 5000}' % statuses[-1])
        writer.close()

    async with await asyncio.start_server(respond, "127.0.0.1", 0) as server:
        caller.configure(base_url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        bounds = [await caller.models.get_input_token_bound("acme:writer", build_request("Write.")) for _ in range(2)]
    assert bounds[0] < 5000 < bounds[1]


@pytest.mark.parametrize("model", ["acme:gpt-6.2-sol", "acme:claude-sonnet-5-6"])
async def test_100_kb_fits_20_cents_without_a_counter(caller, model):
    caller.server.token_counters = False
    bound = await caller.models.get_input_token_bound(model, build_request(PROSE))
    assert caller.models.get_max_price(model, bound).cost(bound, 4000) < 0.20


@only_chat
async def test_a_reported_count_tightens_the_bound_for_the_same_prefix_only(caller):
    caller.script("ok")
    await caller.models.complete("acme:writer", build_request(PROSE, "First."))
    request = build_request(PROSE, "A draft to revise. " * 20)
    bound = await caller.models.get_input_token_bound("acme:writer", request)
    billed = (await caller.models.complete("acme:writer", request)).usage.input_tokens
    assert billed < bound < billed * 1.02
    assert await caller.models.get_input_token_bound("acme:writer", build_request("7" * len(PROSE))) > len(PROSE)
    assert await caller.models.get_input_token_bound("acme:judge", request) > billed * 1.5


async def test_tokens_that_a_gateway_adds_raise_later_bounds(caller):
    caller.script(lambda request: Say("ok", input_tokens=900))
    await caller.models.get_input_token_bound("acme:writer", build_request("Write."))
    await caller.complete("Write.")
    assert await caller.models.get_input_token_bound("acme:writer", build_request("Write more.")) >= 900


def test_the_max_price_covers_cache_writes_and_only_reachable_tiers():
    prices = [Models({}).get_max_price("openai:gpt-6.2-sol", tokens) for tokens in (25_000, 900_000, None)]
    assert (prices[0].input, prices[0].output) == (2.5, 10)
    assert prices[0].input < prices[1].input == prices[2].input


@pytest.mark.parametrize(
    ("model", "effort", "expected"),
    [
        ("anthropic:claude-sonnet-5-6", None, True),
        ("anthropic:claude-sonnet-5-6", "none", True),
        ("openai:gpt-6.2-sol", None, True),
        ("openai:gpt-6.2-sol", "none", False),
        ("gateway:openai/gpt-6.2-sol", "low", True),
        ("gateway:us.anthropic.claude-sonnet-5-6", None, True),
        ("gateway:gpt-oss-120b", "high", False),
        ("openai:writer", None, False),
        ("ollama:claude-distilled", "high", False),
    ],
)
def test_hidden_reasoning_is_known_by_model_name(model, effort, expected):
    assert Models({"gateway": Endpoint()}).hides_reasoning(model, effort) == expected


@pytest.mark.parametrize("say", [Say("word " * 200, hidden_tokens=50), Say("word", output_tokens=300)])
async def test_hidden_tokens_are_reported_and_remembered(caller, say):
    await caller.get_reply(Say("word " * 200, thoughts="visible " * 50))
    assert not caller.models.hides_reasoning("acme:writer", None)
    reply = await caller.get_reply(say)
    assert (reply.usage.output_tokens, reply.usage.estimated) == (300, False)
    assert caller.models.hides_reasoning("acme:writer", None)


async def test_hidden_tokens_count_towards_the_output_limit(caller):
    reply = await caller.get_reply(Say("late", hidden_tokens=3000))
    assert (reply.finish, reply.text, caller.server.get_bill().output_tokens) == ("length", "", 1000)


@pytest.mark.parametrize("breaks", ["error", "close", "drop"])
async def test_a_stream_that_breaks_during_hidden_reasoning_is_lost(caller, breaks):
    reply = await caller.get_reply(Say(hidden_tokens=500, breaks=breaks))
    assert (reply.finish, reply.usage.estimated, caller.server.get_bill().output_tokens) == ("lost", True, 500)


async def test_hidden_tokens_are_billed_when_the_client_disconnects(caller):
    caller.script(Say("never", hidden_tokens=500, input_tokens=1000, hold=threading.Event()), model="gpt-6.2-sol")
    call = asyncio.create_task(caller.complete(model="gpt-6.2-sol"))
    await caller.server.wait_for_calls("gpt-6.2-sol")
    call.cancel()
    await asyncio.wait([call])
    assert caller.server.get_bill("gpt-6.2-sol").cost_usd == pytest.approx(0.007)
    assert caller.server.get_bill("other").total_tokens == 0


async def test_a_connection_that_closes_after_the_request_and_before_any_response_is_lost(caller):
    async def close_after_request(reader, writer):
        await reader.readuntil(b"Write.")
        writer.close()

    async with await asyncio.start_server(close_after_request, "127.0.0.1", 0) as server:
        caller.configure(base_url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        reply = await caller.complete()
    assert (reply.finish, reply.usage.estimated) == ("lost", True)


async def test_a_refusal_without_usage_is_estimated(caller):
    assert (await caller.get_reply(Fail(400, code="content_filter"))).usage.estimated


@pytest.mark.parametrize("caller", ["responses"], indirect=True)
async def test_a_rejection_after_the_opening_event_is_not_billed(caller):
    stream = build_stream({"type": "response.created"}, {"type": "error", "code": "context_length_exceeded"})
    assert (await caller.get_error(stream)).kind == "context_length"


@only_chat
async def test_a_running_count_is_not_the_final_usage(caller):
    event = {"choices": [{"delta": {"content": "a"}}], "usage": {"prompt_tokens": 5, "completion_tokens": 1}}
    reply = await caller.get_reply(build_stream(event))
    assert (reply.finish, reply.usage.estimated) == ("lost", True)


@only_chat
@pytest.mark.parametrize("extra", [{"total_tokens": 107}, {"completion_tokens_details": {"reasoning_tokens": 100}}])
async def test_reasoning_that_is_reported_separately_is_counted(caller, extra):
    usage = {"prompt_tokens": 5, "completion_tokens": 2, **extra}
    stream = build_stream({"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}], "usage": usage})
    assert (await caller.get_reply(stream)).usage.output_tokens == 102
