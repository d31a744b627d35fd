"""One module per wire protocol. To add one, write its `PROTOCOL` and name the module in `ProtocolName`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Literal

from redraft.config import ProtocolName
from redraft.providers.accumulator import Json, ReplyAccumulator
from redraft.providers.attachments import estimate_attachment_tokens
from redraft.providers.capabilities import ServerCapabilities
from redraft.providers.schemas import build_openai_schema, inline_root_reference
from redraft.records.chat import Attachment, Request, Turn
from redraft.records.usage import estimate_tokens

MIN_CACHED_TOKENS = 1024


@dataclass(frozen=True)
class WireProtocol:
    sdk: Literal["openai", "anthropic"]
    path: str
    build_body: Callable[[str, Request, ServerCapabilities], Json]
    create_accumulator: Callable[[], ReplyAccumulator]
    has_temperature: bool = True
    counter_path: str | None = None
    """The free token counter, which accepts the `counter_fields` of a request body."""
    counter_fields: tuple[str, ...] = ()


def load_protocol(name: ProtocolName) -> WireProtocol:
    protocol: WireProtocol = import_module(f"{__name__}.{name}").PROTOCOL
    return protocol


def omit_empty(**fields: object) -> Json:
    """Models reject parameters that they do not support, so empty ones are omitted."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def find_cached_turn(request: Request) -> Turn | None:
    """The last user turn whose attachments and `stable_chars` end a prefix that is long enough to be cached."""
    found, offset = None, estimate_tokens(len(request.instructions))
    for turn in request.turns:
        stable = turn.text[: turn.stable_chars]
        offset += sum(map(estimate_attachment_tokens, turn.attachments))
        has_prefix = turn.role == "user" and (stable.strip() or turn.attachments)
        if has_prefix and offset + estimate_tokens(len(stable)) >= MIN_CACHED_TOKENS:
            found = turn
        offset += estimate_tokens(len(turn.text))
    return found


def build_content_blocks(
    turn: Turn, text_type: str, build_attachment: Callable[[Attachment], Json], cache_mark: Json | None = None
) -> list[Json]:
    """The attachments, then the text. `cache_mark` is added to the last block of the stable prefix."""
    prefix, suffix = turn.text[: turn.stable_chars], turn.text[turn.stable_chars :]
    if not (cache_mark and suffix.strip()):
        prefix, suffix = turn.text, ""
    blocks = list(map(build_attachment, turn.attachments))
    blocks += [{"type": text_type, "text": prefix}] if prefix.strip() else []  # Vendors reject a blank block.
    blocks[-1] |= cache_mark or {}
    return [*blocks, {"type": text_type, "text": suffix}] if suffix else blocks


def build_openai_format(request: Request, capabilities: ServerCapabilities) -> Json | None:
    """The output format, in the form of Responses: strict if the schema allows it."""
    if request.output_schema is None or capabilities.output_format == "prompt":
        return None
    schema = inline_root_reference(request.output_schema)
    is_object = schema.get("type") == "object"
    if capabilities.output_format == "json_object":
        return {"type": "json_object"} if is_object else None
    if not (is_object or capabilities.non_object_schemas):
        return None
    strict = build_openai_schema(schema)
    return {"type": "json_schema", "name": "reply", "strict": bool(strict), "schema": strict or schema}
