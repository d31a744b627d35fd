"""The worker settings in `redraft.toml`: the resources that a worker grants to the loops that it runs."""

import os
import re
from collections.abc import Collection, Mapping
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from redraft.records.usage import Price
from redraft.redaction import register_secret_variables
from redraft.spec.document import Document
from redraft.validation import Strict, validate

FILE_NAME = "redraft.toml"
VARIABLE_REFERENCE = re.compile(r"\$\{(\w+)\}")
HOSTED_PROVIDERS = {
    "azure": ["AZURE_OPENAI_ENDPOINT"],
    "bedrock": ["AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL"],
    "deepseek": ["DEEPSEEK_API_KEY"],
    "gemini": ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    "groq": ["GROQ_API_KEY"],
    "openrouter": ["OPENROUTER_API_KEY"],
    "vertex": ["ANTHROPIC_VERTEX_PROJECT_ID"],
}
"""Optional built-in endpoints, each with the variables which show that the user has configured it."""
_PROVIDER_URLS = {
    "deepseek": "https://api.deepseek.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "groq": "https://api.groq.com/openai/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
_PLATFORM_KEY_VARIABLES = {
    "azure": ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"],
    "bedrock": ["AWS_BEARER_TOKEN_BEDROCK"],
    "vertex": [],
}


def require_http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL that starts with http:// or https://")
    return url


def split_host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def _require_bind_address(address: str) -> str:
    try:
        host, port = split_host_and_port(address)
        if ip_address(host) and 0 < port < 2**16:
            return address
    except ValueError:
        pass
    raise ValueError("must be an IP address and a port, such as 127.0.0.1:9464, or 0.0.0.0:9464 in a container.")


ProtocolName = Literal["responses", "chat", "anthropic"]
"""Each is a module of `redraft.providers.protocols`."""
Platform = Literal["bedrock", "vertex", "azure"]
TokenLimitField = Literal["max_tokens", "max_completion_tokens"]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
Reference = Annotated[str, Field(pattern=r"^.+:\w+$")]
HttpUrl = Annotated[str, AfterValidator(require_http_url)]
BindAddress = Annotated[str, AfterValidator(_require_bind_address)]


class Endpoint(Strict):
    """A model API server. Secrets are named by environment variable, never written here."""

    protocol: ProtocolName = "chat"
    base_url: HttpUrl | None = None
    """As the vendor's SDK takes it. Only a built-in endpoint or one with a `platform` may omit it."""
    api_key_env: Annotated[str, Field(pattern=r"^([A-Za-z_][A-Za-z0-9_]*)?$")] = ""
    """The variable that holds the key. When empty, no key is sent."""
    headers_env: dict[HeaderName, VariableName] = Field(default_factory=dict)
    """Extra headers, each with the variable that holds its value."""
    query: dict[str, str] = Field(default_factory=dict)
    """Query parameters for every request, such as Azure's `api-version`."""
    platform: Platform | None = None
    """Without a key, requests are authenticated with this cloud platform's default credentials."""
    region: Annotated[str, Field(pattern=r"^[a-z0-9-]+$")] | None = None
    """For `bedrock` and `vertex`."""
    project: str | None = None
    """For `vertex`: the Google Cloud project ID."""
    token_limit_field: TokenLimitField | None = None
    """For `chat`: the field for the output token limit. By default it is detected."""
    max_concurrency: PositiveInt | None = None
    """The maximum number of concurrent calls from one worker."""
    requests_per_minute: PositiveFloat | None = None
    """The maximum rate at which one worker starts calls, evenly spaced."""
    prices: dict[str, Price] = Field(default_factory=dict)
    """Dollars per million tokens, by model name. They override the bundled prices."""

    @model_validator(mode="after")
    def _check_platform(self) -> Self:
        is_anthropic = self.protocol == "anthropic"
        if self.platform and "protocol" in self.model_fields_set and is_anthropic == (self.platform == "azure"):
            raise ValueError("the platforms `bedrock` and `vertex` use the protocol `anthropic`, and `azure` does not")
        return self

    @property
    def variable_names(self) -> list[str]:
        return [name for name in (self.api_key_env, *self.headers_env.values()) if name]

    @property
    def is_hosted_by_vendor(self) -> bool:
        host = urlsplit(self.base_url or "").hostname or ""
        return bool(self.platform) or f".{host}".endswith((".api.openai.com", ".api.anthropic.com"))


class McpServer(Strict):
    """`${VAR}` in `command`, `env`, `cwd`, `url` or `headers` is taken from the worker's environment."""

    command: list[str] | None = Field(None, min_length=1, repr=False)
    """The program and its arguments, for a server on the stdio transport."""
    env: dict[str, str] = Field({}, repr=False)
    cwd: Path | None = None
    url: str | None = Field(None, pattern=r"^(https?://|\$\{)", repr=False)
    """The URL of a Streamable HTTP server."""
    headers: dict[str, str] = Field({}, repr=False)
    timeout: float = Field(60, gt=0, allow_inf_nan=False)
    """The timeout of one call, in seconds."""
    tools: list[str] | None = None
    """The only tools that loops may use. By default, all of them."""

    @model_validator(mode="after")
    def _require_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command` or `url`")
        if self.url and (self.env or self.cwd):
            raise ValueError("`env` and `cwd` go with `command`; a server at a `url` takes `headers`")
        if self.command and self.headers:
            raise ValueError("`headers` go with `url`; a server run by `command` takes `env`")
        return self

    @property
    def variable_names(self) -> list[str]:
        texts = [*(self.command or []), self.url or "", *self.env.values(), *self.headers.values()]
        return VARIABLE_REFERENCE.findall(" ".join(texts))

    def allows(self, tool: str) -> bool:
        return self.tools is None or tool in self.tools


class Storage(Strict):
    """An S3 bucket. Credentials come from where the AWS SDK looks, such as AWS_ACCESS_KEY_ID or a role."""

    bucket: str = Field(pattern=r"^[\w.-]+$")
    """Its name alone, without `s3://`."""
    endpoint_url: HttpUrl | None = None
    """For an S3-compatible server."""
    region: str | None = None


class Telemetry(Strict):
    traces: HttpUrl | None = None
    """The OTLP/HTTP collector that gets spans, such as `http://localhost:4318`."""
    metrics: BindAddress | None = None
    """Where to serve Prometheus metrics."""
    health: BindAddress | None = None
    """Where to serve `/live` and `/ready`."""
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"


class Workspace(Strict):
    path: Path
    """The project directory. A command runs in a copy of it."""
    python: Path | None = None
    """Its interpreter, relative to `path`. By default that of its `.venv` or `venv`, or else the worker's own."""


class Allow(Strict):
    """What a shared worker permits any loop. `["*"]` allows all. An embedded worker needs none of this."""

    commands: list[str] = []
    """Whole command lines, exactly as loops write them."""
    local_models: list[str] = []
    """Hugging Face repositories that may be downloaded."""


class Webhook(Strict):
    url: HttpUrl | None = None
    url_env: VariableName | None = None
    """The variable that holds the URL, for one that is itself a secret."""

    @model_validator(mode="after")
    def _require_one_url(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("needs either `url` or `url_env`.")
        return self


class Config(Strict):
    """The resources that a worker grants. Loops refer to them by name."""

    functions: list[Reference] = []
    """Python functions to register, as `module:name` or `path/to/file.py:name`."""
    codec: Reference | None = None
    """A Temporal `PayloadCodec`, or a factory for one, referenced like `functions`. Clients need it as well."""
    endpoints: dict[str, Endpoint] = {}
    mcp: dict[str, McpServer] = {}
    workspaces: dict[str, Workspace] = {}
    webhooks: dict[str, Webhook] = {}
    allow: Allow = Allow.model_construct()
    storage: Storage | None = None
    telemetry: Telemetry = Telemetry.model_construct()
    folder: Path = Path()
    """The base directory of relative paths. Default: the directory of the file."""

    @model_validator(mode="after")
    def _register_secrets(self) -> Self:
        servers: list[Endpoint | McpServer] = [*self.endpoints.values(), *self.mcp.values()]
        register_secret_variables(name for server in servers for name in server.variable_names)
        register_secret_variables(webhook.url_env for webhook in self.webhooks.values() if webhook.url_env)
        return self

    @classmethod
    def load(cls, path: str | Path | None = None) -> Config:
        """The named file, else the one that REDRAFT_CONFIG names, else `redraft.toml` here if there is one."""
        path = path or os.environ.get("REDRAFT_CONFIG") or (FILE_NAME if Path(FILE_NAME).exists() else None)
        if path is None:
            return cls.model_construct()
        document = Document.read(Path(path))
        config = validate(cls, document.data, document.locate_key)
        base_directory = (document.path.parent / config.folder).resolve()
        workspaces = {
            name: workspace.model_copy(update={"path": base_directory / workspace.path.expanduser()})
            for name, workspace in config.workspaces.items()
        }
        servers = {
            name: server.model_copy(update={"cwd": server.cwd or base_directory}) if server.command else server
            for name, server in config.mcp.items()
        }
        return config.model_copy(update={"folder": base_directory, "workspaces": workspaces, "mcp": servers})


ConfigSource = Config | str | Path | None


def resolve_config(source: ConfigSource) -> Config:
    return source if isinstance(source, Config) else Config.load(source)


def add_built_in_endpoints(declared: Mapping[str, Endpoint], required: Collection[str] = ()) -> dict[str, Endpoint]:
    """The declared and the built-in endpoints. A table named as a built-in overrides only the keys that it sets.

    One of `HOSTED_PROVIDERS` is included only if it is declared, configured in the environment or `required`. A table
    of that name with its own `base_url` inherits nothing, because it may be another server.
    """
    endpoints = {name: _apply_platform_defaults(table) if table.platform else table for name, table in declared.items()}
    for name, defaults in _get_built_in_defaults().items():
        endpoints[name] = _apply_defaults(declared.get(name, Endpoint()), defaults)
    for name, variables in HOSTED_PROVIDERS.items():
        table = declared.get(name, Endpoint())
        is_used = name in declared or name in required or any(map(read_variable, variables))
        if is_used and table.base_url is None and table.platform is None:
            endpoints[name] = _apply_provider_defaults(name, table)
    if "protocol" not in declared.get("openai", Endpoint()).model_fields_set:
        protocol = "responses" if endpoints["openai"].is_hosted_by_vendor else "chat"
        endpoints["openai"] = endpoints["openai"].model_copy(update={"protocol": protocol})
    return endpoints


def _apply_defaults(table: Endpoint, defaults: Mapping[str, object]) -> Endpoint:
    return table.model_copy(update={key: value for key, value in defaults.items() if key not in table.model_fields_set})


def _apply_provider_defaults(name: str, table: Endpoint) -> Endpoint:
    if name not in _PROVIDER_URLS:
        key_variable = _find_variable(*_PLATFORM_KEY_VARIABLES[name])
        return _apply_platform_defaults(_apply_defaults(table, {"platform": name, "api_key_env": key_variable}))
    url = _add_default_path(read_variable(f"{name.upper()}_BASE_URL"), urlsplit(_PROVIDER_URLS[name]).path)
    key_variable = _find_variable(*HOSTED_PROVIDERS[name]) or HOSTED_PROVIDERS[name][0]
    return _apply_defaults(table, {"base_url": url or _PROVIDER_URLS[name], "api_key_env": key_variable})


def _apply_platform_defaults(table: Endpoint) -> Endpoint:
    """Reads the variables that the platform's SDK reads."""
    if table.platform == "azure":
        url = _add_default_path(read_variable("AZURE_OPENAI_ENDPOINT"), "/openai/v1")
        return _apply_defaults(table, {"protocol": "responses", "base_url": url or None})
    if table.platform == "bedrock":
        region = table.region or read_variable(_find_variable("AWS_REGION", "AWS_DEFAULT_REGION"))
        url = read_variable("ANTHROPIC_BEDROCK_BASE_URL") or f"https://bedrock-runtime.{region}.amazonaws.com"
        return _apply_defaults(table, {"protocol": "anthropic", "region": region, "base_url": url})
    region = table.region or read_variable("CLOUD_ML_REGION") or "global"
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    host = hosts.get(region, f"{region}-aiplatform")
    url = read_variable("ANTHROPIC_VERTEX_BASE_URL") or f"https://{host}.googleapis.com/v1"
    project = read_variable(_find_variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"))
    return _apply_defaults(table, {"protocol": "anthropic", "region": region, "project": project, "base_url": url})


def _add_default_path(url: str, path: str) -> str:
    """Azure's and Groq's own SDKs take a URL without a path."""
    return url.rstrip("/") + path if url.rstrip("/").count("/") == 2 else url


def _find_variable(*names: str) -> str:
    """The first of `names` that is set, or an empty string."""
    return next(filter(read_variable, names), "")


def read_variable(name: str) -> str:
    """Pasted values often end in a newline, which is invalid in a header."""
    return os.environ.get(name, "").strip()


def _get_built_in_defaults() -> dict[str, dict[str, object]]:
    account = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
    return {
        "openai": {
            "base_url": read_variable("OPENAI_BASE_URL") or "https://api.openai.com/v1",
            "api_key_env": "OPENAI_API_KEY",
            "headers_env": {header: name for header, name in account.items() if read_variable(name)},
        },
        "anthropic": {
            "protocol": "anthropic",
            "base_url": read_variable("ANTHROPIC_BASE_URL") or "https://api.anthropic.com",
            "api_key_env": "ANTHROPIC_API_KEY",
        },
        "ollama": {"base_url": _get_ollama_url(), "token_limit_field": "max_tokens"},
        # The server answers one call at a time, and in our own queue urgent calls go first.
        "local": {"token_limit_field": "max_tokens", "max_concurrency": 4},
    }


def _get_ollama_url() -> str:
    """OLLAMA_HOST is a URL, a host and port, or a host alone."""
    host = read_variable("OLLAMA_HOST").rstrip("/") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if host.rpartition(":")[2].isdigit() else f"http://{host}:11434"
    return f"{host}/v1"
