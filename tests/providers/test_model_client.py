import pytest

from redraft.records.calls import CallResult, Snapshot, StepRequest, ToolSet, WriteInput
from redraft.records.chat import Reply, Tool
from redraft.spec.roles import Role
from redraft.strategies.model_client import CallPending, ModelClient, Prompt

SCHEMA = {"type": "object", "properties": {}}


async def ask_with_replies(role, *replies):
    """Returns the answer and the requests."""
    tool_sets = [ToolSet(names=["web"], tools=[Tool(name="search", input_schema=SCHEMA)])]
    results, requests = [], []
    while True:
        step = StepRequest(input=WriteInput(kind="write", snapshot=Snapshot()), tool_sets=tool_sets, results=results)
        client = ModelClient(step, "chat:judge")
        try:
            return await client.ask(role, Prompt.from_text("", "Judge.", schema=SCHEMA), "judge"), requests
        except CallPending:
            [(key, call)] = client.pending.items()
            results.append(CallResult(key=key, reply=replies[len(requests)]))
            requests.append(call.request)


async def test_prose_from_a_model_with_tools_is_followed_by_a_turn_with_the_schema():
    replies = [Reply(finish="complete", text=text) for text in ("It is correct.", "{}")]
    answer, requests = await ask_with_replies(Role(tools=["web"]), *replies)
    assert (answer.reply.text, [request.may_call_tools for request in requests]) == ("{}", [True, False])
    assert requests[1].turns[1].text == "It is correct."


def test_flex_is_refused_for_claude_except_as_a_fallback():
    assert Role(model="openai:gpt-6.2-sol", fallbacks=["anthropic:claude-sonnet-5-6"], service_tier="flex").service_tier
    with pytest.raises(ValueError, match="no flex tier"):
        Role(model="anthropic:claude-sonnet-5-6", service_tier="flex")


async def test_a_reply_at_the_models_own_limit_is_not_paid_for_again():
    answer, requests = await ask_with_replies(Role(), Reply(finish="length", is_at_model_limit=True))
    assert (answer.reply.finish, len(requests)) == ("length", 1)
