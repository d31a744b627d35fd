"""The Temporal server is killed in mid-call."""

import asyncio
from threading import Event

from temporalio.client import Client, RetryConfig

import redraft
from redraft.local.server import ensure_server
from redraft.records.calls import HEARTBEAT_TIMEOUT
from redraft.temporal.rpc import SearchAttributes
from redraft.testing import Say
from tests.durability.helpers import build_loop_blocked_in_round_2, list_requested_models, run_worker
from tests.loops import loop


async def test_a_killed_embedded_server_is_restarted_by_the_owner_with_nothing_lost(own_server, model):
    spec, release = build_loop_blocked_in_round_2(model)
    async with redraft.connect() as client:
        run = await client.start(spec)
        await model.wait_for_calls("writer", 2)
        await run.pause(id="pause")
        await run.resume(id="resume")
        watching = asyncio.create_task(collect_events(run.watch()))
        await asyncio.sleep(0.2)
        await own_server.kill()
        release.set()
        result, events = await run.result(), await watching

    assert (result.text, result.usage.estimated) == ("Second", False)
    assert list_requested_models(model) == ["writer", "judge", "writer", "judge"]
    assert [event.text for event in events if event.kind == "draft"] == ["First", "Second"]
    assert [(message.id, message.outcome) for message in events[-1].status.messages] == [
        ("pause", "applied"),
        ("resume", "applied"),
    ]


async def test_replies_that_arrive_during_an_outage_are_paid_for_once(own_server, own_client, model):
    model.scripts = {"writer": Say("Hello", hold=(release := Event()))}
    async with run_worker(own_client):
        runs = [await own_client.start(loop()) for _ in range(8)]
        await model.wait_for_calls("writer", len(runs))
        await asyncio.sleep(1)
        await own_server.kill()
        release.set()
        await asyncio.sleep(HEARTBEAT_TIMEOUT.total_seconds() + 2)
        await own_server.ensure()
        results = [await run.result() for run in runs]

    assert {(result.text, result.usage.estimated) for result in results} == {("Hello", False)}
    assert len(model.requests) == len(runs)


async def test_an_outage_is_not_mistaken_for_a_cluster_without_search_attributes(server, own_server):
    attributes = SearchAttributes()
    temporal = await Client.connect((await ensure_server()).address, retry_config=RetryConfig(max_retries=1))
    await own_server.kill()
    assert not await attributes.are_registered(temporal)

    assert await attributes.are_registered(await Client.connect(server.address))


async def collect_events(events):
    return [event async for event in events]
