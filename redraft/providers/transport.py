"""HTTP transport: a pool of SDK clients for one endpoint, and the reader of a response's server-sent events."""

import asyncio
import json
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from functools import cache
from importlib import import_module
from ssl import SSLContext, SSLError
from typing import Any
from urllib.parse import quote

import httpx2

from redraft.providers.accumulator import Json, ReplyAccumulator
from redraft.providers.endpoint import ResolvedEndpoint
from redraft.providers.errors import ErrorInfo
from redraft.providers.platforms import create_sdk_client
from redraft.providers.protocols import WireProtocol

# A connection pool inspects every connection on every request, so many small pools are faster than one large one.
_CALLS_PER_CLIENT = 4
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=_CALLS_PER_CLIENT, keepalive_expiry=30)
_TIMEOUT = httpx2.Timeout(None, connect=30)  # `StreamReader` has one idle timer, cheaper than one per read.
IDLE_TIMEOUT_SECONDS = 600.0
_FLEX_TIMEOUT_FACTOR = 1.5  # A flex request may be queued for 15 minutes.
_DRAIN_TIMEOUT_SECONDS = 5.0
_DESCRIPTION_TIMEOUT_SECONDS = 5.0
_CUT_CHECK_SECONDS = 0.1
_PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

# After any other transport error, the server may have received the whole request.
_UNSENT_ERRORS = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.LocalProtocolError)

_TRANSIENT_CREDENTIAL_ERROR = re.compile(r"Connect|Timeout|Transport|Service(Request|Response)")

_parse_json = json.JSONDecoder(strict=False).decode


class ClientPool:
    """Sends only the credentials that the endpoint names or, with a `platform`, that platform's default ones."""

    def __init__(self, endpoint: ResolvedEndpoint, protocol: WireProtocol) -> None:
        self._endpoint = endpoint
        self._protocol = protocol
        self._sdk = import_module(protocol.sdk)
        logging.getLogger(f"{protocol.sdk}._base_client").addFilter(_has_no_attachment)
        self.connection_errors: tuple[type[Exception], ...] = (self._sdk.APIConnectionError, httpx2.HTTPError, SSLError)
        if endpoint.config.platform == "bedrock":
            self.connection_errors += (import_module("botocore.eventstream").ParserError,)
        # Both SDKs require a key unless each request explicitly omits the header.
        self._request_headers = {} if endpoint.key else self._build_authorization()
        self._clients: list[Any] = []
        self._free_slots: list[Any] = []

    @contextmanager
    def acquire(self) -> Iterator[Any]:
        """The most recently used client with a free slot, whose connections are the most likely to be open."""
        if not self._free_slots:
            self._clients.append(self._create_client())
            self._free_slots += self._clients[-1:] * _CALLS_PER_CLIENT
        client = self._free_slots.pop()
        try:
            yield client
        finally:
            self._free_slots.append(client)

    async def post(self, client: Any, body: Json, path: str | None = None) -> httpx2.Response | ErrorInfo:
        """Opens a stream, or calls `path`. The SDK's typed methods would walk the request and model every event."""
        # The clients of Bedrock and Vertex move fields of the body to the URL.
        is_rewritten = self._endpoint.config.platform in ("bedrock", "vertex")
        payload = {"body": body} if is_rewritten else {"content": json.dumps(body).encode()}
        try:
            response: httpx2.Response = await client.post(
                path or self._protocol.path,
                cast_to=httpx2.Response,
                stream=path is None,
                options={"headers": self._request_headers},
                **payload,
            )
        except self._sdk.APIStatusError as error:
            return ErrorInfo.from_response(error.status_code, error.response.text, error.response.headers)
        except Exception as error:
            if not self._endpoint.uses_credential_chain or isinstance(error.__cause__, httpx2.HTTPError | SSLError):
                raise
            return _convert_credential_error(error)
        return response

    async def fetch_description(self, model: str) -> Json:
        """The provider's description of `model`, or an empty one if it gives none."""
        options = {"headers": self._request_headers, "timeout": _DESCRIPTION_TIMEOUT_SECONDS}
        arguments = {"cast_to": object, "options": options}
        description = None
        with suppress(self._sdk.APIError, ValueError, *self.connection_errors), self.acquire() as client:
            if self._endpoint.name == "ollama":
                url = f"{self._endpoint.base_url.removesuffix('/v1')}/api/show"
                description = await client.post(url, body={"model": model}, **arguments)
            elif self._protocol.sdk == "anthropic" and not self._endpoint.config.platform:
                description = await client.get(f"/v1/models/{quote(model, safe='')}", **arguments)
        return description if isinstance(description, dict) else {}

    async def aclose(self) -> None:
        for client in self._clients:
            await client.close()

    def _create_client(self) -> Any:
        # A redirect would send the endpoint's headers to another host.
        http = self._sdk.DefaultAsyncHttpxClient(verify=_get_tls_context(), limits=_LIMITS, follow_redirects=False)
        return create_sdk_client(
            self._sdk,
            self._endpoint,
            base_url=self._endpoint.base_url,
            default_headers=self._build_headers(),
            default_query=self._endpoint.config.query,
            max_retries=0,
            timeout=_TIMEOUT,
            http_client=http,
        )

    def _build_headers(self) -> dict[str, Any]:
        """The endpoint's headers, and an omission for each that the SDK would take from the environment."""
        lines = os.environ.get(f"{self._protocol.sdk.upper()}_CUSTOM_HEADERS", "").splitlines()
        implicit_names = ["OpenAI-Organization", "OpenAI-Project", *(line.partition(":")[0].strip() for line in lines)]
        explicit = self._build_authorization() | self._endpoint.headers
        return {name: self._sdk.Omit() for name in implicit_names if name not in explicit} | explicit

    def _build_authorization(self) -> dict[str, Any]:
        if self._endpoint.uses_credential_chain:
            return {}
        explicit = (value for name, value in self._endpoint.headers.items() if name.lower() == "authorization")
        default = f"Bearer {self._endpoint.key}" if self._endpoint.key else self._sdk.Omit()
        return {"Authorization": next(explicit, default)}


