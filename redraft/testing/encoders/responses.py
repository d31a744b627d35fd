"""Scripted replies as OpenAI Responses."""

from itertools import count

from redraft.testing.encoders import SIGNATURE, ResponseEncoder, format_event
from redraft.testing.script import Fail, Json, RecordedRequest, Say

_INCOMPLETE_REASONS = {"length": "max_output_tokens", "refused": "content_filter"}


class ResponsesEncoder(ResponseEncoder):
    def __init__(self, request: RecordedRequest, say: Say) -> None:
        super().__init__(request, say)
        self._sequence = count()
        self._message_id = f"msg_{request.number}"
        self._text_location = {"item_id": self._message_id, "output_index": int(bool(say.thoughts)), "content_index": 0}

    def build_body(self) -> Json:
        reason = _INCOMPLETE_REASONS.get(self.say.finish)
        return self._build_envelope("incomplete" if reason else "completed") | {
            "output": [*self._build_reasoning_items(), *self._build_message_items(), *self._build_call_items()],
            "incomplete_details": {"reason": reason} if reason else None,
            "usage": self._build_usage() if self.say.report_usage else None,
        }

    def encode_start(self) -> str:
        events = [self._encode_event("created", response=self._build_envelope("in_progress"))]
        for item in self._build_reasoning_items():
            location = {"item_id": item["id"], "output_index": 0, "summary_index": 0}
            events.append(self._encode_event("output_item.added", output_index=0, item=item | {"summary": []}))
            events.append(self._encode_event("reasoning_summary_text.delta", delta=self.say.thoughts, **location))
            events.append(self._encode_event("output_item.done", output_index=0, item=item))
        for item in self._build_message_items():
            index = self._text_location["output_index"]
            events.append(self._encode_event("output_item.added", output_index=index, item=item | {"content": []}))
            events.append(self._encode_event("content_part.added", part=_build_text_part(""), **self._text_location))
        return "".join(events)

    def encode_delta(self, text: str) -> str:
        return self._encode_event("output_text.delta", delta=text, logprobs=[], **self._text_location)

    def encode_end(self) -> str:
        response, events = self.build_body(), []
        for index, item in enumerate(response["output"]):
            if item["type"] == "function_call":
                events.append(
                    self._encode_event("output_item.added", output_index=index, item=item | {"arguments": ""})
                )
                location = {"item_id": item["id"], "output_index": index}
                events.append(self._encode_event("function_call_arguments.delta", delta=item["arguments"], **location))
            if item["type"] != "reasoning":
                events.append(self._encode_event("output_item.done", output_index=index, item=item))
        return "".join(events) + self._encode_event(response["status"], response=response)

    @classmethod
    def encode_error(cls, fail: Fail) -> str:
        return format_event("error", code=fail.code or str(fail.status), message=fail.message, param=fail.param)

    def _encode_event(self, kind: str, **fields: object) -> str:
        return format_event(f"response.{kind}", sequence_number=next(self._sequence), **fields)

    def _build_envelope(self, status: str) -> Json:
        identity = {"id": f"resp_{self.request.number}", "object": "response", "created_at": 1}
        settings = {"model": self.request.model, "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        return {**identity, **settings, "service_tier": self.service_tier, "status": status, "output": []}

    def _build_reasoning_items(self) -> list[Json]:
        summary = [{"type": "summary_text", "text": self.say.thoughts}]
        item = {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE}
        return [item] if self.say.thoughts else []

    def _build_message_items(self) -> list[Json]:
        item = {"type": "message", "id": self._message_id, "role": "assistant", "status": "completed"}
        return [{**item, "content": [_build_text_part(self.say.text)]}] if self.say.text else []

    def _build_call_items(self) -> list[Json]:
        return [
            {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id} | call.model_dump(exclude={"id"})
            for call in self.say.tool_calls
        ]

    def _build_usage(self) -> Json:
        return {
            "input_tokens": self.input_tokens,
            "input_tokens_details": {"cached_tokens": self.say.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": self.output_tokens,
            "output_tokens_details": {"reasoning_tokens": self.say.hidden_tokens},
            "total_tokens": self.input_tokens + self.output_tokens,
        }


def _build_text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}
