"""Embedded runs whose owner process exits, is killed or is detached."""

import json

import pytest

import redraft
from redraft.local.server import stop_all_servers
from tests.durability.helpers import build_loop_blocked_in_round_2, list_requested_models
from tests.loops import loop, wait_for_review, wait_until
from tests.processes import Process


@pytest.fixture
def blocked_run(model, server, tmp_path):
    """The command that runs a loop which blocks in round 2, the run's id, and the event that unblocks it."""
    spec, release = build_loop_blocked_in_round_2(model)
    (file := tmp_path / "loop.json").write_text(spec.to_json())
    return ("run", str(file), "--id", run_id := f"held-{tmp_path.name}"), run_id, release


async def test_of_two_attaches_one_takes_over_and_both_get_the_result(blocked_run, model):
    command, run_id, _ = blocked_run
    with Process.command(*command) as owner:
        await model.wait_for_calls("writer", 2)
        owner.kill()

    async with redraft.connect() as one, redraft.connect() as other:
        assert f"`redraft attach {run_id}`" in (await one.get(run_id).status()).waiting_for
        runs = [await client.attach(run_id) for client in (one, other)]
        results = [await run.result() for run in runs]
        history = await one.temporal.get_workflow_handle(run_id).fetch_history()

    assert results[0] == results[1]
    assert (results[0].stop_reason, results[0].text) == ("passed", "Second again")
    assert list_requested_models(model) == ["writer", "judge", "writer", "writer", "judge"]
    # Each client has connections of its own.
    assert len({request.connection for request in model.requests[3:]}) == 1
    started = [event.activity_task_started_event_attributes for event in history.events]
    assert not any(attributes.last_failure.HasField("timeout_failure_info") for attributes in started)


async def test_a_watcher_takes_over_when_the_owner_exits(server, model):
    spec, _ = build_loop_blocked_in_round_2(model)
    async with redraft.connect() as watcher:
        async with redraft.connect() as owner:
            run_id = (await owner.start(spec)).id
            await model.wait_for_calls("writer", 2)
            run = await watcher.attach(run_id)
        events = [event async for event in run.watch()]

    assert [event.text for event in events if event.kind == "draft"] == ["First", "Second again"]
    assert events[-1].result.passed


async def test_a_detached_worker_serves_the_run_and_exits_with_it(blocked_run, embedded, model):
    command, run_id, release = blocked_run
    with Process.command(*command, "--detach", "--json") as starter:
        assert await starter.wait_for_exit() == 0
        assert json.loads(starter.output)["id"] == run_id
    run, queue = embedded.get(run_id), embedded.host.get_task_queue(run_id)

    assert embedded.host.is_served(queue)
    release.set()
    assert (await run.result()).text == "Second"
    await wait_until(lambda: not embedded.host.is_served(queue))


async def test_a_detached_worker_exits_when_the_server_is_stopped(own_server, model):
    async with redraft.connect() as client:
        await wait_for_review(
            run := await client.start(loop(draft="Mine", review={"when": "before_finish"}), detach=True)
        )
        queue = client.host.get_task_queue(run.id)
        assert client.host.is_served(queue)
        stop_all_servers()
        await wait_until(lambda: not client.host.is_served(queue))
