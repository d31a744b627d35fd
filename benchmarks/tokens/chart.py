"""The results as an SVG: tokens per pass and pass rate, side by side, with their intervals."""

import math
from html import escape

from benchmarks.tokens.intervals import Estimate, compute_bootstrap_interval, compute_wilson_interval
from benchmarks.tokens.report import Results, compute_tokens_per_pass, count_failures

WIDTH, TOP, ROW, PANEL = 840, 44, 28, 250
COSTS_LEFT, RATES_LEFT = 170, 510


def render_svg(results: Results, subject: str) -> str:
    costs = [compute_bootstrap_interval(rows, compute_tokens_per_pass) for rows in results.values()]
    rates = [compute_wilson_interval(len(rows) - count_failures(rows), len(rows)) for rows in results.values()]
    max_cost = max((number for cost in costs for number in cost if math.isfinite(number)), default=1)
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        _render_text(COSTS_LEFT, 22, "Tokens per pass (lower is better)", 'font-weight="bold"'),
        _render_text(RATES_LEFT, 22, "Pass rate, with 95% intervals", 'font-weight="bold"'),
    ]
    for index, (name, cost, rate) in enumerate(zip(results, costs, rates, strict=True)):
        y, colour = TOP + index * ROW, "#2563eb" if name == subject else "#b6bfcc"
        parts.append(_render_text(COSTS_LEFT - 10, y, name, 'text-anchor="end"'))
        parts += [
            _render_bar(COSTS_LEFT, y, cost, max_cost, ",.0f", colour),
            _render_bar(RATES_LEFT, y, rate, 1, ".0%", colour),
        ]
    frame = f'viewBox="0 0 {WIDTH} {TOP + ROW * len(results)}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def _render_bar(left: int, y: int, estimate: Estimate, maximum: float, format_spec: str, colour: str) -> str:
    if not math.isfinite(estimate.value):
        return _render_text(left, y, "no pass")
    value, low, high = (round(min(number / maximum, 1) * PANEL) for number in estimate)
    return (
        f'<rect x="{left}" y="{y - 9}" width="{value}" height="18" fill="{colour}"/>'
        f'<path d="M{left + low} {y}H{left + high}" stroke="#111827"/>'
        + _render_text(left + high + 6, y, format(estimate.value, format_spec))
    )


def _render_text(x: int, y: int, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y + 4}" {style}>{escape(text)}</text>'
