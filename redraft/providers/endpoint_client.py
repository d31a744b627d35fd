"""Calls one endpoint: negotiates optional features, counts input tokens, and converts each response to a `Reply`."""

import asyncio
import json
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from cachetools import LRUCache, TTLCache

from redraft.providers import prices
from redraft.providers.accumulator import Json, ReplyAccumulator
from redraft.providers.attachments import format_attachment_error, redact_attachment_data
from redraft.providers.capabilities import OutputFormat, ServerCapabilities
from redraft.providers.context_length import MIN_OUTPUT_TOKENS, build_context_error, fit_request, is_prompt_truncated
from redraft.providers.endpoint import ResolvedEndpoint
from redraft.providers.errors import ErrorInfo, ProviderError
from redraft.providers.protocols import load_protocol
from redraft.providers.rate_limiter import RateLimiter
from redraft.providers.tokens import InputTokenBounds, hash_prompt
from redraft.providers.transport import ClientPool, StreamReader
from redraft.records.chat import Reply, Request

_DEFAULT_RETRY_AFTER_SECONDS = 1.0  # After a 429 without Retry-After.
COUNTER_TIMEOUT_SECONDS = 5.0
_COUNTER_BACKOFF_SECONDS = 60.0
_MIN_UPLOAD_BYTES_PER_SECOND = 500_000
_MAX_REJECTED_REQUESTS = 12


