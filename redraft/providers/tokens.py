"""Bounds on token counts, for when the server has no token counter. They assume no particular tokenizer."""

import json
import re
from collections import defaultdict
from hashlib import sha256

from cachetools import LRUCache

from redraft.providers.attachments import estimate_attachment_tokens, get_max_attachment_tokens
from redraft.records.chat import Request
from redraft.records.usage import estimate_tokens
from redraft.text import count_bytes

_TEMPLATE_TOKENS = 80  # A chat template, with its default system prompt.
_TOKENS_PER_TURN = 8
_PREAMBLE_TOKENS = 600  # The vendor's own prompt that introduces tools or an output schema.
_MAX_CACHE_ENTRIES = 4096

# Byte sequences that every vocabulary encodes as one token: a frequent letter pair, and a space before a letter.
_LETTER_PAIR = (
    r"[b-df-hk-pr-tvw][aeiou]|[aeiou][cdl-npr-t]|[cstw]h|n[cdgt]|[bcgpt]r|[bclp]l|[crs]t|[lrt]y|e[aex]|o[fouw]|ss|ll|xx"
)
_MERGED_BYTES = re.compile(rf"(?: (?=[A-Za-z]{{2}}))?(?:{_LETTER_PAIR})| [A-Za-z](?=[a-z ])")


def get_max_tokens(text: str) -> int:
    """One token per byte, less the merges that all tokenizers make: about twice the real count of English prose."""
    remainder, merge_count = _MERGED_BYTES.subn("", text)
    return count_bytes(remainder) + merge_count + merge_count // 10  # Headroom for less efficient tokenizers.


def get_prompt_texts(request: Request) -> list[str]:
    """Everything that the model reads: the turns first, in order, then instructions, tools and schema."""
    texts = [*(turn.text for turn in request.turns), request.instructions]
    texts += (call.name + call.arguments for turn in request.turns for call in turn.tool_calls)
    return texts + [tool.name + tool.description + json.dumps(tool.input_schema) for tool in request.tools]


def count_prompt_chars(request: Request) -> int:
    return sum(map(len, get_prompt_texts(request)))


def estimate_input_tokens(request: Request) -> int:
    """A typical count, not a bound."""
    return estimate_tokens(count_prompt_chars(request)) + sum(map(estimate_attachment_tokens, request.attachments))


def hash_prompt(model: str, request: Request) -> bytes:
    return _hash_texts(model, request, get_prompt_texts(request))


def _hash_stable_prefix(model: str, request: Request) -> bytes:
    return _hash_texts(model, request, split_stable_prefixes(request)[0])


def _hash_texts(model: str, request: Request, texts: list[str]) -> bytes:
    parts = [model, *texts, *(attachment.data for attachment in request.attachments)]
    return sha256("\0".join(parts).encode(errors="replace")).digest()


class InputTokenBounds:
    """Upper bounds on input tokens, corrected by the counts that one endpoint has reported."""

    def __init__(self) -> None:
        self._prefix_counts: LRUCache[bytes, tuple[int, int]] = LRUCache(_MAX_CACHE_ENTRIES)
        """By stable prefix: the characters and reported tokens of the shortest request that contained it."""
        self._issued_bounds: LRUCache[bytes, int] = LRUCache(_MAX_CACHE_ENTRIES)
        self._excess_tokens: defaultdict[str, int] = defaultdict(int)
        """By model: the most that a reported count exceeded its bound by, as when a gateway adds a prompt."""

    def get_bound(self, model: str, request: Request, counted_tokens: int | None) -> int:
        """`counted_tokens` is the result of the server's token counter, if it has one."""
        # Anthropic documents its count as an estimate.
        bound = (
            counted_tokens + counted_tokens // 50 + 16
            if counted_tokens
            else self._estimate_input_tokens(model, request)
        )
        self._issued_bounds[hash_prompt(model, request)] = bound
        return bound + self._excess_tokens[model]

    def record_count(self, model: str, request: Request, input_tokens: int) -> None:
        char_count = count_prompt_chars(request)
        bound = self._issued_bounds.pop(hash_prompt(model, request), input_tokens)
        self._excess_tokens[model] = max(self._excess_tokens[model], input_tokens - bound)
        key = _hash_stable_prefix(model, request)
        if key not in self._prefix_counts or char_count < self._prefix_counts[key][0]:
            self._prefix_counts[key] = char_count, input_tokens

    def get_prefix_tokens(self, model: str, request: Request) -> int | None:
        """An upper bound on the tokens of the request's stable prefix, if an earlier request had the same one."""
        counts = self._prefix_counts.get(_hash_stable_prefix(model, request))
        return counts[1] if counts and any(turn.stable_chars or turn.attachments for turn in request.turns) else None

    def _estimate_input_tokens(self, model: str, request: Request) -> int:
        prefixes, texts = split_stable_prefixes(request)
        texts += (json.dumps(turn.opaque) for turn in request.turns if turn.opaque)  # Reasoning that is sent back.
        texts += [json.dumps(request.output_schema)] if request.output_schema else []
        prefix_tokens = sum(map(get_max_tokens, prefixes)) + sum(map(get_max_attachment_tokens, request.attachments))
        prefix_tokens = min(prefix_tokens, self.get_prefix_tokens(model, request) or prefix_tokens)
        overhead = _TEMPLATE_TOKENS + _TOKENS_PER_TURN * len(request.turns)
        overhead += _PREAMBLE_TOKENS if request.tools or request.output_schema else 0
        return prefix_tokens + sum(map(get_max_tokens, texts)) + overhead


def split_stable_prefixes(request: Request) -> tuple[list[str], list[str]]:
    """The stable prefix of each turn, and all other texts of the prompt."""
    suffixes = [turn.text[turn.stable_chars :] for turn in request.turns]
    prefixes = [turn.text[: turn.stable_chars] for turn in request.turns if turn.stable_chars]
    return prefixes, suffixes + get_prompt_texts(request)[len(suffixes) :]
