"""OpenAI Chat Completions, which most other servers also implement."""

import re
from dataclasses import dataclass, field
from typing import Any

from redraft.providers.accumulator import Json, PartialCall, ReplyAccumulator
from redraft.providers.capabilities import ServerCapabilities
from redraft.providers.errors import ErrorInfo
from redraft.providers.protocols import WireProtocol, build_content_blocks, build_openai_format, omit_empty
from redraft.records.chat import Attachment, Finish, Request, Tool, ToolCall, Turn

# Any other finish reason leaves the reply `lost`.
_FINISHES: dict[Finish, re.Pattern[str]] = {
    "complete": re.compile(r"stop(_sequence)?|end(_turn)?|eos(_token)?|completed?|tool_(calls?|use)|function_call"),
    "length": re.compile(r"(model_)?length|max_(output_)?tokens|model_context_window_exceeded"),
    "refused": re.compile(
        r"content_filter.*|refusal|safety|recitation|prohibited_content|blocklist|spii|sensitive|guardrail.*"
    ),
}


def build_body(model: str, request: Request, capabilities: ServerCapabilities) -> Json:
    system = [{"role": "system", "content": request.instructions}] if request.instructions else []
    # Ollama ignores `tool_choice`, so a turn that must answer declares no tools.
    tools = request.tools if request.may_call_tools or not capabilities.undeclared_tools else []
    return omit_empty(
        model=model,
        messages=[*system, *map(_build_message, request.turns)],
        tools=[_build_tool(tool) for tool in tools],
        tool_choice="none" if tools and not request.may_call_tools else None,
        response_format=_build_response_format(request, capabilities),
        reasoning_effort=request.effort,
        temperature=request.temperature,
        service_tier=request.service_tier,
        stream=True,
        stream_options={"include_usage": True} if capabilities.stream_usage else None,
        **{str(capabilities.token_limit_field): request.max_output_tokens},
    )


def _build_message(turn: Turn) -> Json:
    if turn.role == "tool":
        content = f"Error: {turn.text}" if turn.is_error else turn.text
        return {"role": "tool", "tool_call_id": turn.tool_call_id, "content": content}
    if isinstance(message := turn.opaque.get("chat"), dict):
        return message
    if turn.attachments:
        return {"role": turn.role, "content": build_content_blocks(turn, "text", _build_attachment)}
    return {"role": turn.role, "content": turn.text} | omit_empty(tool_calls=list(map(_build_call, turn.tool_calls)))


def _build_attachment(attachment: Attachment) -> Json:
    if attachment.is_pdf:
        return {"type": "file", "file": {"filename": attachment.name, "file_data": attachment.data_url}}
    return {"type": "image_url", "image_url": {"url": attachment.data_url}}


def _build_call(call: ToolCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments or "{}"}}


