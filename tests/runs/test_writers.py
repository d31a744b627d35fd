"""How drafts are made: steps, templates, memory, strategies and tools."""

from threading import Event

import pytest

from redraft.testing import Say, ToolCall, verdict
from tests.loops import contains, judge, loop, run_to_end
from tests.tools.server import COMMAND, PAGES

LONG = "\n\n".join(f"Paragraph {number} says something at length. " * 5 + f"End {number}." for number in range(40))
TOOLS = {"web": {"command": COMMAND}}


def write_numbered_draft(request):
    return f"Draft {request.number}"


async def test_each_of_the_five_steps_has_its_own_model_and_template(client, model):
    model.scripts = {"planner": ["An outline"], "writer": ["no"], "editor": ["nope"], "closer": ["A summary"]}
    spec = loop(
        contains("yes"),
        inputs={"topic": "rain {draft}"},
        task="Write on {topic}.",
        initialize={"model": "openai:planner", "prompt": "Outline: {task}"},
        generator={"prompt": '{briefing} | {topic} | {"a": {b}}'},
        optimizer={"model": "openai:editor", "prompt": "Fix {draft} for {findings}"},
        refinement_instruction="Keep the tone.",
        finalize={"model": "openai:closer", "prompt": "{stop_reason}: {draft}"},
        stop={"max_rounds": 2},
    )
    result = await run_to_end(client, spec)

    planner, writer, editor, closer = (request.prompt for request in model.requests)
    assert planner == "Outline: Write on rain {draft}."
    assert writer.endswith('An outline | rain {draft} | {"a": {b}}')
    assert editor.endswith('Fix no for - "yes" is missing. Include it.\n\nKeep the tone.')
    assert closer == "max_rounds: nope"
    assert (result.text, result.finalized) == ("nope", "A summary")


async def test_hooks_may_be_functions_and_a_failed_finalize_loses_nothing(serving, model):
    async def gather(context):
        return f"Facts on {context.inputs['topic']}"

    def publish(context):
        raise OSError(f"disk full after {context.stop_reason}")

    model.scripts = {"writer": ["yes"]}
    spec = loop(inputs={"topic": "rain"}, initialize={"function": "gather"}, finalize={"function": "publish"})
    async with serving(functions=[gather, publish]) as client:
        result = await run_to_end(client, spec)

    assert "Facts on rain" in model.requests[0].prompt
    assert (result.text, result.stop_reason) == ("yes", "passed")
    assert "disk full after passed" in result.error


async def test_a_supplied_draft_is_evaluated_first_and_never_thrown_away(client, model):
    model.scripts = {"writer": ["worse"]}
    assert (await run_to_end(client, loop(contains("yes"), draft="yes"))).text == "yes"
    assert model.requests == []

    await run_to_end(client, loop(contains("yes", "mine"), draft="mine", strategy={"revise": "resample"}))
    assert ["<draft>\nmine\n</draft>" in request.prompt for request in model.requests] == [True] * 3


@pytest.mark.parametrize(("memory", "messages"), [("attempts", 2), ("conversation", 8)])
async def test_memory_shows_a_bounded_number_of_earlier_attempts(client, model, memory, messages):
    model.scripts = {"writer": write_numbered_draft}
    await run_to_end(
        client, loop(contains("yes"), strategy={"memory": memory, "memory_rounds": 2}, stop={"max_rounds": 6})
    )

    last = model.requests[-1]
    assert [number for number in range(1, 6) if f"Draft {number}" in last.prompt] == [3, 4, 5]
    assert len(last.body["messages"]) == messages


async def test_thoughts_are_recorded_apart_from_the_draft(client, model):
    model.scripts = {"writer": ["<think>Be brief.</think>\n<draft>\nHello\n</draft>"]}
    run = await client.start(loop())

    assert (await run.result()).text == "Hello"
    assert (await run.transcript()).draft(1).thoughts == "Be brief."


