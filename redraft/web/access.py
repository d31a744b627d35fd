"""Access control for the review server: the token, the session cookie, and the allowed hosts and origins."""

import hmac
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from redraft.errors import InputError
from redraft.local.home import get_home_directory, write_atomically
from redraft.local.locks import ProcessLock
from redraft.text import compute_digest

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")

_TOKEN = re.compile(r"[\w.~-]{16,200}", re.ASCII)
_HOST = re.compile(r"(?:\[([0-9a-f:]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_URL = re.compile(rf"https?://{_HOST.pattern}", re.ASCII)


@dataclass(frozen=True)
class Access:
    token: str = field(repr=False)
    url: str | None = None
    """The server's public origin, if it is not on loopback."""
    is_renewable: bool = False
    """Whether the token comes from `load_token`, so that another process can replace it."""

    def reload_token(self) -> Self:
        return replace(self, token=load_token()) if self.is_renewable else self

    @property
    def cookie_name(self) -> str:
        # Browsers share cookies between a host's ports, so two servers need two names.
        return f"redraft-{compute_digest(self.session)[:8]}"

    @property
    def session(self) -> str:
        """The cookie's value. It is not the token, so another program on the host that is sent it gains no API."""
        return hmac.new(self.token.encode(), b"session", "sha256").hexdigest()

    def matches_token(self, value: str) -> bool:
        return hmac.compare_digest(value.encode(), self.token.encode())

    def matches_session_cookie(self, value: str) -> bool:
        return hmac.compare_digest(value.encode(), self.session.encode())

    def is_own_host(self, header: str) -> bool:
        """Any other name could resolve to this machine through DNS rebinding."""
        host = _HOST.fullmatch(header.lower())
        return host is not None and (host[1] or host[2]) in (*LOOPBACK_NAMES, urlsplit(self.url or "").hostname)

    def is_own_origin(self, origin: str, host: str) -> bool:
        return origin in (self.url, f"http://{host}")


def parse_origin(url: str) -> str:
    """Normalize `url` to the form of a browser's Origin header."""
    origin = url.lower().removesuffix("/")
    if not _URL.fullmatch(origin):
        raise InputError("--url should be a scheme and a host with no path, such as https://review.example.com.")
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")


def load_token(*, renew: bool = False) -> str:
    """REDRAFT_UI_TOKEN, or else one that is kept in the home directory, so that links outlast a restart."""
    if value := os.environ.get("REDRAFT_UI_TOKEN"):
        if renew:
            raise InputError("REDRAFT_UI_TOKEN sets the token. Change that, or unset it to use --new-token.")
        if not _TOKEN.fullmatch(value):
            raise InputError("REDRAFT_UI_TOKEN should be 16 to 200 letters and digits. Try `openssl rand -hex 32`.")
        return value
    path = get_home_directory() / "ui-token"
    if renew or not path.exists() or not _TOKEN.fullmatch(path.read_text(errors="replace").strip()):
        write_atomically(path, secrets.token_urlsafe(32).encode())
    return path.read_text().strip()


@contextmanager
def register_review_server(port: int, url: str) -> Iterator[None]:
    """Record the server's public `url` in the home directory until the block exits, if it uses the home's token."""
    path = _get_registration_path(port)
    lock = ProcessLock(path.with_suffix(".lock"))
    try:
        if not os.environ.get("REDRAFT_UI_TOKEN") and lock.try_acquire():
            write_atomically(path, url.encode())
        yield
    finally:
        lock.release()


def find_review_server(port: int) -> str | None:
    """The public URL of this home's server on `port`. Asking the port instead could give the token to another user."""
    path = _get_registration_path(port)
    return path.read_text() if path.exists() and ProcessLock(path.with_suffix(".lock")).is_locked() else None


def _get_registration_path(port: int) -> Path:
    return get_home_directory() / "ui" / f"{port}.url"
