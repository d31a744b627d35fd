"""Stop rules and budgets."""

from threading import Event

import pytest

from redraft.testing import Say, verdict
from tests.loops import contains, judge, loop, run_to_end, wait_for_review, wait_for_status

PRICED = "gpt-6-luna"


def write_numbered_draft(request):
    return f"Draft {request.number}"


@pytest.mark.parametrize(
    ("stop", "scores", "expected"),
    [
        ({"threshold": 0.7}, [6, 7], ("passed", True, 2, 2)),
        ({"threshold": [0.6, 0.7, 0.9]}, [5, 7], ("threshold", False, 2, 2)),
        ({"threshold": [0.6, 0.7, 0.9]}, [5, 6, 8, 9], ("passed", True, 4, 4)),
        ({"plateau": 2, "max_rounds": 9}, [3, 5, 5, 4], ("plateau", False, 3, 4)),
        ({"plateau": 1, "min_gain": 0.2, "max_rounds": 9}, [3, 5, 6], ("plateau", False, 3, 3)),
        ({"keep": "last", "max_rounds": 2}, [7, 3], ("max_rounds", False, 2, 2)),
    ],
)
async def test_each_rule_stops_the_run_where_it_should(client, model, stop, scores, expected):
    model.scripts = {"writer": write_numbered_draft, "judge": [verdict(score) for score in scores]}
    result = await run_to_end(client, loop(judge(scale="1-10"), stop=stop))

    assert (result.stop_reason, result.passed, result.best_round, len(result.rounds)) == expected
    assert result.text == f"Draft {result.best_round}"


async def test_consensus_needs_every_judge(client, model):
    content, wanting = verdict("NO", needs_improvement=False), verdict("NO")
    model.scripts = {"writer": write_numbered_draft, "judge": [content], "other": [wanting, content]}
    result = await run_to_end(client, loop(judge(), judge(model="openai:other"), stop={"consensus": True}))

    assert (result.stop_reason, result.passed, len(result.rounds)) == ("consensus", False, 2)


async def test_a_timeout_ends_a_call_and_gives_the_best_draft(client, model):
    model.scripts = {"writer": ["first", Say("late", hold=Event())], "judge": [verdict("NO")]}
    await run_to_end(
        client, loop(judge(), stop={"max_rounds": 1})
    )  # Warm-up, so that imports do not count towards the timeout.
    model.scripts["slow"] = model.scripts["writer"]
    result = await run_to_end(client, loop(contains("yes"), generator={"model": "openai:slow"}, stop={"timeout": "3s"}))

    assert (result.stop_reason, result.text) == ("timeout", "first")


@pytest.mark.parametrize("max_tokens", [50, 700, 4000, 9000])
async def test_a_token_budget_holds_against_a_model_that_uses_its_whole_output_limit(client, model, max_tokens):
    def build_max_usage_script(text):
        return lambda request: Say(
            text(request), input_tokens=len(request.prompt), output_tokens=min(request.max_output_tokens, 400)
        )

    model.scripts = {
        "writer": build_max_usage_script(write_numbered_draft),
        "judge": build_max_usage_script(lambda request: verdict("NO")),
    }
    panel = {"type": "panel", "criteria": ["Is warm"], "judges": [{"model": "openai:judge"}] * 3}
    result = await run_to_end(client, loop(panel, stop={"max_tokens": max_tokens, "max_rounds": 50}))

    assert result.stop_reason == "budget"
    assert result.usage.total_tokens == sum(request.usage.total_tokens for request in model.requests) <= max_tokens
    assert (result.text is None) == (max_tokens == 50)
    assert "max_tokens" in result.error


async def test_a_dollar_budget_holds(client, model):
    model.scripts = {PRICED: lambda request: Say(write_numbered_draft(request), output_tokens=500)}
    stop = {"max_cost_usd": 0.003, "max_rounds": 1000}
    result = await run_to_end(client, loop(contains("yes"), generator={"model": f"openai:{PRICED}"}, stop=stop))

    assert result.stop_reason == "budget"
    assert 0.002 < result.usage.cost_usd <= 0.003


async def test_a_note_adds_no_budget_but_an_extension_does(client, model):
    model.scripts = {"writer": [Say("no", output_tokens=500), "yes"]}
    run = await client.start(loop(contains("yes"), stop={"max_tokens": 680}, review={"when": "if_failed"}))
    assert "budget" in (await wait_for_review(run)).waiting_for
    await run.feedback("Say yes")
    await wait_for_review(run)
    assert len(model.requests) == 1

    await run.extend(tokens=2000)
    result = await run.result()
    assert (result.text, result.stop_reason, result.unapplied_messages) == ("yes", "passed", [])


async def test_a_refusal_names_the_role_and_is_not_retried(client, model):
    model.scripts = {"writer": ["A letter"], "judge": [Say(finish="refused")]}
    result = await run_to_end(client, loop(judge()))

    assert (result.stop_reason, result.text, result.passed, result.score) == ("refused", "A letter", False, None)
    assert "judge" in result.error
    assert len(model.calls("judge")) == 1


async def test_time_that_is_added_in_mid_call_counts(client, model):
    model.scripts = {"writer": Say("Hello", hold=(held := Event()))}
    run = await client.start(loop(stop={"timeout": 4}))
    await wait_for_status(run, lambda status: status.step)
    await run.extend(time="1h")
    async for event in client.temporal.get_workflow_handle(run.id).fetch_history_events(wait_new_event=True):
        if event.HasField("timer_fired_event_attributes"):
            held.set()

    assert ((await run.result()).text, len(model.requests)) == ("Hello", 1)


async def test_tokens_that_are_added_in_mid_call_count(client, model):
    model.scripts = {"writer": [Say("Hel", finish="length", hold=(held := Event())), "Hello"]}
    run = await client.start(loop(stop={"max_tokens": 800}))
    await model.wait_for_calls("writer")
    await run.extend(tokens=5000)
    held.set()

    assert (await run.result()).text == "Hello"


async def test_the_finalize_step_pays_nothing_where_the_budget_could_not_be_kept(client, model):
    model.scripts = {"writer": "A summary"}
    result = await run_to_end(client, loop(stop={"max_cost_usd": 1}, finalize={"prompt": "Sum up."}))

    assert ("no known price" in result.error, model.requests) == (True, [])
