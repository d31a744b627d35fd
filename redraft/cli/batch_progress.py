"""Follows a batch to its end: with a progress bar on a terminal, and with periodic lines elsewhere."""

import sys
import time
from asyncio import CancelledError
from collections import deque
from contextlib import aclosing
from pathlib import Path

from rich.progress import BarColumn, Progress, TextColumn

from redraft.cli import batch_views
from redraft.cli.command_runner import ExitStatus
from redraft.cli.output import (
    create_console,
    escape_control_characters,
    format_command,
    print_json,
    print_message,
    print_view,
)
from redraft.client.batch import Batch, BatchProgress
from redraft.logs import configure_logging

_LINE_INTERVAL_SECONDS = 10
_RATE_SAMPLE_COUNT = 240


async def follow_batch(batch: Batch, out: Path, *, as_json: bool, min_pass_rate: float | None = None) -> ExitStatus:
    configure_logging("error")
    print_message(f"Batch {batch.id}")
    reporter = BatchProgressReporter()
    try:
        with reporter.bar:
            async with aclosing(batch.watch()) as updates:
                async for progress in updates:
                    reporter.show_progress(progress)
    except CancelledError:
        print_message(
            f"Interrupted. Run the same command to resume, or end it with {format_command('cancel', batch.id)}."
        )
        raise
    summary = progress.summary
    print_json(summary) if as_json else print_view(batch_views.render_summary(summary))
    for hint in batch_views.list_hints(summary, out):
        print_message(hint)
    if summary.ending == "halted":
        return ExitStatus.COULD_NOT_RUN
    if min_pass_rate is not None:
        print_message(f"{summary.pass_rate:.1%} of the rows passed, and --min-pass-rate is {min_pass_rate:.1%}.")
        return ExitStatus.OK if summary.pass_rate >= min_pass_rate else ExitStatus.UNMET
    return ExitStatus.OK if summary.succeeded else ExitStatus.UNMET


class BatchProgressReporter:
    def __init__(self) -> None:
        columns = BarColumn(20), TextColumn("{task.description}", markup=False)
        self.bar = Progress(
            *columns, console=create_console(stderr=True), transient=True, disable=not sys.stderr.isatty()
        )
        self._task = self.bar.add_task("Reading the rows", total=None)
        self._samples: deque[tuple[float, int]] = deque(maxlen=_RATE_SAMPLE_COUNT)
        self._stage: str | None = None
        self._waiting_for: str | None = None
        self._next_line_at = time.monotonic()

    def show_progress(self, progress: BatchProgress) -> None:
        status, summary = progress.status, progress.summary
        done_count = summary.rows - summary.statuses.get("pending", 0)
        done_count -= 0 if status.stage == "draft" else summary.statuses.get("unfinished", 0)
        seconds_left = self._estimate_remaining_seconds(status.stage, done_count, summary.rows)
        line = batch_views.format_progress(progress, done_count, seconds_left)
        self.bar.update(self._task, description=line, completed=done_count, total=summary.rows)
        if self.bar.disable and not status.ending and time.monotonic() >= self._next_line_at:
            self._next_line_at = time.monotonic() + _LINE_INTERVAL_SECONDS
            print_message(line)
        if status.waiting_for and status.waiting_for[:40] != (self._waiting_for or "")[:40]:
            remedy = f" Use {format_command('resume', status.id)}." if status.paused else ""
            self.bar.console.print(escape_control_characters(f"Waiting: {status.waiting_for}{remedy}"), soft_wrap=True)
        self._waiting_for = status.waiting_for

    def _estimate_remaining_seconds(self, stage: str | None, done_count: int, rows: int) -> float | None:
        """For this stage, at its rate over the last two minutes."""
        if stage != self._stage:
            self._stage = stage
            self._samples.clear()
        self._samples.append((time.monotonic(), done_count))
        (then, before), (now, _) = self._samples[0], self._samples[-1]
        return (rows - done_count) * (now - then) / (done_count - before) if done_count > before else None
