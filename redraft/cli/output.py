"""Data goes to standard output and everything else to standard error. No text is ever markup or a terminal command."""

import json
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

lazy from pydantic import BaseModel
lazy from pydantic_core import to_jsonable_python
lazy from rich.console import Console, RenderableType
lazy from rich.text import Text

from redraft.errors import InputError

_CONTROLS = re.compile("\r(?!\n)|[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e]")


def escape_control_characters(text: str) -> str:
    """Prevents `text` from sending escape sequences to a terminal, or hiding part of itself."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def print_message(message: str) -> None:
    print(escape_control_characters(message), file=sys.stderr, flush=True)


def print_text(text: str) -> None:
    """To a pipe or a file it is the same bytes in any locale, with a final newline if it had none."""
    text = escape_control_characters(text) if sys.stdout.isatty() else text
    sys.stdout.buffer.write((text.removesuffix("\n") + "\n").encode())
    sys.stdout.buffer.flush()


def print_json(data: BaseModel | Sequence[object] | Mapping[str, object]) -> None:
    print_text(json.dumps(to_jsonable_python(data), indent=2, ensure_ascii=sys.stdout.isatty()))


def write_page(path: Path, page: str, option: str) -> None:
    """`option` is the command-line option that named `path`."""
    try:
        path.write_bytes(page.encode())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give another {option}.") from None
    print_message(f"Wrote {path}.")


def create_console(*, stderr: bool = False) -> Console:
    """Off a terminal it is wide, so that a row stays on one line for grep."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 240
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def style_text(text: str, style: str = "") -> Text:
    return Text(escape_control_characters(text), style)


def print_view(view: RenderableType) -> None:
    """Off a terminal, rich's trailing padding is stripped."""
    console = create_console()
    if console.is_terminal:
        console.print(view)
        return
    with console.capture() as captured:
        console.print(view)
    print_text("\n".join(line.rstrip() for line in captured.get().splitlines()))


def format_command(command: str, run_id: str) -> str:
    """A command that the reader can paste."""
    return f"`redraft {command} {shlex.quote(run_id)}`"
