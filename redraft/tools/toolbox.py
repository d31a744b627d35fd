"""Lists and calls the tools that the worker grants, over persistent connections."""

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib import import_module

from pydantic import TypeAdapter, ValidationError

from redraft.config import McpServer
from redraft.errors import InputError, RedraftError, suggest_name
from redraft.records.chat import JsonObject, Tool, ToolResult
lazy from redraft.tools.connection import McpConnection

_MAX_NAME_CHARS = 64


class ToolServerError(RedraftError):
    """A failure of the server, as opposed to that of a tool, which is a result for the model."""

    def __init__(self, server: str, problem: str, *, retryable: bool) -> None:
        super().__init__(f"The MCP server '{server}' {problem}")
        self.retryable = retryable


class Toolbox:
    """A name is `server`, for all of its tools, or `server.tool`. A server starts when it is first needed."""

    def __init__(self, servers: Mapping[str, McpServer]) -> None:
        self._servers = dict(servers)
        self._connections: dict[str, McpConnection] = {}
        self._owner_tasks: set[asyncio.Task[None]] = set()

    def check(self, names: Sequence[str]) -> None:
        """Raises InputError for a name that the worker does not grant. Contacts no server."""
        for name in names:
            self._resolve_name(name)

    async def list_tools(self, names: Sequence[str]) -> list[Tool]:
        requested = [self._resolve_name(name) for name in names]
        servers = list(dict.fromkeys(server for server, _ in requested))
        available = dict(zip(servers, await asyncio.gather(*map(self._list_allowed_tools, servers)), strict=True))
        selected = [tool for server, name in requested for tool in _select_tools(server, name, available[server])]
        return assign_unique_names(list({(tool.server, tool.server_tool): tool for tool in selected}.values()))

    async def call(self, tool: Tool, arguments: str) -> ToolResult:
        """An error that the model can correct is returned as a result. A server failure raises ToolServerError."""
        server = self._servers.get(tool.server)
        if server is None or not server.allows(tool.server_tool):
            return ToolResult(text=f"There is no tool named '{tool.name}'.", is_error=True)
        try:
            parsed = TypeAdapter[JsonObject | None](JsonObject | None).validate_json(arguments.strip() or "{}")
        except ValidationError as error:
            reason = error.errors()[0]["msg"]
            return ToolResult(text=f"The arguments must be one JSON object. {reason}.", is_error=True)
        connection = await self._get_connection(tool.server)
        return await connection.call(tool.server_tool, parsed or {})

    async def aclose(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()
        if self._owner_tasks:
            await asyncio.wait(self._owner_tasks)

    def _resolve_name(self, name: str) -> tuple[str, str | None]:
        server, dot, tool = (name, "", "") if name in self._servers else name.partition(".")
        if server not in self._servers:
            problem = (
                f"The worker has no MCP server named '{server}'. Declare it as [mcp.{server}] in its redraft.toml."
            )
            raise InputError(f"{problem} {suggest_name(server, self._servers)}".rstrip())
        if dot and not self._servers[server].allows(tool):
            raise InputError(
                f"The worker does not allow '{name}'. Add it to `tools` under [mcp.{server}] in redraft.toml."
            )
        return server, tool if dot else None

    async def _list_allowed_tools(self, server: str) -> list[Tool]:
        connection = await self._get_connection(server)
        tools = [tool for tool in await connection.list_tools() if self._servers[server].allows(tool.server_tool)]
        return sorted(tools, key=lambda tool: tool.server_tool)  # A stable order keeps the prompt cacheable.

    async def _get_connection(self, server: str) -> McpConnection:
        if not self._connections:
            await asyncio.to_thread(import_module, "redraft.tools.connection")  # The SDK is slow to import.
        connection = self._connections.get(server)
        if connection is None or not connection.is_usable:
            connection = self._connections[server] = McpConnection(server, self._servers[server])
            self._owner_tasks.add(connection.owner_task)
            connection.owner_task.add_done_callback(self._owner_tasks.discard)
        return connection


def _select_tools(server: str, name: str | None, available: list[Tool]) -> list[Tool]:
    selected = [tool for tool in available if name in (None, tool.server_tool)]
    if name is not None and not selected:
        known = [tool.server_tool for tool in available]
        raise InputError(f"The MCP server '{server}' has no tool named '{name}'. {suggest_name(name, known)}".rstrip())
    return selected


def assign_unique_names(tools: list[Tool]) -> list[Tool]:
    """Makes names valid for every vendor and unique: a collision adds the server's name, and then a digest."""
    names = [_sanitize_name(tool.server_tool) for tool in tools]
    for rename in (_prefix_server_name, _append_digest):
        name_counts = Counter(names)
        names = [rename(tool) if name_counts[name] > 1 else name for tool, name in zip(tools, names, strict=True)]
    return [tool.model_copy(update={"name": name}) for tool, name in zip(tools, names, strict=True)]


def _sanitize_name(name: str) -> str:
    return re.sub(r"^(?![A-Za-z_])|[^A-Za-z0-9_-]", "_", name)[:_MAX_NAME_CHARS]


def _prefix_server_name(tool: Tool) -> str:
    return _sanitize_name(f"{tool.server}_{tool.server_tool}")


def _append_digest(tool: Tool) -> str:
    digest = hashlib.sha256(f"{tool.server}\0{tool.server_tool}".encode()).hexdigest()[:8]
    return f"{_prefix_server_name(tool)[: _MAX_NAME_CHARS - 9]}_{digest}"
