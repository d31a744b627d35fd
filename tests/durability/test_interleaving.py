"""Seeded runs in which messages, worker restarts and continue-as-new interleave at random."""

import asyncio
import random
import re
from contextlib import suppress

from temporalio.service import RPCError
from temporalio.worker import Replayer

import redraft
from redraft.testing import Say, verdict
from tests.durability.helpers import run_worker
from tests.loops import contains, judge, loop, wait_for_status
from tests.processes import fetch_histories

SEEDS = range(6)
KINDS = ["feedback"] * 6 + ["edit", "edit", "pause", "resume", "resume", "extend", "approve", "nonsense"]


def write_draft(request):
    return Say(f"Draft {request.number} {'yes' * (request.number % 3)}", delay=request.number % 4 / 50)


def judge_draft(request):
    notes = set(re.findall(r"feedback \d+\.\d+;", request.prompt))
    return verdict(request.number % 2 == 0, *[True] * len(notes))


async def restart_workers(client):
    """Each starts with a cold cache, and abandons its calls when it stops."""
    rng = random.Random(0)
    while True:
        async with run_worker(client):
            await asyncio.sleep(rng.uniform(0.5, 1.5))


async def send_random_signals(client, seed):
    """The run, and the messages that Temporal accepted. They go as bare signals, so as not to wait for receipts."""
    rng, accepted = random.Random(seed), {}
    review = {"when": rng.choice(["before_finish", "every_round", "if_failed", "before_finish"])}
    run = await client.start(loop(contains("yes"), judge(), task=f"Write letter {seed}.", review=review))
    handle = client.temporal.get_workflow_handle(run.id)
    with suppress(RPCError):  # The run has ended.
        for number, kind in enumerate([*rng.choices(KINDS, k=9), "cancel"]):
            if rng.random() < 0.6:  # So that messages are spread over the run, however slow the machine is.
                await wait_for_status(run, lambda status: status.stop_reason or len(status.messages) == len(accepted))
            await asyncio.sleep(rng.choice([0, 0, 0.02, 0.1]))
            name = f"{kind} {seed}.{number};"
            for _ in range(rng.choice([1, 1, 2])):
                await handle.signal(kind, {"id": name, "text": name, "rounds": 1})
                accepted[name] = kind
                if kind == "nonsense":
                    break
    await run.result()
    return run, accepted


async def test_no_message_is_lost_and_every_history_replays(own_client, model):
    model.scripts = {"writer": write_draft, "judge": judge_draft}
    restarting = asyncio.create_task(restart_workers(own_client))
    runs = await asyncio.gather(*(send_random_signals(own_client, seed) for seed in SEEDS))
    restarting.cancel()
    await asyncio.wait([restarting])

    for run, accepted in runs:
        await check_messages(run, accepted, [request.prompt for request in model.calls("writer")])
    recorded = [history for run, _ in runs async for history in fetch_histories(own_client.temporal, run.id)]
    assert len(recorded) > len(SEEDS), "The runs should have continued as new."
    replayer = Replayer(workflows=[], plugins=[redraft.RedraftPlugin(redraft.Config())])
    await replayer.replay_workflows(iter_async(recorded))


async def check_messages(run, accepted, prompts):
    result, transcript = await run.result(), await run.transcript()
    applied = [message for message in transcript.state.messages if message.outcome == "applied"]
    reported = applied + result.unapplied_messages

    assert result == transcript.result().model_copy(update={"rounds": result.rounds})
    assert [message.kind for message in transcript.state.messages] == list(accepted.values())
    assert {message.id for message in reported if message.kind != "nonsense"} == {
        name for name, kind in accepted.items() if kind != "nonsense"
    }
    for message in applied:
        if message.kind == "feedback":
            assert any(message.text in prompt for prompt in prompts)
        if message.kind == "edit":
            assert transcript.draft(message.round).text == message.id


async def iter_async(items):
    for item in items:
        yield item
