"""A budget holds against the provider's own bill, and most of it can be spent."""

import asyncio
from threading import Event

import pytest

from redraft.testing import Say
from tests.durability.helpers import run_worker
from tests.loops import contains, judge, loop, run_to_end

PROTOCOLS = ["responses", "chat", "anthropic"]
NO_SYNERGY = {"type": "excludes", "any": ["synergy"]}
MAX_FIVE_WORDS = {"type": "length", "max_words": 5}
DOCUMENT = "The committee reviewed the quarterly figures and agreed on a plan for next year. " * 1235


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "reply",
    [
        Say("We love synergy " + "and more " * 30, hidden_tokens=3000, chunks=8, chunk_delay=0.06),
        Say("synergy", hidden_tokens=3000, report_usage=False),
        Say("", hidden_tokens=3000, breaks="error"),
        Say("synergy and", hidden_tokens=3000, breaks="drop"),
    ],
    ids=["could be cut", "no usage report", "overload while thinking", "broken stream"],
)
async def test_hidden_reasoning_is_never_billed_past_the_budget(client, model, protocol, reply):
    model.scripts = {"writer": reply}
    stop = {"max_tokens": 8000, "max_rounds": 10}
    result = await run_to_end(
        client, loop(NO_SYNERGY, MAX_FIVE_WORDS, generator={"model": f"{protocol}:writer"}, stop=stop)
    )

    assert result.stop_reason == "budget"
    assert 3000 < model.get_bill().total_tokens <= result.usage.total_tokens <= 8000


async def test_a_stream_of_a_model_with_hidden_reasoning_is_not_cut(client, model):
    model.scripts = {"gpt-6.2-sol": [Say("We love synergy " + "and more " * 30, chunks=8, chunk_delay=0.06), "Plain"]}
    result = await run_to_end(client, loop(NO_SYNERGY, MAX_FIVE_WORDS, generator={"model": "responses:gpt-6.2-sol"}))

    assert (result.rounds[0].broken_off, result.usage.estimated) == (None, False)


async def test_calls_that_are_killed_late_count_at_their_reserved_maximum(unserved, model):
    model.scripts = {"writer": Say("word " * 1900, chunks=20, hold=Event(), hold_after=19)}
    run = await unserved.start(loop(generator={"max_output_tokens": 2500}, stop={"max_tokens": 6000}))
    for call_count in 1, 2:
        async with run_worker(unserved):
            await model.wait_for_calls("writer", call_count)
    model.scripts = {"writer": "word " * 1900}
    async with run_worker(unserved):
        result = await run.result()

    assert result.stop_reason == "budget"
    assert 4000 < model.get_bill().total_tokens <= result.usage.total_tokens <= 6000


async def test_a_cancelled_call_counts_at_its_reserved_maximum(client, model):
    slow = Say("no", hidden_tokens=2000, hold=Event(), chunks=2, hold_after=1)
    model.scripts = {"writer": [slow]}
    stop, generator = {"max_tokens": 3000}, {"max_output_tokens": 2500}
    run = await client.start(loop(contains("yes"), draft="no", generator=generator, stop=stop))
    await model.wait_for_calls("writer")
    await run.cancel()

    assert model.get_bill().total_tokens <= (await run.result()).usage.total_tokens <= 3000


async def test_a_reply_that_is_too_large_to_store_is_counted(client, model):
    model.scripts = {"writer": Say("x" * 2_100_000, output_tokens=5000)}
    result = await run_to_end(client, loop(stop={"max_tokens": 6000}))

    assert (result.stop_reason, result.usage.output_tokens, len(model.requests)) == ("error", 5000, 1)


@pytest.mark.parametrize("name", ["responses:gpt-6.2-sol", "chat:gpt-6.2-sol", "anthropic:claude-sonnet-5-6"])
async def test_a_large_input_runs_on_a_budget_that_covers_its_call(client, model, name):
    model.scripts = {name.partition(":")[2]: Say("A summary", output_tokens=400)}
    declared = loop(task=f"Summarize: {DOCUMENT}", generator={"model": name}, stop={"max_cost_usd": 0.20})
    result = await run_to_end(client, declared)

    assert (result.text, result.stop_reason) == ("A summary", "passed")
    assert 0.04 < result.usage.cost_usd < 0.20


@pytest.mark.parametrize("name", ["responses:gpt-6.2-sol", "chat:gpt-6.2-sol", "anthropic:claude-sonnet-5-6"])
@pytest.mark.parametrize("limit", [{"max_tokens": 200_000}, {"max_cost_usd": 0.50}], ids=["tokens", "dollars"])
async def test_most_of_a_budget_can_be_spent_on_a_large_input(client, model, name, limit):
    model.scripts = {name.partition(":")[2]: lambda request: Say(f"Summary {request.number}", output_tokens=400)}
    stop = limit | {"max_rounds": 50}
    result = await run_to_end(client, loop(contains("yes"), task=DOCUMENT, generator={"model": name}, stop=stop))
    bill = model.get_bill()

    assert result.stop_reason == "budget"
    assert 0.85 <= (bill.total_tokens / 200_000 if "max_tokens" in limit else bill.cost_usd / 0.50) <= 1


@pytest.mark.parametrize("stop_by", ["cancel", "timeout"])
async def test_finished_candidates_are_kept_when_a_slow_one_is_interrupted(client, model, stop_by):
    model.scripts = {"writer": ["no", "yes", Say(hold=Event())]}
    stop = {"timeout": 5} if stop_by == "timeout" else {}
    run = await client.start(loop(contains("yes"), judge(), strategy={"candidates": 3}, stop=stop))
    if stop_by == "cancel":
        await model.wait_for_calls("writer", 3)
        handle = client.temporal.get_workflow_handle(run.id)
        while len((await handle.describe()).raw_description.pending_activities) > 1:
            await asyncio.sleep(0.05)
        await run.pause()
        await run.cancel()
    result = await run.result()

    assert (result.text, result.passed) == ("yes", False)
    assert result.stop_reason == {"cancel": "cancelled", "timeout": "timeout"}[stop_by]
