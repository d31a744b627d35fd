"""The host of embedded runs: each has a task queue of its own, served by the one process that holds its lock."""

import asyncio
import shlex
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from temporalio.client import Client, WorkflowExecutionDescription

from redraft import limits
from redraft.client.hosts import Host
from redraft.errors import InputError, UnavailableError
from redraft.local.home import describe_full_disk
from redraft.local.locks import TaskQueueLock
from redraft.records.resources import RequiredResources
from redraft.temporal.rpc import SearchAttributes
from redraft.text import compute_digest
lazy from redraft.client.owner import serve_as_owner
lazy from redraft.config import ConfigSource, resolve_config
lazy from redraft.functions import Functions
lazy from redraft.local.ollama.models import serve_model
lazy from redraft.resources import WorkerResources

_QUEUE_PREFIX = "redraft-run-"


class EmbeddedHost(Host):
    """Imports the worker's code only on first use, so that commands that only read runs start quickly."""

    def __init__(self, temporal: Client, config: ConfigSource, functions: Functions) -> None:
        super().__init__()
        self.search_attributes = SearchAttributes(registered=True)
        self._temporal, self._config, self._functions = temporal, config, functions
        self._owners: dict[asyncio.Task[None], str] = {}

    @cached_property
    def _resources(self) -> WorkerResources:
        resources = WorkerResources.from_config(resolve_config(self._config), self._functions)
        return replace(resources, search_attributes=self.search_attributes)

    def get_task_queue(self, run_id: str) -> str:
        return _QUEUE_PREFIX + compute_digest(run_id)

    async def prepare(self, required: RequiredResources, *, detach: bool = False) -> None:
        if detach and (self._functions or not isinstance(self._config, str | Path | None)):
            raise InputError("A detached worker is a new process. Put its functions and settings in a redraft.toml.")
        if problem := describe_full_disk():
            raise UnavailableError(problem)
        await asyncio.to_thread(replace(self._resources, launched=required).check, required, limits.EXTERNAL)
        for model in dict.fromkeys(requirement.model or "" for requirement in required.models):
            if model.startswith("local:"):
                await serve_model(model.removeprefix("local:"))

    async def serve(self, run_id: str, task_queue: str, required: RequiredResources, *, detach: bool = False) -> None:
        if not task_queue.startswith(_QUEUE_PREFIX):
            return
        if detach:
            await self.run_detached("--run", run_id)
            return
        resources = replace(self._resources, launched=required)
        owner = asyncio.create_task(serve_as_owner(self._temporal, run_id, task_queue, resources))
        self._owners[owner] = task_queue
        owner.add_done_callback(self._owners.pop)

    async def migrate(self, temporal: Client, description: WorkflowExecutionDescription) -> bool:
        """Leaves a workflow to the process that serves it, which may be of the earlier release."""
        return not self.is_served(description.task_queue) and await super().migrate(temporal, description)

    def describe_missing_worker(self, description: WorkflowExecutionDescription) -> str | None:
        queue = description.task_queue
        if not queue.startswith(_QUEUE_PREFIX):
            return super().describe_missing_worker(description)
        if self.is_served(queue):
            return None
        return f"No process serves this run. Resume it with `redraft attach {shlex.quote(description.id)}`."

    def is_served(self, task_queue: str) -> bool:
        is_shared = not task_queue.startswith(_QUEUE_PREFIX)
        return is_shared or task_queue in self._owners.values() or TaskQueueLock(task_queue).is_locked()

    async def aclose(self) -> None:
        for owner in self._owners:
            owner.cancel()
        await asyncio.gather(*self._owners, return_exceptions=True)
        if "_resources" in vars(self):
            await self._resources.aclose()

    def _get_detached_environment(self) -> dict[str, str]:
        return {"REDRAFT_CONFIG": str(self._config)} if self._config else {}
