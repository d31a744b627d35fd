"""Signals and reviews."""

import asyncio
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Event, Thread

import pytest

import redraft
from redraft.testing import Say, verdict
from tests.loops import contains, judge, loop, run_to_end, wait_for_review, wait_for_status

REVIEWED = {"when": "before_finish"}


async def test_a_note_during_the_last_passing_evaluation_reopens_the_run_and_is_judged(client, model):
    held = Event()
    model.scripts = {
        "writer": ["one", "two", "three"],
        "judge": [Say(verdict("YES"), hold=held), verdict("YES", "NO"), verdict("YES", "YES")],
    }
    run = await client.start(loop(judge(), stop={"max_rounds": 1}))
    await model.wait_for_calls("judge")
    assert (await run.feedback("Mention the price", sender="ada")).outcome == "queued"
    held.set()
    result = await run.result()

    assert (result.text, result.passed, result.unapplied_messages) == ("three", True, [])
    assert all("Mention the price" in request.prompt for request in model.requests[2:])
    [note] = (await run.status()).messages
    assert (note.sender, note.outcome, note.round) == ("ada", "applied", 2)


async def test_a_draft_that_applied_a_note_outranks_one_that_passed_without_it(client, model):
    model.scripts = {"writer": ["yes", "no"]}
    run = await client.start(loop(contains("yes"), stop={"max_rounds": 1}, review=REVIEWED))
    await wait_for_review(run)
    await run.feedback("Shorter")
    status = await wait_for_review(run, 3)

    assert (status.best_round, status.passed) == (3, False)


async def test_a_good_mean_cannot_make_up_for_a_missed_note(client, model):
    model.scripts = {"writer": lambda request: f"Draft {request.number}", "judge": [verdict(10), verdict(10, 7)]}
    run = await client.start(loop(judge(scale="1-10"), review=REVIEWED, stop={"max_rounds": 1}))
    await wait_for_review(run)
    await run.feedback("Shorter")

    assert not (await wait_for_review(run, 3)).passed


async def test_a_cancel_in_mid_call_gives_the_best_draft_and_lists_the_note_that_was_left(client, model):
    model.scripts = {"writer": ["first", Say("late", hold=Event())]}
    run = await client.start(loop(contains("yes")))
    await model.wait_for_calls("writer", 2)
    await run.feedback("Too late for this")
    assert (await run.cancel()).outcome == "applied"
    result = await run.result()

    assert (result.stop_reason, result.text) == ("cancelled", "first")
    assert [message.text for message in result.unapplied_messages] == ["Too late for this"]
    assert (await run.feedback("And this")).outcome == "finished"


async def test_an_edit_is_an_evaluated_round_and_the_new_base(client, model):
    model.scripts = {"writer": ["yes", "Mine, yes"]}
    run = await client.start(loop(contains("yes"), review=REVIEWED))
    await wait_for_review(run)
    await run.edit("Mine")
    status = await wait_for_review(run, 3)

    assert [(round_.move, round_.passed) for round_ in status.rounds] == [
        ("first", True),
        ("edit", False),
        ("repair", True),
    ]
    assert "<draft>\nMine\n</draft>" in model.calls("writer")[1].prompt


async def test_an_approval_pins_its_round_and_leaves_passed_as_evaluated(client, model):
    model.scripts = {"writer": ["one", "two"]}
    run = await client.start(loop(contains("yes"), stop={"max_rounds": 2}, review={"when": "if_failed"}))
    await wait_for_review(run)
    assert (await run.approve(7)).outcome == "stale"
    assert (await run.approve(1)).outcome == "applied"
    result = await run.result()

    assert (result.stop_reason, result.text, result.passed, result.succeeded) == ("approved", "one", False, True)


