"""Compares two loops on the same rows, pair by pair."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

lazy from scipy.special import bdtr, stdtrit

from redraft.analysis.rates import MIN_ROW_COUNT, Estimate, estimate_rate
from redraft.records.base import Record
from redraft.records.usage import Usage
from redraft.text import format_count

_TAIL = 0.025


class Attempt(Record):
    """One loop's result on one row."""

    run_id: str
    passed: bool
    text: str | None = None
    problem: str = ""
    usage: Usage = Usage()


class PairedRow(Record):
    name: str
    inputs: dict[str, str]
    first: list[Attempt]
    """One for each repeat."""
    second: list[Attempt]


class ComparedLoop(Record):
    name: str
    pass_rate: Estimate | None = None
    usage: Usage = Usage()


class Comparison(Record):
    """Each difference is the second loop's value less the first's, for one row."""

    row_count: int
    first: ComparedLoop
    second: ComparedLoop
    pass_rate_difference: Estimate | None = None
    token_difference: Estimate | None = None
    cost_difference_usd: Estimate | None = None
    is_different: bool = False
    """Whether the pass rates differ by more than chance explains."""
    note: str | None = None
    """Why there are no figures."""
    differing_rows: list[PairedRow] = []
    unfinished_count: int = 0
    """Rows that a loop did not finish. They are in no figure."""
    error: str | None = None
    """Why the first of those is unfinished."""


def build_comparison(names: Sequence[str], rows: Sequence[PairedRow]) -> Comparison:
    has_figures = len(rows) >= MIN_ROW_COUNT
    first, second = (
        ComparedLoop(
            name=name,
            pass_rate=estimate_rate(
                (index, attempt.passed) for index, attempts in enumerate(side) for attempt in attempts
            )
            if has_figures
            else None,
            usage=Usage.total(attempt.usage for attempts in side for attempt in attempts),
        )
        for name, side in zip(names, ([row.first for row in rows], [row.second for row in rows]), strict=True)
    )
    differences = [_compute_pass_share(row.second) - _compute_pass_share(row.first) for row in rows]
    differing = [row for row, difference in zip(rows, differences, strict=True) if difference]
    if not has_figures:
        note = f"Too few rows for a figure: {format_count(len(rows), 'row')}. Give at least {MIN_ROW_COUNT}."
        return Comparison(row_count=len(rows), first=first, second=second, differing_rows=differing, note=note)
    usages = [[Usage.total(attempt.usage for attempt in side) for side in (row.first, row.second)] for row in rows]
    repeats, is_priced = len(rows[0].first), None not in (first.usage.cost_usd, second.usage.cost_usd)
    difference, is_different = compare_pass_rates(differences)
    return Comparison(
        row_count=len(rows),
        first=first,
        second=second,
        pass_rate_difference=difference,
        token_difference=_estimate_mean([(new.total_tokens - old.total_tokens) / repeats for old, new in usages]),
        cost_difference_usd=_estimate_mean([((new - old).cost_usd or 0) / repeats for old, new in usages])
        if is_priced
        else None,
        is_different=is_different,
        differing_rows=differing,
    )


def compare_pass_rates(differences: Sequence[float]) -> tuple[Estimate, bool]:
    """The mean of the rows' differences, and whether both its interval and an exact sign test exclude zero."""
    # Bonett and Price's two extra rows keep the interval from collapsing where few rows differ.
    adjusted, value = _estimate_mean([*differences, -1, 1]), fmean(differences)
    estimate = Estimate(value=value, low=max(min(adjusted.low, value), -1), high=min(max(adjusted.high, value), 1))
    signs = [difference > 0 for difference in differences if difference]
    is_significant = bool(signs) and bdtr(min(sum(signs), len(signs) - sum(signs)), len(signs), 0.5) <= _TAIL
    return estimate, bool(is_significant and not estimate.low <= 0 <= estimate.high)


def _compute_pass_share(attempts: list[Attempt]) -> float:
    return fmean(attempt.passed for attempt in attempts)


def _estimate_mean(values: Sequence[float]) -> Estimate:
    mean, margin = fmean(values), float(stdtrit(len(values) - 1, 1 - _TAIL)) * stdev(values) / math.sqrt(len(values))
    return Estimate(value=mean, low=mean - margin, high=mean + margin)
