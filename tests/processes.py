"""Servers and workers that can be killed, for the durability tests and benchmarks."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self
from unittest.mock import patch

import psutil
from temporalio.client import Client, WorkflowHistory

from redraft.history.decoder import EventDecoder
from redraft.local import temporal
from redraft.local.daemon import Daemon, _is_alive
from redraft.local.programs import install_program
from redraft.local.server import stop_all_servers
from tests.loops import wait_until

_SERVE = "import asyncio, sys, redraft; asyncio.run(redraft.serve(task_queue=sys.argv[1]))"


@contextmanager
def private_home() -> Iterator[Path]:
    """An empty REDRAFT_HOME, and none of the user's keys, clusters or settings. Its servers stop at the end."""
    prefixes = ("OPENAI_", "ANTHROPIC_", "TEMPORAL_", "REDRAFT_")
    inherited = {
        name: os.environ[name] for name in os.environ if name == "REDRAFT_CACHE" or not name.startswith(prefixes)
    }
    with tempfile.TemporaryDirectory() as directory:
        (config := Path(directory, "redraft.toml")).touch()
        overrides = {
            "REDRAFT_HOME": directory,
            "REDRAFT_CONFIG": str(config),
            "TEMPORAL_CONFIG_FILE": f"{directory}/none.toml",
        }
        with patch.dict(os.environ, inherited | overrides, clear=True):
            try:
                yield Path(directory)
            finally:
                stop_all_servers()


class Server(temporal.Temporal):
    """The current home's embedded server. It avoids the default ports, which could be taken while it is down."""

    continue_after: int | None

    @classmethod
    async def start(cls, *, continue_after: int | None = None) -> Self:
        """With `continue_after`, runs continue as new after that many events."""
        program = await install_program("temporalio-cli", temporal.VERSION, program="temporal")
        server = cls(Daemon("temporal"), program, {"grpc": 0, "ui": 0})
        server.continue_after = continue_after
        await server.ensure()
        return server

    def build_arguments(self, ports: Mapping[str, int]) -> list[str]:
        setting = f"--dynamic-config-value=limit.historyCount.suggestContinueAsNew={self.continue_after}"
        return super().build_arguments(ports) + ([setting] if self.continue_after else [])

    async def kill(self) -> None:
        """Send SIGKILL to Temporal and its gateway, and wait until both have exited."""
        processes = self.get_processes()
        for process in processes:
            with suppress(psutil.NoSuchProcess):  # Either process exits when the other does.
                process.kill()
        await wait_until(lambda: not any(map(_is_alive, processes)))

    def get_processes(self) -> list[psutil.Process]:
        """The gateway and Temporal."""
        record = self.daemon.get_running_record()
        assert record, "The server is not running."
        gateway = psutil.Process(record.pid)
        return [gateway, *gateway.children()]


class Process:
    """A Python child process, which is killed at the end of its `with` block."""

    def __init__(self, *arguments: str, python: str = sys.executable, env: Mapping[str, str] | None = None) -> None:
        self._directory = tempfile.TemporaryDirectory()
        self._out, self._err = Path(self._directory.name, "out"), Path(self._directory.name, "err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self._child = subprocess.Popen(
                [python, *arguments], stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=env
            )

    @classmethod
    def command(cls, *arguments: str) -> Self:
        return cls("-m", "redraft", *arguments)

    @classmethod
    def worker(cls, task_queue: str) -> Self:
        return cls("-c", _SERVE, task_queue)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._directory.cleanup()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def output(self) -> str:
        return self._out.read_text()

    @property
    def log(self) -> str:
        return self._err.read_text()

    async def wait_for_log(self, text: str) -> None:
        await wait_until(lambda: text in self.log or self._child.poll() is not None)
        assert text in self.log, self.log

    async def wait_for_exit(self) -> int:
        await wait_until(lambda: self._child.poll() is not None)
        return self._child.returncode

    def send_signal(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()


async def fetch_histories(client: Client, run_id: str) -> AsyncIterator[WorkflowHistory]:
    """The history of each of a run's executions, latest first."""
    decoder, execution = EventDecoder(client.data_converter, client.namespace, run_id), None
    while True:
        history = await client.get_workflow_handle(run_id, run_id=execution).fetch_history()
        yield history
        _, continuation = await decoder.decode_workflow_input(history.events[0])
        if (execution := continuation.state.previous_execution) is None:
            return
