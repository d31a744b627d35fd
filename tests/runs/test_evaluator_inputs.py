"""Evaluators and roles get what the loop declares, and a verdict is reused only for the same question."""

import asyncio
import time
from itertools import count
from typing import Literal

import pytest

import redraft
from redraft.evaluators import Evaluator, Prompt, Tier
from redraft.spec import Role, Stop, Writer, registry
from redraft.testing import verdict
from tests.loops import contains, judge, loop, run_to_end
from tests.tools.server import COMMAND


async def test_a_fork_with_a_higher_threshold_gets_findings_without_a_new_judge_call(client, model):
    model.scripts = {"writer": ["Good", "Better"], "judge": [verdict(10, 8), verdict(10, 10)]}
    first = await run_to_end(client, loop(judge("Is warm", "Is brief", scale="1-10"), stop={"threshold": 0.8}))
    result = await (await client.fork(first.id, changes={"stop": {"threshold": 0.95}})).result()

    assert (first.passed, result.text, len(model.calls("judge"))) == (True, "Better", 2)
    assert [finding.criterion for finding in result.rounds[0].findings] == result.rounds[0].failing == ["Is brief"]
    assert "Is brief:" in model.calls("writer")[1].prompt


async def test_a_judge_sees_what_the_writer_was_told(serving, model):
    model.scripts = {"writer": ["Une facture"], "judge": [verdict(True)]}
    generator = {"instructions": "Glossary: invoice is facture.", "prompt": "{task} Use the formal register."}
    async with serving(functions={"brief": lambda: "The client is in Quebec."}) as client:
        first = await run_to_end(client, loop(judge(), generator=generator, initialize={"function": "brief"}))
        await (
            await client.fork(first.id, changes={"generator": {"instructions": "Glossary: invoice is note."}})
        ).result()

    original, forked = (request.prompt for request in model.calls("judge"))
    assert all(text in original for text in ("invoice is facture", "formal register", "The client is in Quebec."))
    assert "invoice is note" in forked


async def test_a_function_is_called_again_for_a_repeated_text(serving, model):
    model.scripts, answers = {"writer": ["Same"]}, iter([False, True])
    async with serving(functions={"check": lambda draft: next(answers)}) as client:
        result = await run_to_end(client, loop({"type": "python", "name": "check"}))

    assert [round_.passed for round_ in result.rounds] == [False, True]


async def test_an_async_function_that_blocks_within_its_timeout_is_called_once(serving, model):
    model.scripts, drafts = {"writer": ["Hello"]}, []

    async def check(draft):
        drafts.append(draft)
        time.sleep(7)
        return True

    async with serving(functions=[check]) as client:
        result = await run_to_end(client, loop({"type": "python", "name": "check"}))

    assert (result.stop_reason, drafts) == ("passed", ["Hello"])


async def test_an_optimizer_can_be_given_no_tools(serving, model):
    model.scripts = {"writer": ["no", "yes"]}
    async with serving(mcp={"web": {"command": COMMAND}}) as client:
        await run_to_end(client, loop(contains("yes"), generator={"tools": ["web"]}, optimizer={"tools": []}))

    assert ["tools" in request.body for request in model.requests] == [True, False]


def test_an_optimizer_inherits_only_the_keys_that_it_does_not_set():
    generator = {"fallbacks": ["openai:spare"], "max_turns": 3, "instructions": "For {who}"}
    declared = loop(generator=generator, optimizer=Writer(fallbacks=[]), inputs={"who": "Ann"})
    reviser = redraft.Loop.model_validate_json(declared.to_json()).with_inputs().reviser

    assert (reviser.fallbacks, reviser.max_turns, reviser.instructions) == ([], 3, "For Ann")


@pytest.mark.parametrize("name", ["notes", "score", "draft"])
def test_an_input_that_a_prompt_would_lose_is_refused(name):
    assert loop(task=f"Summarize {{{name}}}", inputs={name: "mine"}).with_inputs().task == "Summarize mine"
    with pytest.raises(ValueError, match=rf"`optimizer.prompt` uses \{{{name}\}}.*Rename the input"):
        loop(optimizer={"prompt": f"Improve {{{name}}}"}, inputs={name: "mine"})


async def test_a_section_passed_to_refine_keeps_the_other_keys_of_the_loop(server, model):
    model.scripts = {"writer": ["no"]}
    declared = loop(contains("yes"), stop={"max_rounds": 2})
    result = await asyncio.to_thread(redraft.refine, declared, stop=Stop(max_tokens=100_000))

    assert (result.stop_reason, len(result.rounds)) == ("max_rounds", 2)


@pytest.mark.parametrize("hint", ["", " "])
async def test_a_description_that_an_input_leaves_empty_is_ignored(client, model, hint):
    model.scripts = {"writer": ["yes"], "judge": [verdict(True)]}
    evaluators = contains("yes", description="{hint}"), judge(criteria=[], description="{hint}")
    result = await run_to_end(client, loop(*evaluators, inputs={"hint": hint}))

    assert result.stop_reason == "passed"
    assert 'Include "yes".' in model.calls("writer")[0].prompt


async def test_an_evaluator_whose_prompt_differs_each_time_pays_once_and_says_why(client, model, monkeypatch):
    serial_numbers = count()

    class Unstable(Evaluator, Role):
        tier = Tier.JUDGES
        type: Literal["judge"] = "judge"

        async def evaluate(self, context):
            await context.ask(self, Prompt.from_text("", f"Request {next(serial_numbers)}"))

    monkeypatch.setattr(registry, "load_evaluator_class", lambda name: Unstable)
    model.scripts = {"writer": ["Hello"]}
    result = await run_to_end(client, loop(Unstable()))

    assert (result.stop_reason, len(model.requests)) == ("error", 2)
    assert "Make it deterministic" in result.error
