"""One client connection to an MCP server, shared by concurrent calls."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

import anyio
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types import Tool as McpTool

from redraft.config import McpServer
from redraft.records.chat import JsonObject, Tool, ToolResult
from redraft.tools.results import format_result, truncate_result
from redraft.tools.toolbox import ToolServerError
from redraft.tools.transport import ServerRedactor, Transport

_STARTUP_TIMEOUT_SECONDS = 60
"""`npx` and `uvx` may download the server first, so a short `timeout` does not apply to starting."""


class _RequestError(Exception):
    """One request failed, and the connection is still usable."""


class McpConnection:
    """The SDK's client must be entered and left by one task, so a dedicated task owns it."""

    def __init__(self, name: str, server: McpServer) -> None:
        self._name = name
        self._timeout = server.timeout
        self._redactor = ServerRedactor(server)
        self._transport = Transport(name, server, self._redactor)
        self._client: Client | None = None
        self._error: BaseException | None = None
        self._startup_done = asyncio.Event()
        self._closing = asyncio.Event()
        # An anyio scope, because Task.cancel() would interrupt the SDK while it ends the server's process.
        self._scope = anyio.CancelScope()
        self.owner_task = asyncio.create_task(self._run_connection(), name=f"mcp:{name}")

    @property
    def is_usable(self) -> bool:
        return not self._closing.is_set()

    def close(self) -> None:
        """Starts the shutdown, which is complete once `owner_task` is done."""
        self._closing.set()
        if self._client is None:
            self._scope.cancel()

    async def list_tools(self) -> list[Tool]:
        try:
            return [self._convert_tool(tool) for tool in await self._send_request(_list_all_tools)]
        except _RequestError as error:
            raise ToolServerError(self._name, f"did not list its tools: {error}", retryable=True) from None

    async def call(self, tool: str, arguments: JsonObject) -> ToolResult:
        try:
            result = await self._send_request(lambda client: client.call_tool(tool, arguments))
        except _RequestError as error:
            return ToolResult(text=truncate_result(f"The call failed: {error}"), is_error=True)
        return ToolResult(text=truncate_result(self._redactor.redact(format_result(result))), is_error=result.is_error)

    def _convert_tool(self, tool: McpTool) -> Tool:
        description = self._redactor.redact(tool.description or "")
        schema = {key: self._redactor.redact_json(value) for key, value in tool.input_schema.items()}
        schema = {"type": "object", "properties": {}, **schema}  # Vendors require both keys.
        return Tool(
            name=tool.name, description=description, input_schema=schema, server=self._name, server_tool=tool.name
        )

    async def _send_request[T](self, send: Callable[[Client], Awaitable[T]]) -> T:
        """Raises outside any `except`, so that no chain leads to an SDK error, which may quote a secret."""
        await self._startup_done.wait()
        if self._client is None or not self.is_usable:
            raise self._transport.build_error(self._error, connected=self._client is not None)
        try:
            async with asyncio.timeout(self._timeout):
                return await send(self._client)
        except Exception as error:
            failure = self._classify_error(error)
        raise failure

    def _classify_error(self, error: Exception) -> Exception:
        if isinstance(error, TimeoutError):
            return _RequestError(f"no response within {self._timeout:g} seconds.")
        if isinstance(error, ConnectionClosedError | SessionNotFoundError) or not self.is_usable:
            self.close()
        elif not self._transport.has_auth_or_unavailable_status:
            reason = error.message if isinstance(error, MCPError) else f"invalid response ({type(error).__name__})."
            return _RequestError(self._redactor.redact(reason))
        return self._transport.build_error(error, connected=True)

    async def _run_connection(self) -> None:
        try:
            with self._scope:
                self._scope.deadline = anyio.current_time() + max(self._timeout, _STARTUP_TIMEOUT_SECONDS)
                await self._hold_session()
        except Exception as error:
            self._error = error
        finally:
            self._closing.set()
            self._startup_done.set()
            self._redactor.remove_log_filters()

    async def _hold_session(self) -> None:
        async with AsyncExitStack() as stack:
            self._client = await self._transport.open(stack)
            self._scope.deadline = float("inf")
            self._startup_done.set()
            try:
                await self._closing.wait()
            finally:
                self._closing.set()
                self._scope.deadline = anyio.current_time() + 5  # An HTTP server may never answer the DELETE.


async def _list_all_tools(client: Client) -> list[McpTool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools
