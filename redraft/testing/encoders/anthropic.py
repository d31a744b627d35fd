"""Scripted replies as Anthropic Messages."""

import json

from redraft.records.chat import ToolCall
from redraft.testing.encoders import SIGNATURE, ResponseEncoder, format_event
from redraft.testing.script import Fail, Json

_STOP_REASONS = {"complete": "end_turn", "length": "max_tokens", "refused": "refusal"}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class MessagesEncoder(ResponseEncoder):
    def build_body(self) -> Json:
        say = self.say
        content: list[Json] = [
            {"type": "thinking", "thinking": say.thoughts, "signature": SIGNATURE}
        ] * self._text_index
        content += [{"type": "text", "text": say.text}] if say.text else []
        content += [_build_tool_use(call) | {"input": json.loads(call.arguments or "{}")} for call in say.tool_calls]
        return self._build_envelope(self.output_tokens) | {"content": content, "stop_reason": self._get_stop_reason()}

    def encode_start(self) -> str:
        events = format_event("message_start", message=self._build_envelope(1))
        if self.say.thoughts:
            events += _encode_block_start(0, {"type": "thinking", "thinking": "", "signature": ""})
            events += _encode_block_delta(0, type="thinking_delta", thinking=self.say.thoughts)
            events += _encode_block_delta(0, type="signature_delta", signature=SIGNATURE) + _encode_block_stop(0)
        return events + (_encode_block_start(self._text_index, {"type": "text", "text": ""}) if self.say.text else "")

    def encode_delta(self, text: str) -> str:
        return _encode_block_delta(self._text_index, type="text_delta", text=text)

    def encode_end(self) -> str:
        events = _encode_block_stop(self._text_index) if self.say.text else ""
        for index, call in enumerate(self.say.tool_calls, self._text_index + bool(self.say.text)):
            events += _encode_block_start(index, _build_tool_use(call))
            events += _encode_block_delta(
                index, type="input_json_delta", partial_json=call.arguments
            ) + _encode_block_stop(index)
        details = {"thinking_tokens": self.say.hidden_tokens}
        usage = {"output_tokens": self.output_tokens, "output_tokens_details": details} if self.say.report_usage else {}
        delta = {"stop_reason": self._get_stop_reason(), "stop_sequence": None}
        return events + format_event("message_delta", delta=delta, usage=usage) + format_event("message_stop")

    @classmethod
    def build_error_body(cls, fail: Fail) -> Json:
        kind = _ERROR_TYPES.get(fail.status, "api_error" if fail.status >= 500 else "invalid_request_error")
        message = f"{fail.param}: {fail.message}" if fail.param else fail.message
        details = {"details": {"error_code": fail.code}} if fail.code else {}
        return {"type": "error", "error": {"type": kind, "message": message, **details}}

    @classmethod
    def encode_error(cls, fail: Fail) -> str:
        return format_event("error", error=cls.build_error_body(fail)["error"])

    @property
    def _text_index(self) -> int:
        return int(bool(self.say.thoughts))

    def _get_stop_reason(self) -> str:
        return "tool_use" if self.say.tool_calls and self.say.finish == "complete" else _STOP_REASONS[self.say.finish]

    def _build_envelope(self, output_tokens: int) -> Json:
        cached = self.say.cached_tokens
        input_usage = {"input_tokens": self.input_tokens - cached, "cache_read_input_tokens": cached}
        usage = {**input_usage, "output_tokens": output_tokens} if self.say.report_usage else {}
        identity = {"id": f"msg_{self.request.number}", "type": "message", "role": "assistant"}
        return {**identity, "model": self.request.model, "content": [], "stop_reason": None, "usage": usage}


def _build_tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}


def _encode_block_start(index: int, block: Json) -> str:
    return format_event("content_block_start", index=index, content_block=block)


def _encode_block_delta(index: int, **delta: str) -> str:
    return format_event("content_block_delta", index=index, delta=delta)


def _encode_block_stop(index: int) -> str:
    return format_event("content_block_stop", index=index)
