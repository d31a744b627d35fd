"""Truncating, formatting, hashing and delimiting text."""

import hashlib
import re
from collections.abc import Iterable
from itertools import count


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def format_one_line(text: str, limit: int) -> str:
    return clip(" ".join(text[: limit * 8].split()), limit)


def compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def count_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def format_bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def join_paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def wrap_in_tag(name: str, text: str) -> str:
    """Fence text as data for a model, under a tag that the text itself cannot close."""
    closed_tags = set(re.findall(rf"</\s*({name}(?:-\d+)?)", text.lower()))
    tag = next(tag for n in count() if (tag := f"{name}-{n}" if n else name) not in closed_tags)
    return f"<{tag}>\n{text}\n</{tag}>"


def wrap_in_fence(text: str) -> str:
    """Fence text for Markdown, so that none of it is rendered."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
