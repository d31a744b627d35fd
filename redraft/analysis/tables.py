"""The wording of calibrations and comparisons, which the terminal and the HTML report share."""

from typing import NamedTuple

from redraft.analysis.calibration import Agreement, Calibration
from redraft.analysis.comparison import Attempt, Comparison
from redraft.analysis.rates import Estimate
from redraft.spec.attachments import describe_input
from redraft.text import format_count, format_one_line


class Example(NamedTuple):
    heading: str
    lines: list[str]
    texts: list[tuple[str, str]]
    """Each draft with its caption."""


class Findings(NamedTuple):
    title: str
    statements: list[str]
    table: list[list[str]]
    """With its header. Empty if there are no figures."""
    intervals: list[tuple[str, Estimate]]
    examples_title: str
    examples: list[Example]


def describe_calibration(calibration: Calibration) -> Findings:
    def format_row(name: str, row: Agreement) -> list[str]:
        rates = (rate.describe() if rate else "-" for rate in (row.agreement, row.false_pass_rate, row.false_fail_rate))
        return [name, f"{row.row_count:,}", *rates, f"{row.baseline_agreement or 0:.0%}"]

    agreement, baseline = calibration.agreement, calibration.baseline_agreement or 0
    statements = [
        calibration.note,
        agreement
        and agreement.low <= baseline
        and "The evaluators are not shown to beat always giving the commoner label.",
        calibration.proposal and calibration.proposal.explanation,
        calibration.no_verdict_count
        and f"Left out with no verdict: {format_count(calibration.no_verdict_count, 'draft')}. {calibration.error}",
        calibration.example_count
        and f"Left out as a judge's examples: {format_count(calibration.example_count, 'draft')}.",
        f"The verdicts took {calibration.usage.describe()}.",
    ]
    rows = [format_row(row.name, row) for row in calibration.criteria if row.agreement]
    header = ["", "Drafts", "Agreement", "False passes", "False fails", "Commoner label"]
    rates = {
        "Agreement": agreement,
        "False passes": calibration.false_pass_rate,
        "False fails": calibration.false_fail_rate,
    }
    examples = [
        Example(f"{row.name}: {'false fail' if row.label else 'false pass'}", row.reasons, [("Draft", row.draft)])
        for row in sorted(calibration.disagreements, key=lambda row: row.label)
    ]
    return Findings(
        f"Calibration of {calibration.name}",
        [statement for statement in statements if isinstance(statement, str)],
        [header, format_row("Overall", calibration), *rows] if agreement else [],
        [(name, rate) for name, rate in rates.items() if rate],
        "Disagreements",
        examples,
    )


def describe_comparison(comparison: Comparison) -> Findings:
    loops, difference = {"First": comparison.first, "Second": comparison.second}, comparison.pass_rate_difference
    statements, table = [comparison.note] if comparison.note else [], []
    if difference and (tokens := comparison.token_difference):
        verdict = (
            f"passes {'more' if difference.value > 0 else 'fewer'} rows than the first"
            if comparison.is_different
            else "is not shown to differ from the first"
        )
        statements.append(
            f"The second {verdict}: {difference.describe(is_signed=True)} on {comparison.row_count:,} rows."
        )
        statements.append(f"It takes {tokens.value:+,.0f} [{tokens.low:+,.0f}, {tokens.high:+,.0f}] tokens a row.")
        if (cost := comparison.cost_difference_usd) and (
            comparison.first.usage.cost_usd or comparison.second.usage.cost_usd
        ):
            statements.append(f"It costs {cost.value:+.5f} [{cost.low:+.5f}, {cost.high:+.5f}] dollars a row.")
        table = [["", "Loop", "Passed", "Usage"]]
        table += [
            [side, loop.name, loop.pass_rate.describe(), loop.usage.describe()]
            for side, loop in loops.items()
            if loop.pass_rate
        ]
    if comparison.unfinished_count:
        statements.append(
            f"Left out as unfinished: {format_count(comparison.unfinished_count, 'row')}. {comparison.error}"
        )
    examples = [
        Example(
            f"{row.name}: {format_one_line(', '.join(map(describe_input, row.inputs.values())), 80)}",
            [_describe_attempts("First", row.first), _describe_attempts("Second", row.second)],
            [("First", row.first[0].text or ""), ("Second", row.second[0].text or "")],
        )
        for row in comparison.differing_rows
    ]
    intervals = [(f"{side} passed", loop.pass_rate) for side, loop in loops.items() if loop.pass_rate]
    return Findings("Comparison of two loops", statements, table, intervals, "Rows on which they differ", examples)


def _describe_attempts(side: str, attempts: list[Attempt]) -> str:
    problem = next((attempt.problem for attempt in attempts if not attempt.passed), "")
    return f"{side} passed {sum(attempt.passed for attempt in attempts)} of {len(attempts)}. {problem}".strip()
