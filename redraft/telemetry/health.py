"""A worker's health endpoint: `/live` while its event loop runs, `/ready` while it can accept tasks."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

lazy from starlette.applications import Starlette
lazy from starlette.requests import Request
lazy from starlette.responses import Response
lazy from starlette.routing import Route

from redraft.config import split_host_and_port
lazy from redraft.http_server import open_listener, serve_in_background


def serve_health_checks(address: str, is_ready: Callable[[], Awaitable[bool]]) -> AbstractAsyncContextManager[str]:
    """Serve on the worker's own event loop, so that a blocked loop fails the probe."""

    async def answer_probe(request: Request) -> Response:
        return Response(status_code=200 if request.url.path == "/live" or await is_ready() else 503)

    app = Starlette(routes=[Route("/live", answer_probe), Route("/ready", answer_probe)])
    return serve_in_background(app, open_listener(*split_host_and_port(address), remedy="Change `telemetry.health`."))
