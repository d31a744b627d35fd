"""The checks that every request passes before a route sees it, and the headers that every response gets."""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from redraft.web.access import LOOPBACK_NAMES, Access
from redraft.web.problems import build_error_response, is_api_request
from redraft.web.renderer import PAGE_POLICY

_COOKIE_MAX_AGE_SECONDS = 30 * 86400
_HEADERS = {
    "content-security-policy": PAGE_POLICY,
    "x-content-type-options": "nosniff",
    # With `no-referrer`, browsers would send our own forms with `Origin: null`.
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class AccessMiddleware:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Routes match the path as it was sent, so that an encoded slash stays part of a run's id.
        scope = {**scope, "path": scope["raw_path"].decode("latin-1")}
        denial = self._deny_if_unauthorized(request := Request(scope))

        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        async def send_unless_revoked(message: Message) -> None:
            """A request can wait minutes for a run's result, and its token can be revoked meanwhile."""
            nonlocal denial
            if message["type"] == "http.response.start" and (denial := self._deny_if_unauthorized(request)):
                await denial(scope, receive, send_with_security_headers)
            if not denial:
                await send_with_security_headers(message)

        if denial:
            await denial(scope, receive, send_with_security_headers)
        else:
            await self._app(scope, receive, send_unless_revoked)

    def _deny_if_unauthorized(self, request: Request) -> Response | None:
        self._access = self._access.reload_token()
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._access.is_own_host(host):
            detail = "This is not the server's address. Name it with `redraft ui --url`."
            return build_error_response(request, 421, detail)
        # Browsers send an Origin with every form. Only the API has clients that send none.
        needs_origin = request.method not in ("GET", "HEAD") and not is_api_request(request)
        if (origin or needs_origin) and not self._access.is_own_origin(origin or "", host):
            return build_error_response(request, 403, "The request came from another site. Use the review page itself.")
        return self._check_bearer_token(request) if is_api_request(request) else self._check_session_cookie(request)

    def _check_bearer_token(self, request: Request) -> Response | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._access.matches_token(token):
            return None
        detail = "Send `Authorization: Bearer TOKEN`, with the token from `redraft ui`."
        response = build_error_response(request, 401, detail)
        response.headers["www-authenticate"] = "Bearer"
        return response

    def _check_session_cookie(self, request: Request) -> Response | None:
        if request.method == "GET" and self._access.matches_token(request.query_params.get("token", "")):
            return self._exchange_token_for_cookie(request)
        if self._access.matches_session_cookie(request.cookies.get(self._access.cookie_name, "")):
            return None
        detail = "Open the link that you were sent. If it no longer works, ask for a new one."
        return build_error_response(request, 401, detail)

    def _exchange_token_for_cookie(self, request: Request) -> Response:
        """Exchange the link's token for a cookie, and redirect to remove it from the address bar."""
        url = request.url.remove_query_params("token")
        response = RedirectResponse(f"/run?{url.query}" if url.path == "/run" else f"/?{url.query}".rstrip("?"), 303)
        is_secure = (self._access.url or "").startswith("https:") and url.hostname not in LOOPBACK_NAMES
        # Lax, because a link in an email comes from another site, and Strict would drop the cookie on its redirect.
        response.set_cookie(
            self._access.cookie_name,
            self._access.session,
            max_age=_COOKIE_MAX_AGE_SECONDS,
            httponly=True,
            samesite="lax",
            secure=is_secure,
        )
        return response
