"""A real MCP server for tests. `python server.py` speaks stdio; `--http` prints its URL and serves on loopback.

With TOKEN in its environment, the HTTP server demands it as a bearer token.
"""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult, EmbeddedResource, ResourceLink, TextResourceContents

COMMAND = [sys.executable, __file__]
PAGES = {
    "https://example.com/job": "Backend engineer wanted. We use Python and PostgreSQL.",
    "https://example.com/eiffel": "The Eiffel Tower is in Paris. It was completed in 1889.",
    "https://example.com/water": "At sea level, water boils at 100 degrees Celsius.",
}
server = MCPServer("test")


@server.tool()
def search(query: str) -> str:
    """Find pages that share a word with the query."""
    words = {word for word in query.lower().split() if len(word) > 3}
    hits = [f"{url}: {text}" for url, text in PAGES.items() if any(word in text.lower() for word in words)]
    return "\n".join(hits) or "No results."


@server.tool()
def fetch(url: str) -> str:
    """Read a page."""
    if url not in PAGES:
        raise ToolError(f"404: {url}")
    return PAGES[url]


@server.tool()
def crash(once: str = "") -> str:
    """Exits the process. If `once` is a path, creates that file and exits only if it was missing."""
    if once and Path(once).exists():
        return "recovered"
    if once:
        Path(once).touch()
    print("crashing", os.environ.get("TOKEN", ""), file=sys.stderr, flush=True)
    os._exit(1)


@server.tool()
async def sleep(seconds: float = 600, started: str = "") -> str:
    """Creates the file `started`, if given, and then sleeps."""
    if started:
        Path(started).touch()
    await asyncio.sleep(seconds)
    return "done"


@server.tool(structured_output=False)
def huge(chars: int = 3_000_000) -> str:
    return "x" * chars


@server.tool()
def get_pid() -> str:
    return str(os.getpid())


@server.tool()
def get_variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def get_temperature() -> CallToolResult:
    return CallToolResult(content=[], structured_content={"celsius": 21})


@server.tool()
def get_image() -> Image:
    return Image(data=b"12345678", format="png")


@server.tool(name="docs.read/all")
def read_resources() -> CallToolResult:
    note = EmbeddedResource(resource=TextResourceContents(uri="note://1", text="Buy milk"))
    return CallToolResult(content=[note, ResourceLink(name="more", uri="note://2")])


@contextmanager
def serve_http(token=""):
    """Runs this server in a process of its own, and gives its URL."""
    with subprocess.Popen(
        [*COMMAND, "--http"], env={"TOKEN": token}, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def _run_http():
    import uvicorn
    from starlette.responses import Response

    app, token = server.streamable_http_app(), os.environ.get("TOKEN")

    async def check_token(scope, receive, send):
        refused = (
            token and scope["type"] == "http" and (b"authorization", f"Bearer {token}".encode()) not in scope["headers"]
        )
        await (Response(status_code=401) if refused else app)(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(check_token, log_level="error")).run([listener])


if __name__ == "__main__":
    print("test server starting", file=sys.stderr)
    _run_http() if "--http" in sys.argv else server.run()
