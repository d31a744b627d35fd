"""Batches that 0.1.0 left open, with rows in review, or closed with their budget used up."""

import asyncio
import os
import signal
import sys
from pathlib import Path

import pytest

import redraft
from redraft.local.server import stop_all_servers
from redraft.temporal.connection import open_connection
from redraft.testing import Say
from redraft.worker import create_worker
from tests.batch.helpers import count_billed_tokens, read_csv, run_batch
from tests.loops import wait_for_review, wait_until

LOOP = {
    "task": "Describe {item}.",
    "generator": {"model": "openai:rows", "max_output_tokens": 100},
    "evaluators": [{"type": "contains", "all": ["good"]}],
    "stop": {"max_rounds": 2},
}
REVIEWED_LOOP = LOOP | {"review": {"when": "if_failed", "timeout": "30d"}}
PROGRAM = """
import asyncio, redraft
async def main():
    async with redraft.connect() as client:
        await (await client.batch({loop}, "rows.csv", out="out.csv", max_tokens={budget}, concurrency=1)).result()
asyncio.run(main())
"""
KILL_AFTER_FIRST_ROW = """
import os, signal
from redraft.history import migration
migration.build_start_options = lambda *args, **kwargs: os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
async def start_released(released_tree, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REDRAFT_HOME", str(tmp_path / "home"))
    Path("rows.csv").write_text("item,phone\nkettle,+44 20 7946 0000\nlamp,-\nchair,\n")
    model.scripts["rows"] = lambda request: Say("good" if "kettle" in request.prompt else "poor", output_tokens=90)
    processes = []

    async def start(loop, budget):
        command = sys.executable, "-P", "-c", PROGRAM.format(loop=loop, budget=budget)
        processes.append(
            await asyncio.create_subprocess_exec(*command, env=os.environ | {"PYTHONPATH": str(released_tree)})
        )
        return processes[-1]

    yield start
    for process in processes:
        if process.returncode is None:
            process.kill()
    await asyncio.to_thread(stop_all_servers)


@pytest.fixture
async def review_ids(start_released):
    """The two rows that wait for a review in a batch of 0.1.0, whose process is then killed."""
    process, out = await start_released(REVIEWED_LOOP, 100_000), Path("out.csv")
    await wait_until(lambda: out.exists() and [row["status"] for row in read_csv(out)].count("review") == 2, 120)
    row_ids = [row["run_id"] for row in read_csv(out)[1:]]
    async with redraft.connect() as client:
        for row_id in row_ids:
            await wait_for_review(client.get(row_id))
    process.kill()
    await process.wait()
    return row_ids


async def test_a_closed_batch_continues_with_its_spending_counted(start_released, model):
    await (await start_released(LOOP, 700)).wait()
    earlier_calls = len(model.requests)
    assert "unfinished" in Path("out.csv").read_text()
    async with redraft.connect() as client:
        [listed] = await client.list()
        assert (listed.stop_reason, (await client.get_batch(listed.id).status()).ending) == ("budget", "budget")
        summary, _ = await run_batch(client, LOOP, "rows.csv", out="out.csv", max_tokens=count_billed_tokens(model))
        assert (summary.id, summary.ending, len(model.requests)) == (listed.id, "budget", earlier_calls)
        summary, _ = await run_batch(client, LOOP, "rows.csv", out="out.csv", max_tokens=100_000)
        assert (summary.statuses, summary.usage.total_tokens) == (
            {"passed": 1, "failed": 2},
            count_billed_tokens(model),
        )
        assert sum("kettle" in request.prompt for request in model.requests) == 1
        await client.delete(listed.id)


async def test_the_same_command_keeps_reviews_waiting_after_an_interrupted_migration(review_ids, model):
    async with redraft.connect() as client:
        first, second = map(client.get, review_ids)
        deadline = (await first.status()).review_deadline
        program = KILL_AFTER_FIRST_ROW + PROGRAM.format(loop=REVIEWED_LOOP, budget=100_000)
        assert await (await asyncio.create_subprocess_exec(sys.executable, "-c", program)).wait() == -signal.SIGKILL
        batch = await client.batch(REVIEWED_LOOP, "rows.csv", out="out.csv", max_tokens=100_000, concurrency=1)
        assert ((await wait_for_review(first)).review_deadline, len(model.requests)) == (deadline, 5)
        await first.approve()
        await second.feedback("Mention a kettle.")
        summary = await batch.result()
        assert (summary.statuses, summary.reused, len(model.requests)) == ({"passed": 2, "approved": 1}, 3, 6)
        assert (await batch.status()).usage.total_tokens == count_billed_tokens(model)


async def test_a_new_worker_continues_the_batch_without_its_files(review_ids, model):
    temporal = (await open_connection()).temporal
    client, batch_id = redraft.Client(temporal), review_ids[0].partition("/")[0]
    await temporal.get_workflow_handle(review_ids[0]).signal("approve")
    before = await client.get_batch(batch_id).describe()
    async with create_worker(temporal, redraft.RedraftPlugin(redraft.Config()), before.task_queue):
        assert (await client.get(review_ids[0]).result()).stop_reason == "approved"
        joined = await client.batch(REVIEWED_LOOP, "rows.csv", out="out.csv", max_tokens=100_000, concurrency=1)
        assert joined.id == batch_id
        await client.get(review_ids[1]).reject()

        async def get_final_status():
            return (status := await client.get_batch(batch_id).status()).ending == "finished" and status

        status = await wait_until(get_final_status)
    assert (status.passed, status.usage.total_tokens, len(model.requests)) == (1, count_billed_tokens(model), 5)
