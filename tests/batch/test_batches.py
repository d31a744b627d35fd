"""Batches on the real server, through the SDK."""

import asyncio
import uuid
from threading import Event

import pytest
import temporalio.client

import redraft
from redraft.client.run_list import RunFilter
from redraft.local.home import get_home_directory
from redraft.testing import Fail, Say, verdict
from redraft.text import compute_digest
from redraft.worker import create_worker
from tests.batch.helpers import count_billed_tokens, read_csv, run_batch
from tests.loops import judge, wait_for_review, wait_until


async def test_one_bad_row_fails_alone_and_the_summary_shows_what_refining_gained(
    client, writer, model, build_loop, write_rows, tmp_path
):
    writer.replies["bad"] = Fail(400, message="Too rude.")
    rows, out = write_rows("a", "hard", "bad", "never", "a"), tmp_path / "out.csv"
    summary, _ = await run_batch(client, build_loop(stop={"max_rounds": 2}), rows, out=out)
    written = read_csv(out)
    assert [(row["item"], row["status"], row["rounds"]) for row in written] == [
        ("a", "passed", "1"), ("hard", "passed", "2"), ("bad", "error", "0"), ("never", "failed", "2"),
        ("a", "passed", "1"),
    ]  # fmt: skip
    assert written[1]["draft"] == "good hard 2"
    assert "Too rude." in written[2]["problem"]
    assert (summary.ending, summary.overall.rows, summary.overall.first, summary.overall.final) == ("finished", 4, 2, 3)
    assert summary.usage.total_tokens == count_billed_tokens(model)
    assert 0 < summary.refining_usage.total_tokens < summary.usage.total_tokens
    assert (await client.get(written[1]["run_id"]).draft(1)) == "poor hard 1"


async def test_criteria_are_counted_as_they_were_declared(client, writer, model, build_loop, write_rows):
    model.scripts["judge"] = lambda request: verdict("poor hard" not in request.prompt)
    summary, _ = await run_batch(client, build_loop(judge("Names {item}")), write_rows("a", "hard"))
    assert [(gain.name, gain.first, gain.final) for gain in summary.criteria] == [
        ("judge", 1, 2), ("judge: Names {item}", 1, 2)
    ]  # fmt: skip


async def test_a_sample_a_rerun_and_an_edited_file_pay_only_for_new_rows(client, writer, build_loop, write_rows):
    rows = write_rows(*"abcdef")
    sample, _ = await run_batch(client, build_loop(), rows, sample=2)
    assert (len(writer.items), sample.projected_rows) == (2, 6)
    whole, _ = await run_batch(client, build_loop(), rows)
    assert sample.projected_usage.total_tokens == whole.usage.total_tokens
    assert sorted(writer.items) == list("abcdef")
    _, results = await run_batch(client, build_loop(), write_rows("f", "new", "a"))
    assert writer.items[6:] == ["new"]
    assert [row.text for row in results] == ["good f 1", "good new 1", "good a 1"]


async def test_failed_rows_are_tried_again_only_when_asked(client, writer, build_loop, write_rows):
    writer.replies["bad"] = Fail(400)
    arguments = build_loop(stop={"max_rounds": 1}), write_rows("a", "bad", "hard")
    await run_batch(client, *arguments)
    writer.replies.clear()
    summary, _ = await run_batch(client, *arguments)
    assert (summary.statuses, len(writer.items)) == ({"passed": 1, "error": 1, "failed": 1}, 3)
    summary, _ = await run_batch(client, *arguments, retry_failed=True, max_tokens=100_000)
    assert (summary.statuses, sorted(writer.items[3:])) == ({"passed": 3}, ["bad", "hard"])


async def test_the_same_error_row_after_row_halts_and_a_rerun_continues(client, writer, build_loop, write_rows):
    names = [f"r{n}" for n in range(12)]
    writer.replies = {name: Fail(401, message=f"Bad key (request {name}).") for name in names[2:]}
    summary, _ = await run_batch(client, build_loop(), write_rows(*names), concurrency=1)
    assert (summary.ending, summary.statuses) == ("halted", {"passed": 2, "error": 5, "pending": 5})
    assert "401" in summary.error
    # Rows that are at fault themselves do not halt it a second time.
    writer.replies = {name: Fail(400) for name in names[2:7]}
    summary, _ = await run_batch(client, build_loop(), write_rows(*names), concurrency=1)
    assert (summary.ending, summary.statuses) == ("finished", {"passed": 7, "error": 5})
    assert writer.items[7:] == names[2:]


async def test_a_loop_that_the_worker_cannot_serve_halts_before_any_row(client, writer, build_loop, write_rows):
    summary, _ = await run_batch(client, build_loop(), write_rows("a"), max_cost_usd=1)
    assert (summary.ending, writer.items) == ("halted", [])
    assert "no known price" in summary.error


