"""The commands that send a message to a run."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from redraft.cli.command_runner import ExitStatus
from redraft.cli.options import AsJson, RoundNumber, RunId
from redraft.cli.output import format_command, print_json, print_text
from redraft.errors import InputError
lazy from redraft.cli.editor import edit_and_send_draft, get_login_name
lazy from redraft.client.client import Client, connect
lazy from redraft.client.run import Run
lazy from redraft.fields import read_text
lazy from redraft.records.base import replace
lazy from redraft.records.message import Message

_TERMINATING_KINDS = ("approve", "reject", "cancel")

Note = Annotated[str, Argument(metavar="TEXT", help="The note.")]
Reason = Annotated[str, Argument(metavar="REASON", help="Why, for the record.", show_default=False)]


async def send_feedback(id: RunId, text: Note, as_json: AsJson = False) -> int:
    """Send a note that all later drafts must follow."""
    return await _send_and_report(id, as_json, lambda run, sender: run.feedback(text, sender=sender))


async def approve_run(id: RunId, round: RoundNumber = None, as_json: AsJson = False) -> int:
    """End a run by approving a draft."""
    return await _send_and_report(id, as_json, lambda run, sender: run.approve(round, sender=sender))


async def reject_run(id: RunId, reason: Reason = "", round: RoundNumber = None, as_json: AsJson = False) -> int:
    """End a run by rejecting a draft."""
    return await _send_and_report(id, as_json, lambda run, sender: run.reject(reason, round, sender=sender))


async def send_edit(
    id: RunId,
    file: Annotated[Path | None, Option("--file", metavar="FILE", help="The new text. Default: open $EDITOR.")] = None,
    as_json: AsJson = False,
) -> int:
    """Edit the best draft. Your text is evaluated as the next round."""
    if file is None:
        return await _send_and_report(id, as_json, lambda run, _: _edit_best_draft(run))
    text = read_text(file)
    return await _send_and_report(id, as_json, lambda run, sender: run.edit(text, sender=sender))


async def pause_run(id: RunId, as_json: AsJson = False) -> int:
    """Pause a run after the step that it is in."""
    return await _send_and_report(id, as_json, lambda run, sender: run.pause(sender=sender))


async def resume_run(id: RunId, as_json: AsJson = False) -> int:
    """Resume a paused run, or continue from a review between rounds."""
    return await _send_and_report(id, as_json, lambda run, sender: run.resume(sender=sender))


async def cancel_run(id: RunId, reason: Reason = "", as_json: AsJson = False) -> int:
    """End a run now, with its best draft."""
    return await _send_and_report(id, as_json, lambda run, sender: run.cancel(reason, sender=sender))


async def extend_run(
    id: RunId,
    rounds: Annotated[int, Option("--rounds", metavar="N", help="Rounds to add.")] = 0,
    tokens: Annotated[int, Option("--tokens", metavar="N", help="Tokens to add.")] = 0,
    cost_usd: Annotated[float, Option("--cost", metavar="DOLLARS", help="Money to add.")] = 0,
    time: Annotated[str | None, Option("--time", metavar="DURATION", help="Time to add, such as 10m.")] = None,
    as_json: AsJson = False,
) -> int:
    """Raise the limits of a run that has not ended."""
    if not (rounds or tokens or cost_usd or time):
        raise InputError("Say what to add: --rounds, --tokens, --cost or --time.")
    amounts: dict[str, Any] = {"rounds": rounds, "tokens": tokens, "cost_usd": cost_usd, "time": time}
    return await _send_and_report(id, as_json, lambda run, sender: run.extend(**amounts, sender=sender))


async def _edit_best_draft(run: Run) -> Message | None:
    if "edit" not in (status := await run.status()).allowed_actions:
        raise InputError(f"The run has already finished. To continue from it, use {format_command('fork', run.id)}.")
    return await edit_and_send_draft(run, await run.draft(status.best_round) if status.best_round else "")


async def _send_and_report(run_id: str, as_json: bool, send: Callable[[Run, str], Awaitable[Message | None]]) -> int:
    async with connect() as client:
        if (message := await send(client.get(run_id), get_login_name())) is None:
            return ExitStatus.UNMET
        if message.kind in _TERMINATING_KINDS and message.outcome == "queued":
            message = await _serve_run_until_message_read(client, run_id, message)
    print_json(message) if as_json else print_text(f"{message.outcome}: {message.detail}")
    return ExitStatus.OK if message.is_accepted else ExitStatus.UNMET


async def _serve_run_until_message_read(client: Client, run_id: str, message: Message) -> Message:
    """Without this, an embedded run that no process serves would stay open until the next `attach`."""
    if client.host.is_served((await client.get(run_id).transcript()).task_queue):
        return message
    try:
        run = await client.attach(run_id, resume=False)
    except InputError:  # This shell lacks the run's keys or functions.
        return message
    async for event in run.watch():
        if event.message and event.message.id == message.id:
            message = event.message
            if not message.is_accepted:
                # The run stays open, and this command stops serving it.
                return replace(message, detail=f"{message.detail} Resume it with {format_command('attach', run_id)}.")
    return message
