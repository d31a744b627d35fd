import json

import pytest

from redraft.records.chat import Reply, Tool, ToolCall, Turn
from redraft.records.usage import Price
from redraft.testing import Fail, Raw, Say
from redraft.testing.encoders import SIGNATURE
from tests.providers.helpers import build_stream, only_chat

SEARCH = Tool(name="search", input_schema={"type": "object"})


def build_chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


async def test_a_reply_has_its_text_thoughts_and_the_servers_count(caller):
    say = Say("one\u2028two é", thoughts="hm", chunks=4, input_tokens=50, output_tokens=7, cached_tokens=20)
    reply = await caller.get_reply(say, instructions="Be brief.")
    assert (reply.model, reply.finish, reply.text, reply.thoughts) == ("acme:writer", "complete", say.text, "hm")
    assert reply.usage.model_dump() == {
        "input_tokens": 50,
        "output_tokens": 7,
        "cached_tokens": 20,
        "cost_usd": None,
        "estimated": False,
    }
    assert caller.server.requests[0].prompt == "Be brief.\n\nWrite."


async def test_nothing_is_sent_that_was_not_asked_for(caller):
    await caller.get_reply("ok")
    body = caller.server.requests[0].body
    assert (
        set(body) - {"model", "stream"}
        == {
            "responses": {"input", "max_output_tokens", "store"},
            "chat": {"messages", "max_tokens", "stream_options"},
            "anthropic": {"messages", "max_tokens"},
        }[caller.protocol]
    )
    assert not body.get("store")


@pytest.mark.parametrize(("say", "text"), [(Say("x" * 100), "x" * 40), (Say("late", thoughts="x" * 100), "")])
async def test_a_reply_that_reaches_the_output_limit_finishes_with_length_and_its_tokens_count(caller, say, text):
    reply = await caller.get_reply(say, max_output_tokens=10)
    assert (reply.finish, reply.text, reply.usage.output_tokens) == ("length", text, 10)


async def test_an_empty_reply_is_complete(caller):
    reply = await caller.get_reply("")
    assert (reply.finish, reply.text) == ("complete", "")


@pytest.mark.parametrize("entry", [Say("I", finish="refused"), Fail(400, code="content_filter")])
async def test_a_refusal_is_a_reply_with_a_reason(caller, entry):
    reply = await caller.get_reply(entry)
    assert reply.finish == "refused"
    assert reply.detail


@pytest.mark.parametrize(
    ("written", "thoughts", "text"),
    [
        ('\n<think>maybe {"score": 1}</think>\n\nAnswer', 'maybe {"score": 1}', "Answer"),
        ("They want it short.\n</think>\n\nAnswer", "They want it short.", "Answer"),
        ("Keep it short.</think>Answer", "Keep it short.", "Answer"),
        ("Explain `</think>` briefly.\n</think>\nAnswer", "Explain `</think>` briefly.", "Answer"),
        *(
            (mention, "", mention)
            for mention in (
                "Reasoning ends with </think> and the answer follows.",
                "Split on `</think>`.",
                "The closing tag is </think>",
                "Example\n```\nhm\n</think>\n```",
                '{"quote": "a</think>B"}',
            )
        ),
        ("Use <think>this</think> tag", "", "Use <think>this</think> tag"),
        ("<think> opens a model's reasoning.", "", "<think> opens a model's reasoning."),
    ],
)
async def test_only_leading_reasoning_leaves_the_text(caller, written, thoughts, text):
    reply = await caller.get_reply(Say(written, chunks=9))
    assert (reply.thoughts, reply.text) == (thoughts, text)


async def test_reasoning_that_used_the_whole_output_limit_is_not_text(caller):
    reply = await caller.get_reply("<think>" + "hm " * 50, max_output_tokens=10)
    assert (reply.finish, reply.text) == ("length", "")


async def test_any_reply_can_be_stored_as_json(caller):
    text = "a\0\ud83d\ude00b\ud800"
    say = Say(text, thoughts=text, chunks=6, tool_calls=[ToolCall(id="1", name="search", arguments='{"q": "\\ud800"}')])
    reply = await caller.get_reply(say, tools=[SEARCH])
    assert Reply.model_validate_json(reply.model_dump_json()).text == "a😀b\ufffd"


async def test_usage_is_estimated_when_the_server_gives_none(caller):
    usage = (await caller.get_reply(Say("x" * 40, report_usage=False), text="y" * 80)).usage
    assert (usage.input_tokens, usage.output_tokens, usage.estimated) == (20, 10, True)


async def test_cached_tokens_cost_less_and_no_call_exceeds_the_max_price(caller):
    caller.script(Say("a", input_tokens=9000), Say("a", input_tokens=9000, cached_tokens=8000), model="gpt-6-luna")
    fresh, cached = [(await caller.complete(model="gpt-6-luna")).usage.cost_usd for _ in range(2)]
    assert 0 < cached < fresh < caller.models.get_max_price("acme:gpt-6-luna").cost(9000, 1)


