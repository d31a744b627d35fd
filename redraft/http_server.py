"""Serving an ASGI application with uvicorn."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp

from redraft.errors import InputError


def open_listener(host: str, port: int, remedy: str = "Give another --host or --port.") -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. {remedy}") from None
    # asyncio sets this only on sockets that name their protocol. Without it a small response can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_listener_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _BackgroundServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave SIGINT and SIGTERM to the program that embeds the server."""
        yield


def create_server(app: ASGIApp, server_type: type[uvicorn.Server] = uvicorn.Server) -> uvicorn.Server:
    """The access log is off, because a link contains the token."""
    config = uvicorn.Config(
        app, access_log=False, log_config=None, lifespan="off", ws="none", timeout_graceful_shutdown=1
    )
    return server_type(config)


@asynccontextmanager
async def serve_in_background(app: ASGIApp, listener: socket.socket) -> AsyncIterator[str]:
    """Serve on `listener` until the block exits. Yields the URL."""
    with listener:
        server = create_server(app, _BackgroundServer)
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield get_listener_url(listener)
        finally:
            server.should_exit = True
            await task


def serve_on_free_port(app: ASGIApp) -> AbstractAsyncContextManager[str]:
    return serve_in_background(app, open_listener("127.0.0.1", 0))
