"""A home that 0.1.0 wrote, with its own server, opens in this release."""

import asyncio
import csv
import json
import os
import signal
import sys
from collections import Counter
from pathlib import Path
from threading import Event

import pytest

import redraft
from redraft.local.server import stop_all_servers
from redraft.temporal.connection import open_connection
from redraft.testing import Fail, Say, verdict
from redraft.worker import create_worker
from tests.loops import wait_for_review, wait_until
from tests.upgrade import released_program

# `attach` is killed after it has terminated the old execution, and before it starts the new one.
INTERRUPTED_MIGRATION = """
import os, signal, sys
from redraft.cli import main
from redraft.history import migration
migration.build_start_options = lambda *args, **kwargs: os.kill(os.getpid(), signal.SIGKILL)
sys.argv[1:] = ["attach", "killed"]
main()
"""


def judge_draft(request):
    return verdict(*["cold" not in request.prompt] * (1 + ("Follows this note" in request.prompt)))


@pytest.fixture
async def released_home(released_tree, model, tmp_path, monkeypatch):
    """What 0.1.0 itself reads from the home, after it was killed with a run and a batch row in mid-call."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REDRAFT_HOME", str(tmp_path / "home"))
    model.scripts = {
        "finished": ["A cold letter", "A warm letter", "Warm and brief"],
        "parked": ["A parked letter"],
        "killed": ["A cold start", Say("Never recorded", hold=Event()), Fail(401)],
        "spare": ["Warm, with the price"],
        "judge": judge_draft,
        "rows": ["a good kettle", "a lamp", Say("Never recorded", hold=Event()), "good"],
    }

    def start_released(command):
        env = os.environ | {"PYTHONPATH": str(released_tree)}
        program = sys.executable, "-P", released_program.__file__, command
        return asyncio.create_subprocess_exec(*program, env=env, stdout=asyncio.subprocess.PIPE)

    writer = await start_released("write")
    try:
        await model.wait_for_calls("killed", 2, timeout=120)
        await model.wait_for_calls("rows", 3)
        writer.kill()
        await writer.wait()
        yield json.loads((await (await start_released("read")).communicate())[0])
    finally:
        if writer.returncode is None:
            writer.kill()
        await asyncio.to_thread(stop_all_servers)


def assert_same_values(old, new):
    """New keys are allowed, and so is new wording for why a run waits."""
    if not isinstance(old, dict):
        assert new == old
        return
    for key in old.keys() - {"waiting_for"}:
        if isinstance(old[key], list) and len(old[key]) == len(new[key]):
            for old_item, new_item in zip(old[key], new[key], strict=True):
                assert_same_values(old_item, new_item)
        else:
            assert_same_values(old[key], new[key])


async def test_everything_reads_the_same_and_each_open_run_finishes(released_home, model):
    earlier_calls = len(model.requests)
    async with redraft.connect() as client:
        assert_same_values(released_home, await released_program.read_home(client))

        interrupted = await asyncio.create_subprocess_exec(sys.executable, "-c", INTERRUPTED_MIGRATION)
        assert await interrupted.wait() == -signal.SIGKILL
        assert (await client.temporal.get_workflow_handle("killed").describe()).status.name == "TERMINATED"
        assert (await client.get("killed").status()).state == "working"

        result = await (await client.attach("killed")).result()
        assert (result.text, result.stop_reason, result.unapplied_messages) == ("Warm, with the price", "passed", [])
        assert "Mention the price" in model.calls("spare")[0].prompt
        assert await client.get("killed").draft(1) == "A cold start"
        assert result.usage.output_tokens > 8192  # The call that was killed counts at its reserved maximum.

        parked = await client.attach("parked")
        deadline = (await wait_for_review(parked)).model_dump(mode="json")["review_deadline"]
        assert deadline == released_home["runs"]["parked"]["status"]["review_deadline"]
        assert (await parked.approve()).outcome == "applied"
        assert (await parked.result()).text == "A parked letter"

        assert (await (await client.fork("finished")).result()).text == "A warm letter"

        summary = await (await client.batch(released_program.BATCH_LOOP, **released_program.BATCH_OPTIONS)).result()
        assert (summary.ending, summary.statuses) == ("finished", {"passed": 4})
        with Path("out.csv").open() as output:
            assert [row["draft"] for row in csv.DictReader(output)] == ["a good kettle", "good", "good", "good"]

    new_calls = Counter(request.model for request in model.requests[earlier_calls:])
    assert new_calls == {"killed": 1, "spare": 1, "judge": 1, "rows": 3}


async def test_a_new_worker_migrates_the_open_runs_of_its_task_queue(released_home, model):
    temporal = (await open_connection()).temporal
    client = redraft.Client(temporal)
    before = await temporal.get_workflow_handle("killed").describe()
    async with create_worker(temporal, redraft.RedraftPlugin(redraft.Config()), before.task_queue):
        result = await client.get("killed").result()
    assert (result.text, result.stop_reason) == ("Warm, with the price", "passed")

    parked_execution = (await temporal.get_workflow_handle("parked").describe()).run_id
    assert (await client.get("parked").approve()).outcome == "queued"
    assert (await temporal.get_workflow_handle("parked").describe()).run_id != parked_execution
    async with create_worker(
        temporal,
        redraft.RedraftPlugin(redraft.Config()),
        (await temporal.get_workflow_handle("parked").describe()).task_queue,
    ):
        await wait_until(lambda: is_approved(client.get("parked")))


async def is_approved(run):
    return (await run.status()).stop_reason == "approved"
