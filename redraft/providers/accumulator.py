"""Accumulates the events of one response stream, and converts them to a `Reply`."""

import json
import re
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from redraft.providers.errors import ErrorInfo
from redraft.providers.tokens import estimate_input_tokens, get_max_tokens
from redraft.records.chat import Finish, Reply, Request, ToolCall
from redraft.records.usage import Usage, estimate_tokens

Json = dict[str, Any]

_MAX_CONTROL_TOKENS = 64  # Billed output that is neither text nor reasoning, such as the framing of a tool call.
_MAX_TAG_MENTIONS = 20
_REASONING_TAGS = ("<think>", "<thinking>")
_LEADING_REASONING = re.compile(r"\s*<(think|thinking)>(.*?)</\1>\s*", re.DOTALL)
_REASONING_TAG = re.compile(r"<(/?)think(?:ing)?>")


@dataclass
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


@dataclass
class ReplyAccumulator:
    """Each protocol has a subclass that reads its events."""

    text: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: dict[object, PartialCall] = field(default_factory=dict)
    finish: Finish | None = None
    """None until the terminal event."""
    detail: str = ""
    error: ErrorInfo | None = None
    input_tokens: int = 0
    output_tokens: int | None = None
    """None until the server reports the final usage."""
    reasoning_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    service_tier: str | None = None
    is_finish_inferred: bool = False
    """Whether the server ended the reply without a finish reason, so that only the usage reveals a truncation."""
    has_schema_failed: bool = False
    is_accepted: bool = False
    """Whether the server may have started to generate, and therefore to bill."""

    def read(self, event: Json) -> None:
        raise NotImplementedError

    def read_done(self) -> None:
        """Handles the `[DONE]` line that ends a stream."""

    def build_opaque(self) -> Json:
        """The value of `Reply.opaque`: the turn in the vendor's format, keyed by protocol name."""
        raise NotImplementedError

    @property
    def has_output(self) -> bool:
        return bool(self.text or self.thoughts or self.calls or self.output_tokens)

    @property
    def may_be_billed(self) -> bool:
        if self.has_output or self.error is None or self.error.is_malformed_output:
            return True
        # Responses opens the stream before it checks the account, the capacity and the request.
        is_transient = self.error.kind in ("outage", "rate_limit") and not self.error.is_capacity_shortage
        return self.is_accepted and is_transient

    @property
    def has_hidden_tokens(self) -> bool:
        """Whether the reported output is more than the streamed output can account for."""
        thoughts = "".join(self.thoughts)
        if self.reasoning_tokens:
            return self.reasoning_tokens > get_max_tokens(thoughts)
        content_tokens = (self.output_tokens or 0) - _MAX_CONTROL_TOKENS
        # The bound is at least a third of the characters, which spares most replies the scan.
        if self.calls or content_tokens <= self._count_output_chars() // 3:
            return False
        return content_tokens > get_max_tokens(thoughts + "".join(self.text))

    def read_openai_usage(self, usage: Json, input_name: str, output_name: str) -> None:
        """Chat Completions and Responses differ only in the names of the two counts."""
        details = usage.get(f"{input_name}_details") or {}
        self.input_tokens = int(usage.get(input_name) or 0)
        self.cached_tokens = int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0)
        self.cache_write_tokens = int(details.get("cache_write_tokens") or 0)
        if self.cached_tokens > self.input_tokens:  # A gateway to Anthropic may count only the uncached input.
            self.input_tokens += self.cached_tokens + self.cache_write_tokens
        self.reasoning_tokens = int((usage.get(f"{output_name}_details") or usage).get("reasoning_tokens") or 0)
        # Some servers leave reasoning out of the output count, and report it only in the total or in the details.
        output_tokens = int(usage.get(output_name) or 0)
        output_tokens += self.reasoning_tokens if self.reasoning_tokens > output_tokens else 0
        self.output_tokens = max(output_tokens, int(usage.get("total_tokens") or 0) - self.input_tokens)

    def get_partial_answer(self) -> str:
        return _sanitize_text(_split_reasoning("".join(self.text), is_complete=False)[1])

    def to_reply(self, model: str, request: Request) -> Reply:
        finish = self.finish or "lost"
        if finish == "complete" and self.is_finish_inferred and (self.output_tokens or 0) >= request.max_output_tokens:
            finish = "length"
        reasoning, text = _split_reasoning(_sanitize_text("".join(self.text)), is_complete=finish == "complete")
        calls = self._build_tool_calls() if finish == "complete" else []
        if calls and not request.tools:
            # Some gateways implement an output schema as a forced tool call.
            text, calls = calls[0].arguments if request.output_schema else text, []
        return Reply(
            model=model,
            finish="tool_calls" if calls else finish,
            text="" if finish == "lost" else text,
            thoughts=_sanitize_text("".join(self.thoughts)) + reasoning,
            tool_calls=calls,
            opaque=json.loads(_sanitize_text(json.dumps(self.build_opaque(), ensure_ascii=False))) if calls else {},
            usage=self._build_usage(request),
            detail=_sanitize_text(self.detail),
        )

    def _build_tool_calls(self) -> list[ToolCall]:
        return [
            ToolCall(
                id=_sanitize_text(call.id) or f"call_{index}",
                name=_sanitize_text(call.name),
                arguments=_sanitize_text("".join(call.arguments)),
            )
            for index, call in enumerate(self.calls.values())
        ]

    def _build_usage(self, request: Request) -> Usage:
        # Some servers report zeros instead of omitting the usage.
        is_reported = self.output_tokens is not None and bool(self.input_tokens or self.output_tokens)
        input_tokens = self.input_tokens or estimate_input_tokens(request)
        return Usage(
            input_tokens=input_tokens,
            output_tokens=(self.output_tokens or 0) if is_reported else estimate_tokens(self._count_output_chars()),
            cached_tokens=min(self.cached_tokens, input_tokens),
            estimated=not (is_reported and self.input_tokens),
        )

    def _count_output_chars(self) -> int:
        streams = [self.text, self.thoughts, *(call.arguments for call in self.calls.values())]
        return sum(len(chunk) for stream in streams for chunk in stream)


