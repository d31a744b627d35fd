"""Shared workers that die, drain or are missing."""

import signal
from threading import Event

from redraft.records.usage import Usage
from redraft.testing import Say, verdict
from tests.durability.helpers import build_loop_blocked_in_round_2, list_requested_models
from tests.loops import judge, loop, wait_for_review, wait_for_status
from tests.processes import Process


async def test_a_sigkill_in_round_2_repeats_only_the_call_in_flight_and_counts_it(unserved, serving, model):
    spec, _ = build_loop_blocked_in_round_2(model, stop={"max_tokens": 20_000})
    with Process.worker(unserved.host.get_task_queue("")) as first_worker:
        run = await unserved.start(spec)
        await model.wait_for_calls("writer", 2)
        async with serving():
            first_worker.kill()
            result = await run.result()

    assert (result.stop_reason, result.text, result.best_round) == ("passed", "Second again", 2)
    assert list_requested_models(model) == ["writer", "judge", "writer", "writer", "judge"]
    _, lost, repeated = model.calls("writer")
    assert lost.prompt == repeated.prompt
    assert result.usage.estimated
    assert result.usage.total_tokens >= Usage.total(request.usage for request in model.requests).total_tokens


async def test_a_lost_call_uses_up_the_budget(unserved, serving, model):
    model.scripts = {"writer": [Say("Lost", hold=Event()), "Again"]}
    async with serving():
        run = await unserved.start(loop(task="Write a letter. " * 20, stop={"max_tokens": 900}))
        await model.wait_for_calls("writer")
    async with serving():
        result = await run.result()

    assert (result.stop_reason, list_requested_models(model)) == ("budget", ["writer"])
    assert result.usage.estimated
    assert 0 < result.usage.total_tokens <= 900


async def test_sigterm_lets_the_call_in_flight_finish_and_takes_no_more(unserved, serving, model):
    spec, release = build_loop_blocked_in_round_2(model)
    with Process.worker(unserved.host.get_task_queue("")) as worker:
        run = await unserved.start(spec)
        await model.wait_for_calls("writer", 2)
        worker.send_signal(signal.SIGTERM)
        await worker.wait_for_log("draining")
        release.set()
        assert await worker.wait_for_exit() == 0
    async with serving():
        result = await run.result()

    assert (result.text, result.usage.estimated) == ("Second", False)
    assert list_requested_models(model) == ["writer", "judge", "writer", "judge"]


async def test_a_run_with_no_worker_says_so_and_keeps_its_messages(unserved, serving, model):
    model.scripts = {"writer": ["Hello"]}
    run = await unserved.start(loop())
    status = await wait_for_status(run, lambda status: status.waiting_for)
    receipt = await run.feedback("Mention the price")

    assert unserved.host.get_task_queue("") in status.waiting_for
    assert "`redraft worker`" in status.waiting_for
    assert (receipt.outcome, "`redraft worker`" in receipt.detail) == ("queued", True)
    async with serving():
        assert (await run.result()).unapplied_messages == []
    assert ["Mention the price" in request.prompt for request in model.requests] == [True]


async def test_a_review_survives_a_cold_worker_with_other_settings(unserved, serving, model, monkeypatch):
    model.scripts = {"claude-sonnet-5-6": ["Hello"], "judge": [verdict(True)]}
    async with serving():
        run = await unserved.start(loop(judge(), generator={"model": None}, review={"when": "before_finish"}))
        await wait_for_review(run)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    async with serving(allow={"commands": ["*"]}):
        await run.approve()
        result = await run.result()

    assert (result.stop_reason, result.text) == ("approved", "Hello")
    assert list_requested_models(model) == ["claude-sonnet-5-6", "judge"]


async def test_a_sigkill_in_mid_document_repeats_only_the_section_in_flight(unserved, serving, model):
    def reply(request):
        return Say(
            request.prompt.partition("<section>\n")[2][:4].upper(), hold=Event() if request.number == 2 else None
        )

    model.scripts["writer"] = reply
    sections = {"input": "text", "max_words": 1, "concurrency": 1}
    with Process.worker(unserved.host.get_task_queue("")) as first_worker:
        run = await unserved.start(loop(inputs={"text": "One.\n\nTwo.\n\nSix.\n"}, sections=sections))
        await model.wait_for_calls("writer", 2)
        async with serving():
            first_worker.kill()
            result = await run.result()

    assert (result.passed, result.text, len(model.requests)) == (True, "ONE.\n\nTWO.\n\nSIX.\n", 4)
