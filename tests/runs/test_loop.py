"""The loop from end to end, on a real server."""

import re
import uuid

import pytest

import redraft
from redraft.testing import Say, verdict
from tests.loops import contains, judge, loop, run_to_end


@pytest.mark.parametrize(
    ("writer", "judged_by"), [("responses", "anthropic"), ("anthropic", "chat"), ("chat", "responses")]
)
async def test_a_draft_is_revised_until_it_passes_on_every_protocol(client, model, writer, judged_by):
    model.scripts = {
        "writer": ["Hello.", "Hello Python.", "Dear Python."],
        "judge": [verdict("NO", fix="Open with Dear.", quote="hello"), verdict("YES")],
    }
    spec = loop(judge(model=f"{judged_by}:judge"), contains("Python"), generator={"model": f"{writer}:writer"})
    run = await client.start(spec)
    result = await run.result()

    assert (result.text, result.passed, result.score, result.stop_reason) == ("Dear Python.", True, 1, "passed")
    assert [[evaluation.status for evaluation in round_.evaluations] for round_ in result.rounds] == [
        ["failed", "skipped"],
        ["passed", "failed"],
        ["passed", "passed"],
    ]
    assert 'Open with Dear. (at "Hello")' in model.calls("writer")[2].prompt
    assert result.usage.total_tokens == sum(request.usage.total_tokens for request in model.requests)
    assert result.usage.total_tokens == sum(round_.usage.total_tokens for round_ in result.rounds)
    assert [await run.draft(number) for number in (1, 2, 3)] == ["Hello.", "Hello Python.", "Dear Python."]
    assert (await run.transcript()).result() == result


async def test_an_embedded_run_is_watched_to_its_end(embedded, model):
    model.scripts = {"writer": ["no", "yes"]}
    run = await embedded.start(loop(contains("yes")))
    events = [event async for event in run.watch()]

    assert [event.text for event in events if event.kind == "draft"] == ["no", "yes"]
    assert [event.round.passed for event in events if event.kind == "round"] == [False, True]
    assert events[-1].result == await run.result()


async def test_refine_works_where_an_event_loop_is_running(server, model):
    model.scripts = {"writer": ["rain", "autumn rain"], "judge": [verdict(True)]}

    def has_a_season(draft):
        return "autumn" in draft

    result = redraft.refine(
        "A haiku", criteria=["Is calm"], evaluators=[has_a_season], model="openai:writer", judge_model="openai:judge"
    )
    assert (result.text, result.passed, len(model.calls("judge"))) == ("autumn rain", True, 1)


async def test_the_best_draft_comes_back_with_its_own_evaluation(client, model):
    model.scripts = {"writer": ["one", "two", "three"], "judge": [verdict(0.5), verdict(0.8), verdict(0.4)]}
    result = await run_to_end(client, loop(judge(scale="0-1"), stop={"max_rounds": 3, "threshold": 0.9}))

    assert (result.text, result.score, result.best_round) == ("two", 0.8, 2)
    assert (result.passed, result.stop_reason) == (False, "max_rounds")


async def test_the_last_round_is_evaluated_and_can_pass(client, model):
    model.scripts = {"writer": ["one", "two", "three"], "judge": [verdict("NO"), verdict("NO"), verdict("YES")]}
    result = await run_to_end(client, loop(judge(), stop={"max_rounds": 3}))

    assert (result.text, result.passed) == ("three", True)
    assert (len(model.calls("writer")), len(model.calls("judge"))) == (3, 3)


async def test_a_revision_starts_from_the_best_draft_and_gets_the_last_rounds_regressions(client, model):
    model.scripts = {"writer": ["Good Python", "Worse", "Fine Python"], "judge": [verdict("NO"), verdict("YES")]}
    await run_to_end(client, loop(contains("Python"), judge()))

    prompt = model.calls("writer")[2].prompt
    assert "Good Python" in prompt
    assert "Worse" not in prompt
    assert '"Python" is missing' in prompt


async def test_an_empty_revision_never_replaces_a_draft(client, model):
    model.scripts = {"writer": ["A start", "  "]}
    result = await run_to_end(client, loop(contains("never")))

    assert (result.text, result.stop_reason, len(model.calls("writer"))) == ("A start", "error", 4)
    assert "empty" in result.error


async def test_prompts_stay_flat_and_keep_their_start(client, model):
    model.scripts = {"writer": lambda request: f"{request.number:02} " + "word " * 1600, "judge": [verdict("NO")]}
    await run_to_end(client, loop(judge(), stop={"max_rounds": 20}))

    for name in ("writer", "judge"):
        prompts = [request.prompt for request in model.calls(name)]
        assert len(prompts) == 20
        assert max(map(len, prompts)) < 9500
        assert all(prompt.startswith(prompts[0].partition("<draft>")[0]) for prompt in prompts)


async def test_the_same_text_is_never_judged_twice(client, model):
    model.scripts = {"writer": ["A", "B", "A", "B"], "judge": [verdict("NO")]}
    result = await run_to_end(client, loop(judge(), strategy={"revise": "repair"}))

    assert (len(result.rounds), len(model.calls("judge"))) == (4, 2)
    assert "repeated an earlier draft" in model.calls("writer")[3].prompt


async def test_a_cut_off_reply_uses_a_round_but_is_never_a_draft(client, model):
    model.scripts = {"writer": [Say("yes, and on and", finish="length"), "no"]}
    result = await run_to_end(
        client, loop(contains("yes"), generator={"max_output_tokens": 50}, stop={"max_rounds": 2})
    )

    assert (result.text, result.passed, result.rounds[0].broken_off) == ("no", False, "length")
    assert result.rounds[0].usage.output_tokens > 0


async def test_the_same_id_attaches_and_another_loop_is_refused(client, model):
    model.scripts = {"writer": ["yes"]}
    run_id = f"letter {uuid.uuid4()}"
    first = await run_to_end(client, loop(contains("yes")), id=run_id)

    assert await run_to_end(client, loop(contains("yes")), id=run_id) == first
    assert len(model.requests) == 1
    with pytest.raises(redraft.RunConflictError, match="another loop"):
        await client.start(loop(contains("no")), id=run_id)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (loop(judge(model="opnai:judge")), r"evaluators\[0\].*Did you mean 'openai'"),
        (loop({"type": "python", "name": "absent"}), "no function 'absent'"),
        (loop(generator={"tools": ["search"]}), "search"),
        (loop(review={"notify": "editors"}), "no webhook or function 'editors'"),
        (loop(stop={"max_cost_usd": 1}), "no known price"),
        (loop(generator={"model": "anthropic:writer", "temperature": 1}), "temperature"),
    ],
)
async def test_what_the_worker_lacks_is_refused_before_anything_is_paid_for(embedded, client, model, spec, message):
    with pytest.raises(redraft.InputError, match=message):
        await embedded.start(spec)
    result = await run_to_end(client, spec)

    assert (result.stop_reason, result.text, model.requests) == ("error", None, [])
    assert re.search(message, result.error)


async def test_a_loop_with_no_model_uses_the_vendor_whose_key_is_set(client, model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    model.scripts = {"gpt-6.2-sol": ["Hello"]}
    result = await run_to_end(client, {"task": "Say hello"})

    assert (result.text, result.rounds[0].model) == ("Hello", "openai:gpt-6.2-sol")
    assert result.usage.cost_usd > 0
