"""Model replies on disk, keyed so that the same request gets the same reply whoever makes it."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field


class Reply(BaseModel):
    """A reply in the chunks that the model streamed. One with no finish reason was cut short."""

    request: dict[str, Any]
    chunks: list[str] = Field([], validation_alias=AliasChoices("chunks", "pieces"))
    finish_reason: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0


class Recordings:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        directory.mkdir(parents=True, exist_ok=True)

    def load(self, key: str) -> Reply | None:
        path = self._directory / f"{key}.json"
        return Reply.model_validate_json(path.read_bytes()) if path.exists() else None

    def save(self, key: str, reply: Reply) -> None:
        write_record(self._directory / f"{key}.json", reply)


def write_record(path: Path, record: BaseModel) -> None:
    """Write atomically, so that an interrupted benchmark leaves no partial record."""
    partial = path.with_suffix(".partial")
    partial.write_text(record.model_dump_json(), encoding="utf-8")
    partial.replace(path)


def extract_content(body: dict[str, Any]) -> dict[str, Any]:
    """A request's content, without its sampling settings, which the benchmark fixes for all implementations."""
    messages = [
        {"role": message["role"], "content": _extract_text(message.get("content"))} for message in body["messages"]
    ]
    return {"messages": messages, **{name: body[name] for name in ("response_format", "stop") if body.get(name)}}


def compute_digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def derive_seed(key: str) -> int:
    return int(key[:7], 16)


def _extract_text(content: str | list[dict[str, str]] | None) -> str:
    return "\n".join(part["text"] for part in content) if isinstance(content, list) else content or ""