def _build_tool(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
    return {"type": "function", "function": function}


def _build_response_format(request: Request, capabilities: ServerCapabilities) -> Json | None:
    output_format = build_openai_format(request, capabilities)
    if output_format and output_format["type"] == "json_schema":
        return {"type": output_format.pop("type"), "json_schema": output_format}
    return output_format


@dataclass
class ChatAccumulator(ReplyAccumulator):
    refusal: str = ""
    reasoning_field: str = ""
    reasoning_details: list[Json] = field(default_factory=list)
    call_extras: dict[object, Json] = field(default_factory=dict)
    """Server-specific fields of a tool call, such as a thought signature."""
    trailing_usage: Json | None = None
    """The usage in the latest event, unless it is a running count."""
    has_earlier_usage: bool = False

    def read(self, event: Json) -> None:
        choice, groq = (event.get("choices") or [{}])[0], event.get("x_groq") or {}
        delta = choice.get("delta") or choice.get("message") or {}
        self._read_delta(delta)
        self.service_tier = event.get("service_tier") or self.service_tier
        if failed := next((part for part in (event, choice, groq) if part.get("error")), None):
            self.error = ErrorInfo.from_body(failed)
        elif event.get("object") == "error":
            self.error = ErrorInfo.from_body(event)
        elif reason := choice.get("finish_reason"):
            self._read_finish_reason(reason)
        # Some servers put a running count in every chunk, which is not the final usage.
        usage = event.get("usage") or groq.get("usage") or choice.get("usage")
        if usage and (self.finish or self.error or not choice):
            self.read_openai_usage(usage, "prompt_tokens", "completion_tokens")
        self.trailing_usage = None if self.has_earlier_usage and delta.get("content") else usage
        self.has_earlier_usage |= bool(usage and usage.get("completion_tokens"))
        if "message" in choice and "delta" not in choice:
            self.read_done()

    def read_done(self) -> None:
        """Snowflake sends no finish reason. A stream that broke off has no final usage."""
        if not (self.finish or self.error) and self.trailing_usage and self.trailing_usage.get("completion_tokens"):
            self.read_openai_usage(self.trailing_usage, "prompt_tokens", "completion_tokens")
            self._read_finish_reason("stop")
            self.is_finish_inferred = True

    def _read_finish_reason(self, reason: str) -> None:
        matches = (finish for finish, pattern in _FINISHES.items() if pattern.fullmatch(reason.lower()))
        self.finish = "refused" if self.refusal else next(matches, "lost")
        if "malformed_function_call" in reason.lower():  # Gemini reports this as a content filter.
            self.finish = "lost"
        self.detail = (self.refusal or f"the finish reason was {reason}") if self.finish in ("refused", "lost") else ""

    def build_opaque(self) -> Json:
        pairs = zip(self.calls, self._build_tool_calls(), strict=True)
        calls = [self.call_extras.get(key, {}) | _build_call(call) for key, call in pairs]
        message = {"role": "assistant", "content": "".join(self.text), "tool_calls": calls}
        reasoning = {self.reasoning_field: "".join(self.thoughts)}
        return {"chat": message | omit_empty(reasoning_details=self.reasoning_details, **reasoning)}

    def _read_delta(self, delta: Json) -> None:
        if content := delta.get("content"):
            self._read_content(content)
        for name in ("reasoning_content", "reasoning"):
            if thought := delta.get(name):
                self.thoughts.append(str(thought))
                self.reasoning_field = name
                break
        self.refusal += delta.get("refusal") or ""
        for fragment in delta.get("reasoning_details") or ():
            self._merge_reasoning_detail(fragment)
        for call in delta.get("tool_calls") or ():
            self._read_call(call)

    def _merge_reasoning_detail(self, fragment: Json) -> None:
        """OpenRouter streams a block in fragments, and its signature is valid only for the whole text."""
        block = self.reasoning_details[-1] if self.reasoning_details else {}
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(fragment.get("type", ""))
        is_same_block = all(block.get(key) == fragment.get(key) for key in ("type", "index"))
        if name and is_same_block and not (block.get("signature") and fragment.get(name)):
            block |= omit_empty(**fragment) | {name: (block.get(name) or "") + (fragment.get(name) or "")}
        else:
            self.reasoning_details.append(fragment)

    def _read_content(self, content: Any) -> None:
        if isinstance(content, str):
            self.text.append(content)
            return
        for part in content:
            if part["type"] == "text":
                self.text.append(str(part["text"]))
            elif part["type"] == "thinking":
                self.thoughts += (str(chunk["text"]) for chunk in part["thinking"])

    def _read_call(self, delta: Json) -> None:
        key = self._get_call_key(delta)
        call, function = self.calls.setdefault(key, PartialCall()), delta.get("function") or {}
        call.id, call.name = delta.get("id") or call.id, function.get("name") or call.name
        call.arguments.append(function.get("arguments") or "")
        extras = {name: value for name, value in delta.items() if name not in ("index", "id", "type", "function")}
        self.call_extras.setdefault(key, {}).update(extras)

    def _get_call_key(self, delta: Json) -> tuple[object, object]:
        """Some servers give every call the same index, or none: a new id with a name starts a new call."""
        index = delta.get("index")
        if delta.get("id") and (delta.get("function") or {}).get("name"):
            return index, delta["id"]
        started = (key for key in reversed(self.calls) if isinstance(key, tuple) and key[0] == index)
        return next(started, (index, None))


PROTOCOL = WireProtocol("openai", "/chat/completions", build_body, ChatAccumulator)
