"""Removes secrets from text that goes to history, a log or the terminal."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from urllib.parse import quote, quote_plus, unquote

Setting = tuple[str, str]
"""The name and value of an environment variable, header or query parameter."""

_PLACEHOLDER = "[secret]"
_SECRET_NAME = re.compile(
    r"secret|passw|passphrase|credential|authorization|connection_?string|webhook|_pwd\b"
    r"|(key|token|auth|cookie|dsn|bearer|jwt|(?<![a-z])(pass|pat|sig))s?(?![a-z])",
    re.IGNORECASE,
)
# Settings about a secret, such as AUTH_METHOD or MAX_TOKENS.
_METADATA_NAME = re.compile(r"_(method|type|mode|enabled|name|file|path|dir|sock|host|port|ttl)$|max_", re.IGNORECASE)
_NON_SECRET_VALUES = ("true", "false", "none", "null", "empty")
_MIN_SECRET_CHARS = 4
_MIN_DISTINCTIVE_CHARS = 8
"""A shorter value may be part of an ordinary word, so it is redacted only as a whole word, under a secret's name."""
_URL_CREDENTIAL = re.compile(r"""(://[^\s/:@"']*:|https?://(?=[^\s/:@"']+@))([^\s/"]+)(?=@)""")
_QUERY_PARAMETER = re.compile(r"""([?&;][\w.-]+)=([^\s&#;"']+)""")

_configured_variables: set[str] = set()


def register_secret_variables(names: Iterable[str]) -> None:
    """Makes `redact_secrets` cover these environment variables, whatever their names."""
    _configured_variables.update(names)


def redact_secrets(text: str, settings: Iterable[Setting] = ()) -> str:
    """Redacts the secrets in the environment and in `settings`, and the credentials of any URL. For error messages."""
    environment = [(name, value) for name, value in os.environ.items() if _is_secret_variable(name, value)]
    text = build_redactor((*environment, *settings))(text)
    text = _URL_CREDENTIAL.sub(rf"\1{_PLACEHOLDER}", text)
    return _QUERY_PARAMETER.sub(lambda m: f"{m[1]}={_PLACEHOLDER}" if _is_secret_name(m[1]) else m[0], text)


@lru_cache(maxsize=64)
def build_redactor(settings: tuple[Setting, ...]) -> Callable[[str], str]:
    """A function that redacts the values of `settings` and nothing else, so that it is safe for data."""
    secrets = {secret for name, value in settings for secret in _iter_secret_parts(name, value.strip())}
    encodings = sorted({text for secret in secrets for text in _list_secret_encodings(secret)}, key=len, reverse=True)
    patterns = [
        re.escape(text) if len(text) >= _MIN_DISTINCTIVE_CHARS else rf"(?<!\w){re.escape(text)}(?!\w)"
        for text in encodings
    ]
    return partial(re.compile("|".join(patterns)).sub, _PLACEHOLDER) if patterns else str


def get_url_settings(url: str) -> list[Setting]:
    """The password and query parameters of a URL, decoded."""
    passwords = [("password", password) for _, password in _URL_CREDENTIAL.findall(url)]
    return [(name, unquote(value)) for name, value in [*passwords, *_QUERY_PARAMETER.findall(url)]]


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) and not _METADATA_NAME.search(name))


def _is_secret_variable(name: str, value: str) -> bool:
    if name in _configured_variables or _is_secret_name(name):
        return True
    return "://" in value and any(_is_secret_name(name) for name, _ in get_url_settings(value))


def _iter_secret_parts(name: str, value: str) -> Iterator[str]:
    """The value, and each part of it that an error may quote alone."""
    min_chars = _MIN_SECRET_CHARS if _is_secret_name(name) else _MIN_DISTINCTIVE_CHARS
    is_path = value.startswith("/") and os.access(value, os.F_OK)
    if len(value) < min_chars or value.lower() in _NON_SECRET_VALUES or is_path:
        return
    yield value
    if "://" in value:
        yield from (
            s for key, part in get_url_settings(value) if _is_secret_name(key) for s in _iter_secret_parts(key, part)
        )
    elif match := re.fullmatch(r"(?:\w+ |[^\s:]+:)(\S+)", value):  # "Bearer TOKEN" or "user:password".
        yield from _iter_secret_parts(name, match[1])
    if _is_secret_name(name):  # A cookie's value, or one line or field of a key file.
        yield from (part for part in re.findall(r"[\w+/.~-]{12,}", value) if re.search(r"\d", part))


def _list_secret_encodings(secret: str) -> set[str]:
    raw = os.fsencode(secret)
    escaped = json.dumps(secret)[1:-1], repr(secret)[1:-1], repr(raw)[2:-1]
    return {secret, *escaped, quote(raw), quote(raw, safe=""), quote_plus(raw)}
