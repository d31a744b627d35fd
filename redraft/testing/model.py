"""A model with scripted replies, served on loopback in every supported protocol."""

import asyncio
import inspect
import json
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Self

from redraft.config import Endpoint, ProtocolName
from redraft.errors import suggest_name
from redraft.providers import prices
from redraft.records.usage import Usage
from redraft.testing.script import Entry, Fail, RecordedRequest, Responder, Say, Script, parse_operation
from redraft.testing.sender import POLL_SECONDS, ResponseSender
from redraft.testing.server import HttpConnection
from redraft.testing.validation import validate_request

_PROTOCOLS: dict[str, ProtocolName] = {"responses": "responses", "completions": "chat", "messages": "anthropic"}
_COUNTERS: dict[str, ProtocolName] = {"input_tokens": "responses", "count_tokens": "anthropic"}
_BACKLOG = 4096


class ScriptedModel:
    """Serves a script for each model name for the duration of its `with` block.

    A script is a list, whose last entry repeats, or a function of the `RecordedRequest`. Functions run on the
    server's own event loop, so one that waits must be async. If one raises, so does the end of the block.

        with ScriptedModel({"writer": ["draft 1", "draft 2"]}) as model:
            ...  # Call "chat:writer" through model.endpoints, or "openai:writer" with model.env set.
    """

    def __init__(
        self,
        scripts: Mapping[str, Script],
        *,
        port: int = 0,
        token_counters: bool = True,
        validate_requests: bool = True,
    ) -> None:
        self.scripts = dict(scripts)
        """May be changed while the server runs."""
        self.requests: list[RecordedRequest] = []
        self.token_counters = token_counters
        """Whether to serve the token counters of Responses and Messages. If False, they answer 404."""
        self.counter_requests: list[RecordedRequest] = []
        self.validate_requests = validate_requests
        """Whether to reject a request that OpenAI or Anthropic would reject."""
        self.rejected_requests: list[tuple[RecordedRequest, Fail]] = []
        """Each invalid request with its error. It reaches no script, and is in no other list."""
        self._port = port
        self._calls: defaultdict[str, list[RecordedRequest]] = defaultdict(list)
        self._script_errors: list[Exception] = []

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", self._port), backlog=_BACKLOG)
        self._port = listener.getsockname()[1]
        self._sender, self._stop = ResponseSender(), asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._run_event_loop, args=[listener], name="scripted-model", daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        if self._script_errors:
            raise self._script_errors[0]

    @property
    def url(self) -> str:
        """The server's root. OpenAI clients add /v1 to it."""
        return f"http://127.0.0.1:{self._port}"

    @property
    def env(self) -> dict[str, str]:
        """Variables that point `openai:` and `anthropic:`, and the vendors' SDKs, at this server."""
        urls = {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url}
        return urls | {"OPENAI_API_KEY": "scripted-openai-key", "ANTHROPIC_API_KEY": "scripted-anthropic-key"}

    @property
    def endpoints(self) -> dict[str, Endpoint]:
        """An endpoint for each protocol, named after it, that needs no environment."""
        return {
            name: Endpoint(
                protocol=name, api_key_env="", base_url=self.url if name == "anthropic" else f"{self.url}/v1"
            )
            for name in _PROTOCOLS.values()
        }

    def calls(self, model: str) -> list[RecordedRequest]:
        """The requests for one model so far, in order."""
        return list(self._calls[model])

    def get_bill(self, model: str | None = None) -> Usage:
        """What a vendor would charge for `model`, or for all. `cost_usd` is None if a name has no bundled price."""
        return Usage.total(
            prices.add_cost("", Endpoint(), request.model, request.usage)
            for request in (list(self.requests) if model is None else self.calls(model))
        )

    async def wait_for_calls(self, model: str, count: int = 1, *, timeout: float = 60) -> list[RecordedRequest]:
        deadline = time.monotonic() + timeout
        while (call_count := len(self._calls[model])) < count:
            if time.monotonic() > deadline:
                raise TimeoutError(f"'{model}' got {call_count} of {count} calls in {timeout:g} seconds.")
            await asyncio.sleep(POLL_SECONDS)
        return self.calls(model)

    def _run_event_loop(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve_connections(listener))

    async def _serve_connections(self, listener: socket.socket) -> None:
        connections: set[HttpConnection] = set()
        server = await self._loop.create_server(
            lambda: HttpConnection(self._handle_request, connections), sock=listener, backlog=_BACKLOG
        )
        await self._stop.wait()
        server.close()
        for connection in list(connections):
            connection.abort()

    async def _handle_request(
        self, connection: HttpConnection, path: str, headers: dict[str, str], body: bytes
    ) -> None:
        request = self._parse_request(connection, path, headers, body)
        if request is None or (request.operation in _COUNTERS and not self.token_counters):
            self.counter_requests += filter(None, [request])
            connection.respond(404, json.dumps({"error": {"message": "Unknown path, or a body without `model`."}}))
        elif self.validate_requests and (fail := validate_request(request)):
            self.rejected_requests.append((request, fail))
            await self._sender.send_entry(fail, request, connection)
        elif request.operation in _COUNTERS:
            self.counter_requests.append(request)
            entry = self._select_entry(request)
            say = (entry if isinstance(entry, Say) else Say()).resolve_usage(request)
            connection.respond(200, json.dumps({"input_tokens": say.input_tokens}))
        else:
            self.requests.append(request)
            self._calls[request.model].append(request)
            await self._run_script(request, connection)

    async def _run_script(self, request: RecordedRequest, connection: HttpConnection) -> None:
        try:
            await self._sender.send_entry(await self._resolve_entry(request), request, connection)
        except asyncio.CancelledError:
            request.disconnected = not self._stop.is_set()
            raise
        except Exception as error:
            self._script_errors.append(error)
            await self._sender.send_entry(Fail(400, message=f"The script raised {error!r}."), request, connection)

    def _parse_request(
        self, connection: HttpConnection, path: str, headers: dict[str, str], raw: bytes
    ) -> RecordedRequest | None:
        try:
            protocol, body = (_PROTOCOLS | _COUNTERS)[parse_operation(path)], json.loads(raw)
            calls = self._calls[body["model"]]
        except KeyError, TypeError, ValueError:
            return None
        return RecordedRequest(body["model"], protocol, body, headers, path, connection.number, len(calls) + 1)

    async def _resolve_entry(self, request: RecordedRequest) -> Entry:
        script = self._select_entry(request)
        entry = script(request) if callable(script) else script
        return await entry if inspect.isawaitable(entry) else entry

    def _select_entry(self, request: RecordedRequest) -> Entry | Responder:
        if (script := self.scripts.get(request.model)) is None:
            message = f"No script is named '{request.model}'. {suggest_name(request.model, self.scripts)}"
            return Fail(404, code="model_not_found", message=message)
        if isinstance(script, Sequence) and not isinstance(script, str):
            return script[min(request.number, len(script)) - 1]
        return script