def _split_reasoning(text: str, *, is_complete: bool) -> tuple[str, str]:
    """Returns (leading reasoning, answer). If `is_complete`, an unclosed tag is part of the answer."""
    if match := _LEADING_REASONING.match(text):
        return match[2].strip(), text[match.end() :]
    start = text.lstrip()
    if not is_complete and any(start.startswith(tag) or tag.startswith(start) for tag in _REASONING_TAGS):
        return start.partition(">")[2].strip(), ""
    # A chat template may have written the opening tag. The reasoning itself may mention either tag.
    for tag in islice(_REASONING_TAG.finditer(text), _MAX_TAG_MENTIONS):
        before, after = text[: tag.start()], text[tag.end() :]
        if not tag[1] and not before.endswith("`"):
            break
        if tag[1] and _is_reasoning_end(before, after):
            return before.strip(), after.lstrip()
    return "", text


def _is_reasoning_end(before: str, after: str) -> bool:
    """Whether the closing tag between `before` and `after` is a delimiter, and not part of a sentence or of code."""
    line = before.rpartition("\n")[2]
    if before.count("```") % 2 or before.lstrip().startswith(("{", "[")) or before.rstrip().endswith(":"):
        return False
    if not line:
        return not re.match(r" +[a-z]|[.,;:]", after)
    is_quoted = line.count("`") % 2 or line.count('"') % 2 or line.endswith(("'", "“", "「", "(", "*"))
    is_in_sentence = line[-1].isspace() and not line.rstrip().endswith((".", "!", "?", "。"))
    return not (is_quoted or is_in_sentence or re.match(r"[.,;:)。、]| +[a-z]|[\u3040-\u309f]|标签|タグ", after))


def _sanitize_text(text: str) -> str:
    """Joins surrogate pairs that arrived in two events, replaces lone ones and drops NULs."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "")
