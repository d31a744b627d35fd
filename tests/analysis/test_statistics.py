"""Intervals, threshold proposals and paired differences."""

import random

import pytest
from scipy.stats import binomtest

from redraft.analysis.comparison import compare_pass_rates
from redraft.analysis.rates import estimate_rate
from redraft.analysis.threshold import ScoredRow, propose_threshold


@pytest.mark.parametrize(("hits", "count"), [(0, 12), (3, 20), (20, 20)])
def test_independent_rows_get_the_exact_binomial_interval(hits, count):
    rate = estimate_rate((index, index < hits) for index in range(count))
    assert (rate.value, rate.low, rate.high) == pytest.approx((hits / count, *binomtest(hits, count).proportion_ci()))


def test_copies_within_a_group_do_not_narrow_the_interval():
    single, copied = (estimate_rate([(index, index < 3) for index in range(20)] * copies) for copies in (1, 10))
    assert copied.low <= single.low < single.high <= copied.high


def build_rows(count, get_label):
    return [ScoredRow(str(index), get_label(index % 10), index % 10 / 10) for index in range(count)]


def test_the_lowest_threshold_that_meets_the_target_is_proposed():
    proposal = propose_threshold(build_rows(300, lambda score: score >= 6), 0.1)
    assert (proposal.threshold, proposal.false_pass_rate.value, proposal.false_fail_rate.value) == (0.6, 0, 0)


def test_a_judge_whose_scores_say_nothing_is_declined():
    generator = random.Random(0)
    proposal = propose_threshold(build_rows(300, lambda score: generator.random() < 0.5), 0.1)
    assert (proposal.threshold, "cannot reach 10%" in proposal.explanation) == (None, True)


def test_a_perfect_judge_is_declined_on_too_few_labels():
    proposal = propose_threshold(build_rows(30, lambda score: score >= 6), 0.05)
    assert (proposal.threshold, proposal.explanation.endswith("Label more drafts.")) == (None, True)


@pytest.mark.parametrize(
    ("gains", "losses", "is_different"), [(0, 0, False), (5, 0, False), (8, 0, True), (2, 14, True)]
)
def test_loops_differ_only_beyond_chance(gains, losses, is_different):
    estimate, actual = compare_pass_rates([1] * gains + [-1] * losses + [0] * (40 - gains - losses))
    assert (estimate.value, actual) == ((gains - losses) / 40, is_different)
    assert estimate.low < estimate.value < estimate.high
