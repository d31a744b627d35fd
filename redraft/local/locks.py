"""File locks between tasks and processes. The operating system releases a lock when its holder dies."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

lazy from filelock import AsyncFileLock, FileLock, Timeout

from redraft.local.home import get_home_directory


@asynccontextmanager
async def hold_lock(path: Path, wait_message: str = "") -> AsyncIterator[None]:
    """Wait for the lock at `path`, and print `wait_message` if it is contended."""
    if wait_message and ProcessLock(path).is_locked():
        print(wait_message, file=sys.stderr)
    async with AsyncFileLock(path, run_in_executor=False):
        yield


class ProcessLock:
    """A non-blocking lock that marks its holder as alive."""

    def __init__(self, path: Path) -> None:
        self._lock = FileLock(path, thread_local=False)

    def try_acquire(self) -> bool:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._lock.release()

    def is_locked(self) -> bool:
        """Creates no file, so that it works on a full disk."""
        if not Path(self._lock.lock_file).exists():
            return False
        if not self.try_acquire():
            return True
        self.release()
        return False


class TaskQueueLock(ProcessLock):
    """Makes one process the owner of an embedded task queue."""

    def __init__(self, task_queue: str) -> None:
        super().__init__(get_home_directory() / "owners" / f"{task_queue}.lock")
