"""Ways to run the command line: in this process, as a subprocess, and on a terminal."""

import asyncio
import json
import logging
import os
import pty
import re
import select
import subprocess
import sys
import time
import uuid

import psutil
import pytest
from typer.testing import CliRunner

from redraft.cli.app import app
from tests.loops import wait_until

COMMAND = [sys.executable, "-m", "redraft"]


def wait_until_sync(condition):
    """`wait_until` for synchronous tests. `condition` runs in a thread, because a command starts its own event loop."""
    return asyncio.run(wait_until(lambda: asyncio.to_thread(condition), 90))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def restore_log_level():
    """A command sets it for its whole process, which here is that of other tests too."""
    logger = logging.getLogger("redraft")
    before = logger.level
    yield
    logger.setLevel(before)


@pytest.fixture
def offline():
    """`offline("check", "loop.yaml", status=2)` runs a command in this process, and checks its exit status."""

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert "Traceback" not in result.stderr
        return result

    return invoke


@pytest.fixture
def cli(offline, server, model):
    """The same, with the server up and a scripted model."""
    return offline


@pytest.fixture
def cli_json(cli):
    return lambda *arguments, status=0: json.loads(cli(*arguments, "--json", status=status).stdout)


@pytest.fixture
def spawn(server, model):
    """Starts a command as a process, which does not outlive the test."""
    started = []

    def start(*arguments, command=COMMAND, **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        started.append(psutil.Popen([*command, *arguments], text=True, **streams))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            process.kill()
        process.communicate()


class Terminal:
    """A command whose standard input and error are a terminal of 80 columns. Its output is a pipe."""

    _SET_CONTROLLING_TTY = (
        "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY); os.execv(sys.argv[1], sys.argv[1:])"
    )

    def __init__(self, spawn, arguments):
        self._master, device = pty.openpty()
        self.process = spawn(
            *arguments,
            command=[sys.executable, "-c", self._SET_CONTROLLING_TTY, *COMMAND],
            stdin=device,
            stderr=device,
            start_new_session=True,
            env=os.environ | {"TERM": "xterm", "COLUMNS": "80"},
        )
        self._device, self._output, self._offset = device, b"", 0

    @property
    def raw(self):
        return self._output.decode(errors="replace")

    @property
    def text(self):
        return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", self.raw)

    def wait_for_text(self, expected):
        """Wait until `expected` appears after the previous match."""
        deadline = time.monotonic() + 90
        while (found := self.text.find(expected, self._offset)) < 0:
            assert time.monotonic() < deadline, f"{expected!r} never appeared:\n{self.text[-2000:]}"
            if select.select([self._master], [], [], 0.1)[0]:
                self._output += os.read(self._master, 65536)
        self._offset = found + len(expected)

    def send_answer(self, question, line):
        self.wait_for_text(question)
        os.write(self._master, f"{line}\n".encode())

    def close(self):
        os.close(self._master)
        os.close(self._device)


@pytest.fixture
def terminal(spawn):
    opened = []

    def start(*arguments):
        opened.append(Terminal(spawn, arguments))
        return opened[-1]

    yield start
    for session in opened:
        session.close()


@pytest.fixture
def run_id():
    return f"cli-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def wait_for_review(cli_json, run_id):
    """Polls `redraft show` until the run `run_id` is in review at `round`."""

    def is_in_review(round):
        status = cli_json("show", run_id)
        return (status["state"], status["round"]) == ("review", round)

    return lambda round: wait_until_sync(lambda: is_in_review(round))
