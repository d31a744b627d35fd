"""Token and dollar limits. The worst case of a call is reserved before it is made, so the bill never exceeds them."""

from collections.abc import Iterable
from math import floor, inf
from typing import NamedTuple

from redraft.records.calls import PendingCall
from redraft.records.config import Stop
from redraft.records.state import Progress, Quota
from redraft.records.usage import Usage

_MIN_OUTPUT_TOKENS = 16


class Budget(NamedTuple):
    """A limit that is not set is infinite."""

    tokens: float = inf
    cost_usd: float = inf

    def subtract(self, usages: Iterable[Usage]) -> Budget:
        total = Usage.total(usages)
        # A cost that is unknown may have used up any dollar limit.
        is_used_up = total.cost_usd is None and self.cost_usd < inf
        return Budget(self.tokens - total.total_tokens, 0 if is_used_up else self.cost_usd - (total.cost_usd or 0))


def get_remaining_budget(stop: Stop, progress: Progress) -> Budget:
    tokens, cost_usd = stop.max_tokens or inf, stop.max_cost_usd or inf
    return Budget(tokens + progress.extra_tokens, cost_usd + progress.extra_cost_usd).subtract([progress.usage])


def get_remaining_quota(quota: Quota, usage: Usage) -> Budget:
    limits = quota.max_tokens, quota.max_cost_usd
    return Budget(*(inf if limit is None else limit for limit in limits)).subtract([usage])


def fit_output_tokens(call: PendingCall, remaining: Budget) -> int:
    """The highest output limit, up to the requested one, whose worst case fits. Zero if no useful one does."""
    limits = [call.max_output_tokens, remaining.tokens - call.input_tokens]
    for price in filter(None, call.prices):
        dollars = remaining.cost_usd - price.cost(call.input_tokens, 0)
        limits.append(dollars * 1e6 / price.output if price.output else inf if dollars >= 0 else 0)
    output_tokens = floor(min(limits))
    return output_tokens if output_tokens >= min(call.max_output_tokens, _MIN_OUTPUT_TOKENS) else 0


def get_billed_usage(reported: Usage | None, reservation: Usage) -> Usage:
    """A call without the provider's own count may have been billed for all that it reserved."""
    return reservation if reported is None or reported.estimated else reported


def describe_shortfall(stop: Stop, spent: Usage, call: PendingCall, *, was_truncated: bool = False) -> str:
    limits = " or ".join(f"`stop.{name}`" for name in ("max_tokens", "max_cost_usd") if getattr(stop, name))
    if not call.input_tokens:  # A generator function, whose usage is known only afterwards.
        return f"After {spent.describe()}, the budget is used up. Raise {limits}."
    cause = "the budget truncated a reply" if was_truncated else "the next call could exceed the budget"
    required = call.get_max_usage(call.max_output_tokens)
    return f"After {spent.describe()}, {cause}. That call reserves up to {required.describe()}. Raise {limits}."
