"""Anthropic Messages."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from redraft.providers.accumulator import Json, PartialCall, ReplyAccumulator
from redraft.providers.capabilities import ServerCapabilities
from redraft.providers.errors import ErrorInfo
from redraft.providers.protocols import (
    MIN_CACHED_TOKENS,
    WireProtocol,
    build_content_blocks,
    find_cached_turn,
    omit_empty,
)
from redraft.providers.schemas import build_anthropic_schema
from redraft.providers.tokens import estimate_input_tokens
from redraft.records.chat import Attachment, Finish, Request, Tool, Turn
from redraft.records.usage import estimate_tokens

_CACHE_CONTROL = {"type": "ephemeral"}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_FINISHES: dict[str, Finish] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "tool_use": "complete",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
}


def build_body(model: str, request: Request, capabilities: ServerCapabilities) -> Json:
    is_native = request.output_schema and capabilities.output_format == "json_schema"
    schema = build_anthropic_schema(request.output_schema or {}) if is_native else None
    # A conversation with tools sends the whole prompt again on its next turn.
    is_resent = request.tools and request.may_call_tools and estimate_input_tokens(request) >= MIN_CACHED_TOKENS
    return omit_empty(
        model=model,
        system=_build_system(request.instructions, capabilities),
        messages=_build_messages(request, find_cached_turn(request) if capabilities.cache_hints else None),
        tools=[_build_tool(tool) for tool in request.tools],
        tool_choice={"type": "none"} if request.tools and not request.may_call_tools else None,
        output_config=omit_empty(
            effort=None if request.effort == "none" else request.effort,
            format={"type": "json_schema", "schema": schema} if schema else None,
        ),
        thinking={"type": "disabled"} if request.effort == "none" else None,
        cache_control=_CACHE_CONTROL if is_resent and capabilities.cache_hints else None,
        max_tokens=request.max_output_tokens,
        stream=True,
    )


def _build_system(instructions: str, capabilities: ServerCapabilities) -> str | list[Json]:
    if capabilities.cache_hints and estimate_tokens(len(instructions)) >= MIN_CACHED_TOKENS:
        return [_build_text_block(instructions) | {"cache_control": _CACHE_CONTROL}]
    return instructions


def _build_messages(request: Request, cached: Turn | None) -> list[Json]:
    """The results of parallel tool calls must share one user message."""
    groups = groupby(request.turns, lambda turn: "assistant" if turn.role == "assistant" else "user")
    return [
        {"role": role, "content": [block for turn in turns for block in _build_blocks(turn, is_cached=turn is cached)]}
        for role, turns in groups
    ]


def _build_blocks(turn: Turn, *, is_cached: bool) -> list[Json]:
    if is_cached or turn.attachments:
        cache_mark = {"cache_control": _CACHE_CONTROL} if is_cached else None
        return build_content_blocks(turn, "text", _build_attachment, cache_mark)
    if turn.role == "tool":
        return [
            omit_empty(type="tool_result", tool_use_id=turn.tool_call_id, content=turn.text, is_error=turn.is_error)
        ]
    if isinstance(blocks := turn.opaque.get("anthropic"), list):
        return [block for block in blocks if isinstance(block, dict)]
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": _parse_arguments(call.arguments)}
        for call in turn.tool_calls
    ]
    return [_build_text_block(turn.text), *calls] if turn.text.strip() or not calls else calls


def _build_attachment(attachment: Attachment) -> Json:
    source = {"type": "base64", "media_type": attachment.media_type, "data": attachment.data}
    if attachment.is_pdf:
        return omit_empty(type="document", source=source, title=attachment.name)
    return {"type": "image", "source": source}


def _build_text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def _parse_arguments(arguments: str) -> Json:
    """Anthropic accepts only a JSON object as the input of a `tool_use` block."""
    with suppress(ValueError):
        if isinstance(value := json.loads(arguments), dict):
            return value
    return {}


def _build_tool(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}


@dataclass
class MessagesAccumulator(ReplyAccumulator):
    blocks: dict[int, Json] = field(default_factory=dict)
    deltas: dict[tuple[int, str], list[str]] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)

    def read(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            if name := _DELTA_FIELDS.get(event["delta"]["type"]):
                self._append_delta(event["index"], name, event["delta"][name])
        elif kind == "content_block_start":
            self._start_block(event["index"], event["content_block"])
        elif kind == "message_start":
            self._read_usage(event["message"].get("usage") or {})
        elif kind == "message_delta":
            self._read_message_end(event["delta"], event.get("usage") or {})
        elif kind == "message":
            for index, block in enumerate(event.get("content") or ()):
                self._start_block(index, block)
            self._read_message_end(event, event.get("usage") or {})
        elif kind == "error" or event.get("error"):
            self.error = ErrorInfo.from_body(event)

    def build_opaque(self) -> Json:
        blocks = {index: dict(block) for index, block in self.blocks.items()}
        for (index, name), chunks in self.deltas.items():
            joined = "".join(chunks)
            blocks[index] |= {"input": _parse_arguments(joined)} if name == "partial_json" else {name: joined}
        return {"anthropic": [block for block in blocks.values() if block["type"] != "text" or block["text"].strip()]}

    def _start_block(self, index: int, block: Json) -> None:
        self.blocks[index] = block
        if block["type"] == "tool_use":
            self.calls[index] = PartialCall(block["id"], block["name"])
            self._append_delta(index, "partial_json", json.dumps(block["input"]) if block.get("input") else "")
        elif block["type"] in ("text", "thinking"):
            self._append_delta(index, block["type"], block.setdefault(block["type"], ""))

    def _append_delta(self, index: int, name: str, chunk: str) -> None:
        if not chunk:
            return
        self.deltas.setdefault((index, name), []).append(chunk)
        if name == "text":
            self.text.append(chunk)
        elif name == "thinking":
            self.thoughts.append(chunk)
        elif name == "partial_json" and index in self.calls:
            self.calls[index].arguments.append(chunk)

    def _read_message_end(self, delta: Json, usage: Json) -> None:
        self._read_usage(usage)
        self.output_tokens = self.counts.get("output_tokens") if "output_tokens" in usage else None
        if reason := delta.get("stop_reason"):
            self.finish = _FINISHES.get(reason, "lost")
            if self.finish in ("refused", "lost"):
                explanation = (delta.get("stop_details") or {}).get("explanation")
                self.detail = str(explanation or f"the stop reason was {reason}")
            self.has_schema_failed = reason == "schema_enforcement_failed"

    def _read_usage(self, usage: Json) -> None:
        self.counts |= {name: count for name, count in usage.items() if isinstance(count, int)}
        self.reasoning_tokens = int((usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0)
        self.cached_tokens = self.counts.get("cache_read_input_tokens", 0)
        self.cache_write_tokens = self.counts.get("cache_creation_input_tokens", 0)
        self.input_tokens = self.counts.get("input_tokens", 0) + self.cached_tokens + self.cache_write_tokens


PROTOCOL = WireProtocol(
    "anthropic",
    "/v1/messages",
    build_body,
    MessagesAccumulator,
    has_temperature=False,
    counter_path="/v1/messages/count_tokens",
    counter_fields=("model", "system", "messages", "tools", "tool_choice", "output_config", "thinking"),
)
