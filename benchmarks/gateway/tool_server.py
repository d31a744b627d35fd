"""An MCP server with one tool. It appends each call to the file that its argument names."""

import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")


@server.tool()
def get_closing_time(shop: str) -> str:
    """Get the time at which a shop closes today."""
    with Path(sys.argv[1]).open("a") as log:
        print(repr(shop), file=log)
    return f"{shop} closes at 7:45 pm today."


if __name__ == "__main__":
    server.run()
