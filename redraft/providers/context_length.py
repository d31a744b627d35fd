"""Fits a request to a model's context, and detects prompts that a server such as Ollama truncated without an error."""

import re
from typing import NamedTuple

from redraft.providers.errors import ErrorInfo, ProviderError
from redraft.providers.tokens import count_prompt_chars, estimate_input_tokens
from redraft.records.chat import Request
from redraft.records.usage import estimate_tokens
from redraft.text import count_bytes

_TEMPLATE_TOKENS = 64
MIN_OUTPUT_TOKENS = 16
_MIN_CONTEXT_TOKENS = 256  # A smaller count is that of a server which omits cached tokens.
_MIN_CHECKED_TOKENS = 1024
_WORD = re.compile(r"[\u3040-\u9fff]{1,4}|\d{1,3}|[^\W\d_]{1,16}")
_CONTEXT_TOKENS = re.compile(
    r"(?:context (?:length|window|size) (?:is|of)(?: only)? |max_model_len=\D*"
    r"|\d \+ \d+ > |new_tokens` must be <= )(\d+)"
)
_INPUT_TOKENS = re.compile(
    r"(?<!at least )(?<!for )(?<!passed )\b(\d+) (?:`?inputs?`? tokens|in (?:the|your) (?:messages|prompt)"
    r"|tokens from the input|of text input|\+ \d+ >)"
)
_NUMBER = re.compile(r"(?<![\w.-])(\d+)(?![\w-])( \(exclusive\))?")


class ContextOverflow(NamedTuple):
    context_tokens: int
    remaining_tokens: int
    """The output limit to try next."""


def parse_context_overflow(error: ErrorInfo, request: Request) -> ContextOverflow | None:
    """Reads an error which says that the prompt and the output limit together exceed the context, as vLLM's does."""
    message, limit = error.message.lower().replace(",", ""), request.max_output_tokens
    context = _CONTEXT_TOKENS.search(message)
    if not context or error.kind not in ("context_length", "bad_request") or str(limit) not in message:
        return None
    context_tokens, estimate = int(context[1]), estimate_input_tokens(request)
    exact = _INPUT_TOKENS.search(message)
    if exact and context_tokens - int(exact[1]) < limit:
        remaining_tokens = context_tokens - int(exact[1])
    elif estimate < context_tokens:
        # The prompt is longer than `context_tokens - limit`, by an unknown amount.
        input_tokens = max(estimate * 5 // 4 + _TEMPLATE_TOKENS, 2 * (context_tokens - limit))
        remaining_tokens = max(context_tokens - input_tokens, min(limit, context_tokens - estimate) // 2)
    else:
        return None
    return ContextOverflow(context_tokens, remaining_tokens) if remaining_tokens >= MIN_OUTPUT_TOKENS else None


def parse_output_limit(error: ErrorInfo, request: Request) -> int | None:
    """The model's maximum, from an error which says that the request's output limit is above it."""
    message = re.sub(r"(?<=\d),(?=\d{3})", "", error.message)
    numbers = [int(number) - bool(exclusive) for number, exclusive in _NUMBER.findall(message)]
    return max(
        (number for number in numbers if _MIN_CONTEXT_TOKENS <= number < request.max_output_tokens), default=None
    )


def fit_request(model: str, request: Request, context_tokens: int) -> Request:
    """Lowers `max_output_tokens` to the part of `context_tokens` that the prompt leaves free."""
    # Ollama drops a conversation's early turns before it counts, so there the estimate must allow for dense text.
    margin = 2 if len(request.turns) > 1 else 1
    remaining_tokens = context_tokens - _TEMPLATE_TOKENS - margin * estimate_tokens(count_prompt_chars(request))
    if remaining_tokens < MIN_OUTPUT_TOKENS:
        raise build_context_error(model, request, context_tokens)
    return request.model_copy(update={"max_output_tokens": min(request.max_output_tokens, remaining_tokens)})


def is_prompt_truncated(request: Request, input_tokens: int, *, is_ollama: bool) -> bool:
    """Whether `input_tokens`, as the server reported it, is too few for the whole prompt."""
    if input_tokens < _MIN_CONTEXT_TOKENS:
        return False
    text = "\n".join([request.instructions, *(turn.text for turn in request.turns)])
    # Ollama truncates to exactly its context length, which reveals even a small loss.
    is_context_length = input_tokens >= 2048 and 1 in (input_tokens.bit_count(), (input_tokens + 1).bit_count())
    if is_ollama and is_context_length and estimate_tokens(count_bytes(text)) > input_tokens:
        return True
    # No token spans two words. The limit by length tolerates a gateway that only estimates its counts.
    threshold = max(input_tokens, _MIN_CHECKED_TOKENS)
    return len(text) // 5 > threshold and len(_WORD.findall(text)) * 0.9 > threshold


def build_context_error(
    model: str, request: Request, context_tokens: int, *, is_measured: bool = False
) -> ProviderError:
    """`is_measured`: `context_tokens` is what the server read of a truncated prompt."""
    remedy = "use a model with a longer context"
    if is_measured:
        remedy = "raise the server's context length (on Ollama, set OLLAMA_CONTEXT_LENGTH and restart it)"
    return ProviderError(
        f"The prompt of {count_prompt_chars(request):,} characters does not fit the context length of {model}: "
        f"{'the server read only ' if is_measured else ''}{context_tokens:,} tokens. "
        f"Shorten the task and inputs, or {remedy}.",
        "context_length",
    )
