"""Classifies the errors of every server and protocol, and builds their messages."""

import json
import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal, Self

from redraft.errors import RedraftError
from redraft.providers.endpoint import ResolvedEndpoint

ErrorKind = Literal["outage", "rate_limit", "auth", "quota", "context_length", "bad_request"]

_MAX_MESSAGE_CHARS = 500
_MAX_RETRY_AFTER_SECONDS = 86_400.0
_PLATFORM_REMEDIES = {
    "bedrock": "Check the worker's AWS credentials, and that they allow bedrock:InvokeModelWithResponseStream.",
    "vertex": "Run `gcloud auth application-default login`, or check GOOGLE_APPLICATION_CREDENTIALS and its roles.",
    "azure": "Set AZURE_OPENAI_API_KEY, or run `az login`, or check the roles of the worker's Entra identity.",
}

# Codes are more specific than statuses: an exhausted quota is also a 429, and an error inside a stream has no status.
_KINDS_BY_CODE: dict[ErrorKind, re.Pattern[str]] = {
    "quota": re.compile(r"insufficient_(quota|balance|credit)|credit_balance|(spend|usage)_limit|billing"),
    "context_length": re.compile(
        r"context_(length|window|size)|(?<!image_)(?<!file_)too_large|string_above_max_length"
    ),
    "auth": re.compile(r"authentication|unauthenticated|api_key|permission|access_?denied"),
    "rate_limit": re.compile(r"rate_limit|slow_down|resource_(exhausted|unavailable)|too_many_requests|throttl"),
}
_KINDS_BY_STATUS: dict[int, ErrorKind] = {
    401: "auth",
    402: "quota",
    403: "auth",
    408: "outage",
    409: "outage",
    413: "context_length",
    425: "outage",
    429: "rate_limit",
    424: "outage",
    498: "rate_limit",
    499: "outage",
}
_REFUSAL_CODE = re.compile(r"content_filter|_policy|policy_?violation|invalid_prompt|moderation|data_inspection")
_BAD_REQUEST_CODE = re.compile(r"invalid|not_found|bad_?request|unsupported|mismatch|validation|image")
_MALFORMED_OUTPUT_CODE = re.compile(r"tool_use_failed|json_validate_failed|output_parse_failed")

# Many servers give every 400 the same code, so only the message identifies the cause.
_TOKEN_LIMIT = re.compile(r"max_?(completion_?|output_?|new_)?tokens|maximum tokens you requested")
_TOO_HIGH = re.compile(r"too (large|high|big)|at most|maximum|exceed|range|less than|greater than|above|>|<=")
_TOO_LONG = re.compile(r"context (length|window|size|limit)|(prompt|input) is too long|input token count|max_model_len")
# Ollama and llama.cpp report these with status 500.
_UNSUPPORTED_INPUT = re.compile(r"image input|multi-?modal|invalid json schema|required for format|parse grammar")
_ATTACHMENT = re.compile(
    r"image|vision|multi-?modal|modalit|pdf|document\b|\bfiles?\b|file_data|input_file|\bmedia|mime|base64|part type"
    r"|content.{0,20}(type|string)|invalid message format|messages\W+\d+\W+(user\W+)?content"
)
_NO_CREDIT = re.compile(r"credit balance|insufficient (balance|credit|funds)|(usage|spend|spending) (limit|cap)")
_UNKNOWN_MODEL = re.compile(r"model.{0,80}not.(found|exist)|(invalid|unknown|not a valid).model|model identifier")
_BAD_KEY = re.compile(r"api.key (is )?(not valid|invalid|expired)|(valid|incorrect) api.key")
# A rate limit that no amount of waiting satisfies.
_ABOVE_RATE_LIMIT = re.compile(r"request too large for|\blimit: 0\b")
_NO_CAPACITY = re.compile(r"resource.unavailable|capacity")


