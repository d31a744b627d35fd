"""An endpoint with its URL validated and its credentials read from the environment."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import urlsplit

from redraft.config import Endpoint, read_variable, require_http_url
from redraft.errors import InputError
from redraft.redaction import get_url_settings, redact_secrets

_CREDENTIAL_MODULES = {"bedrock": "boto3", "vertex": "google.auth", "azure": "azure.identity"}
_URL_VARIABLES = {
    "ollama": "OLLAMA_HOST",
    "azure": "AZURE_OPENAI_ENDPOINT",
    "bedrock": "ANTHROPIC_BEDROCK_BASE_URL",
    "vertex": "ANTHROPIC_VERTEX_BASE_URL",
}


class SecretError(InputError):
    """A key or header value is missing or malformed."""


@dataclass(frozen=True)
class ResolvedEndpoint:
    name: str
    config: Endpoint = field(repr=False)
    base_url: str = field(repr=False)
    key: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def host(self) -> str:
        """The host and port, without credentials."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def uses_credential_chain(self) -> bool:
        """Whether the SDK authenticates with the platform's default credentials."""
        has_key_header = any(name.lower() in ("authorization", "api-key") for name in self.headers)
        return bool(self.config.platform) and not (self.key or has_key_header)

    def redact_secrets(self, text: str) -> str:
        """Error responses may echo the credentials of the request."""
        credentials = [("key", value) for value in (self.key, *self.headers.values())]
        return redact_secrets(text, [*credentials, *get_url_settings(self.base_url), *self.config.query.items()])


def resolve_endpoint(name: str, endpoint: Endpoint) -> ResolvedEndpoint:
    """Raises InputError if the URL or a secret is missing or malformed."""
    headers = {header: _read_secret(name, variable) for header, variable in endpoint.headers_env.items()}
    url, key = _validate_base_url(name, endpoint), _read_api_key(name, endpoint)
    resolved = ResolvedEndpoint(name, endpoint, url, key, headers)
    _check_platform(resolved)
    return resolved


def _check_platform(endpoint: ResolvedEndpoint) -> None:
    name, config = endpoint.name, endpoint.config
    table = f"under [endpoints.{name}] in redraft.toml"
    if config.platform == "bedrock" and not config.region:
        raise InputError(f"Endpoint '{name}' needs a region. Set AWS_REGION, or `region` {table}.")
    if config.platform == "vertex" and not config.project:
        raise InputError(f"Endpoint '{name}' needs a project. Set ANTHROPIC_VERTEX_PROJECT_ID, or `project` {table}.")
    # botocore also decodes Bedrock's streams, so a key does not replace it.
    needs_extra = endpoint.uses_credential_chain or config.platform == "bedrock"
    if config.platform and needs_extra and not _is_installed(_CREDENTIAL_MODULES[config.platform]):
        alternative = " Or set AZURE_OPENAI_API_KEY." if name == "azure" else ""
        raise InputError(
            f"Endpoint '{name}' needs an optional dependency. "
            f"Run `pip install 'redraft[{config.platform}]'`.{alternative}"
        )


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # The parent package is missing.
        return False


def _validate_base_url(name: str, endpoint: Endpoint) -> str:
    variable = _URL_VARIABLES.get(endpoint.platform or name, f"{name.upper()}_BASE_URL")
    if endpoint.base_url is None and endpoint.platform:
        raise InputError(f"Endpoint '{name}' needs {variable}, which is not set. Set it where the worker runs.")
    if endpoint.base_url is None:
        raise InputError(f"Endpoint '{name}' has no base_url. Add one to [endpoints.{name}] in redraft.toml.")
    try:
        return require_http_url(endpoint.base_url)
    except ValueError:
        raise InputError(
            f"{variable} is not a valid URL. Set it to one that starts with http:// or https://."
        ) from None


def _read_api_key(name: str, endpoint: Endpoint) -> str:
    variable = endpoint.api_key_env
    # An OpenAI-compatible server may need no key.
    is_optional = name == "openai" and variable == "OPENAI_API_KEY" and not endpoint.is_hosted_by_vendor
    if not variable or (is_optional and not read_variable(variable)):
        return ""
    return _read_secret(name, variable)


def _read_secret(name: str, variable: str) -> str:
    value = read_variable(variable)
    if not value:
        raise SecretError(f"Endpoint '{name}' needs {variable}, which is not set. Set it where the worker runs.")
    if not (value.isascii() and value.isprintable()):
        raise SecretError(
            f"{variable} contains a line break or another character that is invalid in a header. Copy it again."
        )
    return value