async def test_an_approval_of_the_round_before_a_note_is_stale(client, model):
    held = Event()
    model.scripts = {"writer": ["one", Say("two", hold=held)]}
    run = await client.start(loop(review=REVIEWED))
    await wait_for_review(run)
    await run.feedback("Warmer")
    assert (await run.approve(1)).outcome == "stale"
    held.set()
    await wait_for_review(run, 2)
    await run.reject("Off topic")
    result = await run.result()

    assert (result.stop_reason, result.text, result.succeeded) == ("rejected", "two", False)
    assert [message.kind for message in result.unapplied_messages] == ["approve"]


async def test_every_round_waits_and_resume_asks_for_the_next(client, model):
    model.scripts = {"writer": ["no", "yes"]}
    run = await client.start(loop(contains("yes"), review={"when": "every_round"}))
    await wait_for_review(run, 1)
    assert (await run.resume()).outcome == "applied"
    await wait_for_review(run, 2)

    assert (await run.resume()).outcome == "stale"
    await run.approve()
    assert (await run.result()).text == "yes"


async def test_if_failed_lets_a_pass_through(client, model):
    model.scripts = {"writer": ["yes"]}
    assert (await run_to_end(client, loop(contains("yes"), review={"when": "if_failed"}))).stop_reason == "passed"


@pytest.mark.parametrize(("action", "reason"), [("stop", "timeout"), ("reject", "rejected"), ("continue", "passed")])
async def test_a_review_that_times_out_never_approves(client, model, action, reason):
    model.scripts = {"writer": ["yes"]}
    result = await run_to_end(client, loop(contains("yes"), review=REVIEWED | {"timeout": 0.1, "on_timeout": action}))

    assert (result.stop_reason, result.text, result.passed) == (reason, "yes", True)


async def test_waiting_does_not_use_up_the_timeout(client, model):
    model.scripts = {"writer": ["one", "two"]}
    run = await client.start(loop(review=REVIEWED, stop={"timeout": "1h"}))
    await wait_for_review(run)
    before = (await run.transcript()).state.progress.worked_seconds
    await run.pause()
    await wait_for_status(run, lambda status: status.state == "paused")
    await run.approve()
    await run.result()

    assert (await run.transcript()).state.progress.worked_seconds == before


async def test_a_pause_holds_the_next_call_until_resumed(client, model):
    held = Event()
    model.scripts = {"writer": [Say("one", hold=held)], "judge": [verdict("YES")]}
    run = await client.start(loop(judge()))
    await model.wait_for_calls("writer")
    await run.pause()
    held.set()
    assert "Resume" in (await wait_for_status(run, lambda status: status.state == "paused")).waiting_for
    assert model.calls("judge") == []

    await run.resume()
    assert (await run.result()).passed


async def test_more_rounds_are_granted_in_review_even_after_a_plateau(client, model):
    model.scripts = {"writer": ["a", "b", "c", "yes"]}
    run = await client.start(loop(contains("yes"), stop={"plateau": 1}, review={"when": "if_failed"}))
    await wait_for_review(run, 2)
    await run.extend(rounds=2)

    assert (await run.result()).text == "yes"


async def test_a_repeated_message_is_taken_once(client, model):
    model.scripts = {"writer": ["one", "two"]}
    run = await client.start(loop(review=REVIEWED))
    await wait_for_review(run)
    await run.feedback("Warmer", id="n1")
    await wait_for_review(run, 2)

    await run.feedback("Warmer", id="n1")
    await run.approve()
    assert len((await run.result()).rounds) == 2
    assert [message.kind for message in (await run.status()).messages] == ["feedback", "approve"]
    with pytest.raises(redraft.InputError, match="empty"):
        await run.feedback(" ")


