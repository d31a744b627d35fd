"""Vendor-neutral records of a request to a model and of its reply."""

from typing import Literal

from pydantic import Field, JsonValue

from redraft.records.base import Record
from redraft.records.usage import Usage

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
ServiceTier = Literal["flex"]
JsonObject = dict[str, JsonValue]


class Tool(Record):
    """A tool as the model sees it."""

    name: str
    description: str = ""
    input_schema: JsonObject
    server: str = ""
    """The MCP server that has it, by its name on the worker."""
    server_tool: str = ""
    """Its name on that server, which may be one that vendors reject or that another server also uses."""


class ToolCall(Record):
    id: str
    name: str
    arguments: str = ""
    """JSON text exactly as the model wrote it, which may be empty or invalid."""


class ToolResult(Record):
    text: str
    is_error: bool = False


class Attachment(Record):
    """A PDF or an image."""

    name: str
    media_type: str
    data: str = Field(repr=False)
    """In base64."""
    page_count: int = 1
    pixel_size: tuple[int, int] | None = None
    """An image's width and height."""

    @property
    def is_pdf(self) -> bool:
        return self.media_type == "application/pdf"

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


class Turn(Record):
    """One message of a conversation."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    stable_chars: int = 0
    """The length of the prefix of `text` that later requests repeat, which the vendor can cache."""
    attachments: list[Attachment] = []
    """Sent before `text`, as part of its stable prefix."""
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    is_error: bool = False
    opaque: JsonObject = {}
    """An assistant turn in its vendor's format, by protocol. Thinking signatures must be resent unchanged."""


class Request(Record):
    instructions: str = ""
    turns: list[Turn]
    tools: list[Tool] = []
    may_call_tools: bool = True
    """False on the last allowed turn: the tools stay declared, but the model must answer."""
    output_schema: JsonObject | None = None
    """Any JSON Schema. It may not be sent or enforced, so the prompt must describe it and the caller validate."""
    effort: Effort | None = None
    temperature: float | None = None
    service_tier: ServiceTier | None = None
    max_output_tokens: int

    @property
    def chars(self) -> int:
        return len(self.instructions) + sum(len(turn.text) for turn in self.turns)

    @property
    def attachments(self) -> list[Attachment]:
        return [attachment for turn in self.turns for attachment in turn.attachments]


Finish = Literal["complete", "tool_calls", "length", "refused", "cut", "lost"]
"""Why a reply ended. `cut`: Redraft closed the stream. `lost`: it broke off after tokens may have been billed."""


class Reply(Record):
    model: str = ""
    """The `endpoint:model` that answered."""
    finish: Finish
    text: str = ""
    """The answer, without any leading reasoning."""
    thoughts: str = ""
    tool_calls: list[ToolCall] = []
    opaque: JsonObject = {}
    """Set only beside tool calls. See `Turn.opaque`."""
    usage: Usage = Usage()
    is_at_model_limit: bool = False
    """For `length`: the model or its context allows no higher output limit."""
    detail: str = ""
    """For `refused` and `lost`: the cause."""
