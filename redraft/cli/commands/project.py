"""The commands that show a project run's change and write it into the project. They need no worker."""

from pathlib import Path
from typing import Annotated
lazy import shlex

from typer import Option

from redraft.cli import options
from redraft.cli.command_runner import ExitStatus
from redraft.cli.output import print_json, print_message, print_text
from redraft.text import format_count
lazy from redraft.client.client import connect
lazy from redraft.client.project import ProjectChange, apply_change, build_change

Directory = Annotated[
    Path | None, Option("--path", metavar="DIRECTORY", help="Another copy of the project. Default: the run's own.")
]


async def show_diff(
    id: options.RunId, round: options.RoundNumber = None, path: Directory = None, as_json: options.AsJson = False
) -> None:
    """Print a project run's change, as a patch for `git apply`."""
    async with connect() as client:
        change = build_change(await client.get(id).transcript(), round, path)
    _warn_if_unaccepted(change)
    if as_json:
        print_json(change)
    elif change.patch:
        print_text(change.patch)
    else:
        print_message(f"Round {change.round} changes no file.")


async def apply_diff(
    id: options.RunId, round: options.RoundNumber = None, path: Directory = None, as_json: options.AsJson = False
) -> ExitStatus:
    """Write a project run's change into the project.

    It writes every file or none, and refuses if one of them has changed since the run started.
    """
    async with connect() as client:
        change = apply_change(await client.get(id).transcript(), round, path)
    if as_json:
        print_json(change)
    if change.written:
        print_message(
            f"Wrote {format_count(len(change.written), 'file')} in {change.path}: {shlex.join(change.written)}"
        )
    else:
        print_message(f"Round {change.round} is already applied in {change.path}. Nothing was written.")
    _warn_if_unaccepted(change)
    return ExitStatus.OK if change.accepted else ExitStatus.UNMET


def _warn_if_unaccepted(change: ProjectChange) -> None:
    if not change.accepted:
        reason = "The run was rejected." if change.passed else f"Round {change.round} did not pass."
        print_message(f"{reason} Review this change before you keep it.")
