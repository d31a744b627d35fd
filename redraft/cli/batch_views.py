"""Formats a batch's progress, status and summary."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from rich.console import Group, RenderableType
from rich.table import Table

from redraft.batch.summary import BatchSummary
from redraft.cli.output import style_text
from redraft.records.batch import BatchStatus, Stage
from redraft.text import format_count, format_one_line
lazy from redraft.client.batch import BatchProgress

_STAGE_LABELS: dict[Stage | None, str] = {
    None: "Starting",
    "draft": "First drafts",
    "revise": "Writing",
    "finalize": "Finalizing",
    "review": "Opening reviews",
    "collect": "Waiting for rows",
}


def format_progress(progress: BatchProgress, done: int, seconds_left: float | None) -> str:
    summary, overall = progress.summary, progress.summary.overall
    parts = [f"{_STAGE_LABELS[progress.status.stage]} {done:,}/{summary.rows:,}"]
    parts += [f"{overall.final / overall.rows:.0%} pass"] if overall.rows else []
    parts += [summary.usage.describe()]
    parts += [] if seconds_left is None else [f"{timedelta(seconds=round(seconds_left))} left"]
    return " · ".join(parts)


def format_status(status: BatchStatus) -> Iterator[str]:
    yield f"Batch {status.id}: {status.title}"
    stage = f"{_STAGE_LABELS[status.stage]}, at row {status.visited:,}"
    yield f"{f'Ended ({status.ending})' if status.ending else stage} · {format_count(status.rows, 'row')}"
    yield f"{status.passed:,} passed · {status.usage.describe()}"
    yield from filter(
        None, [status.error, status.waiting_for and f"Waiting: {status.waiting_for}", describe_resumption(status)]
    )


def describe_resumption(status: BatchStatus) -> str:
    command = f"run: {status.command}" if status.command else "call `client.batch` as before."
    return f"To resume it and write its output, {command}"


def render_summary(summary: BatchSummary) -> RenderableType:
    statuses = ", ".join(f"{count:,} {status}" for status, count in summary.statuses.items())
    parts: list[RenderableType] = [style_text(f"{format_count(summary.rows, 'row')}: {statuses}.", "bold")]
    if summary.reused:
        parts.append(style_text(f"Reused {format_count(summary.reused, 'row')} from an earlier start."))
    overall = summary.overall
    if overall.rows:
        parts.append(_render_gains(summary))
    parts.append(style_text(f"In all: {summary.usage.describe()}."))
    if summary.refining_usage.total_tokens:
        gained = format_count(overall.final - overall.first, "more row")
        parts.append(style_text(f"Refining: {summary.refining_usage.describe()}, and {gained} passed."))
    if summary.projected_usage and summary.projected_rows:
        rows = format_count(summary.projected_rows, "row")
        parts.append(style_text(f"Projected for {rows}: {summary.projected_usage.describe()}.", "bold"))
    return Group(*parts)


def list_hints(summary: BatchSummary, out: Path) -> Iterator[str]:
    if summary.output != str(out):
        yield f"{out} was changed while the batch ran, and is left as it is."
    yield f"Wrote {summary.output}."
    match summary.ending:
        case "halted":
            yield f"Halted: {summary.error}\nOnce that is fixed, the same command resumes the batch."
        case "budget":
            yield "The budget ran out. It counts what is spent already, so raise it to continue."
        case "cancelled":
            yield "Cancelled. The same command resumes the batch."
        case _ if summary.statuses.keys() & {"failed", "error"}:
            yield "The output says why rows did not pass. Add --retry-failed to retry them."
    if summary.projected_usage:
        yield "Leave out --sample to run the rest. These rows are not paid for again."


def _render_gains(summary: BatchSummary) -> Table:
    table = Table("Met", box=None, pad_edge=False)
    for heading in "First draft", "Final":
        table.add_column(heading, justify="right")
    for gain in summary.overall, *summary.criteria:
        shares = (f"{met:,} ({met / gain.rows:.0%})" for met in (gain.first, gain.final))
        table.add_row(style_text(format_one_line(gain.name, 70)), *shares)
    return table
