"""Serving one embedded workflow until it ends: acquire its lock, release a dead owner's tasks, run a worker."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflowservice.v1 import ResetStickyTaskQueueRequest
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from redraft.errors import UnavailableError
from redraft.history.migration import migrate_workflow
from redraft.local.locks import TaskQueueLock
from redraft.local.server import restart_killed_server
from redraft.logs import log
from redraft.plugin import SharedResourcesPlugin
from redraft.resources import WorkerResources
from redraft.temporal.connection import describe_outage, duplicate_connection
from redraft.temporal.rpc import wait_for_result
from redraft.worker import create_worker

_LOCK_POLL_SECONDS = 0.25
_SERVER_POLL_SECONDS = 1


async def serve_as_owner(temporal: Client, workflow_id: str, task_queue: str, resources: WorkerResources) -> None:
    result = asyncio.create_task(wait_for_result(temporal, workflow_id))
    lock = TaskQueueLock(task_queue)
    try:
        while not lock.try_acquire():
            if await _wait_for_task(result, _LOCK_POLL_SECONDS):
                return
        serving = asyncio.create_task(_run_worker_until_done(temporal, workflow_id, task_queue, resources, result))
        try:
            while not await _wait_for_task(serving, _SERVER_POLL_SECONDS):
                with suppress(UnavailableError, OSError):
                    await restart_killed_server()
        finally:
            # A worker that is cancelled while it shuts down hangs, so it is stopped by cancelling `result`.
            result.cancel()
            await serving
    except OSError as error:
        log.error("the embedded worker cannot start", run_id=workflow_id, error=describe_outage(str(error)))
    except Exception:
        log.exception("the embedded worker failed", run_id=workflow_id)
    finally:
        result.cancel()
        lock.release()


async def _run_worker_until_done(
    temporal: Client, workflow_id: str, task_queue: str, resources: WorkerResources, result: asyncio.Task[Any]
) -> None:
    """Runs until `result` is done. A worker survives an outage only once it has started, so its start is retried."""
    is_retry = False
    while not result.done():
        try:
            # A worker that fails to start stays registered on its connection, which then refuses another.
            temporal = await duplicate_connection(temporal) if is_retry else temporal
            await migrate_workflow(temporal, workflow_id)
            with suppress(RPCError):
                await _release_dead_worker_tasks(temporal, workflow_id)
            async with create_worker(temporal, SharedResourcesPlugin(resources), task_queue):
                await asyncio.wait([result])
        except (UnavailableError, RuntimeError) as error:  # The SDK raises RuntimeError if the server is unreachable.
            if not await _wait_for_task(result, _SERVER_POLL_SECONDS) and not is_retry:
                log.error("restarting the embedded worker", run_id=workflow_id, error=describe_outage(str(error)))
            is_retry = True


async def _release_dead_worker_tasks(temporal: Client, workflow_id: str) -> None:
    """Holding the lock proves that any earlier owner is gone, so its tasks need not time out first."""
    description = (await temporal.get_workflow_handle(workflow_id).describe()).raw_description
    if description.workflow_execution_info.history_length <= 2:
        return
    execution = WorkflowExecution(workflow_id=workflow_id)
    request = ResetStickyTaskQueueRequest(namespace=temporal.namespace, execution=execution)
    await temporal.workflow_service.reset_sticky_task_queue(request)
    for activity in description.pending_activities:
        if activity.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED:
            handle = temporal.get_async_activity_handle(
                workflow_id=workflow_id, run_id=None, activity_id=activity.activity_id
            )
            await handle.fail(ApplicationError("Its worker stopped.", next_retry_delay=timedelta(milliseconds=1)))
    children = (_release_dead_worker_tasks(temporal, child.workflow_id) for child in description.pending_children)
    await asyncio.gather(*children, return_exceptions=True)


async def _wait_for_task(task: asyncio.Task[Any], seconds: float) -> bool:
    await asyncio.wait([task], timeout=seconds)
    return task.done()
