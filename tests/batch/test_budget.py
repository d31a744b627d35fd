"""One budget for all rows, against what the provider bills."""

import asyncio
from threading import Event

import pytest

from redraft import InputError
from redraft.testing import Say, verdict
from tests.batch.helpers import count_billed_tokens, run_batch
from tests.loops import judge, wait_for_review, wait_until


async def test_each_row_is_one_child_with_the_users_own_loop(client, writer, build_loop, write_rows):
    declared = build_loop(stop={"max_rounds": 3})
    summary, rows = await run_batch(
        client, declared, write_rows("hard1", "hard2", "a"), max_tokens=50_000, concurrency=1
    )
    assert (summary.statuses, writer.items) == ({"passed": 3}, ["hard1", "hard2", "a", "hard1", "hard2"])
    for row in rows:
        transcript = await client.get(row.id).transcript()
        assert (transcript.declared.stop, transcript.state.previous_execution) == (declared.stop, None)
    assert (await client.get_batch(summary.id).status()).passed == 3


@pytest.mark.parametrize("reports_usage", [True, False])
async def test_hidden_tokens_and_parallel_judges_stay_within_the_budget(
    client, writer, model, build_loop, write_rows, reports_usage
):
    writer.build_reply = lambda text: Say(text, hidden_tokens=150, report_usage=reports_usage)
    model.scripts["judge"] = lambda request: Say(verdict(False), hidden_tokens=100, report_usage=reports_usage)
    judges = [judge(f"Is {quality}", name=quality, max_output_tokens=300) for quality in ("warm", "brief")]
    declared = build_loop(*judges, stop={"max_rounds": 50})
    summary, _ = await run_batch(client, declared, write_rows(*"abcdef"), max_tokens=40_000, concurrency=4)
    assert summary.ending == "budget"
    assert count_billed_tokens(model) <= summary.usage.total_tokens <= 40_000
    assert summary.usage.total_tokens >= 0.85 * 40_000


async def test_a_terminated_row_is_charged_its_reservation_and_continues_later(
    client, writer, model, build_loop, write_rows
):
    writer.replies["slow"] = Say("good", hidden_tokens=150, hold=Event())
    arguments = build_loop(), write_rows("slow", "b")
    batch = await client.batch(*arguments, max_tokens=5000, concurrency=1)
    await model.wait_for_calls("writer", 1)
    await client.temporal.get_workflow_handle(next(iter(batch.rows()))[1].id).terminate()
    summary = await batch.result()
    assert summary.statuses == {"passed": 1, "unfinished": 1}
    assert count_billed_tokens(model) <= summary.usage.total_tokens == (await batch.status()).usage.total_tokens < 1000
    writer.replies.clear()
    assert (await run_batch(client, *arguments, max_tokens=5000))[0].statuses == {"passed": 2}


async def test_rows_that_were_removed_from_the_file_still_count(client, writer, model, build_loop, write_rows):
    first, _ = await run_batch(client, build_loop(), write_rows("a", "b"), max_tokens=5000)
    summary, _ = await run_batch(client, build_loop(), write_rows("c"), max_tokens=first.usage.total_tokens + 1)
    assert (summary.ending, len(writer.items)) == ("budget", 2)


async def test_a_review_opens_while_other_rows_work_and_a_note_without_budget_returns_to_it(
    client, writer, model, build_loop, write_rows
):
    writer.replies["slow"] = Say("good", output_tokens=200, hold=(release := Event()))
    batch = await client.batch(
        build_loop(review={"when": "before_finish"}), write_rows("a", "slow"), max_tokens=700, concurrency=1
    )
    result, (first, second) = asyncio.create_task(batch.result()), (client.get(row.id) for _, row in batch.rows())
    await model.wait_for_calls("writer", 2)
    await wait_for_review(first)
    release.set()
    await wait_for_review(second)
    await first.feedback("Shorter. " * 300)

    async def is_out_of_budget():
        return "budget is used up" in ((await first.status()).waiting_for or "")

    await wait_until(is_out_of_budget)
    await first.approve()
    await second.approve()
    assert ((await result).statuses, len(writer.items)) == ({"approved": 2}, 2)


async def test_waiting_rows_and_rows_with_a_slot_outlast_continue_as_new(client, writer, model, build_loop, write_rows):
    writer.replies["slow"] = Say("good", hold=(release := Event()))
    names = ["slow", *(f"hard{number} {'x' * 200_000}" for number in range(14))]
    batch = await client.batch(build_loop(), write_rows(*names), max_tokens=10**8, concurrency=4)

    async def has_continued():
        return (latest := await batch.describe()).run_id != latest.raw_info.first_run_id

    await wait_until(has_continued)
    release.set()
    summary = await batch.result()
    assert (summary.statuses, len(set(writer.items[:15])), len(writer.items)) == ({"passed": 15}, 15, 29)
    assert (await batch.status()).usage.total_tokens == count_billed_tokens(model)


async def test_a_dollar_limit_is_refused_after_calls_whose_cost_is_unknown(
    serving, writer, model, build_loop, write_rows
):
    unpriced, declared = model.endpoints["chat"].model_dump(), build_loop(generator={"model": "own:writer"})
    async with serving(endpoints={"own": unpriced}) as client:
        await run_batch(client, declared, write_rows("a"))
    async with serving(endpoints={"own": unpriced | {"prices": {"writer": {"input": 1, "output": 1}}}}) as client:
        with pytest.raises(InputError, match="no known price"):
            await client.batch(declared, write_rows("a", "b"), max_cost_usd=1)
        summary, _ = await run_batch(client, declared, write_rows("a", "b"), max_cost_usd=1, fresh=True)
    assert (summary.statuses, len(writer.items)) == ({"passed": 2}, 3)


async def test_a_row_that_passes_with_fewer_candidates_does_not_end_the_batch(client, writer, build_loop, write_rows):
    writer.build_reply = lambda text: Say(text, output_tokens=200)
    summary, _ = await run_batch(client, build_loop(strategy={"candidates": 2}), write_rows("a"), max_tokens=450)
    assert (summary.statuses, summary.succeeded) == ({"passed": 1}, True)


async def test_waiting_for_the_budget_does_not_count_towards_a_rows_timeout(
    client, writer, model, build_loop, write_rows
):
    writer.build_reply = lambda text: Say(text, chunks=2, chunk_delay=1.5)
    declared = build_loop(generator={"max_output_tokens": 5000}, stop={"timeout": 8})
    summary, _ = await run_batch(client, declared, write_rows(*"abcdef"), max_tokens=9000, concurrency=6)
    assert summary.statuses == {"passed": 6}
