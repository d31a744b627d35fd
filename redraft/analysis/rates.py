"""Proportions with confidence intervals that allow for correlated rows."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

lazy from scipy.special import betaincinv

from redraft.records.base import Record

MIN_ROW_COUNT = 10
"""With fewer, an interval spans most of the scale."""


class Estimate(Record):
    """A value with its 95% confidence interval."""

    value: float
    low: float
    high: float

    def describe(self, *, is_signed: bool = False) -> str:
        value, low, high = (
            format(number, "+.0%" if is_signed else ".0%") for number in (self.value, self.low, self.high)
        )
        return f"{value} [{low}, {high}]"


def estimate_rate(outcomes: Iterable[tuple[Hashable, bool]], tail: float = 0.025) -> Estimate | None:
    """The Clopper-Pearson interval, on Korn and Graubard's effective sample size. Each outcome has its group."""
    groups: dict[Hashable, list[bool]] = defaultdict(list)
    for group, outcome in outcomes:
        groups[group].append(outcome)
    if not (count := sum(map(len, groups.values()))):
        return None
    rate, group_count = sum(map(sum, groups.values())) / count, len(groups)
    size = float(group_count)
    # Where all outcomes are equal, nothing shows that a group's rows are independent.
    if 0 < rate < 1 and 1 < group_count < count:
        residuals = sum((sum(group) - rate * len(group)) ** 2 for group in groups.values())
        variance = residuals / count**2 * group_count / (group_count - 1)
        size = min(count, rate * (1 - rate) / variance) if variance else count
    hits, misses = size * rate, size * (1 - rate)
    low = float(betaincinv(hits, misses + 1, tail)) if hits else 0
    return Estimate(value=rate, low=low, high=float(betaincinv(hits + 1, misses, 1 - tail)) if misses else 1)
