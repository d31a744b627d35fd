"""An endpoint's limits, as real batches and runs meet them."""

import asyncio
import time
from threading import Event

import pytest
from temporalio.service import RPCError

from redraft.testing import Fail, Say


@pytest.fixture
def serve_limited(serving, model):
    return lambda **limits: serving(endpoints={"limited": model.endpoints["chat"].model_dump() | limits})


@pytest.fixture
def declared(build_loop):
    return build_loop(generator={"model": "limited:writer"})


async def wait_for_open_calls(client, run_ids):
    """Waits until the worker holds a model call of each run, at the rate limiter or past it."""
    async with asyncio.timeout(60):
        for run_id in run_ids:
            while not await _has_heartbeat(client, run_id):
                await asyncio.sleep(0.05)


async def _has_heartbeat(client, run_id):
    try:
        described = await client.temporal.get_workflow_handle(run_id).describe()
    except RPCError:
        return False
    return any(pending.HasField("last_heartbeat_time") for pending in described.raw_description.pending_activities)


async def test_concurrency_is_capped_and_a_single_run_goes_ahead_of_a_batch(
    serve_limited, writer, model, declared, write_rows
):
    first, rest = Event(), Event()
    writer.build_reply = lambda text: Say(text, hold=first if len(writer.items) == 1 else rest)
    async with serve_limited(max_concurrency=2) as client:
        batch = await client.batch(declared, write_rows(*"abcdef"))
        await wait_for_open_calls(client, [row.id for _, row in batch.rows()])
        single = await client.start(declared.model_copy(update={"inputs": {"item": "single"}}))
        await wait_for_open_calls(client, [single.id])
        assert len(await model.wait_for_calls("writer", 2)) == 2
        first.set()
        await model.wait_for_calls("writer", 3)
        rest.set()
        assert (await batch.result()).succeeded
        assert (await single.result()).passed
    assert writer.items[2] == "single"


async def test_requests_are_spread_over_the_minute(serve_limited, writer, model, declared, write_rows):
    async with serve_limited(requests_per_minute=150) as client:
        started = time.monotonic()
        assert (await (await client.batch(declared, write_rows(*"abcde"))).result()).succeeded
    assert all(request.received_at - started >= 0.4 * n for n, request in enumerate(model.requests))


async def test_a_429_holds_back_every_row(serve_limited, writer, model, declared, write_rows):
    model.scripts["writer"] = [Fail(429, code="rate_limit_exceeded", retry_after=1.5), writer]
    async with serve_limited(max_concurrency=1) as client:
        assert (await (await client.batch(declared, write_rows(*"abc"))).result()).succeeded
    refused, *others = model.requests
    assert len(others) == 3
    assert all(request.received_at - refused.received_at >= 1.5 for request in others)
