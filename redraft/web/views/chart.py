"""The score of each round, with coordinates in percent, so that the chart scales and its text does not."""

from itertools import pairwise
from typing import NamedTuple

from redraft.labels import ROUND_OUTCOMES, Label
from redraft.records.round import Round

_MAX_AXIS_LABELS = 8
_AXIS_INTERVALS = (1, 2, 5, 10, 25, 50, 100, 250, 1000, 10_000)


class Point(NamedTuple):
    round: Round
    x: float
    y: float


class Chart(NamedTuple):
    points: list[Point]
    lines: list[tuple[Point, Point]]
    legend: list[Label]
    axis_interval: int
    is_dense: bool


def build_score_chart(rounds: list[Round]) -> Chart:
    """Scores are comparable only within a tier, so no line joins two tiers."""
    interval = next(interval for interval in _AXIS_INTERVALS if len(rounds) <= interval * _MAX_AXIS_LABELS)
    points = [
        Point(round_, round(100 * (round_.number - 0.5) / len(rounds), 2), round(100 * (1 - (round_.score or 0.0)), 2))
        for round_ in rounds
    ]
    scored = [point for point in points if point.round.score is not None]
    lines = [(start, end) for start, end in pairwise(scored) if start.round.tier == end.round.tier]
    legend = list(dict.fromkeys(ROUND_OUTCOMES[round_.outcome] for round_ in rounds))
    return Chart(points, lines, legend, interval, is_dense=interval > 1)
