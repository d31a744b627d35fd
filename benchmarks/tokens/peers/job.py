"""A peer's side of the protocol: one JSON object a line, over standard input and output.

The scripts in this directory run in each peer's own environment, so they import nothing from the project.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

TIMEOUT_SECONDS = 7200

# Peers print to standard output, so the protocol keeps the original descriptor and theirs goes to standard error.
_channel = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


@dataclass(frozen=True)
class Job:
    variant: str
    prompt: str
    requirements: list[str]
    base_url: str
    max_drafts: int

    def check(self, draft: str) -> list[str]:
        """One message for each requirement that the draft breaks."""
        _send_message(check=draft)
        return list(json.loads(sys.stdin.readline()))


def serve(solve_task: Callable[[Job], str | None]) -> None:
    """Each job gets a fork: peers take seconds to import, and no state may pass from one task to the next."""
    while line := sys.stdin.readline():
        if (child := os.fork()) == 0:
            with tempfile.TemporaryDirectory() as home:
                os.chdir(home)
                _run_job(solve_task, Job(**json.loads(line)))
            os._exit(0)
        if os.waitpid(child, 0)[1]:
            sys.exit("A job's process died.")


def _run_job(solve_task: Callable[[Job], str | None], job: Job) -> None:
    try:
        _send_message(text=solve_task(job))
    except Exception as error:
        _send_message(text=None, error=f"{type(error).__name__}: {error}")


def _send_message(**message: object) -> None:
    print(json.dumps(message), file=_channel, flush=True)
