"""Errors as responses: JSON for the API, and HTML for browsers."""

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from redraft.errors import InputError, RunConflictError, RunNotFoundError
from redraft.records.base import Record
from redraft.web.renderer import render_page

_STATUSES = {RunNotFoundError: 404, RunConflictError: 409, InputError: 400}
_HEADINGS = {401: "You need a link to get in", 404: "There is nothing here", 503: "Redraft cannot do that just now"}


class Problem(Record):
    detail: str
    """The cause and the remedy."""


def is_api_request(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/api/"))


def get_http_status(error: Exception) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)


def build_error_response(request: Request, status: int, detail: str) -> Response:
    if is_api_request(request):
        return JSONResponse(Problem(detail=detail).model_dump(), status)
    return render_error_page(status, _HEADINGS.get(status, "That did not work"), detail)


def render_error_page(status: int, heading: str, detail: str, run_id: str = "", text: str = "") -> Response:
    """`text` is what the user submitted. The page shows it, so that it is not lost."""
    return HTMLResponse(render_page("problem.html", heading=heading, detail=detail, run_id=run_id, text=text), status)


async def respond_to_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # FastAPI's own response would echo the input, which may be megabytes.
        problems = [f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}." for problem in error.errors()[:10]]
        return build_error_response(request, 400, "\n".join(problems))
    if isinstance(error, HTTPException):
        response = build_error_response(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    return build_error_response(request, get_http_status(error), str(error))
