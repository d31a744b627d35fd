"""Prompts for reviews on the terminal, without blocking the event loop on which the embedded worker runs."""

import asyncio
import os
import sys
import termios

from redraft.cli.editor import edit_and_send_draft, get_login_name
from redraft.cli.output import create_console, print_message, style_text
from redraft.cli.progress import ProgressReporter
from redraft.cli.run_views import render_judged_draft
from redraft.errors import RedraftError
from redraft.records.message import Message
from redraft.records.result import Status
lazy from redraft.client.run import Run

_ACTIONS = {"approve": "approve", "reject": "reject", "note": "feedback", "edit": "edit", "continue": "resume"}
"""The action that each choice requires."""

ReviewKey = tuple[int, int | None] | None
"""The round count and the best round, which identify a review. None outside a review."""


class _ReviewEndedError(Exception):
    """The review ended while the prompt was open."""


class ReviewPrompt:
    def __init__(self, run: Run, progress: ProgressReporter) -> None:
        self._run, self._progress = run, progress
        self._changed = asyncio.Event()
        self._observed_key: ReviewKey = None
        self._prompted_key: ReviewKey = None
        self.editor_lock = asyncio.Lock()

    def track_review_change(self, status: Status) -> None:
        if (key := _get_review_key(status)) != self._observed_key:
            self._observed_key = key
            self._changed.set()

    async def prompt_at_each_review(self) -> None:
        """Prompt at each review, until the user leaves."""
        while await self._changed.wait():
            self._changed.clear()
            # After `attach`, the watcher also replays reviews that have ended.
            if (key := self._observed_key) and key == _get_review_key(status := await self._run.status()):
                self._prompted_key = key
                try:
                    with self._progress.suspend_display():
                        await self._prompt_for_review_choice(status)
                except _ReviewEndedError:
                    self._changed.set()
                except EOFError:
                    return

    async def _prompt_for_review_choice(self, status: Status) -> None:
        """Returns once the run accepts a message. Raises EOFError if the user leaves."""
        number = status.best_round or 1
        draft = await self._run.draft(number)
        instruction = style_text(f"\n{status.waiting_for or ''}", "bold magenta")
        create_console(stderr=True).print(render_judged_draft(status.rounds[number - 1], draft), instruction)
        choices = [choice for choice, action in _ACTIONS.items() if action in status.allowed_actions]
        # At a final review, "continue" adds a round. Only a note or an edit reopens a draft that has passed.
        if status.deferred_stop_reason not in (None, "passed"):
            choices.append("continue")
        choices.append("leave")
        menu = "  ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices)
        while True:
            try:
                answer = await self._read_review_line(f"{menu}: ")
                choice = next((choice for choice in choices if answer.lower() in (choice, choice[0])), None)
                if message := await self._send_review_choice(choice, number, draft):
                    if message.is_accepted:
                        return
                    print_message(message.detail)
            except RedraftError as error:
                print_message(f"Error: {error}")

    async def _send_review_choice(self, choice: str | None, number: int, draft: str) -> Message | None:
        run, sender = self._run, get_login_name()
        match choice:
            case "approve":
                return await run.approve(number, sender=sender)
            case "reject":
                return await run.reject(await self._read_review_line("Why (optional): "), number, sender=sender)
            case "note" if note := await self._read_review_line("Note: "):
                return await run.feedback(note, sender=sender)
            case "edit":
                async with self.editor_lock:
                    return await edit_and_send_draft(run, draft)
            case "continue":
                return await _continue_to_next_round(run, sender)
            case "leave":
                raise EOFError
        return None

    async def _read_review_line(self, question: str) -> str:
        answer = asyncio.create_task(_read_terminal_line(question))
        ended = asyncio.create_task(self._wait_for_review_end())
        try:
            await asyncio.wait([answer, ended], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            print_message("")
            raise
        finally:
            answer.cancel()
            ended.cancel()
        if not ended.done():
            return await answer
        ended.result()
        print_message("\nThe review was answered elsewhere, or timed out.")
        raise _ReviewEndedError

    async def _wait_for_review_end(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            try:
                if _get_review_key(await self._run.status()) != self._prompted_key:
                    return
            except asyncio.CancelledError:
                self._changed.set()  # The change has not been handled.
                raise


def _get_review_key(status: Status) -> ReviewKey:
    return (status.round, status.best_round) if status.state == "review" else None


async def _continue_to_next_round(run: Run, sender: str) -> Message:
    """A review between rounds is resumed. A final review needs an extra round first."""
    if (await run.status()).wait_reason == "final_review":
        extended = await run.extend(rounds=1, sender=sender)
        if (wait_reason := (await run.status()).wait_reason) == "final_review":
            raise RedraftError("Another round would change nothing. Send a note, or raise the budget with `extend`.")
        if wait_reason != "round_review":
            return extended
    return await run.resume(sender=sender)


def is_foreground_terminal() -> bool:
    """A background job that read the terminal would be stopped by SIGTTIN, along with its worker."""
    try:
        return sys.stdin.isatty() and sys.stderr.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return False


async def _read_terminal_line(question: str) -> str:
    """Raises EOFError at Ctrl-D."""
    loop, descriptor, readable = asyncio.get_running_loop(), sys.stdin.fileno(), asyncio.Event()
    # Input from before the prompt must not approve a draft that nobody has seen.
    termios.tcflush(descriptor, termios.TCIFLUSH)
    print(question, end="", file=sys.stderr, flush=True)
    loop.add_reader(descriptor, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(descriptor)
    if not (line := os.read(descriptor, 65536)):
        print(file=sys.stderr)
        raise EOFError
    return line.decode(errors="replace").strip()