@pytest.mark.parametrize("unit", ["max_tokens", "max_cost_usd"])
async def test_a_budget_buys_all_first_drafts_then_is_used_up_and_not_overshot(
    serving, writer, model, build_loop, write_rows, unit
):
    writer.build_reply = lambda text: Say(text, output_tokens=190)
    names, scale = [f"never{n}" for n in range(8)], 1 if unit == "max_tokens" else 1e-6
    priced = model.endpoints["chat"].model_dump() | {"prices": {"writer": {"input": 1, "output": 1}}}
    arguments = build_loop(generator={"model": "priced:writer"}), write_rows(*names)
    async with serving(endpoints={"priced": priced}) as client:
        summary, _ = await run_batch(client, *arguments, concurrency=4, **{unit: 6000 * scale})
        billed = count_billed_tokens(model)
        assert summary.ending == "budget"
        assert sorted(writer.items[:8]) == names
        assert 5100 <= billed == summary.usage.total_tokens <= 6000
        await run_batch(client, *arguments, concurrency=4, **{unit: 6000 * scale})
        assert count_billed_tokens(model) <= 6000
        summary, results = await run_batch(client, *arguments, concurrency=4, **{unit: 100_000 * scale})
    assert (summary.ending, summary.statuses, {row.rounds for row in results}) == ("finished", {"failed": 8}, {4})


async def test_a_row_that_outgrows_its_quota_gets_more_but_keeps_its_own_limit(client, writer, build_loop, write_rows):
    writer.build_reply = lambda text: Say(text, output_tokens=1000)
    declared = build_loop(generator={"max_output_tokens": 1000}, stop={"max_rounds": 20, "max_tokens": 8000})
    summary, results = await run_batch(client, declared, write_rows("never1", "never2"), max_tokens=30_000)
    assert (summary.ending, summary.statuses) == ("finished", {"failed": 2})
    assert all(row.stop_reason == "budget" and 6000 < row.usage.total_tokens <= 8000 for row in results)


async def test_pause_and_cancel_reach_the_rows_and_the_output_is_usable_meanwhile(
    client, writer, model, build_loop, write_rows, tmp_path
):
    writer.replies["slow"], out = Say("poor", hold=(release := Event())), tmp_path / "out.csv"
    arguments = build_loop(), write_rows("a", "slow", "c")
    batch = await client.batch(*arguments, out=out, concurrency=1)
    ending = asyncio.create_task(batch.result())
    await model.wait_for_calls("writer", 2)
    slow = client.get([row.id for _, row in batch.rows()][1])

    async def has_a_row():
        return out.exists() and [row["status"] for row in read_csv(out)] == ["passed", "pending", "pending"]

    async def was_signalled():
        return any(
            event.HasField("workflow_execution_signaled_event_attributes")
            for event in (await client.temporal.get_workflow_handle(slow.id).fetch_history()).events
        )

    async def is_paused():
        return (await slow.status()).state == "paused"

    await wait_until(has_a_row)
    assert await client.get_batch(batch.id).pause()
    await wait_until(was_signalled)
    release.set()
    await wait_until(is_paused)
    assert "paused" in (await batch.status()).waiting_for
    with pytest.raises(redraft.RunConflictError, match="redraft cancel"):
        await client.batch(*arguments, max_tokens=5)
    await batch.cancel()
    assert ((await ending).ending, writer.items) == ("cancelled", ["a", "slow"])
    assert [(row["status"], row["draft"]) for row in read_csv(out)][1:] == [("unfinished", "poor"), ("pending", "")]
    assert not await batch.resume()
    writer.replies.clear()
    summary, results = await run_batch(client, *arguments)
    assert (summary.statuses, results[1].rounds, len(writer.items)) == ({"passed": 3}, 2, 4)


async def test_reviews_hold_no_slot_and_are_the_only_rows_in_lists(serving, writer, build_loop, write_rows):
    finalized = []

    def publish(context):
        finalized.append(context.draft)
        return "published"

    declared = build_loop(stop={"max_rounds": 2}, review={"when": "if_failed"}, finalize={"function": "publish"})
    async with serving(functions=[publish]) as client:
        batch = await client.batch(declared, write_rows("never1", "never2", "hard"), concurrency=1, max_tokens=50_000)
        ending, ids = asyncio.create_task(batch.result()), [row.id for _, row in batch.rows()]

        async def are_reviews_listed():
            runs = {run.id for run in await client.list(limit=1000) if run.id.startswith(batch.id)}
            return runs == {batch.id, *ids[:2]}

        await wait_until(are_reviews_listed)
        assert {run.id for run in (await client.list_page(RunFilter(id_prefix=f"{batch.id}/"))).runs} == set(ids)
        first, second = client.get(ids[0]), client.get(ids[1])
        await first.approve()
        await second.feedback("Shorter.")
        await wait_for_review(second, 4)
        await second.reject("Off brand.")
        summary = await ending
    assert [(row.status, row.finalized) for _, row in batch.rows()] == [
        ("approved", "published"), ("rejected", "published"), ("passed", "published")
    ]  # fmt: skip
    assert len(finalized) == 3
    assert ([row.problem for _, row in batch.rows()][1], summary.statuses["rejected"]) == ("Off brand.", 1)
    assert (await batch.status()).usage.total_tokens == summary.usage.total_tokens


