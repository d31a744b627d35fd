"""The ASGI application."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from redraft.client.client import Client
from redraft.errors import RedraftError
from redraft.web import api, forms, pages, problems
from redraft.web.access import Access
from redraft.web.guard import AccessMiddleware
from redraft.web.run_service import MAX_BODY_BYTES


def create_app(client: Client, access: Access) -> FastAPI:
    """Serve it with lifespan events and WebSockets off."""
    app = FastAPI(
        title="Redraft",
        summary="Start, read and signal runs.",
        version=version("redraft"),
        openapi_url="/api/openapi.json",
        # Both of these pages load their scripts from other sites.
        docs_url=None,
        redoc_url=None,
        # A span would record a link's token.
        telemetry={"tracing": False},
        max_body_size=MAX_BODY_BYTES,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            [RedraftError, HTTPException, RequestValidationError], problems.respond_to_error
        ),
    )
    app.state.client = client
    for router in pages.router, forms.router, api.router:
        app.include_router(router)
    app.add_middleware(AccessMiddleware, access=access)
    return app
