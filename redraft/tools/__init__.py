"""The MCP tools that a worker grants to loops."""

from redraft.tools.toolbox import Toolbox, ToolServerError

__all__ = ["ToolServerError", "Toolbox"]
