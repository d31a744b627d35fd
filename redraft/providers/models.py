"""Every model that a worker can call, by its `endpoint:model` name."""

import re
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module

from redraft.config import HOSTED_PROVIDERS, Endpoint, add_built_in_endpoints, read_variable
from redraft.errors import InputError, UnavailableError, suggest_name
from redraft.providers import prices
from redraft.providers.attachments import format_attachment_error
from redraft.providers.endpoint import ResolvedEndpoint, SecretError, resolve_endpoint
from redraft.providers.errors import ProviderError
from redraft.providers.protocols import load_protocol
from redraft.providers.rate_limiter import RateLimiter
from redraft.providers.tokens import InputTokenBounds
from redraft.records.chat import Attachment, Effort, Reply, Request
from redraft.records.usage import Price
lazy from redraft.local.ollama.models import check_repository, serve_model
lazy from redraft.providers.endpoint_client import EndpointClient

_DEFAULT_MODELS = {"ANTHROPIC_API_KEY": "anthropic:claude-sonnet-5-6", "OPENAI_API_KEY": "openai:gpt-6.2-sol"}
# Families whose streams omit or only summarize reasoning. A gateway may add a prefix, such as "anthropic/".
_ALWAYS_HIDES_REASONING = re.compile(r"claude|gemini|grok|(^|[/.:])o\d\b")
_HIDES_OPTIONAL_REASONING = re.compile(r"gpt-([5-9]|[12]\d)")


def get_default_model() -> str:
    """A current model of the vendor whose key is set."""
    for variable, model in _DEFAULT_MODELS.items():
        if read_variable(variable):
            return model
    raise InputError(
        "No model was named and no API key is set. Do one of these:\n"
        f"  - set {' or '.join(_DEFAULT_MODELS)}\n"
        f"  - pass --model PROVIDER:NAME, where PROVIDER is one of {', '.join(HOSTED_PROVIDERS)}\n"
        "  - pass --model local:HuggingFaceTB/SmolLM2-1.7B-Instruct to download a small model that needs no key\n"
        "  - pass --model ollama:NAME to use a model of your own Ollama server"
    )


def _check_attachments(model: str, attachments: Sequence[Attachment]) -> None:
    if model.startswith("local:") and attachments:
        raise InputError(format_attachment_error(model, attachments, "`local:` models read only text"))
    if model.startswith("ollama:") and (pdfs := [attachment for attachment in attachments if attachment.is_pdf]):
        raise InputError(format_attachment_error(model, pdfs, "Ollama accepts no PDFs"))


class Models:
    """The built-in endpoints and the declared ones. Make calls from one event loop."""

    def __init__(self, endpoints: Mapping[str, Endpoint]) -> None:
        self._endpoints = add_built_in_endpoints(endpoints, HOSTED_PROVIDERS)
        self._rate_limiters = {name: RateLimiter(endpoint) for name, endpoint in self._endpoints.items()}
        self._clients: dict[tuple[str, str | None], EndpointClient] = {}

    def check(self, model: str, *, temperature: float | None = None, attachments: Sequence[Attachment] = ()) -> None:
        """Raises InputError if a call would certainly fail. Uses no network."""
        name, model_name = self._parse_model(model)
        if name == "local":
            check_repository(model_name)
        else:
            resolve_endpoint(name, self._endpoints[name])
        self._check_temperature(name, temperature)
        _check_attachments(model, attachments)

    def get_max_price(self, model: str, input_tokens: int | None = None) -> Price | None:
        """The highest rates for a call of at most `input_tokens`, or None if the model has no known price."""
        name, model_name = self._parse_model(model)
        return prices.get_max_price(name, self._endpoints[name], model_name, input_tokens)

    async def get_input_token_bound(self, model: str, request: Request) -> int:
        """An upper bound on the input tokens that `request` is billed for. A provider fault only loosens it."""
        try:
            name, model_name = self._parse_model(model)
            client = self._get_client(name)
        except InputError:  # A `local` model has no URL until it is served. For others, `complete` reports the error.
            return InputTokenBounds().get_bound(model, request, None)
        return await client.get_input_token_bound(model_name, request)

    def hides_reasoning(self, model: str, effort: Effort | None) -> bool:
        """Whether the model may bill reasoning that its stream omits, so that cutting the stream may save nothing."""
        name, model_name = self._parse_model(model)
        if name in prices.SELF_HOSTED_ENDPOINTS:
            return False
        client = self._clients.get((name, None))
        return bool(
            (client and (model_name, effort == "none") in client.hidden_reasoning_models)
            or _ALWAYS_HIDES_REASONING.search(model_name.lower())
            or (effort != "none" and _HIDES_OPTIONAL_REASONING.search(model_name.lower()))
        )

    def warm(self, model: str) -> None:
        """Preloads the slow imports of a first call. Thread-safe, and ignores an unknown `model`."""
        if endpoint := self._endpoints.get(model.partition(":")[0]):
            import_module(load_protocol(endpoint.protocol).sdk)
            import_module("redraft.providers.endpoint_client")
            import_module("redraft.providers.transport").warm_transport()

    async def complete(
        self, model: str, request: Request, *, should_cut: Callable[[str], bool] | None = None, urgent: bool = True
    ) -> Reply:
        """One turn, with no retry. Raises ProviderError only if nothing can have been billed.

        `should_cut` sees the answer so far, about ten times a second, and ends the call by returning True.
        `urgent` calls have priority in the endpoint's rate limiter.
        """
        try:
            name, model_name = self._parse_model(model)
            self._check_temperature(name, request.temperature)
            _check_attachments(model, request.attachments)
            if name == "local":
                return await self._complete_locally(model_name, request, should_cut, urgent=urgent)
            return await self._get_client(name).complete(model, model_name, request, should_cut, urgent=urgent)
        except InputError as error:
            failure = ProviderError(str(error), "auth" if isinstance(error, SecretError) else "bad_request")
        except UnavailableError as error:
            failure = ProviderError(str(error), "outage")
        raise failure

    async def aclose(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()

    async def _complete_locally(
        self, repo: str, request: Request, should_cut: Callable[[str], bool] | None, *, urgent: bool
    ) -> Reply:
        model, served = f"local:{repo}", await serve_model(repo)
        client = self._get_client("local", served.base_url)
        return await client.complete(
            model, served.name, request, should_cut, urgent=urgent, context_tokens=served.context_tokens
        )

    def _get_client(self, name: str, base_url: str | None = None) -> EndpointClient:
        if (name, base_url) not in self._clients:
            config = self._endpoints[name]
            endpoint = ResolvedEndpoint(name, config, base_url) if base_url else resolve_endpoint(name, config)
            self._clients[name, base_url] = EndpointClient(endpoint, self._rate_limiters[name])
        return self._clients[name, base_url]

    def _parse_model(self, model: str) -> tuple[str, str]:
        name, _, model_name = model.partition(":")
        if not model_name.strip():
            raise InputError(f"Write the model '{model}' as endpoint:model, such as openai:gpt-6-luna.")
        if name not in self._endpoints:
            raise InputError(
                f"The model '{model}' names an unknown endpoint, '{name}'. {suggest_name(name, self._endpoints)} "
                "Other endpoints are declared in the worker's redraft.toml."
            )
        return name, model_name

    def _check_temperature(self, name: str, temperature: float | None) -> None:
        if temperature is not None and not load_protocol(self._endpoints[name].protocol).has_temperature:
            raise InputError(f"Models of endpoint '{name}' take no temperature. Remove that setting.")
