"""Follows a run until it ends, and prints its result."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from redraft.cli.command_runner import ExitStatus
from redraft.cli.output import format_command, print_json, print_message, print_text
from redraft.cli.progress import ProgressReporter
from redraft.cli.review import ReviewPrompt, is_foreground_terminal
from redraft.cli.run_views import render_message
from redraft.labels import format_stop_reason
from redraft.records.result import RESUMABLE_STOP_REASONS, Result
from redraft.text import format_count
lazy from redraft.client.run import Run
lazy from redraft.logs import configure_logging


async def follow_run(run: Run, *, detach: bool, as_json: bool) -> ExitStatus:
    """Show the run's progress, and prompt for its reviews on a terminal."""
    if detach:
        print_message(f"It runs in the background. Follow it with {format_command('attach', run.id)}.")
        print_json({"id": run.id, "url": run.url}) if as_json else print_text(run.id)
        return ExitStatus.OK
    configure_logging("error")
    print_message(f"Run {run.id}" + (f"  {run.url}" if run.url else ""))
    with _print_resume_hint_on_cancel(run.id):
        result = await _show_progress_and_prompt(run)
    if result is None:
        print_message(_format_resume_hint(run.id))
        return ExitStatus.INTERRUPTED
    return print_result(result, as_json=as_json)


async def _show_progress_and_prompt(run: Run) -> Result | None:
    """Returns None if the user leaves at a review."""
    progress = ProgressReporter(is_live=sys.stderr.isatty())
    prompt = ReviewPrompt(run, progress)

    async def show_events_until_finished() -> Result | None:
        async for event in run.watch():
            progress.show_event(event)
            prompt.track_review_change(event.status)
        # The command must not exit while an editor is open, even if the run has ended.
        async with prompt.editor_lock:
            return event.result

    progress.start()
    watcher = asyncio.create_task(show_events_until_finished())
    tasks = [watcher, asyncio.create_task(prompt.prompt_at_each_review())] if is_foreground_terminal() else [watcher]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return watcher.result() if watcher in done else done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        try:
            await asyncio.wait(tasks)
        finally:
            progress.stop()


async def wait_for_result(run: Run) -> Result:
    """Report only what the run waits for."""
    if (status := await run.status()).state != "finished":
        progress = ProgressReporter(is_live=False)
        print_message(f"Waiting for {run.id} to end.")
        progress.show_status(status)
        with _print_resume_hint_on_cancel(run.id):
            async for event in run.watch():
                if event.status.waiting_for and event.status.round >= status.round:
                    progress.show_status(event.status)
    return await run.result()


def print_result(result: Result, *, as_json: bool, finalized: bool = False) -> ExitStatus:
    for line in _format_result_summary(result, finalized=finalized):
        print_message(line)
    text = result.finalized if finalized else result.text
    if as_json:
        print_json(result)
    elif text is not None:
        print_text(text)
    return ExitStatus.COULD_NOT_RUN if text is None else ExitStatus.OK if result.succeeded else ExitStatus.UNMET


def _format_result_summary(result: Result, *, finalized: bool) -> Iterator[str]:
    totals = f"{format_count(len(result.rounds), 'round')}, {result.usage.describe()}"
    draft = f"The draft is round {result.best_round}{'' if result.passed else ', which did not pass'}."
    draft = "There is no draft." if result.text is None else draft
    yield f"{format_stop_reason(result.stop_reason)} after {totals}. {draft}"
    yield from (f"Not applied: {render_message(message).plain}" for message in result.unapplied_messages)
    if result.remarks:
        yield f"The model's remarks: {result.remarks}"
    if result.error:
        yield result.error
    if result.stop_reason in RESUMABLE_STOP_REASONS:
        yield f"Once that is fixed, {format_command('attach', result.id)} resumes the run."
    if result.stop_reason in ("budget", "max_rounds") and result.text is not None:
        limit = "--max-rounds" if result.stop_reason == "max_rounds" else "--max-cost or --max-tokens"
        yield f"To continue from this draft, use {format_command('fork', result.id)}, which takes {limit}."
    if finalized and result.finalized is None:
        yield "No finalize step returned any text. Omit --finalized for the draft."
    if not finalized and result.finalized:
        yield f"{format_command('result --finalized', result.id)} prints what the finalize step returned."


def _format_resume_hint(run_id: str) -> str:
    attach, cancel = format_command("attach", run_id), format_command("cancel", run_id)
    return f"The run stays open. Resume it with {attach},\nor end it with {cancel}."


@contextmanager
def _print_resume_hint_on_cancel(run_id: str) -> Iterator[None]:
    try:
        yield
    except asyncio.CancelledError:
        print_message(f"Interrupted. {_format_resume_hint(run_id)}")
        raise
