"""Durable model calls for the code of a step.

A call whose result is recorded returns it. Any other call is added to `pending` and raises CallPending, and the step is
run again once the workflow has the result. A result is found by a digest of its request, so after a change to a prompt
the call is made again, and an old reply is never read in a new way.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from redraft.records.base import replace
from redraft.records.calls import CallResult, StepRequest, ToolUse
from redraft.records.chat import Attachment, JsonObject, Reply, Request, Tool, ToolCall, ToolResult, Turn
from redraft.records.state import StepFailedError
from redraft.spec.roles import Role
from redraft.text import compute_digest, wrap_in_tag

DEFAULT_OUTPUT_TOKENS = 8192
RAISED_OUTPUT_TOKENS = 32_768
_MAX_EMPTY_REPLIES = 3
_MAX_LOST_REPLIES = 8
_MAX_ABNORMAL_FINISHES = 3
_MAX_TOOL_CALLS_PER_TURN = 20


class CallPending(BaseException):
    """Suspends a step. It is not an Exception, so that an evaluator's own error handling lets it through."""


class NoAnswerError(Exception):
    """A model gave no usable reply within the allowed attempts."""


@dataclass(frozen=True)
class Prompt:
    instructions: str
    turns: list[Turn]
    output_schema: JsonObject | None = None

    @classmethod
    def from_text(
        cls,
        instructions: str,
        prefix: str,
        suffix: str = "",
        schema: JsonObject | None = None,
        attachments: Sequence[Attachment] = (),
    ) -> Prompt:
        """One user message. `prefix` is the same in every round, so that vendors can cache it."""
        text = f"{prefix}\n\n{suffix}" if suffix else prefix
        return cls(
            instructions,
            [Turn(role="user", text=text, stable_chars=len(prefix), attachments=list(attachments))],
            schema,
        )


@dataclass(frozen=True)
class Answer:
    reply: Reply
    tool_results: list[str] = field(default_factory=list)


class ModelCall(NamedTuple):
    label: str
    models: list[str]
    """The model, then its fallbacks."""
    request: Request
    should_cut: Callable[[str], bool] | None = None
    delay_seconds: float = 0


