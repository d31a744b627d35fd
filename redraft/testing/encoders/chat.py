"""Scripted replies as OpenAI Chat Completions."""

from redraft.testing.encoders import SIGNATURE, ResponseEncoder, format_data
from redraft.testing.script import Json

_FINISH_REASONS = {"complete": "stop", "length": "length", "refused": "content_filter"}


class ChatEncoder(ResponseEncoder):
    def build_body(self) -> Json:
        message = self._build_message_start() | {"content": self.say.text or None}
        if self.say.tool_calls:
            message["tool_calls"] = self._build_tool_calls()
        choice = {"index": 0, "message": message, "finish_reason": self._get_finish_reason()}
        return self._build_envelope("chat.completion", [choice]) | self._build_usage()

    def encode_start(self) -> str:
        return self._encode_chunk(self._build_message_start())

    def encode_delta(self, text: str) -> str:
        return self._encode_chunk({"content": text})

    def encode_end(self) -> str:
        chunks = [
            self._encode_chunk({"tool_calls": [{"index": index, **call}]})
            for index, call in enumerate(self._build_tool_calls())
        ]
        chunks.append(self._encode_chunk({}, self._get_finish_reason()))
        if (self.request.body.get("stream_options") or {}).get("include_usage"):
            chunks.append(format_data(self._build_envelope("chat.completion.chunk", []) | self._build_usage()))
        return "".join(chunks) + "data: [DONE]\n\n"

    def _build_message_start(self) -> Json:
        return {"role": "assistant"} | ({"reasoning_content": self.say.thoughts} if self.say.thoughts else {})

    def _build_tool_calls(self) -> list[Json]:
        signed = {"extra_content": {"thought_signature": SIGNATURE}} if self.say.thoughts else {}
        return [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}, **signed}
            for call in self.say.tool_calls
        ]

    def _get_finish_reason(self) -> str:
        is_calling = self.say.tool_calls and self.say.finish == "complete"
        return "tool_calls" if is_calling else _FINISH_REASONS[self.say.finish]

    def _encode_chunk(self, delta: Json, finish_reason: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return format_data(self._build_envelope("chat.completion.chunk", [choice]))

    def _build_envelope(self, kind: str, choices: list[Json]) -> Json:
        identity = {"id": f"chatcmpl-{self.request.number}", "object": kind, "created": 1}
        return {**identity, "model": self.request.model, "service_tier": self.service_tier, "choices": choices}

    def _build_usage(self) -> Json:
        usage = {
            "prompt_tokens": self.input_tokens,
            "completion_tokens": self.output_tokens,
            "total_tokens": self.input_tokens + self.output_tokens,
            "prompt_tokens_details": {"cached_tokens": self.say.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": self.say.hidden_tokens},
        }
        return {"usage": usage} if self.say.report_usage else {}
