"""A parsed YAML, JSON or TOML file that can locate the line of a key."""

import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from redraft.errors import InputError
from redraft.fields import read_text
from redraft.validation import KeyPath
lazy from redraft.spec import yaml


@dataclass(frozen=True)
class Document:
    path: Path
    text: str
    data: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path)
        try:
            data = _parse_document(text, path.suffix.lower()) if text.strip() else {}
        except ValueError as error:
            raise InputError(f"Cannot parse {path}: {error}{_describe_likely_cause(text, error)}") from None
        except RecursionError:
            raise InputError(f"Cannot parse {path}: it is nested too deeply. Flatten it.") from None
        if not isinstance(data, dict):
            raise InputError(f"{path} should hold keys and values, such as `task: Write a haiku`.")
        return cls(path, text, data)

    def locate_key(self, key_path: KeyPath) -> str:
        is_toml = self.path.suffix.lower() == ".toml"
        line = _find_toml_line(self.text, key_path) if is_toml else yaml.find_line(self.text, key_path)
        return f"{self.path}, line {line}" if line else str(self.path)


def _parse_document(text: str, suffix: str) -> Any:
    if suffix == ".toml":
        return tomllib.loads(text)
    if suffix == ".json":
        return json.loads(text, object_pairs_hook=_reject_duplicate_keys)
    return yaml.parse_yaml(text)


def _describe_likely_cause(text: str, error: ValueError) -> str:
    """A hint for syntax errors that are typical of text pasted from a chat or a web page."""
    if text.lstrip().startswith("```"):
        return "\nIt starts with a Markdown fence. Remove the ``` lines."
    if space := re.search("[\xa0\u202f]", text):
        line = text.count("\n", 0, space.start()) + 1
        return f"\nLine {line} has a no-break space. Replace it with a plain space."
    if isinstance(error, json.JSONDecodeError):
        return "\nJSON takes only double quotes, no comments, and no comma after a last item."
    return ""


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key '{key}' appears twice. Keep one.")
        mapping[key] = value
    return mapping


def _find_toml_line(text: str, key_path: KeyPath) -> int | None:
    """tomllib keeps no positions, so search for each key after the previous one."""
    position, name = None, ""
    for key in key_path:
        if isinstance(key, str):
            name = re.escape(key)
            matches = list(re.compile(rf"\b{name}[\"']?\s*[=.\]]").finditer(text, position or 0))[:1]
        else:
            matches = list(re.finditer(rf"\b{name}\s*\]\]", text))[key : key + 1]
        position = matches[0].start() if matches else position
    return None if position is None else text.count("\n", 0, position) + 1
