"""JSON Schemas and field types for the replies of judges."""

from typing import Annotated

from pydantic import BeforeValidator

from redraft.records.chat import JsonObject

STRING: JsonObject = {"type": "string"}


def build_object_schema(**properties: JsonObject) -> JsonObject:
    """The one form of object that every vendor's strict mode accepts."""
    return {
        "type": "object",
        "properties": dict(properties),
        "required": list(properties),
        "additionalProperties": False,
    }


def _coerce_to_text(value: object) -> str:
    # JSON can encode a lone surrogate, which could not be stored.
    return "" if value is None else str(value).encode(errors="replace").decode().strip()


ReplyText = Annotated[str, BeforeValidator(_coerce_to_text)]
