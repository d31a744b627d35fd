"""Proposes a `stop.threshold` for a target rate of false passes, fitted and checked on separate rows."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from redraft.analysis.rates import Estimate, estimate_rate
from redraft.records.base import Record

_FIT_SHARE = 1 / 3
_FIT_TAIL = 0.005
"""A threshold that only just met the target on the fitting rows would often fail its check."""


class ScoredRow(NamedTuple):
    group: str
    label: bool
    max_threshold: float | None
    """The highest `stop.threshold` at which the draft passes. None if it fails at any."""


class ThresholdProposal(Record):
    target: float
    threshold: float | None = None
    """None if no threshold could be shown to meet the target."""
    false_pass_rate: Estimate | None = None
    """On the rows that were not used for fitting."""
    false_fail_rate: Estimate | None = None
    explanation: str


def propose_threshold(rows: Sequence[ScoredRow], target: float, seed: int = 0) -> ThresholdProposal:
    """Only one threshold is checked, so a proposal exceeds `target` with a probability of at most 2.5%."""
    groups = sorted({row.group for row in rows})
    fitting_groups = set(random.Random(seed).sample(groups, round(len(groups) * _FIT_SHARE)))
    fitting, checking = ([row for row in rows if (row.group in fitting_groups) is side] for side in (True, False))
    candidates = sorted({row.max_threshold for row in fitting if row.max_threshold is not None})
    bounds = {
        threshold: rate for threshold in candidates if (rate := _estimate_errors(fitting, threshold, _FIT_TAIL)[0])
    }
    meeting = [threshold for threshold, rate in bounds.items() if rate.high <= target]
    nearest = sorted((rate.high, threshold) for threshold, rate in bounds.items() if rate.value <= target)
    if not nearest:
        explanation = (
            f"These evaluators cannot reach {target:.0%}: no threshold did on the {len(fitting)} fitting rows."
        )
        return ThresholdProposal(target=target, explanation=explanation)
    threshold = meeting[0] if meeting else nearest[0][1]
    false_passes, false_fails = _estimate_errors(checking, threshold)
    is_confirmed = false_passes is not None and false_passes.high <= target
    measured = f"false passes were {false_passes.describe()}" if false_passes else "no draft passed"
    outcome = (
        f"With `stop.threshold: {threshold:g}`, {measured} on the {len(checking)} rows that were not used to fit it."
    )
    if not is_confirmed:
        remedy = "Label more drafts" if false_passes and false_passes.value <= target else "Improve the evaluators"
        outcome = f"No threshold can be shown to reach {target:.0%}. {outcome} {remedy}."
    return ThresholdProposal(
        target=target,
        threshold=threshold if is_confirmed else None,
        false_pass_rate=false_passes,
        false_fail_rate=false_fails,
        explanation=outcome,
    )


def is_passing(row: ScoredRow, threshold: float) -> bool:
    return row.max_threshold is not None and row.max_threshold >= threshold


def _estimate_errors(
    rows: Sequence[ScoredRow], threshold: float, tail: float = 0.025
) -> tuple[Estimate | None, Estimate | None]:
    """The rates of false passes and of false fails."""
    return (
        estimate_rate(((row.group, not row.label) for row in rows if is_passing(row, threshold)), tail),
        estimate_rate(((row.group, row.label) for row in rows if not is_passing(row, threshold)), tail),
    )
