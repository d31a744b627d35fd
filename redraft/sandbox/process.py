"""Watches a sandbox while it runs: bounds its output, time and memory, and kills all of its processes."""

import asyncio
import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import psutil

from redraft.sandbox.job import Launch
from redraft.sandbox.limits import MAX_COLLECTED_BYTES, MAX_EVENT_BYTES, MB, Limits

ExceededLimit = Literal["time", "memory", "processes"]
_POLL_SECONDS = 0.2
_KILL_TIMEOUT_SECONDS = 5
_SANDBOX_PROCESSES = 3


@dataclass(frozen=True)
class ProcessResult:
    code: int
    stdout: bytes
    stderr: bytes
    exceeded_limit: ExceededLimit | None


class _Capture:
    """The head and tail of a stream."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - self._limit) > 0:
            del self._kept[self._limit // 2 : self._limit // 2 + excess]
            self._dropped += excess

    def __bytes__(self) -> bytes:
        gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        return bytes(self._kept[: self._limit // 2] + gap + self._kept[self._limit // 2 :])


class _Watcher(asyncio.SubprocessProtocol):
    def __init__(self, limits: Limits) -> None:
        self.streams = {1: _Capture(limits.output_bytes), 2: _Capture(MAX_EVENT_BYTES + 2 * MAX_COLLECTED_BYTES)}
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.streams[fd].add(data)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def supervise_process(launch: Launch, limits: Limits) -> ProcessResult:
    # A session of its own leaves the command no terminal to type into, and gives us one process group to kill.
    transport, watcher = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Watcher(limits), *launch.argv, env=launch.env, stdin=asyncio.subprocess.DEVNULL, start_new_session=True
    )
    try:
        exceeded_limit = await _wait_for_exit_or_limit(transport.get_pid(), watcher, limits)
    finally:
        await asyncio.shield(_terminate_sandbox(transport, watcher))
    code = transport.get_returncode()
    code = -signal.SIGKILL if code is None else code
    return ProcessResult(
        code if code >= 0 else 128 - code, bytes(watcher.streams[1]), bytes(watcher.streams[2]), exceeded_limit
    )


async def _wait_for_exit_or_limit(pid: int, watcher: _Watcher, limits: Limits) -> ExceededLimit | None:
    deadline = time.monotonic() + limits.seconds
    while not await _wait_for_event(watcher.exited, min(_POLL_SECONDS, deadline - time.monotonic())):
        if time.monotonic() >= deadline:
            return "time"
        if exceeded_limit := await asyncio.to_thread(_find_exceeded_limit, pid, limits):
            return exceeded_limit
    return None


async def _wait_for_event(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def _find_exceeded_limit(pid: int, limits: Limits) -> ExceededLimit | None:
    """The kernel limits the memory of each process, not their sum, and does not always limit their number."""
    processes = _list_descendants(pid)
    if len(processes) > limits.processes + _SANDBOX_PROCESSES:
        return "processes"
    # Resident size is quick to read, but counts a shared page once for each process.
    is_exceeded = all(
        sum(_measure_memory(process, exact) for process in processes) > limits.memory_mb * MB for exact in (False, True)
    )
    return "memory" if is_exceeded else None


def _measure_memory(process: psutil.Process, exact: bool) -> int:
    with suppress(psutil.Error):
        with suppress(psutil.AccessDenied, AttributeError):
            if exact:
                return int(process.memory_full_info().pss)
        return int(process.memory_info().rss)
    return 0


def _list_descendants(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


async def _terminate_sandbox(transport: asyncio.SubprocessTransport, watcher: _Watcher) -> None:
    processes = [] if watcher.exited.is_set() else await asyncio.to_thread(_list_descendants, transport.get_pid())
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(transport.get_pid(), signal.SIGKILL)
    if processes:
        await asyncio.to_thread(_kill_processes, processes)
    await _wait_for_event(watcher.drained, _KILL_TIMEOUT_SECONDS)
    transport.close()


def _kill_processes(processes: list[psutil.Process]) -> None:
    deadline = time.monotonic() + _KILL_TIMEOUT_SECONDS
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    for process in processes:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.002)
