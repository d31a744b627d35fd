"""Runs under Temporal's own operations (signal, cancel, terminate) and race conditions."""

import asyncio
import io
import logging
import uuid
from threading import Event

import pytest
from rich.console import Console
from rich.logging import RichHandler
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError

from redraft import InputError
from redraft.testing import Say, verdict
from tests.durability.helpers import build_loop_blocked_in_round_2, list_requested_models
from tests.loops import judge, loop, run_to_end, wait_for_review, wait_for_status


def get_handle(client, run):
    return client.temporal.get_workflow_handle(run.id)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([{"task": "Write.", "stop": {"max_rounds": "many"}}], "stop.max_rounds"),
        ([{"loop": {"task": "Write."}, "state": {"rounds": 3}}], "state.rounds"),
        (["Write."], "one argument"),
        ([], "one argument"),
        ([{"task": "Write."}, 2], "one argument"),
        ([b"\xff"], "not JSON"),
    ],
)
async def test_a_bad_argument_fails_the_run_at_once_and_names_the_field(client, arguments, expected):
    queue, run_id = client.host.get_task_queue(""), str(uuid.uuid4())
    handle = await client.temporal.start_workflow("redraft.Refine", args=arguments, id=run_id, task_queue=queue)
    with pytest.raises(WorkflowFailureError) as failure:
        await handle.result()

    assert expected in failure.value.cause.message
    with pytest.raises(InputError, match=expected):
        await client.get(run_id).result()


async def test_a_signal_of_the_wrong_shape_shows_as_rejected_and_the_run_continues(client, model):
    model.scripts = {"writer": ["Hello"]}
    run = await client.start(loop(review={"when": "before_finish"}))
    await wait_for_review(run)
    invalid_signals = [
        ("feedback", []),
        ("feedback", [[1]]),
        ("feedback", ["two", "arguments"]),
        ("feedback", [b"\xff"]),
        ("edit", [{"txet": "Hi"}]),
        ("approve", ["9" * 5000]),
        ("extend", [{"rounds": -1}]),
        ("extend", [{"time": 1e300}]),
        ("aprove", []),
    ]
    for name, arguments in invalid_signals:
        await get_handle(client, run).signal(name, args=arguments)
    status = await wait_for_status(run, lambda status: len(status.messages) == len(invalid_signals))

    assert [message.outcome for message in status.messages] == ["rejected"] * len(invalid_signals)
    assert "Did you mean 'approve'" in status.messages[-1].detail
    assert len((await get_handle(client, run).query("status"))["messages"]) == len(invalid_signals)
    await get_handle(client, run).signal("approve")
    assert (await run.result()).stop_reason == "approved"


async def test_a_cancel_as_a_reply_arrives_makes_no_further_call(client, model):
    spec, release = build_loop_blocked_in_round_2(model)
    run = await client.start(spec)
    await model.wait_for_calls("writer", 2)
    await get_handle(client, run).signal("cancel")
    release.set()

    assert (await run.result()).stop_reason == "cancelled"
    assert list_requested_models(model) == ["writer", "judge", "writer"]


async def test_both_cancels_while_no_worker_is_up_end_it_once(unserved, serving, model):
    spec, _ = build_loop_blocked_in_round_2(model, review={"when": "every_round"})
    async with serving():
        await wait_for_review(run := await unserved.start(spec))
    await get_handle(unserved, run).signal("resume")
    await get_handle(unserved, run).signal("cancel")
    await get_handle(unserved, run).cancel()
    async with serving():
        result = await run.result()

    assert (result.stop_reason, result.text, result.unapplied_messages) == ("cancelled", "First", [])
    assert (await get_handle(unserved, run).describe()).status == WorkflowExecutionStatus.CANCELED
    assert list_requested_models(model) == ["writer", "judge"]


async def test_a_run_that_is_cancelled_before_it_starts_pays_nothing(unserved, serving, model):
    run = await unserved.start(loop())
    await get_handle(unserved, run).cancel()
    async with serving():
        assert ((await run.result()).stop_reason, model.requests) == ("cancelled", [])


async def test_a_terminated_run_gives_its_draft_and_lists_the_note_that_nobody_read(unserved, serving, model):
    model.scripts = {"writer": ["Hello"]}
    async with serving():
        await wait_for_review(run := await unserved.start(loop(review={"when": "before_finish"})))
    await get_handle(unserved, run).signal("feedback", "Mention the price")
    await get_handle(unserved, run).terminate()
    result = await run.result()

    assert (result.stop_reason, result.text) == ("cancelled", "Hello")
    assert [message.text for message in result.unapplied_messages] == ["Mention the price"]


async def test_a_log_handler_that_imports_lazily_does_not_block_the_run(client, model, caplog, monkeypatch):
    model.scripts = {"writer": ["Hello"]}
    caplog.set_level(logging.INFO, "redraft")
    handler = RichHandler(console=Console(file=(written := io.StringIO())))
    monkeypatch.setattr(logging.getLogger("redraft"), "handlers", [handler])

    assert (await asyncio.wait_for(run_to_end(client, loop()), 60)).text == "Hello"
    assert "run finished" in written.getvalue()


async def test_feedback_after_the_end_gets_a_finished_receipt(client, model):
    model.scripts = {"writer": ["Hello"]}
    receipt = await client.get((await run_to_end(client, loop())).id).feedback("Too late")

    assert (receipt.outcome, "already finished" in receipt.detail) == ("finished", True)


async def test_the_receipt_for_a_repeated_message_has_its_current_outcome(client, model):
    model.scripts = {"writer": ["First", Say("Second", hold=(release := Event()))], "judge": [verdict(True, True)]}
    model.scripts["judge"].insert(0, verdict(True))
    run = await client.start(loop(judge(), review={"when": "before_finish"}))
    await wait_for_review(run)
    first = await run.feedback("Mention the price", id="note")
    release.set()
    await wait_for_review(run, 2)
    again = await run.feedback("Mention the price", id="note")

    assert (first.outcome, again.outcome, again.round) == ("queued", "applied", 2)
