"""Edits a draft in `$VISUAL` or `$EDITOR`."""

import asyncio
import getpass
import os
import shlex
import tempfile
from pathlib import Path

from redraft.cli.output import format_command, print_message
from redraft.errors import InputError
from redraft.fields import read_text
lazy from redraft.client.run import Run
lazy from redraft.records.message import Message


def get_login_name() -> str:
    try:
        return getpass.getuser()
    except OSError:  # A container's user may have no name.
        return ""


async def edit_and_send_draft(run: Run, draft: str) -> Message | None:
    """Returns None if `draft` was not changed. The temporary file is kept unless the run accepts its text."""
    descriptor, name = tempfile.mkstemp(prefix="redraft-", suffix=".md")
    with os.fdopen(descriptor, "wb") as file:
        file.write(draft.encode())
    path, is_accepted = Path(name), False
    try:
        await _run_external_editor(path)
        if (text := read_text(path)).rstrip("\n") == draft.rstrip("\n"):
            print_message("Nothing was changed, so nothing was sent.")
            is_accepted = True
            return None
        message = await run.edit(text if draft.endswith("\n") else text.removesuffix("\n"), sender=get_login_name())
        is_accepted = message.is_accepted
        return message
    finally:
        if is_accepted or not path.exists() or path.read_bytes() == draft.encode():
            path.unlink(missing_ok=True)
        else:
            command = format_command(f"edit --file {shlex.quote(name)}", run.id)
            print_message(f"Your text is kept in {path}. Send it with {command}.")


async def _run_external_editor(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # It draws on standard error, because standard output may be the file that the draft goes to.
    process = await asyncio.create_subprocess_shell(f"{editor} {shlex.quote(str(path))}", stdout=2)
    if status := await process.wait():
        raise InputError(f"The editor `{editor}` exited with {status}, so nothing was sent. Check $EDITOR.")
