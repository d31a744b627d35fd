import asyncio
import threading
import time
from itertools import pairwise

import pytest

from redraft.providers import transport
from redraft.testing import Fail, Say
from tests.providers.helpers import only_chat


async def wait_for_disconnect(request):
    async with asyncio.timeout(10):
        while not request.disconnected:
            await asyncio.sleep(0.01)
    return request.disconnected


async def test_a_cut_closes_the_connection_and_keeps_the_partial_answer(caller):
    seen = []
    say = Say("<think>" + "hm " * 10 + "</think>" + "word " * 700, chunks=700, chunk_delay=0.02)
    reply = await caller.get_reply(say, should_cut=lambda text: seen.append(text) or True)
    assert (reply.finish, reply.usage.estimated, seen) == ("cut", True, [reply.text])
    assert ("word " * 700).startswith(reply.text)
    assert await wait_for_disconnect(caller.server.requests[0])
    assert 0 < caller.server.requests[0].usage.output_tokens < 875


async def test_a_reply_that_arrives_at_once_is_never_cut(caller):
    assert (await caller.get_reply(Say("whole"), should_cut=lambda text: True)).finish == "complete"


@pytest.mark.parametrize("hold_after", [0, 1])
async def test_cancelling_closes_the_connection(caller, hold_after):
    caller.script(Say("abc", chunks=3, hold=threading.Event(), hold_after=hold_after))
    call = asyncio.create_task(caller.complete())
    [request] = await caller.server.wait_for_calls("writer")
    call.cancel()
    assert await wait_for_disconnect(request)
    assert call.cancelled()


async def test_a_long_delay_before_the_first_token_succeeds(caller, monkeypatch):
    hold, loop = threading.Event(), asyncio.get_running_loop()
    call = asyncio.create_task(caller.get_reply(Say("late", hold=hold)))
    await caller.server.wait_for_calls("writer")
    monkeypatch.setattr(loop, "time", lambda: time.monotonic() + 500)
    await asyncio.sleep(0.02)
    hold.set()
    assert ((await call).text, len(caller.server.requests)) == ("late", 1)


async def test_the_idle_timeout_ends_the_call(caller, monkeypatch):
    await caller.get_reply("warm")
    monkeypatch.setattr(transport, "IDLE_TIMEOUT_SECONDS", 0.3)
    assert (await caller.get_reply(Say("never", hold=threading.Event()))).finish == "lost"
    assert (await caller.get_reply(Say("ab", chunks=2, hold=threading.Event(), hold_after=1))).finish == "lost"


async def test_sequential_calls_share_a_connection(caller):
    for _ in range(3):
        await caller.get_reply("ok")
    assert len({request.connection for request in caller.server.requests}) == 1


@only_chat
async def test_hundreds_of_streams_are_open_at_once(caller):
    hold = threading.Event()
    caller.script(Say("ab", chunks=2, hold=hold, hold_after=1))
    calls = asyncio.gather(*(caller.complete() for _ in range(200)))
    await caller.server.wait_for_calls("writer", 200)
    hold.set()
    assert {reply.text for reply in await calls} == {"ab"}


@only_chat
async def test_urgent_calls_go_first_and_cancelled_ones_release_their_slot(caller):
    caller.configure(max_concurrency=1)
    caller.script(Say("held", hold=threading.Event()), "ok")
    names = ["first", "batch", "dropped", "urgent"]
    calls = [asyncio.create_task(caller.complete(name, urgent=name != "batch")) for name in names]
    await caller.server.wait_for_calls("writer")
    calls[2].cancel()
    calls[0].cancel()
    await asyncio.wait(calls)
    assert [request.prompt for request in caller.server.requests] == ["first", "urgent", "batch"]


@only_chat
async def test_calls_beyond_the_rate_wait(caller):
    caller.configure(requests_per_minute=1)
    await caller.get_reply("ok")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(caller.complete(), 0.2)
    assert len(caller.server.requests) == 1


@only_chat
async def test_a_429_pauses_every_model_of_the_endpoint(caller):
    caller.script("ok", model="other")
    await caller.get_error(Fail(429, retry_after=0.3))
    await caller.complete(model="other")
    [(limited, later)] = pairwise(caller.server.requests)
    assert later.received_at >= limited.received_at + 0.3
