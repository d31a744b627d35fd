"""Token counts, prices and costs."""

from collections.abc import Iterable, Sequence
from functools import reduce
from math import floor, log10
from operator import add
from typing import Self

from redraft.records.base import Record

_CHARS_PER_TOKEN = 4


class Usage(Record):
    """What one or more model calls consumed."""

    input_tokens: int = 0
    """All prompt tokens, cached ones included."""
    output_tokens: int = 0
    """All generated tokens, reasoning included."""
    cached_tokens: int = 0
    cost_usd: float | None = 0.0
    """Null when any of the calls went to a model with no known price."""
    estimated: bool = False
    """True when a call ended without the provider's own count, as after a crash or a cut stream."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def describe(self) -> str:
        cost = f", {format_dollars(self.cost_usd, 4)}" if self.cost_usd else ""
        return f"{'~' if self.estimated else ''}{self.total_tokens:,} tokens{cost}"

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cost_usd=None if self.cost_usd is None or other.cost_usd is None else self.cost_usd + other.cost_usd,
            estimated=self.estimated or other.estimated,
        )

    def __sub__(self, earlier: Usage) -> Usage:
        return Usage(
            input_tokens=self.input_tokens - earlier.input_tokens,
            output_tokens=self.output_tokens - earlier.output_tokens,
            cached_tokens=self.cached_tokens - earlier.cached_tokens,
            cost_usd=None if self.cost_usd is None else self.cost_usd - (earlier.cost_usd or 0),
            estimated=self.estimated,
        )

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Usage:
        return reduce(add, parts, Usage())


class Price(Record):
    """Dollars per million tokens."""

    input: float
    output: float

    def cost(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


def compute_max_usage(input_tokens: int, output_tokens: int, prices: Sequence[Price | None]) -> Usage:
    """The worst case of a call to any one of the models that have these `prices`."""
    costs = [price.cost(input_tokens, output_tokens) for price in prices if price]
    cost = max(costs, default=0) if all(prices) else None
    return Usage(input_tokens=input_tokens, output_tokens=output_tokens, cost_usd=cost, estimated=True)


def format_dollars(amount: float, decimals: int) -> str:
    """Adds decimals where a small amount would otherwise round to zero."""
    return f"${amount:,.{max(decimals, -floor(log10(amount))) if amount > 0 else decimals}f}"


def estimate_tokens(chars: int) -> int:
    """A typical token count for text of this length, for calls that the provider never counted."""
    return -(-chars // _CHARS_PER_TOKEN)