class ProviderError(RedraftError):
    """A call failed, and nothing can have been billed. The message holds no secret."""

    def __init__(self, message: str, kind: ErrorKind, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        """The Retry-After header, in seconds."""

    @property
    def retryable(self) -> bool:
        return self.kind in ("outage", "rate_limit")


@dataclass(frozen=True)
class ErrorInfo:
    """An error as the server reported it. Not an exception, because an SDK's exception can hold the API key."""

    message: str
    status: int | None = None
    codes: str = ""
    param: str = ""
    retry_after: float | None = None

    @classmethod
    def from_response(cls, status: int | None, text: str, headers: Mapping[str, str]) -> Self:
        try:
            body = json.loads(text)
        except ValueError:
            body = text
        return cls.from_body(body, status, _parse_retry_after(headers))

    @classmethod
    def from_body(cls, body: Any, status: int | None = None, retry_after: float | None = None) -> Self:
        if isinstance(body, list) and body:
            body = body[0]
        error = (body.get("error") or body) if isinstance(body, dict) else body
        if not isinstance(error, dict):
            return cls(str(error), status, retry_after=retry_after)
        metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
        details = error.get("details")
        codes = [error.get(key) for key in ("code", "type", "status", "status_code")]
        codes.append(details.get("error_code") if isinstance(details, dict) else None)
        codes.append("moderation" if "flagged_input" in metadata else metadata.get("error_type"))
        inner_status = next((int(str(code)) for code in codes if re.fullmatch(r"[45]\d\d", str(code))), None)
        names = " ".join(code for code in codes if isinstance(code, str)).lower()
        message, param = str(error.get("message") or json.dumps(error)), str(error.get("param") or "")
        if raw := metadata.get("raw"):  # OpenRouter wraps the error of the provider behind it.
            cause = cls.from_response(None, raw, {}) if isinstance(raw, str) else cls.from_body(raw)
            message, names, param = f"{message}: {cause.message}", f"{names} {cause.codes}", param or cause.param
        return cls(message, status or inner_status, names, param, retry_after)

    @property
    def kind(self) -> ErrorKind:
        if self.matches(_ABOVE_RATE_LIMIT):
            return "quota"
        for kind, pattern in _KINDS_BY_CODE.items():
            if pattern.search(self.codes):
                return kind
        if self.status in _KINDS_BY_STATUS:
            return _KINDS_BY_STATUS[self.status]
        if self.status == 500 and self.matches(_UNSUPPORTED_INPUT):
            return "bad_request"
        if not (self.status < 500 if self.status else _BAD_REQUEST_CODE.search(self.codes)):
            return "outage"
        if self.matches(_NO_CREDIT):
            return "quota"
        if self.matches(_BAD_KEY):
            return "auth"
        return "context_length" if self.matches(_TOO_LONG) else "bad_request"

    @property
    def is_refusal(self) -> bool:
        return bool(_REFUSAL_CODE.search(self.codes))

    @property
    def is_malformed_output(self) -> bool:
        """Whether the server rejected what the model generated, so that the call is billed and a retry may succeed."""
        return bool(_MALFORMED_OUTPUT_CODE.search(self.codes))

    @property
    def is_capacity_shortage(self) -> bool:
        """Whether this is the flex tier's 429, which says nothing about the account's rate limits."""
        return self.kind == "rate_limit" and self.matches(_NO_CAPACITY)

    @property
    def is_token_limit_too_high(self) -> bool:
        return self.rejects(_TOKEN_LIMIT) and self.matches(_TOO_HIGH)

    @property
    def rejects_attachment(self) -> bool:
        return self.status == 413 or self._is_rejection(_ATTACHMENT)

    def rejects(self, feature: re.Pattern[str]) -> bool:
        """Whether the server rejected `feature`, so that a request without it may succeed."""
        return self.status in (400, 422, 500, None) and self._is_rejection(feature)

    def _is_rejection(self, feature: re.Pattern[str]) -> bool:
        # The name of an unknown model may contain a word such as "vision" or "thinking".
        return self.kind == "bad_request" and self.matches(feature) and not self.matches(_UNKNOWN_MODEL)

    def matches(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(f"{self.param} {self.codes} {self.message}".lower()))

    def format_message(self, endpoint: ResolvedEndpoint) -> str:
        """`message` as one short, printable, redacted line."""
        line = " ".join(endpoint.redact_secrets(self.message).split())[:_MAX_MESSAGE_CHARS]
        return "".join(filter(str.isprintable, line)).rstrip(".") or "no reason given"

    def to_error(self, endpoint: ResolvedEndpoint, model: str) -> ProviderError:
        cause, remedy = self._get_cause_and_remedy(endpoint)
        status = f" (HTTP {self.status})" if self.status else ""
        message = f"Endpoint '{endpoint.name}' {cause} for {model}{status}: {self.format_message(endpoint)}. {remedy}"
        return ProviderError(message, self.kind, self.retry_after)

    def _get_cause_and_remedy(self, endpoint: ResolvedEndpoint) -> tuple[str, str]:
        table = f"[endpoints.{endpoint.name}] in redraft.toml"
        match self.kind:
            case "outage":
                return "gave no answer", f"If this persists, check the server at {endpoint.host}."
            case "rate_limit" if self.is_capacity_shortage:
                return "has no spare capacity", "If this persists, remove the role's `service_tier` or add `fallbacks`."
            case "rate_limit":
                return "is limiting requests", f"If this persists, set requests_per_minute under {table}."
            case "auth" if endpoint.uses_credential_chain:
                return "denied access", _PLATFORM_REMEDIES[endpoint.config.platform or ""]
            case "auth":
                names = " and ".join(endpoint.config.variable_names)
                return "denied access", f"Check {names}." if names else f"Set api_key_env under {table}."
            case "quota" if self.matches(_ABOVE_RATE_LIMIT):
                remedy = (
                    "Shorten the task and inputs, lower the role's max_output_tokens, or raise the account's limit."
                )
                return "has a rate limit below the size of this one request", remedy
            case "quota":
                return (
                    "has no credit left or is at its spending limit",
                    "Add credit to the account, or raise its spending limit.",
                )
            case "context_length":
                return "found the prompt too long", "Shorten the task and inputs, or use a model with a longer context."
            case "bad_request" if self.is_token_limit_too_high:
                return "rejected the reply's token limit", "Set a lower max_output_tokens for this role."
            case "bad_request" if self.status in (400, 422) and not self.matches(_UNKNOWN_MODEL):
                return "rejected the request", "Check the role's settings, or use another model."
            case "bad_request":
                return "rejected the request", "Check the model's name, the role's settings and the endpoint's URL."


def _parse_retry_after(headers: Mapping[str, str]) -> float | None:
    parsers: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for parse in parsers:
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := parse()):
                return min(max(seconds, 0.0), _MAX_RETRY_AFTER_SECONDS)
    return None