class EndpointClient:
    def __init__(self, endpoint: ResolvedEndpoint, rate_limiter: RateLimiter) -> None:
        self._endpoint = endpoint
        self._rate_limiter = rate_limiter
        self._protocol = load_protocol(endpoint.config.protocol)
        self._clients = ClientPool(endpoint, self._protocol)
        self._default_capabilities = ServerCapabilities.from_endpoint(endpoint)
        self._capabilities: dict[str, ServerCapabilities] = {}
        self._output_formats: LRUCache[tuple[str, str], OutputFormat] = LRUCache(1024)
        """By model and schema."""
        self._descriptions: LRUCache[str, Json] = LRUCache(1024)
        self._token_bounds = InputTokenBounds()
        # Entries expire, because the user may raise the server's context length.
        self._truncated_prompts: TTLCache[bytes, str] = TTLCache(1024, ttl=30)
        self._counter_retry_time = 0.0
        self.hidden_reasoning_models: set[tuple[str, bool]] = set()
        """Each model that has billed hidden tokens, and whether its effort was "none"."""

    async def get_input_token_bound(self, model: str, request: Request) -> int:
        has_counter = self._protocol.counter_path and time.monotonic() >= self._counter_retry_time
        counted_tokens = await self._call_counter(model, request) if has_counter else None
        return self._token_bounds.get_bound(model, request, counted_tokens)

    async def _call_counter(self, model: str, request: Request) -> int | None:
        capabilities = self._get_capabilities(model, request)
        body = self._protocol.build_body(model, capabilities.adapt_request(request), capabilities)
        body = {name: body[name] for name in self._protocol.counter_fields if name in body}
        upload_seconds = sum(len(attachment.data) for attachment in request.attachments) / _MIN_UPLOAD_BYTES_PER_SECOND
        backoff = _COUNTER_BACKOFF_SECONDS
        with (
            suppress(TimeoutError, ValueError, LookupError, TypeError, *self._clients.connection_errors),
            self._clients.acquire() as client,
        ):
            async with asyncio.timeout(COUNTER_TIMEOUT_SECONDS + upload_seconds):
                response = await self._clients.post(client, body, self._protocol.counter_path)
                if not isinstance(response, ErrorInfo):
                    counts = response.json()
                    return max(0, int(counts["inputTokens" if "inputTokens" in counts else "input_tokens"]))
                if response.status in (400, 413) or (response.status == 404 and model in response.message):
                    return None  # The error is specific to this request.
                backoff = math.inf if response.status in (404, 405, 501) else backoff
        self._counter_retry_time = time.monotonic() + backoff
        return None

    async def complete(
        self,
        name: str,
        model: str,
        request: Request,
        should_cut: Callable[[str], bool] | None,
        *,
        urgent: bool,
        context_tokens: int | None = None,
    ) -> Reply:
        """`name` is the loop's `endpoint:model`, and `model` is the server's name for it."""
        requested_limit = request.max_output_tokens
        request = fit_request(name, request, context_tokens) if context_tokens else request
        if self._truncated_prompts and (message := self._truncated_prompts.get(hash_prompt(name, request))):
            raise ProviderError(message, "context_length")
        if request.attachments and self._endpoint.name == "ollama":
            await self._check_image_support(name, model, request)
        async with self._rate_limiter.acquire(urgent=urgent):
            accumulator, output_limit = await self._send_with_negotiation(model, request, should_cut)
            error = accumulator.error
            if error and error.kind == "rate_limit" and not (request.service_tier and error.is_capacity_shortage):
                self._rate_limiter.pause(error.retry_after or _DEFAULT_RETRY_AFTER_SECONDS)
        sent_request = request.model_copy(update={"max_output_tokens": output_limit})
        reply = self._build_reply(name, model, sent_request, accumulator)
        if reply.finish == "length" and output_limit < requested_limit:
            reply = reply.model_copy(update={"is_at_model_limit": True})
        return reply if reply.usage.estimated else self._check_input_tokens(model, request, reply, context_tokens)

    async def _check_image_support(self, name: str, model: str, request: Request) -> None:
        """Ollama may drop the images of a text-only model without an error."""
        if not (await self._apply_description(model, self._default_capabilities)).images:
            reason = "the model has no vision capability"
            raise ProviderError(format_attachment_error(name, request.attachments, reason), "bad_request")

    async def _apply_description(self, model: str, capabilities: ServerCapabilities) -> ServerCapabilities:
        if not self._descriptions.get(model):
            self._descriptions[model] = await self._clients.fetch_description(model)
        with suppress(LookupError, TypeError, AttributeError):  # A gateway may describe a model in its own format.
            return capabilities.with_description(self._descriptions[model])
        return capabilities

    def _check_input_tokens(self, model: str, request: Request, reply: Reply, context_tokens: int | None) -> Reply:
        """A reply to a truncated prompt is `lost`, so that its usage counts. The retry raises, and is not sent."""
        input_tokens = reply.usage.input_tokens
        if context_tokens and input_tokens > context_tokens - MIN_OUTPUT_TOKENS:
            error = build_context_error(reply.model, request, context_tokens)
        elif input_tokens < (self._token_bounds.get_prefix_tokens(model, request) or 0) // 2:
            return reply  # The server read this prefix in full before, and now omits it as cached.
        elif is_prompt_truncated(request, input_tokens, is_ollama=self._endpoint.name == "ollama"):
            error = build_context_error(reply.model, request, input_tokens, is_measured=True)
        else:
            self._token_bounds.record_count(model, request, input_tokens)
            # Ollama discards the start of the prompt when the output fills the context.
            has_overflowed = context_tokens and reply.usage.total_tokens > context_tokens and reply.finish == "complete"
            return reply.model_copy(update={"finish": "length"}) if has_overflowed else reply
        self._truncated_prompts[hash_prompt(reply.model, request)] = str(error)
        return Reply(model=reply.model, finish="lost", usage=reply.usage, detail=str(error))

    async def aclose(self) -> None:
        await self._clients.aclose()

    async def _send_with_negotiation(
        self, model: str, request: Request, should_cut: Callable[[str], bool] | None
    ) -> tuple[ReplyAccumulator, int]:
        """Resends only after an unbilled rejection, and never the same body twice. Also returns the output limit."""
        initial = capabilities = self._get_capabilities(model, request)
        adapted, rejected_bodies = capabilities.adapt_request(request), []
        body = self._protocol.build_body(model, adapted, capabilities)
        while True:
            accumulator = self._protocol.create_accumulator()
            reader = StreamReader(accumulator, should_cut, is_flex=request.service_tier == "flex")
            await reader.run(self._clients, body)
            if error := accumulator.error:
                accumulator.error = replace(error, message=redact_attachment_data(error.message, request.attachments))
                capabilities = await self._learn_from_error(model, capabilities, accumulator.error, adapted)
            if accumulator.may_be_billed:
                break
            rejected_bodies.append(body)
            adapted = capabilities.adapt_request(request)
            body = self._protocol.build_body(model, adapted, capabilities)
            if body in rejected_bodies or len(rejected_bodies) == _MAX_REJECTED_REQUESTS:
                return accumulator, adapted.max_output_tokens
        if (accumulator.output_tokens or 0) > request.max_output_tokens and not self._endpoint.config.token_limit_field:
            capabilities = capabilities.with_other_token_limit_field()
        if accumulator.has_schema_failed:
            capabilities = capabilities.with_weaker_output_format()
        if capabilities != initial:
            self._capabilities[model] = replace(capabilities, remaining_tokens=None)
            self._output_formats[model, json.dumps(request.output_schema)] = capabilities.output_format
        return accumulator, adapted.max_output_tokens

    async def _learn_from_error(
        self, model: str, previous: ServerCapabilities, error: ErrorInfo, request: Request
    ) -> ServerCapabilities:
        """The description is fetched only after a rejection that it can explain, so most models never need it."""
        learned = previous.without_rejected_feature(error, request)
        is_described = learned.efforts != previous.efforts or learned.max_output_tokens != previous.max_output_tokens
        return await self._apply_description(model, learned) if is_described else learned

    def _get_capabilities(self, model: str, request: Request) -> ServerCapabilities:
        output_format = self._output_formats.get((model, json.dumps(request.output_schema)), "json_schema")
        return replace(self._capabilities.get(model, self._default_capabilities), output_format=output_format)

    def _build_reply(self, name: str, model: str, request: Request, accumulator: ReplyAccumulator) -> Reply:
        if error := accumulator.error:
            if not accumulator.may_be_billed and not error.is_refusal:
                if request.attachments and error.rejects_attachment:
                    reason = error.format_message(self._endpoint)
                    raise ProviderError(format_attachment_error(name, request.attachments, reason), "bad_request")
                raise error.to_error(self._endpoint, model)
            accumulator.finish, accumulator.detail = "refused" if error.is_refusal else "lost", error.message
        elif accumulator.finish is None:
            accumulator.detail = "the stream closed before the reply was finished"
        if accumulator.detail:
            accumulator.detail = ErrorInfo(accumulator.detail).format_message(self._endpoint)
        reply = accumulator.to_reply(name, request)
        if accumulator.has_hidden_tokens:
            self.hidden_reasoning_models.add((model, request.effort == "none"))
        usage = prices.add_cost(
            self._endpoint.name,
            self._endpoint.config,
            model,
            reply.usage,
            accumulator.cache_write_tokens,
            accumulator.service_tier,
        )
        return reply.model_copy(update={"usage": usage})