@pytest.mark.parametrize(
    ("draft", "reply", "kept"),
    [
        ("no", "<new_draft>\nyes\n</new_draft>\n\nThe problems are fixed.", "yes"),
        ("no", "Sure! Here's a revised version of the paragraph:\n\nyes", "yes"),
        ("no", "Here is the revised schedule:\n\nyes", None),
        ("Here is the revised version:\n\nno", "Here is the revised version:\n\nyes", None),
        ("<draft>no</draft><final>no</final>", "<draft>no</draft><final>yes</final>", None),
    ],
)
async def test_remarks_on_a_revision_are_dropped_unless_they_belong_to_the_text(client, model, draft, reply, kept):
    model.scripts = {"writer": [reply]}

    assert (await run_to_end(client, loop(contains("yes"), draft=draft))).text == (kept or reply)


async def test_a_low_score_gets_a_rewrite_and_stronger_models_take_over(client, model):
    model.scripts = dict.fromkeys(("writer", "strong"), lambda request: request.model + write_numbered_draft(request))
    model.scripts["judge"] = [verdict(2), verdict(6)]
    strategy = {"rewrite_below": 0.5, "escalate_to": "openai:strong"}
    result = await run_to_end(client, loop(judge(scale="1-10"), strategy=strategy, stop={"max_rounds": 3}))

    assert [(round_.move, round_.model) for round_ in result.rounds] == [
        ("first", "openai:writer"),
        ("rewrite", "openai:writer"),
        ("repair", "openai:strong"),
    ]


async def test_a_long_draft_is_revised_by_edits_and_an_edit_that_misses_falls_back(client, model):
    model.scripts = {
        "writer": [
            LONG,
            "<edit><old>End 7.</old><new>End alpha.</new></edit>",
            *["<edit><old>says something</old><new>beta</new></edit>"] * 2,
            LONG.replace("End 7.", "End alpha beta."),
        ]
    }
    run = await client.start(loop(*({"type": "regex", "pattern": word} for word in ("alpha", "beta"))))
    result = await run.result()

    assert await run.draft(2) == LONG.replace("End 7.", "End alpha.")
    assert [round_.move for round_ in result.rounds] == ["first", "patch", "repair"]
    assert result.text == LONG.replace("End 7.", "End alpha beta.")


async def test_a_failing_stream_is_cut_except_in_the_last_round(client, model):
    long_reply = "We love synergy " + "and more " * 20
    model.scripts = {"writer": [Say(long_reply, chunks=10, chunk_delay=0.06, hold=Event(), hold_after=9)]}
    model.scripts["writer"].append(Say(long_reply, chunks=10, chunk_delay=0.03))
    result = await run_to_end(client, loop({"type": "length", "max_words": 5}, stop={"max_rounds": 2}))

    assert [round_.broken_off for round_ in result.rounds] == ["rule", None]
    assert (result.text, result.best_round) == (long_reply.strip(), 2)
    assert result.rounds[0].findings[0].message == "It was stopped far over the limit. Write at most 5 words."


async def test_the_fence_around_json_does_not_get_its_stream_cut(client, model):
    model.scripts = {"writer": [Say('```json\n{"a": 1, "b": 2, "c": 3}\n```', chunks=8, chunk_delay=0.06)]}
    result = await run_to_end(client, loop({"type": "json"}, {"type": "length", "max_lines": 1}))

    assert [round_.passed for round_ in result.rounds] == [True]


async def test_the_best_of_parallel_candidates_becomes_the_round(client, model):
    model.scripts = {"writer": ["a", "a b", "c"]}
    run = await client.start(loop(contains("a", "b"), strategy={"candidates": 3}))
    result = await run.result()

    assert (result.text, len(result.rounds), await run.draft(1)) == ("a b", 1, "a b")
    assert result.rounds[0].usage.total_tokens == sum(request.usage.total_tokens for request in model.requests)


