"""What every command shares: `--config`, an event loop, interruption, errors and exit statuses."""

import errno
import inspect
import os
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import wraps
from pathlib import Path
from typing import Any
lazy import asyncio
lazy import signal
lazy import threading

import typer

from redraft.cli.options import ConfigFile
from redraft.cli.output import print_message
from redraft.errors import InputError, RedraftError

_CLEANUP_TIMEOUT_SECONDS = 2


class ExitStatus(IntEnum):
    OK = 0
    UNMET = 1
    BAD_INPUT = 2
    COULD_NOT_RUN = 3
    INTERRUPTED = 130


def wrap_command(function: Callable[..., Any]) -> Callable[..., None]:
    """Adapt a sync or async `function` that returns an exit status or None."""

    @wraps(function)
    def invoke_command(*, config: Path | None, **arguments: Any) -> None:
        try:
            with use_config(config):
                _reject_non_utf8_arguments(arguments)
                outcome = function(**arguments)
                status = _run_until_interrupted(outcome) if inspect.iscoroutine(outcome) else outcome
        except typer.Exit, typer.Abort, typer.TyperException, BrokenPipeError:
            raise
        except Exception as error:
            status = _print_error_and_get_status(error)
        raise typer.Exit(int(status or ExitStatus.OK))

    signature = inspect.signature(function)
    config = inspect.Parameter("config", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=ConfigFile)
    vars(invoke_command)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), config])
    invoke_command.__annotations__ = {**function.__annotations__, "config": ConfigFile}
    return invoke_command


@contextmanager
def use_config(path: Path | None) -> Iterator[None]:
    """Set REDRAFT_CONFIG, which the client, the worker and a detached process all read."""
    if path is None:
        yield
        return
    previous = os.environ.get("REDRAFT_CONFIG", "")
    os.environ["REDRAFT_CONFIG"] = str(path.absolute())
    try:
        yield
    finally:
        os.environ["REDRAFT_CONFIG"] = previous


def _reject_non_utf8_arguments(arguments: dict[str, Any]) -> None:
    for name, value in arguments.items():
        try:
            "".join(item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)).encode()
        except UnicodeEncodeError:
            raise InputError(f"The {name} is not UTF-8 text. Convert it, for example with iconv.") from None


def _print_error_and_get_status(error: Exception) -> ExitStatus:
    if isinstance(error, RedraftError):
        print_message(f"Error: {error}")
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        print_message(f"Error: The disk is full ({error}). Free some space on it, then try again.")
    else:
        # Unhandled, it would exit with 1, which tells a script that there is a draft.
        sys.__excepthook__(type(error), error, error.__traceback__)
    return ExitStatus.BAD_INPUT if isinstance(error, InputError) else ExitStatus.COULD_NOT_RUN


def _run_until_interrupted(coroutine: Coroutine[Any, Any, int | None]) -> int | None:
    """SIGINT and SIGTERM cancel `coroutine`, which then has `_CLEANUP_TIMEOUT_SECONDS` to finish."""
    # A download in a thread cannot be cancelled, and would block the exit.
    deadline = threading.Timer(_CLEANUP_TIMEOUT_SECONDS, os._exit, [ExitStatus.INTERRUPTED])
    deadline.daemon = True

    def cancel_task_with_deadline(task: asyncio.Task[int | None]) -> None:
        if not deadline.is_alive():
            deadline.start()
        task.cancel()

    async def run_with_signal_handlers() -> int | None:
        task = asyncio.create_task(coroutine)
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                asyncio.get_running_loop().add_signal_handler(number, cancel_task_with_deadline, task)
        return await task

    try:
        return asyncio.run(run_with_signal_handlers())
    except asyncio.CancelledError:
        return ExitStatus.INTERRUPTED
    finally:
        deadline.cancel()