async def gather_calls[T](awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but runs every branch up to its next call, so that those calls are made in parallel."""
    outcomes = await asyncio.gather(*awaitables, return_exceptions=True)
    if errors := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
        raise min(errors, key=lambda error: isinstance(error, CallPending))
    return cast(list[T], outcomes)


class ModelClient:
    def __init__(self, step: StepRequest, default_model: str) -> None:
        self.pending: dict[str, ModelCall | ToolUse] = {}
        self.strategy_state = step.strategy_state
        self.strategy_state_changes: JsonObject = {}
        self._step, self._default_model = step, default_model
        self._results = {result.key: result for result in step.results}
        self._request_counts: Counter[str] = Counter()

    async def ask(
        self,
        role: Role,
        prompt: Prompt,
        label: str,
        should_cut: Callable[[str], bool] | None = None,
        expected_tokens: int = 0,
    ) -> Answer:
        """One answer, after any tool calls. Raises NoAnswerError, or StepFailedError if the run cannot continue."""
        tools = next((tool_set.tools for tool_set in self._step.tool_sets if tool_set.names == role.tools), [])
        models = [role.model or self._default_model, *role.fallbacks]
        is_raised = self.strategy_state.get(f"raised output limit: {models[0]}")
        # Half of the default is left for reasoning.
        fitted_limit = min(
            max(expected_tokens + DEFAULT_OUTPUT_TOKENS // 2, DEFAULT_OUTPUT_TOKENS), RAISED_OUTPUT_TOKENS
        )
        request = Request(
            instructions=prompt.instructions,
            turns=prompt.turns,
            tools=tools,
            output_schema=prompt.output_schema,
            effort=role.effort,
            temperature=role.temperature,
            service_tier=role.service_tier,
            max_output_tokens=role.max_output_tokens or (RAISED_OUTPUT_TOKENS if is_raised else fitted_limit),
        )
        tool_results: list[str] = []
        for turn in range(1, role.max_turns + 1):
            request = replace(request, may_call_tools=turn < role.max_turns)
            reply = self._get_usable_reply(role, ModelCall(label, models, request, should_cut))
            if _needs_structured_turn(request, reply):
                turns = [
                    Turn(role="assistant", text=reply.text),
                    Turn(role="user", text="Now reply with the JSON alone."),
                ]
                request = replace(request, turns=request.turns + turns, may_call_tools=False)
                reply = self._get_usable_reply(role, ModelCall(label, models, request, should_cut))
            if reply.finish != "tool_calls":
                return Answer(reply, tool_results)
            if request.may_call_tools:
                results = self._get_tool_results(tools, reply.tool_calls, label)
                tool_results += [result.text for result in results if not result.is_error]
                request = replace(request, turns=request.turns + _build_tool_turns(reply, results))
        raise NoAnswerError(f"The {label} still called tools after {role.max_turns} turns. Raise `max_turns`.")

    def _get_usable_reply(self, role: Role, call: ModelCall) -> Reply:
        for _ in range(_MAX_EMPTY_REPLIES):
            reply = self._get_unbroken_reply(call)
            can_raise_limit = not role.max_output_tokens and call.request.max_output_tokens < RAISED_OUTPUT_TOKENS
            if reply.finish == "length" and can_raise_limit and not reply.is_at_model_limit:
                self.strategy_state_changes[f"raised output limit: {call.models[0]}"] = True
                call = call._replace(request=replace(call.request, max_output_tokens=RAISED_OUTPUT_TOKENS))
                reply = self._get_unbroken_reply(call)
            if reply.finish == "refused":
                raise StepFailedError("refused", f"The {call.label} ({reply.model}) refused. {reply.detail}".strip())
            if reply.finish != "complete" or reply.text.strip():
                return reply
        raise NoAnswerError(f"The {call.label} gave {_MAX_EMPTY_REPLIES} empty replies. Try another model.")

    def _get_unbroken_reply(self, call: ModelCall) -> Reply:
        """Temporal retries the failures that cost nothing. One that may have been billed is a `lost` reply."""
        abnormal_count = 0
        for lost_count in range(_MAX_LOST_REPLIES):
            if lost_count > 1:
                call = call._replace(models=call.models[1:] + call.models[:1], delay_seconds=2 ** (lost_count - 2))
            result = self._find_result(f"{call.label} {call.models} {call.request.model_dump_json()}", call)
            if result is None or result.reply is None:
                raise CallPending
            if result.reply.finish != "lost":
                return result.reply
            detail = result.reply.detail
            # The final usage shows that the server itself ended the reply, which a retry is less likely to change.
            abnormal_count += not result.reply.usage.estimated
            if abnormal_count >= _MAX_ABNORMAL_FINISHES + len(call.models) - 1:
                message = f"{abnormal_count} replies to the {call.label} ended abnormally: {detail}. Try another model."
                raise StepFailedError("error", message)
        raise StepFailedError("error", f"{_MAX_LOST_REPLIES} replies in a row to the {call.label} broke off. {detail}")

    def _get_tool_results(self, tools: list[Tool], tool_calls: list[ToolCall], label: str) -> list[ToolResult]:
        results = [self._find_tool_result(tools, call, label) for call in tool_calls[:_MAX_TOOL_CALLS_PER_TURN]]
        if None in results:
            raise CallPending
        excess = ToolResult(text=f"Call at most {_MAX_TOOL_CALLS_PER_TURN} tools at a time.", is_error=True)
        return [*filter(None, results), *[excess] * (len(tool_calls) - len(results))]

    def _find_tool_result(self, tools: list[Tool], call: ToolCall, label: str) -> ToolResult | None:
        if (tool := next((tool for tool in tools if tool.name == call.name), None)) is None:
            known = ", ".join(tool.name for tool in tools) or "none"
            return ToolResult(text=f"There is no tool '{call.name}'. The tools are: {known}.", is_error=True)
        tool_use = ToolUse(round=self._step.round, tool=tool, arguments=call.arguments)
        result = self._find_result(f"{label} {call.model_dump_json()}", tool_use)
        return result.tool_result if result else None

    def _find_result(self, identity: str, call: ModelCall | ToolUse) -> CallResult | None:
        digest = compute_digest(identity)
        self._request_counts[digest] += 1
        if (key := f"{digest}-{self._request_counts[digest]}") not in self._results:
            self.pending[key] = call
        return self._results.get(key)


def _needs_structured_turn(request: Request, reply: Reply) -> bool:
    """Most servers get no output schema while the model may call tools, so its answer may be prose."""
    if not (request.tools and request.may_call_tools and request.output_schema and reply.finish == "complete"):
        return False
    return "{" not in reply.text and request.output_schema.get("type") == "object"


def _build_tool_turns(reply: Reply, results: list[ToolResult]) -> list[Turn]:
    return [
        Turn(role="assistant", text=reply.text, tool_calls=reply.tool_calls, opaque=reply.opaque),
        *(
            Turn(role="tool", text=wrap_in_tag("result", result.text), tool_call_id=call.id, is_error=result.is_error)
            for call, result in zip(reply.tool_calls, results, strict=True)
        ),
    ]