async def test_cancelling_ends_the_reviews_too(client, writer, build_loop, write_rows):
    batch = await client.batch(
        build_loop(review={"when": "every_round"}), write_rows("never1", "never2"), concurrency=1
    )

    async def is_collecting():
        return (await batch.status()).stage == "collect"

    await wait_until(is_collecting)
    await batch.cancel()
    assert (await batch.result()).ending == "cancelled"
    assert [(await client.get(row.id).result()).stop_reason for _, row in batch.rows()] == ["cancelled"] * 2
    assert len(writer.items) == 2


async def test_large_rows_need_no_external_storage_and_history_stays_bounded(
    server, writer, model, build_loop, write_rows
):
    temporal = await temporalio.client.Client.connect(server.address)
    client = redraft.Client(temporal, task_queue="batch-without-storage")
    rows = write_rows(*(f"r{n} {'x' * 300_000}" for n in range(16)), f"huge {'x' * 600_000}")
    async with create_worker(temporal, redraft.RedraftPlugin(redraft.Config()), "batch-without-storage"):
        summary, results = await run_batch(client, build_loop(), rows)
    assert (summary.statuses, len(writer.items)) == ({"passed": 16, "error": 1}, 16)
    assert "the limit is 500,000" in results[-1].problem
    latest = await client.get_batch(summary.id).describe()
    assert latest.run_id != latest.raw_info.first_run_id


@pytest.mark.parametrize(("how", "ending"), [("terminate", "halted"), ("cancel", "cancelled")])
async def test_a_batch_that_is_ended_in_temporal_forgets_no_spending(
    client, writer, model, build_loop, write_rows, how, ending
):
    writer.replies["slow"] = Say("good", hold=(release := Event()))
    arguments = build_loop(), write_rows("a", "slow", "c")
    batch = await client.batch(*arguments, concurrency=1)
    await model.wait_for_calls("writer", 2)
    await getattr(client.temporal.get_workflow_handle(batch.id), how)()
    assert (await batch.result()).ending == ending
    release.set()
    summary, _ = await run_batch(client, *arguments)
    assert (summary.statuses, writer.items.count("a")) == ({"passed": 3}, 1)
    assert (await batch.status()).usage.total_tokens == summary.usage.total_tokens


async def test_an_id_belongs_to_one_loop(client, writer, build_loop, write_rows):
    await run_batch(client, build_loop(), write_rows("a"), id="spring")
    with pytest.raises(redraft.RunConflictError, match="another loop"):
        await client.batch(build_loop(task="Sell <{item}>."), write_rows("a"), id="spring")


async def test_a_batch_is_listed_once_and_deleted_with_its_rows_pages_and_payloads(
    client, writer, build_loop, write_rows
):
    batch_id = f"""{uuid.uuid4()} it's "x" \\"""
    writer.replies["long"] = Say("good " * 60_000, output_tokens=10)
    await run_batch(client, build_loop(), write_rows("dropped", "long"), id=batch_id)
    _, (row, _) = await run_batch(client, build_loop(), write_rows("long", "hard"), id=batch_id)
    await run_batch(client, build_loop(), write_rows("a"), id=f"{batch_id}/kept")
    assert list((payloads := get_home_directory() / "payloads" / compute_digest(row.id)).iterdir())

    async def is_listed_once():
        listed = [
            listed_run for listed_run in await client.list(state="finished", limit=1000) if listed_run.id == batch_id
        ]
        return [(listed_run.rows, listed_run.passed, listed_run.interrupted) for listed_run in listed] == [
            (2, True, False)
        ]

    await wait_until(is_listed_once)
    await client.delete(batch_id)

    remaining_ids = [
        listed_run.id
        async for listed_run in client.temporal.list_workflows(f"WorkflowId STARTS_WITH '{batch_id[:36]}'")
    ]
    assert [listed_run.startswith(f"{batch_id}/kept") for listed_run in remaining_ids] == [True] * 3
    assert not payloads.exists()


async def test_a_batch_that_has_not_ended_is_not_deleted(unserved, build_loop, write_rows):
    batch = await unserved.batch(build_loop(), write_rows("a"))
    with pytest.raises(redraft.InputError, match=f"redraft cancel {batch.id}"):
        await unserved.delete(batch.id)
