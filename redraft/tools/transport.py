"""Opens the pipe or HTTP stream to one MCP server, and diagnoses its failures."""

import asyncio
import logging
import os
import re
import signal
import uuid
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TextIO

import httpx2
import psutil
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import JsonValue

from redraft.config import VARIABLE_REFERENCE, McpServer
from redraft.redaction import build_redactor, get_url_settings
from redraft.tools.toolbox import ToolServerError

_MAX_STDERR_BYTES = 64_000
_MAX_QUOTED_CHARS = 500
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
"""Behind a TLS proxy, a server cannot install itself or fetch anything without them."""
_CONNECTION_ID_VARIABLE = "REDRAFT_MCP_CONNECTION"
_AUTH_STATUSES = (401, 403)
_UNAVAILABLE_STATUSES = (408, 429, 500, 502, 503, 504)
_SDK_LOGGERS = ("mcp", "client", "httpx2", "httpcore2")


class Transport:
    def __init__(self, name: str, server: McpServer, redactor: ServerRedactor) -> None:
        self._name = name
        self._server = _expand_variables(name, server)
        self._redactor = redactor
        self._stderr = b""
        self._status = 200
        self._connection_id = uuid.uuid4().hex
        self._process_group: int | None = None

    @property
    def has_auth_or_unavailable_status(self) -> bool:
        """Whether the last HTTP status was an authentication or availability error, which the SDK does not expose."""
        return self._status in _AUTH_STATUSES + _UNAVAILABLE_STATUSES

    async def open(self, stack: AsyncExitStack) -> Client:
        server = self._server
        if server.command:
            program, *arguments = server.command
            certificates = {name: os.environ[name] for name in _CERTIFICATE_VARIABLES if name in os.environ}
            env = {**certificates, **server.env, _CONNECTION_ID_VARIABLE: self._connection_id}
            parameters = StdioServerParameters(command=program, args=arguments, env=env, cwd=server.cwd)
            stack.callback(self._kill_process_group)
            streams = stdio_client(parameters, errlog=self._capture_stderr(stack))
        else:
            timeout = httpx2.Timeout(None, connect=10)  # Each call has its own timeout.
            http = httpx2.AsyncClient(
                headers=server.headers, timeout=timeout, event_hooks={"response": [self._record_status]}
            )
            await stack.enter_async_context(http)
            streams = streamable_http_client(server.url or "", http_client=http, max_sse_event_size=64_000_000)
        self._redactor.add_log_filters()
        client = await stack.enter_async_context(Client(streams, validate_tool_results=False))
        if server.command:
            self._process_group = await asyncio.to_thread(self._find_process_group)
        return client

    def build_error(self, error: BaseException | None, *, connected: bool) -> ToolServerError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        problem, retryable = self._diagnose_error(error, connected)
        stderr = self._redactor.redact(self._stderr.decode(errors="replace")).strip()[-_MAX_QUOTED_CHARS:]
        problem += f" Its stderr ends with: {stderr}" if stderr else ""
        return ToolServerError(self._name, self._redactor.redact(problem), retryable=retryable)

    def _diagnose_error(self, error: BaseException | None, connected: bool) -> tuple[str, bool]:
        table = f"[mcp.{self._name}] in redraft.toml"
        if self._status in _AUTH_STATUSES:
            return f"refused the worker (HTTP {self._status}). Check `headers` under {table}.", False
        if self._status in _UNAVAILABLE_STATUSES:
            return f"is unavailable (HTTP {self._status}).", True
        if connected:
            return "closed the connection. The next call reconnects.", True
        if error is None or isinstance(error, TimeoutError):
            return "did not answer in time.", True
        if isinstance(error, httpx2.NetworkError | httpx2.TimeoutException | httpx2.RemoteProtocolError):
            return f"cannot be reached ({type(error).__name__}). Start it, or check `url` under {table}.", True
        if self._server.url:
            return f"gave no MCP answer ({type(error).__name__}). Check `url` and `headers` under {table}.", False
        if isinstance(error, OSError):
            return f"cannot start: {error.filename}: {error.strerror}. Install it, or correct {table}.", False
        return f"stopped while starting. Check `command` under {table}.", False

    def _find_process_group(self) -> int | None:
        """The server leads a process group, but the SDK does not expose its id."""
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if child.environ().get(_CONNECTION_ID_VARIABLE) == self._connection_id:
                    return child.pid
        return None

    def _kill_process_group(self) -> None:
        """The SDK does not terminate the children, such as a browser, of a server that exits or crashes."""
        if self._process_group and os.name == "posix":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process_group, signal.SIGKILL)

    async def _record_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code

    def _capture_stderr(self, stack: AsyncExitStack) -> TextIO:
        """A pipe of which only the tail is kept, for error messages."""
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        loop = asyncio.get_running_loop()
        loop.add_reader(reader, self._read_stderr, reader)
        stack.callback(os.close, reader)
        errlog = stack.enter_context(os.fdopen(writer, "w"))
        stack.callback(loop.remove_reader, reader)
        return errlog

    def _read_stderr(self, reader: int) -> None:
        with suppress(BlockingIOError):
            self._stderr = (self._stderr + os.read(reader, _MAX_STDERR_BYTES))[-_MAX_STDERR_BYTES:]


def _expand_variables(name: str, server: McpServer) -> McpServer:
    """The settings with each `${VAR}` replaced."""

    def get_value(variable: re.Match[str]) -> str:
        if variable[1] not in os.environ:
            problem = f"needs the variable {variable[1]}. Set it in the worker's environment."
            raise ToolServerError(name, problem, retryable=False)
        return os.environ[variable[1]].strip()

    def expand_text(text: str) -> str:
        return VARIABLE_REFERENCE.sub(get_value, text)

    return server.model_copy(
        update={
            "command": server.command and [expand_text(argument) for argument in server.command],
            "env": {key: expand_text(text) for key, text in server.env.items()},
            "cwd": server.cwd and Path(expand_text(str(server.cwd))).expanduser(),
            "url": server.url and expand_text(server.url),
            "headers": {key: expand_text(text).strip() for key, text in server.headers.items()},
        }
    )


class ServerRedactor(logging.Filter):
    """Redacts one server's secrets in text, and in the SDK's log, which quotes URLs and whole messages."""

    def __init__(self, server: McpServer) -> None:
        super().__init__()
        variables = [(name, os.environ.get(name, "")) for name in server.variable_names]
        literals = [*server.env.items(), *server.headers.items(), *get_url_settings(server.url or "")]
        self.redact = build_redactor((*variables, *literals))
        self._loggers: list[logging.Logger] = []

    def redact_json(self, value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {key: self.redact_json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.redact_json(item) for item in value]
        return self.redact(value) if isinstance(value, str) else value

    def add_log_filters(self) -> None:
        # A logger's filter does not cover its children, so each gets its own.
        names = [name for name in list(logging.root.manager.loggerDict) if name.partition(".")[0] in _SDK_LOGGERS]
        self._loggers = [logging.getLogger(name) for name in names]
        for logger in self._loggers:
            logger.addFilter(self)

    def remove_log_filters(self) -> None:
        for logger in self._loggers:
            logger.removeFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.redact(record.getMessage()), None
        record.exc_info = None  # A parse error quotes its input truncated, so the secret would not match.
        return True
