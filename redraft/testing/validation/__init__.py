"""Rejects the requests that the protocol's vendor rejects."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from redraft.testing.script import Fail, Json, RecordedRequest
from redraft.testing.validation.parameters import Violation, find_violation
from redraft.testing.validation.schemas import GRAMMAR_TOO_LARGE, find_anthropic_errors, find_openai_errors

# By the last segment of the path. `{}` stands for "Streaming" or "NonStreaming".
_PARAMETER_TYPES = {
    "responses": "openai.types.responses.response_create_params:ResponseCreateParams{}",
    "input_tokens": "openai.types.responses.input_token_count_params:InputTokenCountParams",
    "completions": "openai.types.chat.completion_create_params:CompletionCreateParams{}",
    "messages": "anthropic.types.message_create_params:MessageCreateParams{}",
    "count_tokens": "anthropic.types.message_count_tokens_params:MessageCountTokensParams",
}
_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
_ANTHROPIC_MAX_REQUEST_BYTES = 32_000_000


@cache
def _load_parameter_type(operation: str, is_stream: bool) -> Any:
    """Imports the SDK on first use, which is free if the client is in the same process."""
    module, _, name = _PARAMETER_TYPES[operation].partition(":")
    import_module(module.partition(".")[0])  # If another thread is importing the package, this waits for it.
    return getattr(import_module(module), name.format("Streaming" if is_stream else "NonStreaming"))


def validate_request(request: RecordedRequest) -> Fail | None:
    """The vendor's error for `request`, or None if the vendor would accept it."""
    is_anthropic = request.protocol == "anthropic"
    if is_anthropic and int(request.headers["content-length"]) > _ANTHROPIC_MAX_REQUEST_BYTES:
        return Fail(413, message="Request exceeds the maximum allowed number of bytes.")
    parameter_type = _load_parameter_type(request.operation, bool(request.body.get("stream")))
    try:
        violation = next(_find_violations(request, parameter_type), None)
    except AttributeError, TypeError:  # The SDKs' types allow any object as a schema.
        violation = Violation((), "invalid_json_schema", "A JSON Schema in the request is malformed.")
    if violation is None:
        return None
    location, code, message = violation
    if is_anthropic:
        return Fail(400, param=".".join(map(str, location)), message=message)
    param = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in location).removeprefix(".")
    return Fail(400, code=code, param=param or None, message=f"Invalid '{param}': {message}." if param else message)


def _find_violations(request: RecordedRequest, parameter_type: Any) -> Iterator[Violation]:
    body = request.body
    if violation := find_violation(body, parameter_type):
        yield violation
    yield from _check_anthropic(request) if request.protocol == "anthropic" else _check_openai(request)
    for index, tool in enumerate(body.get("tools") or ()):
        if not _TOOL_NAME.fullmatch(tool.get("function", tool).get("name", "unnamed")):
            yield Violation(("tools", index, "name"), "invalid_value", f"must match '^{_TOOL_NAME.pattern}$'")
    try:
        _ = request.attachments
    except ValueError:
        yield Violation((), "invalid_base64", "An image or a file is not valid base64.")


def _check_openai(request: RecordedRequest) -> Iterator[Violation]:
    body = request.body
    output_format = (body.get("text") or {}).get("format") or (body.get("response_format") or {}).get("json_schema")
    if output_format and output_format.get("strict"):
        location = ("response_format",) if request.protocol == "chat" else ("text", "format", "schema")
        for message in find_openai_errors(request.output_schema or {}):
            yield Violation(location, "invalid_json_schema", message)
    for index, tool in enumerate(body.get("tools") or ()):
        if (function := tool.get("function", tool)).get("strict"):
            for message in find_openai_errors(function.get("parameters") or {}):
                yield Violation(("tools", index, "parameters"), "invalid_function_parameters", message)


def _check_anthropic(request: RecordedRequest) -> Iterator[Violation]:
    for message in find_anthropic_errors(request.output_schema or {}):
        yield Violation(() if message == GRAMMAR_TOO_LARGE else ("output_config", "format", "schema"), "", message)
    for index, tool in enumerate(request.body.get("tools") or ()):
        if tool.get("input_schema", {}).keys() & {"oneOf", "allOf", "anyOf"}:
            message = "input_schema does not support oneOf, allOf, or anyOf at the top level"
            yield Violation(("tools", index, "custom", "input_schema"), "", message)
    if any(map(_has_blank_text_block, request.body["messages"])):
        yield Violation(("messages",), "", "text content blocks must contain non-whitespace text")


def _has_blank_text_block(message: Json) -> bool:
    blocks = message["content"]
    return isinstance(blocks, list) and any(block["type"] == "text" and not block["text"].strip() for block in blocks)
