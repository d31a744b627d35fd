"""Starting a daemon behind its gateway exactly once, however many commands need it at the same time."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

lazy from anyio import run_process

from redraft.errors import UnavailableError
from redraft.local.daemon import GATEWAY_PATH, LOOPBACK, Daemon, ProcessRecord
from redraft.local.home import describe_full_disk
from redraft.local.locks import hold_lock
from redraft.retry import PendingError, poll_until_ready, wait_until

START_TIMEOUT_SECONDS = 120
PORT_RELEASE_TIMEOUT_SECONDS = 1
INHERITED_VARIABLES = ("PATH", "TMPDIR", "TZ", "LANG", "LD_LIBRARY_PATH")
GATEWAY_COMMAND = (sys.executable, "-I", "-S", str(GATEWAY_PATH))
ISOLATION_WARNING = (
    "This machine cannot isolate Redraft's local servers, which takes Linux with unprivileged user namespaces. "
    "Other users of the machine, and a web page that finds a server's internal port, can read runs and start them. "
    "Enable user namespaces, or set TEMPORAL_ADDRESS to a cluster with authentication."
)


class Launcher(ABC):
    """Starts one kind of daemon. The port named "grpc" is relayed as it is, and any other as HTTP."""

    def __init__(self, daemon: Daemon, program: Path, preferred_ports: Mapping[str, int]) -> None:
        self.daemon = daemon
        self.program = program
        self.preferred_ports = preferred_ports

    @abstractmethod
    def build_arguments(self, ports: Mapping[str, int]) -> list[str]: ...

    @abstractmethod
    def build_settings(self, ports: Mapping[str, int]) -> dict[str, str]:
        """The environment variables that configure the program."""

    @abstractmethod
    async def prepare(self, ports: Mapping[str, int]) -> None:
        """Make the daemon ready for use. It must be idempotent, and raise `CalledProcessError` to be retried."""

    async def ensure(self) -> ProcessRecord:
        try:
            self.daemon.directory.mkdir(mode=0o700, exist_ok=True)
            async with hold_lock(self.daemon.lock_path):
                return self.daemon.get_running_record() or await self._start_and_prepare_daemon()
        except OSError as error:
            raise self.build_error(f"could not start ({error})") from error

    async def run(self, ports: Mapping[str, int], *arguments: str) -> str:
        """Run the daemon's program as a client of it. A failure raises `CalledProcessError` with the output."""
        command, environment = [str(self.program), *arguments], self._build_process_environment(ports)
        process = await run_process(
            command, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, check=False
        )
        output = process.stdout.decode(errors="replace")
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, arguments, output)
        return output

    def build_error(self, problem: str) -> UnavailableError:
        remedy = describe_full_disk() or f"See {self.daemon.log_path}, then run `redraft down` and try again."
        return UnavailableError(f"The local {self.daemon.name} server {problem}. {remedy}")

    async def _start_and_prepare_daemon(self) -> ProcessRecord:
        previous = self.daemon.read_record()
        # An interrupted start is resumed. Anything else is replaced, including a server that has no gateway.
        if previous and previous.is_gateway_alive() and not previous.stopped:
            record = previous
        else:
            record = await asyncio.to_thread(self._kill_and_respawn_daemon, previous)

        async def try_prepare_daemon() -> None:
            try:
                await self.prepare(record.ports)
            except subprocess.CalledProcessError as error:
                if not record.get_process():
                    raise self.build_error("exited while starting") from error
                failure = self.build_error(f"could not be set up ({error.output.strip()})")
                raise failure if describe_full_disk() else PendingError(failure) from error

        await poll_until_ready(try_prepare_daemon, timeout=START_TIMEOUT_SECONDS, interval=0.1)
        self.daemon.write_record(ready := record._replace(ready=True))
        return ready

    def _kill_and_respawn_daemon(self, previous: ProcessRecord | None) -> ProcessRecord:
        """Reuses the previous ports where possible, so that live workers reconnect."""
        self.daemon.terminate_processes()
        for partial in self.daemon.directory.glob("*.partial"):  # Left by a writer that was killed.
            partial.unlink(missing_ok=True)
        if not (isolate := can_isolate_network()):
            print(f"Warning: {ISOLATION_WARNING}", file=sys.stderr)
        preferred = previous.ports if previous else self.preferred_ports
        if previous:
            wait_until(lambda: all(map(_is_port_free, preferred.values())), timeout=PORT_RELEASE_TIMEOUT_SECONDS)
        with ExitStack() as stack:
            listeners = {name: stack.enter_context(_open_listener(port)) for name, port in preferred.items()}
            return self._spawn_gateway(listeners, isolate=isolate)

    def _spawn_gateway(self, listeners: dict[str, socket.socket], *, isolate: bool) -> ProcessRecord:
        ports = {name: listener.getsockname()[1] for name, listener in listeners.items()}
        internal_ports = ports if isolate else choose_ports(dict.fromkeys(ports, 0))
        routes = [
            (listeners[name].fileno(), "grpc" if name == "grpc" else "http", internal_ports[name]) for name in ports
        ]
        config = json.dumps({"listeners": routes, "isolate": isolate})
        with suppress(FileNotFoundError):
            self.daemon.log_path.replace(self.daemon.log_path.with_suffix(".previous.log"))
        # Append mode, so that the log can be truncated while the daemon runs.
        with self.daemon.log_path.open("ab") as log:
            process = subprocess.Popen(
                [*GATEWAY_COMMAND, config, self.program, *self.build_arguments(internal_ports)],
                cwd=self.daemon.directory,
                env=self._build_process_environment(internal_ports),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                pass_fds=[listener.fileno() for listener in listeners.values()],
            )
        try:
            self.daemon.write_record(record := ProcessRecord.from_pid(process.pid, ports))
        except OSError:
            process.kill()  # Without a record, `redraft down` could not find it.
            raise
        finally:
            threading.Thread(target=process.wait, name=f"reap {self.daemon.name}", daemon=True).start()
        return record

    def _build_process_environment(self, ports: Mapping[str, int]) -> dict[str, str]:
        """No keys, and a separate HOME, so that the user's settings for the same program do not apply."""
        inherited = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        return {**inherited, "HOME": str(self.daemon.directory), **self.build_settings(ports)}


def can_isolate_network() -> bool:
    """Tested in a child process, because entering a namespace cannot be undone."""
    return subprocess.run(GATEWAY_COMMAND, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def choose_ports(preferred: Mapping[str, int]) -> dict[str, int]:
    """Distinct free ports, by name. Each is the preferred one if that is free and not 0."""
    with ExitStack() as stack:
        return {name: stack.enter_context(_open_listener(port)).getsockname()[1] for name, port in preferred.items()}


def _open_listener(preferred_port: int) -> socket.socket:
    if _is_port_free(preferred_port):
        with suppress(OSError):
            return socket.create_server((LOOPBACK, preferred_port))
    return socket.create_server((LOOPBACK, 0))


def _is_port_free(port: int) -> bool:
    try:
        # BSD systems would let a loopback listener shadow another program's wildcard one, so try both.
        for host in LOOPBACK, "":
            with socket.socket() as probe:
                # A dead server's connections in TIME_WAIT must not count as a use of its port.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((host, port))
    except OSError:
        return False
    return True