async def test_data_comes_back_without_its_fence(client, model):
    model.scripts = {"writer": ['```json\n{"a": 1}\n```']}
    assert (await run_to_end(client, loop({"type": "json"}))).text == '{"a": 1}'


def build_tool_call(name, arguments=""):
    return Say(tool_calls=[ToolCall(id=f"call-{name}", name=name, arguments=arguments)])


async def test_writers_and_judges_use_tools_and_every_tool_error_is_a_result_for_the_model(serving, model, tmp_path):
    url, page = next(iter(PAGES.items()))
    fetch = build_tool_call("fetch", f'{{"url": "{url}"}}')
    mishaps = [
        build_tool_call("invented"),
        build_tool_call("fetch"),
        build_tool_call("crash", f'{{"once": "{tmp_path}/once"}}'),
        build_tool_call("huge"),
    ]
    model.scripts = {"writer": [fetch, *mishaps, "A letter"], "judge": [fetch, verdict("YES")], "eager": [fetch]}
    async with serving(mcp=TOOLS) as client:
        spec = loop(judge(model="anthropic:judge", tools="web.fetch"), generator={"tools": ["web"]})
        result = await run_to_end(client, spec)
        endless = await run_to_end(
            client, loop(generator={"model": "responses:eager", "tools": ["web"], "max_turns": 3})
        )

    assert result.passed
    last = model.calls("writer")[-1].prompt
    assert page in last
    assert "There is no tool 'invented'" in last
    assert len(last) < 60_000
    assert page in model.calls("judge")[1].prompt
    assert (endless.stop_reason, endless.text, len(model.calls("eager"))) == ("error", None, 3)
    assert "max_turns" in endless.error


async def test_a_tool_server_whose_command_is_missing_fails_once_by_name(serving, model):
    async with serving(mcp={"web": {"command": ["no-such-program"]}}) as client:
        result = await run_to_end(client, loop(judge(tools=["web"])))

    assert (result.stop_reason, model.requests) == ("error", [])
    assert "'web'" in result.error


async def test_a_template_that_grows_too_large_ends_the_run_with_its_draft(client, model):
    draft = "word " * 20_000
    result = await run_to_end(client, loop(contains("yes"), draft=draft, optimizer={"prompt": "{draft}" * 1000}))

    assert (result.stop_reason, result.text, model.requests) == ("error", draft, [])
    assert "{draft} makes too much text" in result.error


async def test_a_phrase_that_an_empty_input_leaves_blank_asks_for_nothing(client, model):
    model.scripts = {"writer": ["A letter", "A letter to Ada"]}
    rules = {"type": "excludes", "any": ["{rival}"]}, {"type": "contains", "any": ["{rival}", "Ada"]}
    result = await run_to_end(client, loop(*rules, inputs={"rival": ""}))

    assert [round_.passed for round_ in result.rounds] == [False, True]
    assert '""' not in model.requests[0].prompt


async def test_by_default_a_draft_that_is_far_off_alternates_between_a_restart_and_a_repair(client, model):
    model.scripts["writer"] = ["one", "two", "three", "four", "yes"]
    result = await run_to_end(client, loop(contains("yes"), stop={"max_rounds": 5}))

    assert [round_.move for round_ in result.rounds] == ["first", "restart", "repair", "restart", "repair"]
    prompts = [call.prompt for call in model.calls("writer")]
    assert ['"yes" is missing' in prompt for prompt in prompts] == [False, True, True, True, True]
    assert ["<draft>" in prompt for prompt in prompts] == [False, False, True, False, True]


async def test_a_restart_is_told_only_the_latest_failure_of_each_check(client, model):
    model.scripts["writer"] = ["no", "yes indeed", "yes it is so"]
    spec = loop({"type": "length", "min_words": 4}, contains("yes"), strategy={"revise": "restart"})
    assert (await run_to_end(client, spec)).passed

    prompt = model.calls("writer")[2].prompt
    assert "It has 2 words" in prompt
    assert '"yes" is missing' in prompt
    assert "It has 1 word" not in prompt
