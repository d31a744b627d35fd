"""OpenAI Responses. Nothing is stored at the vendor, so reasoning is sent back encrypted."""

from dataclasses import dataclass, field
from hashlib import sha256

from redraft.providers.accumulator import Json, PartialCall, ReplyAccumulator
from redraft.providers.capabilities import ServerCapabilities
from redraft.providers.errors import ErrorInfo
from redraft.providers.protocols import (
    MIN_CACHED_TOKENS,
    WireProtocol,
    build_content_blocks,
    build_openai_format,
    find_cached_turn,
    omit_empty,
)
from redraft.providers.tokens import get_prompt_texts
from redraft.records.chat import Attachment, Finish, Request, Tool, Turn
from redraft.text import count_bytes

_THOUGHT_EVENTS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_INCOMPLETE: dict[str, Finish] = {"max_output_tokens": "length", "content_filter": "refused"}


def build_body(model: str, request: Request, capabilities: ServerCapabilities) -> Json:
    cached = find_cached_turn(request) if capabilities.cache_hints else None
    return omit_empty(
        model=model,
        instructions=request.instructions,
        input=[item for turn in request.turns for item in _build_items(turn, is_cached=turn is cached)],
        tools=[_build_tool(tool) for tool in request.tools],
        tool_choice="none" if request.tools and not request.may_call_tools else None,
        include=["reasoning.encrypted_content"] if request.tools and capabilities.encrypted_reasoning else None,
        text=omit_empty(format=build_openai_format(request, capabilities)),
        reasoning=_build_reasoning(request, capabilities),
        temperature=request.temperature,
        max_output_tokens=request.max_output_tokens,
        service_tier=request.service_tier,
        store=False,
        stream=True,
        **(_build_cache_options(request, cached) if capabilities.cache_hints else {}),
    )


def _build_items(turn: Turn, *, is_cached: bool) -> list[Json]:
    if is_cached or turn.attachments:
        cache_mark = {"prompt_cache_breakpoint": {"mode": "explicit"}} if is_cached else None
        return [{"role": "user", "content": build_content_blocks(turn, "input_text", _build_attachment, cache_mark)}]
    if turn.role == "tool":
        output = f"Error: {turn.text}" if turn.is_error else turn.text
        return [{"type": "function_call_output", "call_id": turn.tool_call_id, "output": output}]
    if isinstance(items := turn.opaque.get("responses"), list):
        return [item for item in items if isinstance(item, dict)]
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments or "{}"}
        for call in turn.tool_calls
    ]
    return [{"role": turn.role, "content": turn.text}, *calls] if turn.text or not calls else calls


def _build_attachment(attachment: Attachment) -> Json:
    if attachment.is_pdf:
        return {"type": "input_file", "filename": attachment.name, "file_data": attachment.data_url}
    return {"type": "input_image", "image_url": attachment.data_url, "detail": "auto"}


def _build_cache_options(request: Request, cached: Turn | None) -> Json:
    if not request.attachments and sum(map(count_bytes, get_prompt_texts(request))) < MIN_CACHED_TOKENS:
        return {}
    prefix = request.instructions + cached.text[: cached.stable_chars] if cached else None
    return {
        "prompt_cache_key": prefix and sha256(prefix.encode(errors="replace")).hexdigest(),
        # The implicit breakpoint pays to cache the whole prompt, which only a conversation with tools sends again.
        "prompt_cache_options": None if request.tools else {"mode": "explicit"},
    }


def _build_tool(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
    return {"type": "function", "strict": False, **function}


def _build_reasoning(request: Request, capabilities: ServerCapabilities) -> Json:
    has_summary = capabilities.reasoning_summary and request.effort not in (None, "none")
    return omit_empty(effort=request.effort, summary="auto" if has_summary else None)


@dataclass
class ResponsesAccumulator(ReplyAccumulator):
    items: list[Json] = field(default_factory=list)

    def read(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            self.text.append(str(event["delta"]))
        elif kind in _THOUGHT_EVENTS:
            self.thoughts.append(str(event["delta"]))
        elif kind == "response.function_call_arguments.delta":
            self.calls.setdefault(event.get("item_id"), PartialCall()).arguments.append(event["delta"])
        elif kind == "response.output_item.done":
            self.items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._read_response(event["response"])
        elif event.get("object") == "response":
            self._read_response(event)
        elif kind == "error" or event.get("error"):
            self.error = ErrorInfo.from_body(event)

    def build_opaque(self) -> Json:
        # Reasoning that came without its encrypted content refers to a stored response, and there is none.
        kept = [item for item in self.items if item["type"] != "reasoning" or item.get("encrypted_content")]
        return {"responses": kept}

    def _read_response(self, response: Json) -> None:
        self.service_tier = response.get("service_tier")
        if usage := response.get("usage"):
            self.read_openai_usage(usage, "input_tokens", "output_tokens")
        if response.get("error") or response.get("status") == "failed":
            self.error = ErrorInfo.from_body(response.get("error") or "the response failed")
            return
        self.finish = "complete"
        if response.get("status") not in ("completed", "complete", None):
            reason = (response.get("incomplete_details") or {}).get("reason") or response["status"]
            self.finish = _INCOMPLETE.get(reason, "lost")
            self.detail = "" if self.finish == "length" else str(reason)
        self.items = response.get("output") or self.items
        self._read_items()

    def _read_items(self) -> None:
        """The finished items replace the deltas, because only they distinguish the answer from commentary."""
        messages = [item for item in self.items if item["type"] == "message"]
        answers = [message for message in messages if message.get("phase") != "commentary"] or messages
        parts = [part for message in answers for part in message.get("content") or ()]
        self.text = [str(part["text"]) for part in parts if part["type"] == "output_text"] or self.text
        if refusals := [part["refusal"] for part in parts if part["type"] == "refusal"]:
            self.finish, self.detail = "refused", " ".join(refusals)
        self.calls = {
            index: PartialCall(item["call_id"], item["name"], [item.get("arguments") or ""])
            for index, item in enumerate(self.items)
            if item["type"] == "function_call"
        }


PROTOCOL = WireProtocol(
    "openai",
    "/responses",
    build_body,
    ResponsesAccumulator,
    counter_path="/responses/input_tokens",
    counter_fields=("model", "instructions", "input", "tools", "tool_choice", "text", "reasoning"),
)