def _convert_credential_error(error: Exception) -> ErrorInfo:
    """Each platform's library has its own exceptions. A token server that is unavailable is an outage."""
    name = type(error).__name__
    is_transient = getattr(error, "retryable", False) or _TRANSIENT_CREDENTIAL_ERROR.search(name)
    return ErrorInfo(f"no credentials were obtained ({name}: {error})", codes="" if is_transient else "authentication")


def _has_no_attachment(record: logging.LogRecord) -> bool:
    """At the debug level, an SDK logs the body of each request. Bedrock's token counter gets it encoded."""
    return record.levelno > logging.DEBUG or not re.search("base64|invokeModel", record.getMessage())


def warm_transport() -> None:
    """The first transport loads the certificates and imports the connection pool."""
    httpx2.AsyncHTTPTransport(verify=_get_tls_context())


@cache
def _get_tls_context() -> SSLContext:
    return httpx2.create_ssl_context()


class StreamReader:
    """Parses raw lines, which costs far less CPU than the SDKs' typed events.

    Every server or network error is stored in the accumulator: only cancellation and `should_cut` raise.
    """

    def __init__(
        self, accumulator: ReplyAccumulator, should_cut: Callable[[str], bool] | None, *, is_flex: bool = False
    ) -> None:
        self._accumulator = accumulator
        self._should_cut = should_cut
        self._idle_seconds = IDLE_TIMEOUT_SECONDS * (_FLEX_TIMEOUT_FACTOR if is_flex else 1)
        self._idle_timeout = asyncio.timeout(self._idle_seconds)
        self._last_event_time = time.monotonic()
        self._next_cut_check: float | None = None
        self._event_count = 0
        self._other_lines: list[bytes] = []

    async def run(self, clients: ClientPool, body: Json) -> None:
        error = None
        try:
            with clients.acquire() as client:
                async with self._idle_timeout:
                    response = await clients.post(client, body)
                    error = response if isinstance(response, ErrorInfo) else await self._read_response(response)
        except clients.connection_errors as exception:
            cause = exception.__cause__ or exception
            self._accumulator.is_accepted |= not isinstance(cause, _UNSENT_ERRORS)
            error = ErrorInfo(f"the connection failed ({str(cause) or type(cause).__name__})")
        except TimeoutError:
            if not self._idle_timeout.expired():
                raise
            self._accumulator.is_accepted = True
            error = ErrorInfo(f"the server sent no event for {self._idle_seconds:g} seconds")
        # A transport error after the terminal event does not affect the reply.
        if error and not self._accumulator.finish and not self._accumulator.error:
            self._accumulator.error = error

    async def _read_response(self, response: httpx2.Response) -> ErrorInfo | None:
        """Reads to the end of the body, so that the connection can be reused."""
        pending = b""
        chunks: Any = response.aiter_bytes()
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    *lines, pending = (pending + chunk).split(b"\n")
                    if self._read_lines(lines):
                        return None
        finally:
            await response.aclose()
        if self._event_count:
            self._read_last_line(pending)
            return None
        return self._read_plain_body(b"\n".join([*self._other_lines, pending]), response)

    def _read_lines(self, lines: list[bytes]) -> bool:
        """Returns whether to close the connection."""
        previous_count = self._event_count
        for line in lines:
            if line.startswith(b"data:"):
                self._event_count += 1
                self._read_event(line[5:])
                if self._accumulator.error:
                    return True
                self._accumulator.is_accepted = True
            elif not self._event_count:
                self._other_lines.append(line)
        # Keep-alive comments do not reset the idle timeout.
        return self._event_count > previous_count and self._handle_progress()

    def _read_event(self, data: bytes) -> None:
        try:
            self._accumulator.read(_parse_json(data.decode(errors="replace")))
        except _PARSE_ERRORS:
            if data.strip() == b"[DONE]":
                self._accumulator.read_done()
            elif data.strip():
                self._accumulator.is_accepted = True
                self._accumulator.error = ErrorInfo(
                    f"the server sent an unreadable event: {data.decode(errors='replace')}"
                )

    def _read_last_line(self, line: bytes) -> None:
        if line.startswith(b"data:") and line.rstrip().endswith((b"}", b"[DONE]")):
            self._read_event(line[5:])

    def _read_plain_body(self, body: bytes, response: httpx2.Response) -> ErrorInfo | None:
        """A 200 response without events holds an error, or a complete reply from a server that cannot stream."""
        if body.lstrip().startswith(b"{"):
            self._read_event(body)
        text = body.decode(errors="replace") or "the server sent an empty body"
        if self._accumulator.has_output:
            return None
        error = ErrorInfo.from_response(None, text, response.headers)
        is_error = self._accumulator.error or error.codes or error.status or text.lstrip().startswith("<")
        self._accumulator.is_accepted |= not is_error
        return error

    def _handle_progress(self) -> bool:
        now = time.monotonic()
        if self._accumulator.finish:
            self._reset_timeout(_DRAIN_TIMEOUT_SECONDS)
            return False
        if now - self._last_event_time > self._idle_seconds / 100:
            self._last_event_time = now
            self._reset_timeout(self._idle_seconds)
        if self._is_cut(now):
            self._accumulator.finish = "cut"
            self._accumulator.output_tokens = None
        return self._accumulator.finish == "cut"

    def _is_cut(self, now: float) -> bool:
        if self._should_cut is None or not self._accumulator.text:
            return False
        is_first_text = self._next_cut_check is None
        if self._next_cut_check is not None and now < self._next_cut_check:
            return False
        self._next_cut_check = now + _CUT_CHECK_SECONDS
        answer = "" if is_first_text else self._accumulator.get_partial_answer()
        return bool(answer) and self._should_cut(answer)

    def _reset_timeout(self, seconds: float) -> None:
        if not self._idle_timeout.expired():
            self._idle_timeout.reschedule(asyncio.get_running_loop().time() + seconds)
