"""SDK clients for the cloud platforms whose credentials are signed or expire. The SDKs renew them."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cache
from importlib import import_module
from typing import Any

from redraft.providers.endpoint import ResolvedEndpoint

_ENTRA_SCOPE = "https://cognitiveservices.azure.com/.default"


def create_sdk_client(sdk: Any, endpoint: ResolvedEndpoint, **options: Any) -> Any:
    """`sdk` is the `openai` or `anthropic` module, and `options` are those that all of its clients share."""
    config = endpoint.config
    if sdk.__name__ == "openai":
        # Given no key, an SDK would use the vendor's own from the environment.
        key = _get_entra_token if endpoint.uses_credential_chain else endpoint.key or "unused"
        return sdk.AsyncOpenAI(api_key=key, **options)
    options["open_telemetry"] = False  # Its spans can hold the request, with its attachments.
    if config.platform == "bedrock":
        # With any middleware, the client converts Bedrock's binary event stream to server-sent events.
        client = sdk.AsyncAnthropicBedrock(aws_region=config.region, middleware=[_forward_request], **options)
        client.api_key = endpoint.key or None  # The constructor reads AWS_BEARER_TOKEN_BEDROCK, even an empty one.
        return client
    if config.platform == "vertex":
        return sdk.AsyncAnthropicVertex(
            access_token=endpoint.key or None, region=config.region, project_id=config.project, **options
        )
    return sdk.AsyncAnthropic(api_key=endpoint.key or "unused", **options)


async def _forward_request(request: object, call_next: Callable[[object], Awaitable[object]]) -> object:
    return await call_next(request)


async def _get_entra_token() -> str:
    return await asyncio.to_thread(lambda: create_entra_token_provider()())


@cache
def create_entra_token_provider() -> Callable[[], str]:
    """The provider caches its token, and renews it before it expires."""
    identity = import_module("azure.identity")
    provider: Callable[[], str] = identity.get_bearer_token_provider(identity.DefaultAzureCredential(), _ENTRA_SCOPE)
    return provider
