"""A run's progress on standard error: one line for each round, message and wait."""

from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich.live import Live
lazy from rich.spinner import Spinner
lazy from rich.text import Text

from redraft.cli.output import create_console, format_command, print_message, style_text
from redraft.cli.run_views import format_score, render_message, render_round_line
from redraft.records.result import Status
from redraft.text import format_count
lazy from redraft.client.run import Event


class ProgressReporter:
    """With `is_live`, a spinner under the lines shows the current step."""

    def __init__(self, *, is_live: bool) -> None:
        self._spinner = Spinner("dots", "Starting", style="cyan") if is_live else None
        self._live: Live | None = None
        self._printed: set[object] = set()
        self._buffered: list[Text] = []
        self._waiting_for: str | None = None

    def start(self) -> None:
        if self._spinner:
            # A restarted Live would erase as many lines as it last drew, so each start creates one.
            self._live = Live(self._spinner, console=create_console(stderr=True), transient=True, redirect_stdout=False)
            self._live.start()
            self._flush_buffered_lines()

    def stop(self) -> None:
        if self._live:
            self._live.stop()

    @contextmanager
    def suspend_display(self) -> Iterator[None]:
        """Buffer output while a prompt or an editor uses the terminal."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    def show_event(self, event: Event) -> None:
        if event.kind == "round" and event.round:
            self._print_line_once((event.round.number, event.round.outcome), render_round_line(event.round))
        elif event.message:
            self._print_line_once(event.message.id, render_message(event.message))
        self.show_status(event.status)

    def show_status(self, status: Status) -> None:
        if self._spinner:
            text = style_text(status.step or status.state, "bold")
            facts = [f"at most {format_count(status.max_rounds, 'round')}", status.usage.describe()]
            facts += [] if status.score is None else [f"best score {format_score(status.score)}"]
            text.append("".join(f" · {fact}" for fact in facts), "not bold dim")
            if status.waiting_for:
                text.append(style_text(f"\n  Waiting: {status.waiting_for}", "not bold magenta"))
            self._spinner.update(text=text)
        elif status.waiting_for and status.waiting_for != self._waiting_for:
            hint = f" Read it with {format_command('show', status.id)}." if status.state == "review" else ""
            print_message(f"Waiting: {status.waiting_for}{hint}")
        self._waiting_for = status.waiting_for

    def _print_line_once(self, key: object, line: Text) -> None:
        if key not in self._printed:
            self._printed.add(key)
            self._buffered.append(line)
            self._flush_buffered_lines()

    def _flush_buffered_lines(self) -> None:
        while self._buffered and (self._live is None or self._live.is_started):
            line = self._buffered.pop(0)
            self._live.console.print(line) if self._live else print_message(line.plain)
