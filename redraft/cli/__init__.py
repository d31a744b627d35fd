"""The command line: a thin layer over the client. Its slow imports are lazy, so help is quick."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from io import TextIOWrapper

lazy from redraft.cli.app import app as command_line

_ALLOCATIONS_PER_COLLECTION = 200_000
"""At Python's default threshold, garbage collection during imports takes a fifth of the start-up time."""


def main() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal that is not UTF-8 cannot show every draft.
    statuses: list[int] = []
    # Registered first, so that it runs after every other handler.
    atexit.register(_exit_without_teardown, statuses)
    try:
        command_line(prog_name="redraft")
    except SystemExit as request:
        statuses += [request.code] if isinstance(request.code, int) else []
        raise


def _exit_without_teardown(statuses: list[int]) -> None:
    """Finalizing the SDKs' thousands of modules is slow, and Temporal's threads may still call into them."""
    for status in statuses:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)