async def test_a_function_and_a_webhook_are_notified_when_a_run_starts_to_wait(serving, model):
    notifications = asyncio.Queue()
    call_in_loop = asyncio.get_running_loop().call_soon_threadsafe

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            call_in_loop(
                notifications.put_nowait, json.loads(self.rfile.read(int(self.headers["Content-Length"])))["id"]
            )
            self.send_response(204)
            self.end_headers()

    async def notify_reviewer(run):
        await notifications.put(run.id)

    model.scripts = {"writer": ["one"]}
    with HTTPServer(("127.0.0.1", 0), Hook) as http:
        Thread(target=http.handle_request, daemon=True).start()
        webhooks = {"editors": {"url": f"http://127.0.0.1:{http.server_port}/"}}
        async with serving(functions=[notify_reviewer], webhooks=webhooks) as client:
            runs = [
                await client.start(loop(review=REVIEWED | {"notify": name})) for name in ("notify_reviewer", "editors")
            ]
            assert {await notifications.get(), await notifications.get()} == {run.id for run in runs}


async def test_a_fork_pays_only_for_what_is_new(client, model):
    model.scripts = {
        "writer": ["one", "two", "short"],
        "judge": [verdict("NO"), verdict("YES")],
        "other": [verdict("YES")],
    }
    parent = await run_to_end(client, loop(judge()))
    paid = len(model.requests)

    stricter = await client.fork(parent.id, changes={"evaluators": [judge("Is brief", model="openai:other")]})
    assert ((await stricter.result()).text, [request.model for request in model.requests[paid:]]) == ("two", ["other"])

    model.scripts["judge"] = [verdict("YES", "YES")]
    noted = await (await client.fork(parent.id, round=1, note="Shorter")).result()
    assert (noted.text, noted.passed) == ("short", True)
    assert "<draft>\none\n</draft>" in model.calls("writer")[2].prompt
    assert [request.model for request in model.requests[paid + 1 :]] == ["writer", "judge"]


async def test_a_fork_keeps_neither_a_functions_old_verdict_nor_the_briefing_for_other_inputs(serving, model):
    answers = [True, False, True]
    model.scripts = {"writer": ["one", "two"]}
    functions = {"check": lambda draft: answers.pop(0), "brief": lambda context: f"About {context.inputs['topic']}"}
    spec = loop({"type": "python", "name": "check"}, inputs={"topic": "tea"}, initialize={"function": "brief"})
    async with serving(functions=functions) as client:
        parent = await run_to_end(client, spec)
        same = await (await client.fork(parent.id)).result()
        answers += [False, True]
        await (await client.fork(parent.id, changes={"inputs": {"topic": "coffee"}})).result()

    assert [round_.passed for round_ in same.rounds] == [False, True]
    assert ["About tea" in request.prompt for request in model.requests] == [True, True, False]
    assert "About coffee" in model.requests[2].prompt


async def test_reviewers_are_notified_of_the_review_that_follows_a_timeout(serving, model):
    notifications = asyncio.Queue()

    async def notify_reviewer(run):
        await notifications.put(run.waiting_for)

    model.scripts = {"writer": Say("late", hold=Event())}
    spec = loop(contains("yes"), draft="Mine", stop={"timeout": 0.1}, review=REVIEWED | {"notify": "notify_reviewer"})
    async with serving(functions=[notify_reviewer]) as client:
        await client.start(spec)
        assert "exceeded `stop.timeout`" in await asyncio.wait_for(notifications.get(), 60)


async def test_an_approval_keeps_the_text_that_was_read_while_its_other_candidates_are_evaluated(serving, model):
    shown, evaluated = asyncio.Future(), asyncio.Queue()

    async def score_other_candidate(draft):
        await evaluated.put(draft)
        return draft != await shown

    model.scripts = {"writer": lambda request: f"Draft {request.number}", "judge": Say(hold=Event())}
    spec = loop({"type": "python", "name": "score_other_candidate"}, judge(), strategy={"candidates": 2})
    async with serving(functions=[score_other_candidate]) as client:
        run = await client.start(spec)
        await evaluated.get()
        shown.set_result(await run.draft(1))
        await model.wait_for_calls("judge")
        await run.approve(1)
        result = await run.result()

    assert (result.stop_reason, result.text, result.passed) == ("approved", shown.result(), False)
