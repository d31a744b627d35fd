"""A background process that belongs to one home and outlives the command that started it."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import psutil

from redraft.local.home import get_home_directory, write_atomically
lazy from redraft.retry import wait_until

LOOPBACK = "127.0.0.1"
GATEWAY_PATH = Path(__file__).with_name("gateway.py")
STOP_TIMEOUT_SECONDS = 10


class ProcessRecord(NamedTuple):
    """A daemon's latest start. It is kept after the process exits, so that the next start reuses `ports`."""

    pid: int
    started: float
    ports: dict[str, int]
    ready: bool = False
    stopped: bool = False

    @classmethod
    def from_pid(cls, pid: int, ports: dict[str, int]) -> Self:
        return cls(pid, _get_process_start_time(psutil.Process(pid)), ports)

    def get_process(self) -> psutil.Process | None:
        """The recorded process if it is alive, and never a later one that reuses its pid."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if _get_process_start_time(process) == self.started and _is_alive(process):
                return process
        return None

    def is_gateway_alive(self) -> bool:
        """Whether the recorded process is alive and is a gateway, as opposed to an unprotected server."""
        with suppress(psutil.Error):
            if process := self.get_process():
                return any(argument.endswith(f"/local/{GATEWAY_PATH.name}") for argument in process.cmdline())
        return False


class Daemon:
    """The directory, record and processes of one named daemon in the current home."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.directory = get_home_directory() / name
        self.lock_path = self.directory / "start.lock"
        self.log_path = self.directory / "server.log"
        self._record_path = self.directory / "process.json"

    def read_record(self) -> ProcessRecord | None:
        try:
            return ProcessRecord(**json.loads(self._record_path.read_bytes()))
        except FileNotFoundError, ValueError:  # A power failure can leave the file empty.
            return None

    def write_record(self, record: ProcessRecord) -> None:
        write_atomically(self._record_path, json.dumps(record._asdict()).encode())

    def get_running_record(self) -> ProcessRecord | None:
        """The record, if the daemon is alive and has finished starting."""
        record = self.read_record()
        return record if record and record.ready and record.is_gateway_alive() else None

    def stop(self) -> bool:
        """Terminate the daemon so that no worker restarts it. Returns whether any of its processes was alive."""
        processes = self._find_own_processes()
        if record := self.read_record():
            try:
                self.write_record(record._replace(stopped=True))
            except OSError:  # On a full disk. A daemon without a record is not restarted either.
                self._record_path.unlink(missing_ok=True)
        _terminate_processes(processes)
        return bool(processes)

    def terminate_processes(self) -> None:
        _terminate_processes(self._find_own_processes())

    def _find_own_processes(self) -> list[psutil.Process]:
        record = self.read_record()
        if record is None:
            return []
        if leader := record.get_process():
            with suppress(psutil.NoSuchProcess):  # A process that was just killed can exit at any moment.
                return [leader, *leader.children(recursive=True)]
        return [process for process in psutil.process_iter() if self._is_orphaned_child(process, record)]

    def _is_orphaned_child(self, process: psutil.Process, record: ProcessRecord) -> bool:
        """Whether `process` is a surviving child of a killed daemon, such as Ollama's model runner."""
        try:
            in_session = process.pid != record.pid and os.getsid(process.pid) == record.pid
            return in_session and self.directory.samefile(process.cwd())
        except psutil.Error, OSError:
            return False


def _terminate_processes(processes: list[psutil.Process]) -> None:
    for send_signal in psutil.Process.terminate, psutil.Process.kill:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                send_signal(process)
        # Zombies count as exited: a container may have no init process to reap them.
        wait_until(lambda: not any(map(_is_alive, processes)), timeout=STOP_TIMEOUT_SECONDS)


def _get_process_start_time(process: psutil.Process) -> float:
    # On Linux the creation time changes whenever the clock is set, but its offset from the boot time does not.
    return round(process.create_time() - (psutil.boot_time() if psutil.LINUX else 0), 2)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
