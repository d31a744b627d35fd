"""The host that serves a client's runs. On a cluster that is a shared worker, which the client does not manage."""

import asyncio
import os
import subprocess
import sys
import threading

from temporalio.client import Client, WorkflowExecutionDescription

from redraft.client.stalls import has_overdue_task
from redraft.errors import UnavailableError
from redraft.local.home import get_home_directory
from redraft.records.calls import TASK_QUEUE
from redraft.records.resources import RequiredResources
from redraft.temporal.memo import may_need_migration
from redraft.temporal.rpc import SearchAttributes
lazy from redraft.history.migration import migrate_workflow


class Host:
    def __init__(self, task_queue: str = TASK_QUEUE) -> None:
        self.search_attributes = SearchAttributes()
        self._task_queue = task_queue

    def get_task_queue(self, run_id: str) -> str:
        return self._task_queue

    async def prepare(self, required: RequiredResources, *, detach: bool = False) -> None:
        """Before a run starts: raises InputError if this host can tell that it cannot be served."""

    async def serve(self, run_id: str, task_queue: str, required: RequiredResources, *, detach: bool = False) -> None:
        """Ensures that a workflow that has started has a worker."""

    async def migrate(self, temporal: Client, description: WorkflowExecutionDescription) -> bool:
        """Restarts a workflow of an earlier stored format in the current one. Returns False if it has that already."""
        if is_needed := may_need_migration(description):
            await migrate_workflow(temporal, description.id)
        return is_needed

    def describe_missing_worker(self, description: WorkflowExecutionDescription) -> str | None:
        if not has_overdue_task(description):
            return None
        return f"No worker is taking tasks from the queue '{description.task_queue}'. Start one with `redraft worker`."

    def is_served(self, task_queue: str) -> bool:
        """Whether a process owns `task_queue`. A shared queue counts as served."""
        return True

    async def run_detached(self, *arguments: str) -> None:
        """Returns once the background process has started its work, so that one that cannot start is not silent."""
        with (log_path := get_home_directory() / "detached.log").open("ab") as log:
            process = subprocess.Popen(
                # -P keeps the user's own modules, such as a `workflows.py`, from shadowing any of ours.
                [sys.executable, "-P", "-m", "redraft.client.detached", *arguments],
                env=os.environ | self._get_detached_environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        threading.Thread(target=process.wait, name="reap a detached process", daemon=True).start()
        assert process.stdout
        with process.stdout:
            if not await asyncio.to_thread(process.stdout.readline):
                raise UnavailableError(f"The background process exited. See {log_path}, or do not detach.")

    async def aclose(self) -> None: ...

    def _get_detached_environment(self) -> dict[str, str]:
        return {}
