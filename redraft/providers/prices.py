"""Costs of calls, from the endpoint's configured `prices` or else from the data bundled with genai-prices."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

lazy import genai_prices
lazy from genai_prices.types import PriceCalculation

from redraft.config import Endpoint
from redraft.records.usage import Price, Usage

SELF_HOSTED_ENDPOINTS = ("local", "ollama")
_FLEX_PRICE_FACTOR = 0.5
_PROVIDER_IDS = {"bedrock": "aws", "vertex": "google", "azure": "azure"}


def add_cost(
    name: str,
    endpoint: Endpoint,
    model: str,
    usage: Usage,
    cache_write_tokens: int = 0,
    service_tier: str | None = None,
) -> Usage:
    """`usage` with its `cost_usd`, which is None if `model` has no known price. `service_tier` is the reply's."""
    # Groq's flex tier costs the same as its standard one.
    is_discounted = service_tier == "flex" and name != "groq" and "groq.com" not in (endpoint.base_url or "")
    if price := _get_configured_price(name, endpoint, model):
        cost = price.cost(usage.input_tokens, usage.output_tokens)
    elif listing := _find_bundled_price(endpoint.base_url, endpoint.platform, model):
        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=min(cache_write_tokens, usage.input_tokens - usage.cached_tokens),
        )
        # The bundled data lacks the flex rates of some models, so the discount is applied to the standard ones.
        context = {"service_tier": service_tier} if service_tier and not is_discounted else None
        cost = float(listing.model.calc_price(counts, listing.provider, price_context=context).total_price)
    else:
        return usage.model_copy(update={"cost_usd": None})
    return usage.model_copy(update={"cost_usd": cost * _FLEX_PRICE_FACTOR if is_discounted else cost})


def get_max_price(name: str, endpoint: Endpoint, model: str, input_tokens: int | None) -> Price | None:
    return _get_configured_price(name, endpoint, model) or _get_max_bundled_price(endpoint, model, input_tokens)


def _get_configured_price(name: str, endpoint: Endpoint, model: str) -> Price | None:
    return endpoint.prices.get(model) or (Price(input=0, output=0) if name in SELF_HOSTED_ENDPOINTS else None)


def _get_max_bundled_price(endpoint: Endpoint, model: str, input_tokens: int | None) -> Price | None:
    if (listing := _find_bundled_price(endpoint.base_url, endpoint.platform, model)) is None:
        return None
    today = datetime.now(UTC)  # Some vendors charge by the time of day.
    schedules = [listing.model.get_prices(today.replace(hour=hour)) for hour in range(24)]

    def get_max_rate(*names: str) -> float:
        rates = [getattr(schedule, name, None) or 0 for schedule in schedules for name in names]
        tiers = [tier for rate in rates for tier in getattr(rate, "tiers", ())]
        reachable = [tier.price for tier in tiers if input_tokens is None or input_tokens > tier.start]
        return float(max([getattr(rate, "base", rate) for rate in rates] + reachable))

    return Price(input=get_max_rate("input_mtok", "cache_write_mtok"), output=get_max_rate("output_mtok"))


@lru_cache(maxsize=1024)
def _find_bundled_price(base_url: str | None, platform: str | None, model: str) -> PriceCalculation | None:
    """The price at the platform or at the vendor with this URL, or else, as behind a gateway, at the model's maker."""
    provider: dict[str, Any] = {"provider_id": _PROVIDER_IDS[platform]} if platform else {"provider_api_url": base_url}
    for name, selector in ((model, provider), (model, {}), (model.rpartition("/")[2], {})):
        try:
            return genai_prices.calc_price(genai_prices.Usage(), name, **selector)
        except LookupError:
            continue
    return None
