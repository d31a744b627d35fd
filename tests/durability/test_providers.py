"""What a run does when its provider fails. tests/providers has how each failure is recognised."""

from threading import Event

import pytest

from redraft.testing import Fail, Raw, Say, verdict
from tests.durability.helpers import list_requested_models
from tests.loops import contains, judge, loop, run_to_end, wait_for_status, wait_until


def build_protocol_loop(protocol, *evaluators, **fields):
    return loop(*evaluators, generator={"model": f"{protocol}:writer"}, **fields)


async def count_attempts(client, run_id):
    history = await client.temporal.get_workflow_handle(run_id).fetch_history()
    return sum(event.activity_task_started_event_attributes.attempt for event in history.events)


async def test_an_outage_is_retried_with_one_request_an_attempt_and_the_status_says_so(client, model):
    recovered = Event()
    model.scripts = {"writer": lambda request: "Hello" if recovered.is_set() else Fail(500, message="Down for repairs")}
    run = await client.start(loop())
    status = await wait_for_status(run, lambda status: status.waiting_for)
    recovered.set()
    result = await run.result()

    assert "Down for repairs" in status.waiting_for
    assert "Attempt" in status.waiting_for
    assert 2 <= len(model.requests) <= await count_attempts(client, run.id)
    assert (result.text, len(result.rounds), result.usage.estimated) == ("Hello", 1, False)


async def test_an_endless_outage_ends_at_the_timeout_with_the_best_draft(client, model):
    model.scripts = {"writer": [Fail(503)]}
    result = await run_to_end(client, loop(contains("yes"), draft="Mine", stop={"timeout": 1}))

    assert (result.stop_reason, result.text) == ("timeout", "Mine")


@pytest.mark.parametrize("failure", [Fail(503), Fail(429, code="insufficient_quota")], ids=["outage", "quota"])
async def test_a_fallback_answers_and_the_round_names_it(client, model, failure):
    model.scripts = {"writer": failure, "spare": "Hello"}
    result = await run_to_end(client, loop(generator={"fallbacks": ["anthropic:spare"]}))

    assert (result.text, result.rounds[0].model) == ("Hello", "anthropic:spare")
    assert list_requested_models(model) == ["writer", "spare"]


async def test_retry_after_survives_a_worker_restart(unserved, serving, model):
    model.scripts = {"writer": [Fail(429, retry_after=2), "Hello"]}
    async with serving():
        run = await unserved.start(loop())
        await wait_for_status(run, lambda status: status.waiting_for or status.stop_reason)
    async with serving():
        result = await run.result()

    refused, answered = model.requests
    assert answered.received_at - refused.received_at >= 2
    assert (result.text, result.usage.estimated) == ("Hello", False)


@pytest.mark.parametrize(
    ("protocol", "failure", "remedy"),
    [
        ("responses", Fail(401), "denied access"),
        ("chat", Fail(429, code="insufficient_quota"), "Add credit"),
        ("anthropic", Fail(402), "Add credit"),
    ],
)
async def test_a_bad_key_or_an_empty_account_costs_one_request_and_attach_resumes(
    client, model, protocol, failure, remedy
):
    model.scripts = {"writer": ["First", failure, "Second"], "judge": [verdict(False), verdict(True)]}
    stopped = await run_to_end(client, build_protocol_loop(protocol, judge()))
    assert (stopped.stop_reason, stopped.text, remedy in stopped.error) == ("error", "First", True)
    assert list_requested_models(model) == ["writer", "judge", "writer"]

    run = await client.attach(stopped.id)
    result = await run.result()
    assert (result.stop_reason, result.text, result.best_round, result.error) == ("passed", "Second", 2, None)
    assert list_requested_models(model) == ["writer", "judge", "writer", "writer", "judge"]
    assert await run.draft(1) == "First"


async def test_a_note_that_an_error_left_unapplied_is_applied_after_attach(client, model):
    async def fail_after_note(request):
        await wait_until(noted.is_set)
        return Fail(401)

    noted = Event()
    model.scripts = {"writer": [fail_after_note, Fail(401), "Hello"]}
    run = await client.start(loop())
    await model.wait_for_calls("writer")
    await run.feedback("Mention the price")
    noted.set()
    assert [message.text for message in (await run.result()).unapplied_messages] == ["Mention the price"]

    await (await client.attach(run.id)).result()
    result = await (await client.attach(run.id)).result()
    assert (result.text, result.unapplied_messages) == ("Hello", [])
    assert "Mention the price" in model.requests[-1].prompt


async def test_a_broken_stream_is_requested_again_and_counted(client, model):
    model.scripts = {"writer": [Say("Dear Ann, and so", breaks="drop"), "Whole"]}
    result = await run_to_end(client, loop())

    assert (result.text, len(result.rounds), len(model.requests)) == ("Whole", 1, 2)
    assert result.usage.output_tokens > model.requests[1].usage.output_tokens


async def test_a_200_with_no_reply_in_it_is_retried_and_never_a_draft(client, model):
    model.scripts = {"writer": [Raw('{"choices": null}'), "Whole"]}
    assert (await run_to_end(client, build_protocol_loop("chat"))).text == "Whole"


async def test_a_prompt_that_is_too_long_is_not_sent_again_and_the_largest_part_is_named(client, model):
    model.scripts = {"writer": [Fail(400, code="context_length_exceeded")]}
    result = await run_to_end(client, loop(task="Summarise: " + "word " * 2000))

    assert (result.stop_reason, len(model.requests)) == ("error", 1)
    assert "largest part is the task" in result.error


async def test_a_cancel_closes_a_silent_connection_on_every_protocol(client, model):
    model.scripts = {"writer": Say("Never", hold=Event())}
    runs = [await client.start(build_protocol_loop(protocol)) for protocol in model.endpoints]
    await model.wait_for_calls("writer", len(runs))
    await runs[0].cancel()
    await client.temporal.get_workflow_handle(runs[1].id).cancel()
    await client.temporal.get_workflow_handle(runs[2].id).terminate()
    await wait_until(lambda: all(request.disconnected for request in model.requests))

    assert [(await run.result()).stop_reason for run in runs] == ["cancelled"] * 3
    assert len(model.requests) == len(runs)
