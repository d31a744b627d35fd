"""95% confidence intervals."""

import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

RESAMPLES = 2000
Z = 1.96


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def compute_wilson_interval(successes: int, trials: int) -> Estimate:
    centre = (successes + Z**2 / 2) / (trials + Z**2)
    margin = Z * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4) / (trials + Z**2)
    return Estimate(successes / trials, max(0, centre - margin), min(1, centre + margin))


def compute_bootstrap_interval[Item](items: Sequence[Item], statistic: Callable[[Sequence[Item]], float]) -> Estimate:
    """A percentile interval. Resamples on which the statistic is undefined are left out."""
    rng = random.Random(0)
    resampled = (statistic(rng.choices(items, k=len(items))) for _ in range(RESAMPLES))
    values = sorted(value for value in resampled if not math.isnan(value)) or [math.nan]
    tail = len(values) // 40
    return Estimate(statistic(items), values[tail], values[-1 - tail])


def compute_ratio(numerator: float, denominator: float) -> float:
    if denominator:
        return numerator / denominator
    return math.inf if numerator else math.nan