async def test_an_endpoints_own_prices_apply(caller):
    caller.configure(prices={"writer": Price(input=1, output=10)})
    reply = await caller.get_reply(Say("a", input_tokens=1000, output_tokens=100))
    assert reply.usage.cost_usd == pytest.approx(0.002)


async def test_tool_calls_go_back_with_their_signatures_and_results(caller):
    calls = [ToolCall(id="a", name="search", arguments='{"q": "rain"}'), ToolCall(id="b", name="search")]
    reply = await caller.get_reply(Say("Looking.", thoughts="hm", tool_calls=calls), tools=[SEARCH])
    assert (reply.finish, reply.tool_calls) == ("tool_calls", calls)
    turns = [
        Turn(role="user", text="Write."),
        Turn(role="assistant", text=reply.text, tool_calls=calls, opaque=reply.opaque),
        Turn(role="tool", text="wet", tool_call_id="a"),
        Turn(role="tool", text="no query", tool_call_id="b", is_error=True),
    ]
    await caller.get_reply("done", turns=turns, tools=[SEARCH], may_call_tools=False)
    second = caller.server.requests[1]
    assert all(text in json.dumps(second.body) for text in (SIGNATURE, "rain", "wet", "no query"))
    assert "tools" not in second.body or second.body["tool_choice"] in ("none", {"type": "none"})


async def test_a_turn_from_another_vendor_is_rebuilt(caller):
    call = ToolCall(id="a", name="search", arguments='{"q": "rain"}')
    turn = Turn(role="assistant", tool_calls=[call], opaque={"other": "foreign"})
    await caller.get_reply("done", turns=[turn], tools=[SEARCH])
    sent = json.dumps(caller.server.requests[0].body)
    assert "rain" in sent
    assert "foreign" not in sent


async def test_a_verdict_sent_as_tool_arguments_is_the_text(caller):
    say = Say(tool_calls=[ToolCall(id="1", name="json", arguments='{"ok": true}')])
    reply = await caller.get_reply(say, output_schema={"type": "object"})
    assert (reply.finish, reply.text, reply.tool_calls) == ("complete", '{"ok": true}', [])


@pytest.mark.parametrize(
    ("caller", "marker"),
    [("responses", "prompt_cache_breakpoint"), ("anthropic", "cache_control")],
    indirect=["caller"],
)
@pytest.mark.parametrize("size", [100, 5000])
async def test_only_a_long_stable_prefix_is_marked_for_caching(caller, marker, size):
    text = "s" * size + "draft" * 2000
    await caller.get_reply("ok", turns=[Turn(role="user", text=text, stable_chars=size)])
    request = caller.server.requests[0]
    first_block = (request.body.get("input") or request.body["messages"])[0]["content"][0]
    assert request.prompt == text
    assert (marker in first_block and first_block["text"] == "s" * size) == (size == 5000)


@pytest.mark.parametrize("caller", ["anthropic"], indirect=True)
async def test_text_blocks_after_thinking_are_joined(caller):
    blocks = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    starts = [{"type": "content_block_start", "index": n, "content_block": block} for n, block in enumerate(blocks)]
    reply = await caller.get_reply(
        build_stream(*starts, {"type": "message_delta", "delta": {"stop_reason": "end_turn"}})
    )
    assert (reply.text, reply.thoughts) == ("ab", "hm")


@only_chat
async def test_a_refusal_field_is_never_text(caller):
    reply = await caller.get_reply(build_stream(build_chunk(refusal="I cannot"), build_chunk("stop")))
    assert (reply.finish, reply.text, reply.detail) == ("refused", "", "I cannot")


@only_chat
async def test_tool_calls_that_share_an_index_stay_separate(caller):
    deltas = [
        {"index": 0, "id": "a", "function": {"name": "search", "arguments": "{"}},
        {"index": 0, "function": {"arguments": "}"}},
        {"index": 0, "id": "b", "function": {"name": "search", "arguments": "[]"}},
    ]
    reply = await caller.get_reply(
        build_stream(*(build_chunk(tool_calls=[d]) for d in deltas), build_chunk("stop")), tools=[SEARCH]
    )
    assert [(call.id, call.arguments) for call in reply.tool_calls] == [("a", "{}"), ("b", "[]")]


@only_chat
async def test_a_server_that_cannot_stream_still_answers(caller):
    body = json.dumps({"choices": [{"message": {"content": "whole"}, "finish_reason": "stop"}]}, indent=2)
    assert (await caller.get_reply(Raw(body))).text == "whole"


@pytest.mark.parametrize("caller", ["responses"], indirect=True)
@pytest.mark.parametrize("draft", ["draft " * 2000, "灯" * 1500], ids=["prose", "dense"])
async def test_a_prompt_without_a_long_stable_prefix_is_not_written_to_the_cache(caller, draft):
    await caller.get_reply("ok", turns=[Turn(role="user", text=f"Task. {draft}", stable_chars=5)])
    body = caller.server.requests[0].body
    assert body["prompt_cache_options"] == {"mode": "explicit"}
    assert "prompt_cache_breakpoint" not in json.dumps(body)
