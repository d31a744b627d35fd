"""Encodes a scripted reply in each wire protocol."""

import json
from abc import ABC, abstractmethod

from redraft.records.usage import Usage
from redraft.testing.script import Fail, Json, RecordedRequest, Say

SIGNATURE = "scripted-signature"


class ResponseEncoder(ABC):
    """A stream is `encode_start`, `encode_delta` for each chunk of text, and `encode_end`."""

    def __init__(self, request: RecordedRequest, say: Say) -> None:
        self.request = request
        self.say = say
        self.input_tokens = say.input_tokens or 0
        self.output_tokens = (say.output_tokens or 0) + say.hidden_tokens
        self.service_tier = say.service_tier or request.service_tier

    def record_usage(self, sent_fraction: float) -> None:
        """Bills the input, all hidden tokens, and `sent_fraction` of the visible output."""
        output_tokens = self.say.hidden_tokens + int((self.say.output_tokens or 0) * sent_fraction)
        self.request.usage = Usage(
            input_tokens=self.input_tokens, output_tokens=output_tokens, cached_tokens=self.say.cached_tokens
        )

    @abstractmethod
    def build_body(self) -> Json: ...

    @abstractmethod
    def encode_start(self) -> str: ...

    @abstractmethod
    def encode_delta(self, text: str) -> str: ...

    @abstractmethod
    def encode_end(self) -> str: ...

    @classmethod
    def build_error_body(cls, fail: Fail) -> Json:
        code = fail.code or (fail.status if fail.inside else None)
        kind = "server_error" if fail.status >= 500 else "invalid_request_error"
        return {"error": {"message": fail.message, "type": kind, "code": code, "param": fail.param}}

    @classmethod
    def encode_error(cls, fail: Fail) -> str:
        return format_data(cls.build_error_body(fail))


def format_data(payload: Json) -> str:
    return f"data: {json.dumps(payload)}\n\n"


def format_event(kind: str, **fields: object) -> str:
    return f"event: {kind}\n{format_data({'type': kind, **fields})}"
