"""A user's own function writes in place of a model."""

import re

import pytest
from pydantic import BaseModel

import redraft
from redraft import Generation, Loop, Usage
from redraft.testing import verdict
from tests.loops import contains, judge, run_to_end, wait_for_review


def build_loop(function, *evaluators, **fields):
    return Loop(
        **{"task": "Greet {name}.", "inputs": {"name": "Ada"}} | fields, generator=function, evaluators=list(evaluators)
    )


@pytest.mark.parametrize("is_async", [False, True])
def test_refine_calls_a_function_with_the_draft_and_its_findings_and_needs_no_key(server, is_async):
    contexts = []

    def write(context):
        contexts.append(context)
        return f"{context.draft}, dear Ada" if context.draft else "Hello"

    async def write_async(context):
        return write(context)

    result = redraft.refine(
        "Greet {name}.",
        inputs={"name": "Ada"},
        generator=write_async if is_async else write,
        evaluators=[contains("Ada")],
    )

    assert (result.passed, result.text, result.usage) == (True, "Hello, dear Ada", Usage())
    first, second = contexts
    assert (first.task, first.inputs, first.round, first.draft, first.findings) == (
        "Greet Ada.",
        {"name": "Ada"},
        1,
        None,
        [],
    )
    assert (second.round, second.draft, second.requirements) == (2, "Hello", ['Include "Ada".'])
    assert [finding.message for finding in second.findings] == ['"Ada" is missing. Include it.']
    assert '"Ada" is missing' in second.prompt


async def test_notes_reach_the_function_and_a_model_judges_its_drafts(serving, model):
    def write(context):
        return " ".join(["Hello.", *context.notes])

    model.scripts["judge"] = verdict(True, True)
    async with serving(functions=[write]) as client:
        run = await client.start(build_loop(write, judge(), review={"when": "before_finish"}))
        await wait_for_review(run, 1)
        await run.feedback("Add a date.")
        status = await wait_for_review(run, 2)

        assert (await run.draft(2), status.rounds[1].model) == ("Hello. Add a date.", "function write")


@pytest.mark.parametrize("stop", [{"max_tokens": 250}, {"max_cost_usd": 0.25}])
async def test_reported_usage_is_counted_and_the_budget_is_checked_between_calls(serving, stop):
    def write(context):
        return Generation(f"Attempt {context.round}", Usage(input_tokens=60, output_tokens=40, cost_usd=0.1))

    async with serving(functions=[write]) as client:
        result = await run_to_end(client, build_loop(write, contains("Ada"), stop=stop | {"max_rounds": 9}))

    assert (result.stop_reason, len(result.rounds), result.usage.total_tokens) == ("budget", 3, 300)
    assert "the budget is used up" in result.error


@pytest.mark.parametrize(
    ("returned", "expected"), [(None, "returned NoneType"), (ValueError("no quota"), "raised ValueError: no quota")]
)
async def test_a_failing_function_ends_the_run_with_its_cause_and_is_called_once(serving, returned, expected):
    calls = []

    def write(context):
        calls.append(context.round)
        if context.round == 1:
            return "Hello"
        if isinstance(returned, Exception):
            raise returned
        return returned

    async with serving(functions=[write]) as client:
        result = await run_to_end(client, build_loop(write, contains("Ada")))

    assert (result.stop_reason, result.text, calls) == ("error", "Hello", [1, 2])
    assert expected in result.error


async def test_a_function_that_the_worker_lacks_is_named(client):
    result = await run_to_end(client, build_loop({"function": "my_agent"}))
    assert re.search("no function 'my_agent'", result.error)


async def test_a_model_can_revise_what_the_function_wrote(serving, model):
    model.scripts["writer"] = "Hello, Ada"
    async with serving(functions={"write": lambda context: "Hello"}) as client:
        result = await run_to_end(
            client, build_loop({"function": "write"}, contains("Ada"), optimizer={"model": "openai:writer"})
        )
    assert [round_.model for round_ in result.rounds] == ["function write", "openai:writer"]


async def test_a_function_writes_each_section_and_may_return_typed_data(serving):
    class Greeting(BaseModel):
        name: str

    def shout(context):
        return context.inputs["name"].upper()

    def greet(context):
        return Greeting(name=context.inputs["name"])

    async with serving(functions=[shout, greet]) as client:
        sections = {"input": "name", "max_words": 1}
        assert (
            await run_to_end(client, build_loop(shout, inputs={"name": "ada\n\nbob\n"}, sections=sections))
        ).text == "ADA\n\nBOB\n"
        assert (await run_to_end(client, build_loop(greet, output=Greeting))).output == Greeting(name="Ada")
