from contextlib import aclosing

import pytest

from redraft.errors import InputError, UnavailableError
from redraft.local.ollama import models as local
from redraft.providers import Models, ProviderError
from redraft.records.chat import Request, Turn
from redraft.testing import Say
from tests.loops import loop, run_to_end

CONTEXT_TOKENS = 1000
SENTENCE = "The keeper climbed the stairs to light the old lamp. "


@pytest.fixture
async def complete(server, monkeypatch):
    async def serve_model(repo):
        return local.LocalModel(f"{server.url}/v1", "served", CONTEXT_TOKENS)

    async def complete(text, say):
        server.scripts["served"] = say
        return await models.complete("local:a/b", Request(turns=[Turn(role="user", text=text)], max_output_tokens=8192))

    monkeypatch.setattr("redraft.providers.models.serve_model", serve_model)
    models = Models({})
    yield complete
    await models.aclose()


async def test_the_output_limit_is_lowered_to_what_fits(complete, server):
    reply = await complete("x" * 2000, "ok")
    assert (reply.model, reply.usage.cost_usd) == ("local:a/b", 0)
    assert 400 < server.requests[0].body["max_tokens"] <= 500


async def test_a_prompt_that_is_too_long_for_a_local_model_is_not_sent(complete, server):
    with pytest.raises(ProviderError, match="1,000 tokens") as caught:
        await complete("x" * 4000, "unused")
    assert (caught.value.kind, server.requests) == ("context_length", [])


async def test_a_dense_prompt_that_fills_a_local_context_is_counted_and_then_rejected(complete, server):
    reply = await complete("dense", Say("ok", input_tokens=CONTEXT_TOKENS))
    assert (reply.finish, reply.usage.input_tokens) == ("lost", CONTEXT_TOKENS)
    with pytest.raises(ProviderError, match="1,000 tokens"):
        await complete("dense", "unused")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("text", "input_tokens"),
    [(SENTENCE * 2300, 4096), (SENTENCE * 600, 2050), ("x" * 120_000, 4096), ("灯台の光" * 10_000, 4096)],
    ids=["prose", "half of the context", "one word", "Japanese"],
)
async def test_a_truncated_prompt_is_counted_and_then_rejected(caller, text, input_tokens):
    reply = await caller.get_reply(Say("ok", input_tokens=input_tokens), text=text)
    assert (reply.finish, reply.text, reply.usage.input_tokens, reply.usage.estimated) == (
        "lost",
        "",
        input_tokens,
        False,
    )
    error = await caller.get_error("unused", text=text)
    assert (error.kind, len(caller.server.requests)) == ("context_length", 1)
    assert f"{input_tokens:,} tokens" in str(error)
    assert (await caller.get_reply("ok")).text == "ok"


@pytest.mark.parametrize(
    ("text", "say"),
    [
        (SENTENCE * 2300, Say("ok", input_tokens=23_000)),
        (SENTENCE * 2300, Say("ok", input_tokens=26_000, cached_tokens=25_000)),
        (SENTENCE * 60, Say("ok", input_tokens=300)),
        (" " * 100_000 + "-" * 20_000, Say("ok", input_tokens=1500)),
        ("1 2 " * 10_000, Say("ok")),
    ],
    ids=["efficient tokenizer", "cached", "short", "padding", "estimated by length"],
)
async def test_a_possible_count_is_not_truncation(caller, text, say):
    assert (await caller.get_reply(say, text=text)).finish == "complete"


async def test_a_server_may_omit_a_prefix_that_it_has_cached(caller):
    turns = [Turn(role="user", text=SENTENCE * 2300, stable_chars=110_000)]
    caller.script("first", Say("second", input_tokens=2000))
    assert [(await caller.complete(turns=turns)).text for _ in range(2)] == ["first", "second"]


@pytest.mark.parametrize(("input_tokens", "expected"), [(4096, "lost"), (4100, "complete")])
async def test_ollama_reporting_exactly_a_context_length_is_truncation(server, monkeypatch, input_tokens, expected):
    monkeypatch.setenv("OLLAMA_HOST", server.url)
    server.scripts["writer"] = Say("ok", input_tokens=input_tokens)
    request = Request(turns=[Turn(role="user", text=SENTENCE * 380)], max_output_tokens=99)
    async with aclosing(Models({})) as models:
        assert (await models.complete("ollama:writer", request)).finish == expected


async def test_a_reply_that_pushed_the_prompt_out_is_not_complete(complete):
    assert (await complete("dense", Say("ok", input_tokens=900, output_tokens=200))).finish == "length"


@pytest.mark.parametrize(("error", "kind"), [(InputError, "bad_request"), (UnavailableError, "outage")])
async def test_a_model_that_cannot_be_served_is_classified(complete, monkeypatch, error, kind):
    async def serve_model(repo):
        raise error("The reason.")

    monkeypatch.setattr("redraft.providers.models.serve_model", serve_model)
    with pytest.raises(ProviderError, match="The reason") as caught:
        await complete("Hi", "unused")
    assert caught.value.kind == kind


async def test_a_run_with_a_truncated_prompt_ends_with_an_error_and_counts_the_call(serving, model):
    model.scripts = {"writer": Say("Hello", input_tokens=4096)}
    async with serving() as client:
        result = await run_to_end(client, loop(task=SENTENCE * 2300, generator={"model": "chat:writer"}))

    assert (result.stop_reason, result.passed, len(model.requests)) == ("error", False, 1)
    assert all(text in result.model_dump_json() for text in ("context length", "4,096", "OLLAMA_CONTEXT_LENGTH"))
    assert result.usage.total_tokens == model.get_bill().total_tokens
