"""What one model on one server accepts, as learned from the provider's description of it and from its errors."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

from redraft.config import TokenLimitField
from redraft.providers.context_length import MIN_OUTPUT_TOKENS, parse_context_overflow, parse_output_limit
from redraft.providers.endpoint import ResolvedEndpoint
from redraft.providers.errors import ErrorInfo
from redraft.providers.prices import SELF_HOSTED_ENDPOINTS
from redraft.providers.schemas import flatten_tool_schema
from redraft.providers.tokens import estimate_input_tokens
from redraft.records import base
from redraft.records.chat import Effort, Request
from redraft.text import join_paragraphs

OutputFormat = Literal["json_schema", "json_object", "prompt"]

_EFFORTS: tuple[Effort, ...] = get_args(Effort)

_OUTPUT_FORMAT = re.compile(
    r"response_format|json_object|json mode|structured.output|(text|output_config)\.format|output.format"
    r"|schema|grammar|required for format|response mime type|output_config\b(?!\.effort)"
)
_EFFORT = re.compile(
    r"effort|thinking(?!\W+blocks?)|think value|reasoning is mandatory|(parameter|argument)\W+reasoning(?!\.s)"
)
_NO_EFFORT = re.compile(r"not support (thinking|the effort)|(unsupported|unknown|unrecognized) (request )?(param|arg)")
_SUPPORTED_VALUES = re.compile(r"(?<!un)supported (?:levels|values)(.*)|(?:one of|must be|should be)(.*)")
_TOKEN_LIMIT_FIELD = re.compile(r"max_(completion_)?tokens")
_FEATURES = {
    "cache_hints": re.compile(r"prompt_cache|cache_control"),
    "stream_usage": re.compile(r"stream_options|include_usage"),
    "reasoning_summary": re.compile(r"reasoning.summar"),
    "encrypted_reasoning": re.compile(r"encrypted.content"),
    "system_role": re.compile(
        r"not support 'system'|system (role|message)s? (is |are )?not supp|developer instruction"
    ),
    "undeclared_tools": re.compile(r"without `tools|toolconfig field must be"),
}


@dataclass(frozen=True)
class ServerCapabilities:
    token_limit_field: TokenLimitField
    efforts: tuple[Effort, ...] = _EFFORTS
    context_tokens: int | None = None
    max_output_tokens: int | None = None
    non_object_schemas: bool = False
    schema_with_tools: bool = False
    """Elsewhere an output schema suppresses tool calls (vLLM, Ollama), or the pair is rejected (Gemini)."""
    images: bool = True
    cache_hints: bool = True
    stream_usage: bool = True
    reasoning_summary: bool = True
    encrypted_reasoning: bool = True
    system_role: bool = True
    undeclared_tools: bool = True
    """Whether a conversation may contain calls of tools that the request no longer declares."""
    output_format: OutputFormat = "json_schema"
    """Applies to one schema: a server that rejects a complex schema still enforces the others."""
    remaining_tokens: int | None = None
    """Applies to one request: the part of the context that its prompt leaves free."""

    @classmethod
    def from_endpoint(cls, endpoint: ResolvedEndpoint) -> Self:
        config = endpoint.config
        # Servers without `max_tokens` reject it, whereas those without `max_completion_tokens` often ignore it.
        default: TokenLimitField = "max_completion_tokens" if config.is_hosted_by_vendor else "max_tokens"
        return cls(
            config.token_limit_field or default,
            efforts=tuple(effort for effort in _EFFORTS if effort != "minimal" or config.protocol != "anthropic"),
            non_object_schemas=endpoint.name in SELF_HOSTED_ENDPOINTS,
            schema_with_tools=config.is_hosted_by_vendor,
        )

    def adapt_request(self, request: Request) -> Request:
        """The nearest request that the model accepts."""
        instructions, turns = request.instructions, request.turns
        if instructions and not self.system_role:
            first = base.replace(turns[0], text=join_paragraphs(instructions, turns[0].text), stable_chars=0)
            instructions, turns = "", [first, *turns[1:]]
        is_schema_deferred = request.tools and request.may_call_tools and not self.schema_with_tools
        limits = (request.max_output_tokens, self.max_output_tokens, self._get_remaining_tokens(request))
        return base.replace(
            request,
            instructions=instructions,
            turns=turns,
            tools=[base.replace(tool, input_schema=flatten_tool_schema(tool.input_schema)) for tool in request.tools],
            output_schema=None if is_schema_deferred else request.output_schema,
            effort=request.effort and self._find_nearest_effort(request.effort),
            max_output_tokens=min(filter(None, limits)),
        )

    def with_description(self, description: dict[str, Any]) -> Self:
        """Applies the response of Anthropic's `GET /v1/models/ID` or of Ollama's `POST /api/show`."""
        features = description.get("capabilities")
        if isinstance(features, list):
            return replace(self, images="vision" in features, efforts=self.efforts if "thinking" in features else ())
        if not isinstance(features, dict):
            return self
        levels = features["effort"] | {"none": features["thinking"]["types"].get("disabled", {"supported": True})}
        return replace(
            self,
            efforts=tuple(effort for effort in self.efforts if (levels.get(effort) or {}).get("supported")),
            max_output_tokens=description.get("max_tokens") or self.max_output_tokens,
        )

    def without_rejected_feature(self, error: ErrorInfo, request: Request) -> Self:
        """Disables or lowers what `error` rejects in the adapted `request`. Unchanged if that is nothing optional."""
        if overflow := parse_context_overflow(error, request):
            return replace(self, context_tokens=overflow.context_tokens, remaining_tokens=overflow.remaining_tokens)
        if error.is_token_limit_too_high:
            return replace(self, max_output_tokens=parse_output_limit(error, request) or self.max_output_tokens)
        if error.rejects(_TOKEN_LIMIT_FIELD):
            return self.with_other_token_limit_field()
        if request.output_schema and self.output_format != "prompt" and error.rejects(_OUTPUT_FORMAT):
            return self.with_weaker_output_format()
        if request.effort and error.rejects(_EFFORT):
            return replace(self, efforts=self._list_remaining_efforts(error, request.effort))
        rejected: dict[str, Any] = {name: False for name, pattern in _FEATURES.items() if error.rejects(pattern)}
        return replace(self, **rejected)

    def with_other_token_limit_field(self) -> Self:
        is_legacy = self.token_limit_field == "max_tokens"
        return replace(self, token_limit_field="max_completion_tokens" if is_legacy else "max_tokens")

    def with_weaker_output_format(self) -> Self:
        return replace(self, output_format="json_object" if self.output_format == "json_schema" else "prompt")

    def _get_remaining_tokens(self, request: Request) -> int | None:
        if self.remaining_tokens or not self.context_tokens:
            return self.remaining_tokens
        # Near the end of the context an estimate is too coarse, and the server's rejection has the exact count.
        remaining_tokens = self.context_tokens - estimate_input_tokens(request) * 5 // 4 - 4 * MIN_OUTPUT_TOKENS
        return remaining_tokens if remaining_tokens > self.context_tokens // 2 else None

    def _find_nearest_effort(self, requested: Effort) -> Effort | None:
        """A tie goes to the effort that is nearer to medium."""
        origins = (_EFFORTS.index(requested), _EFFORTS.index("medium"))
        efforts = [effort for effort in self.efforts if effort != "none" or requested in ("none", "minimal")]
        return min(efforts, key=lambda effort: [abs(_EFFORTS.index(effort) - index) for index in origins], default=None)

    def _list_remaining_efforts(self, error: ErrorInfo, rejected: Effort) -> tuple[Effort, ...]:
        if error.matches(_NO_EFFORT):
            return ()
        match = _SUPPORTED_VALUES.search(error.message.lower())
        listed = set(re.findall(r"\w+", match[0] if match else "")) & set(_EFFORTS)
        # On Messages, "none" is a thinking type, which a list of efforts says nothing about.
        allowed = {*listed, "none"} if listed else set(_EFFORTS)
        return tuple(effort for effort in self.efforts if effort in allowed and effort != rejected)
