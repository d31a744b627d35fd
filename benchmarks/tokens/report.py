"""The results as Markdown tables."""

import math
import random
import statistics
from collections.abc import Callable, Sequence

from benchmarks.tokens.intervals import Estimate, compute_bootstrap_interval, compute_ratio, compute_wilson_interval
from benchmarks.tokens.rates import Rates
from benchmarks.tokens.runner import Result
from redraft.errors import InputError

Results = dict[str, list[Result]]
Measure = Callable[[Sequence[Result]], float]


def filter_common_tasks(results: Results) -> Results:
    """Only the tasks that every implementation has finished, so that partial results are comparable."""
    common = set.intersection(*({result.task for result in rows} for rows in results.values())) if results else set()
    if not common:
        raise InputError(
            "No task has a result from every implementation. Run the benchmark, or name fewer implementations."
        )
    if len(models := {result.model for rows in results.values() for result in rows}) > 1:
        raise InputError(f"The results mix the models {sorted(models)}. Give each model a --work directory of its own.")
    return {name: [result for result in rows if result.task in common] for name, rows in results.items()}


def compute_tokens_per_pass(rows: Sequence[Result]) -> float:
    """All tokens, those of failed tasks included, over the tasks passed."""
    return compute_ratio(
        sum(result.input_tokens + result.output_tokens for result in rows), len(rows) - count_failures(rows)
    )


def count_failures(rows: Sequence[Result]) -> int:
    return sum(not result.passed for result in rows)


def render_markdown(results: Results, rates: Rates | None, subject: str) -> str:
    first = next(iter(results.values()))
    tables = [
        [{"Implementation": name, **_summarize_costs(rows, rates)} for name, rows in results.items()],
        [{"Implementation": name, **_summarize_details(rows)} for name, rows in results.items()],
    ]
    if subject in results and len(results) > 1:
        others = {name: rows for name, rows in results.items() if name != subject}
        tables.append(
            [{f"{subject} over": name, **_summarize_ratios(results[subject], rows)} for name, rows in others.items()]
        )
    heading = f"{first[0].model}, {len(first)} tasks. Brackets hold 95% intervals: Wilson for rates, else bootstrap."
    return "\n\n".join([heading, *map(_format_table, tables), _format_seconds_note(rates)])


def sample_passes(results: Results, size: int) -> str:
    """Passing answers picked at random, to check whether an empty or off-task reply passed."""
    sections = []
    for name, rows in results.items():
        passing = [result for result in rows if result.passed]
        for result in random.Random(0).sample(passing, min(size, len(passing))):
            sections.append(f"===== {name}, {result.task}\n{result.prompt}\n-----\n{result.answer.text}")
    return "\n\n".join(sections)


def _summarize_costs(rows: list[Result], rates: Rates | None) -> dict[str, str]:
    passes = len(rows) - count_failures(rows)
    tokens = sum(result.input_tokens for result in rows), sum(result.output_tokens for result in rows)
    return {
        "Passed": str(passes),
        "Pass rate": _format_estimate(compute_wilson_interval(passes, len(rows)), ".0%"),
        "Input tokens": f"{tokens[0]:,}",
        "Output tokens": f"{tokens[1]:,}",
        "Tokens per pass": _format_estimate(compute_bootstrap_interval(rows, compute_tokens_per_pass), ",.0f"),
        "Model seconds per task": f"{rates.estimate_seconds(*tokens) / len(rows):,.1f}" if rates else "n/a",
    }


def _summarize_details(rows: list[Result]) -> dict[str, str]:
    calls = [call for result in rows for call in result.calls]
    lengths = [len((result.answer.text or "").split()) for result in rows if result.passed]
    return {
        "Median words in a pass": f"{statistics.median(lengths):.0f}" if lengths else "n/a",
        "Passes rejected": str(sum(result.rejected for result in rows)),
        "Tasks with no answer": str(sum(result.answer.text is None for result in rows)),
        "Calls": str(len(calls)),
        "Calls at the output cap": str(sum(call.finish_reason == "length" for call in calls)),
        "Streams cut": str(sum(call.finish_reason is None for call in calls)),
        "Longest prompt": f"{max(call.input_tokens for call in calls):,}",
        "Wall seconds per task": f"{statistics.mean(result.wall_seconds for result in rows):,.1f}",
    }


def _summarize_ratios(subject_rows: list[Result], other_rows: list[Result]) -> dict[str, str]:
    """Resampled in pairs, since both ran the same tasks."""

    def compare_measure(measure: Measure) -> str:
        def compute_statistic(tasks: Sequence[int]) -> float:
            return compute_ratio(measure([subject_rows[i] for i in tasks]), measure([other_rows[i] for i in tasks]))

        return _format_estimate(compute_bootstrap_interval(range(len(subject_rows)), compute_statistic), ".2f")

    return {
        "Tokens per pass": compare_measure(compute_tokens_per_pass),
        "Failed tasks": compare_measure(count_failures),
    }


def _format_seconds_note(rates: Rates | None) -> str:
    wall = "Wall seconds include queueing and replayed replies, so they do not compare between implementations."
    if rates is None:
        return f"{wall} For model seconds, run the `rates` command."
    speeds = f"{rates.input_per_second:.1f} input and {rates.output_per_second:.1f} output tokens a second"
    return f"Model seconds are computed from the tokens, at {speeds}, with no prompt cache. {wall}"


def _format_estimate(estimate: Estimate, format_spec: str) -> str:
    value, low, high = ("n/a" if math.isnan(number) else format(number, format_spec) for number in estimate)
    return f"{value} [{low}, {high}]"


def _format_table(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] + ["---:"] * (len(rows[0]) - 1), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
