"""Enforces `max_concurrency`, `requests_per_minute` and the pause after a 429 for one endpoint, urgent calls first."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from redraft.config import Endpoint


class RateLimiter:
    def __init__(self, endpoint: Endpoint) -> None:
        self._free_slots = endpoint.max_concurrency or float("inf")
        self._interval = 60 / endpoint.requests_per_minute if endpoint.requests_per_minute else 0.0
        self._next_start_time = 0.0
        self._urgent_queue: deque[asyncio.Future[None]] = deque()
        self._normal_queue: deque[asyncio.Future[None]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def acquire(self, *, urgent: bool) -> AsyncIterator[None]:
        waiter = asyncio.get_running_loop().create_future()
        (self._urgent_queue if urgent else self._normal_queue).append(waiter)
        self._release_waiters()
        try:
            await waiter
            yield
        finally:
            # A call can be cancelled after it was granted a slot and before it resumed.
            if not waiter.cancelled():
                self._free_slots += 1
                self._release_waiters()

    def pause(self, seconds: float) -> None:
        self._next_start_time = max(self._next_start_time, time.monotonic() + seconds)

    def _release_waiters(self) -> None:
        while self._free_slots > 0 and (queue := self._urgent_queue or self._normal_queue):
            now = time.monotonic()
            if queue[0].cancelled():
                queue.popleft()
            elif now < self._next_start_time:
                self._schedule_release(self._next_start_time - now)
                return
            else:
                self._free_slots -= 1
                self._next_start_time = now + self._interval
                queue.popleft().set_result(None)

    def _schedule_release(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._release_waiters)
