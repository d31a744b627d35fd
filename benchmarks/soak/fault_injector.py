"""Kills and restarts workers and the server at random intervals."""

import asyncio
import random
import time
from contextlib import ExitStack
from itertools import cycle

from tests.processes import Process, Server

_WORKER_COUNT = 2


class FaultInjector:
    def __init__(self, server: Server, task_queue: str, seed: int, processes: ExitStack) -> None:
        self.worker_kill_count = 0
        self.server_outages: list[tuple[float, float]] = []
        """The start and end of each, in seconds since the epoch."""
        self._server, self._task_queue, self._processes = server, task_queue, processes
        self._rng = random.Random(f"{seed} kills")
        self._workers: list[Process] = []

    async def start_workers(self) -> None:
        while len(self._workers) < _WORKER_COUNT:
            self._workers.append(self._processes.enter_context(Process.worker(self._task_queue)))
        for worker in self._workers:
            await worker.wait_for_log("worker started")

    async def kill_processes_until(self, finished: asyncio.Event) -> None:
        for kill in cycle((self._kill_worker, self._kill_server, self._kill_worker, self._kill_worker)):
            await asyncio.sleep(self._rng.uniform(3, 12))
            if finished.is_set():
                return
            await kill()

    async def _kill_worker(self) -> None:
        self._workers.pop(self._rng.randrange(_WORKER_COUNT)).kill()
        self.worker_kill_count += 1
        await self.start_workers()

    async def _kill_server(self) -> None:
        killed_at = time.time()
        await self._server.kill()
        await asyncio.sleep(self._rng.uniform(0, 8))
        await self._server.ensure()
        self.server_outages.append((killed_at, time.time()))
