"""The entries of a script, and the recorded requests that it responds to."""

import json
import time
from base64 import b64decode
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from threading import Event
from typing import Any, Literal, Self

from redraft.config import ProtocolName
from redraft.records.chat import ToolCall
from redraft.records.usage import Usage, estimate_tokens

Json = dict[str, Any]


@dataclass(frozen=True)
class RecordedAttachment:
    """An image or a PDF that a request carried inline."""

    name: str | None
    """None if the protocol's block has no name, as for every image."""
    media_type: str
    data: bytes = field(repr=False)


@dataclass(eq=False)
class RecordedRequest:
    model: str
    protocol: ProtocolName
    body: Json = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    """By lower-case name."""
    path: str
    """With its query."""
    connection: int
    """Requests that shared a connection share this number."""
    number: int
    """Its 1-based position among the requests to this model."""
    received_at: float = field(default_factory=time.monotonic)
    disconnected: bool = False
    """Whether the client disconnected before the reply ended."""
    usage: Usage = field(default_factory=Usage)
    """What a vendor would bill: nothing for a `Fail`; hidden tokens and the output sent for an interrupted `Say`."""

    @property
    def operation(self) -> str:
        return parse_operation(self.path)

    @cached_property
    def prompt(self) -> str:
        """All the text that the model would read: instructions, messages and tool results."""
        parts = [self.body.get("instructions"), self.body.get("system"), *self._messages]
        return "\n\n".join(filter(None, ("".join(_extract_texts(part)) for part in parts)))

    @cached_property
    def attachments(self) -> list[RecordedAttachment]:
        """The inline images and PDFs of all messages, in order."""
        return list(_extract_attachments(self._messages))

    @property
    def output_schema(self) -> Json | None:
        """The JSON Schema that the server is asked to enforce on the reply."""
        output_format = (self.body.get("text") or self.body.get("output_config") or {}).get("format")
        return (output_format or (self.body.get("response_format") or {}).get("json_schema") or {}).get("schema")

    @property
    def service_tier(self) -> str | None:
        return self.body.get("service_tier")

    @property
    def max_output_tokens(self) -> int | None:
        fields = ("max_output_tokens", "max_completion_tokens", "max_tokens")
        return next((self.body[name] for name in fields if self.body.get(name)), None)

    @property
    def _messages(self) -> list[Any]:
        messages = self.body.get("messages") or self.body.get("input") or []
        return [messages] if isinstance(messages, str) else messages


def parse_operation(path: str) -> str:
    """The last segment of `path`, such as "messages" or "count_tokens"."""
    return path.partition("?")[0].rpartition("/")[2]


def _extract_texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _extract_texts(item)
    elif isinstance(value, dict):
        yield from _extract_texts([value.get(name) for name in ("text", "content", "output")])


def _extract_attachments(value: Any) -> Iterator[RecordedAttachment]:
    match value:
        case list():
            for item in value:
                yield from _extract_attachments(item)
        case {"source": {"type": "base64", "media_type": media_type, "data": data}}:
            yield RecordedAttachment(value.get("title"), media_type, b64decode(data, validate=True))
        case {"image_url": str(url) | {"url": str(url)}} | {"file_data": str(url)} if url.startswith("data:"):
            media_type, _, data = url.removeprefix("data:").partition(";base64,")
            yield RecordedAttachment(value.get("filename"), media_type, b64decode(data, validate=True))
        case dict():
            yield from _extract_attachments([value.get(name) for name in ("content", "output", "file")])


@dataclass(frozen=True)
class Say:
    """A reply. A plain string in a script stands for `Say(string)`."""

    text: str = ""
    _: KW_ONLY
    thoughts: str = ""
    finish: Literal["complete", "length", "refused"] = "complete"
    tool_calls: Sequence[ToolCall] = ()
    delay: float = 0.0
    """Seconds before the first byte of the response."""
    chunks: int = 1
    """The number of chunks in which the text streams."""
    chunk_delay: float = 0.0
    hold: Event | None = None
    """The reply waits until this is set."""
    hold_after: int = 0
    """The number of chunks that are sent before `hold` applies."""
    input_tokens: int | None = None
    """By default, one for every four characters. So is `output_tokens`."""
    output_tokens: int | None = None
    hidden_tokens: int = 0
    """Reasoning that is never streamed. It adds to `output_tokens`, and is billed once the request is accepted."""
    cached_tokens: int = 0
    report_usage: bool = True
    service_tier: str | None = None
    """The tier that an OpenAI reply reports. By default, the one that the request named."""
    breaks: Literal["error", "close", "drop"] | None = None
    """Replaces the terminal event with an error event, a clean end of the stream, or a dropped connection."""

    def resolve_usage(self, request: RecordedRequest) -> Self:
        """A copy with token counts, truncated to the request's `max_output_tokens`."""
        chars = len(self.thoughts) + len(self.text) + sum(len(call.arguments) for call in self.tool_calls)
        input_tokens = estimate_tokens(len(request.prompt)) if self.input_tokens is None else self.input_tokens
        output_tokens = estimate_tokens(chars) if self.output_tokens is None else self.output_tokens
        say = replace(self, input_tokens=input_tokens, output_tokens=output_tokens)
        limit = request.max_output_tokens
        if limit is None or self.hidden_tokens + output_tokens <= limit:
            return say
        visible_tokens = max(0, limit - self.hidden_tokens)
        visible_chars = chars * visible_tokens // max(output_tokens, 1)
        return replace(
            say,
            thoughts=self.thoughts[:visible_chars],
            text=self.text[: max(0, visible_chars - len(self.thoughts))],
            tool_calls=(),
            finish="length",
            output_tokens=visible_tokens,
            hidden_tokens=limit - visible_tokens,
        )

    def split_text(self) -> list[str]:
        size, count = len(self.text), min(self.chunks, len(self.text))
        return [self.text[size * index // count : size * (index + 1) // count] for index in range(count)]


@dataclass(frozen=True)
class Fail:
    """An error, encoded in the request's protocol."""

    status: int = 500
    _: KW_ONLY
    code: str | None = None
    message: str = "The scripted model failed."
    param: str | None = None
    retry_after: float | None = None
    inside: Literal["body", "stream"] | None = None
    """Answer 200, as some gateways do, with the error as the body or as the stream's only event."""


@dataclass(frozen=True)
class Raw:
    """An arbitrary response body, sent unchanged."""

    body: str
    _: KW_ONLY
    status: int = 200
    content_type: str = "application/json"


Entry = str | Say | Fail | Raw
Responder = Callable[[RecordedRequest], Entry | Awaitable[Entry]]
Script = Entry | Responder | Sequence[Entry | Responder]


def verdict(*answers: object, fix: str = "Improve it.", quote: str = "", needs_improvement: bool = True) -> str:
    """A judge's reply, with one answer for each criterion and then for each note: True, "GOOD" or 8, say."""
    criteria = {
        str(number): {"reason": "Scripted.", "verdict": answer, "quote": quote, "fix": fix}
        for number, answer in enumerate(answers, 1)
    }
    return json.dumps({**criteria, "needs_improvement": needs_improvement})
