"""Deleting a finished run or batch: every execution under its ids, and their externally stored payloads."""

import asyncio
import re
import shlex
from contextlib import suppress
from itertools import product

from temporalio.api.common import v1 as common
from temporalio.api.sdk.v1.external_storage_pb2 import ExternalStorageReference
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionDescription

from redraft.errors import InputError, RunNotFoundError
from redraft.records.batch import ID_SUFFIX_PATTERN, PAGE_WORKFLOW
from redraft.records.calls import WORKFLOW
from redraft.retry import PendingError, poll_until_ready
from redraft.temporal.rpc import translate_rpc_errors
from redraft.temporal.search_attributes import get_searchable_prefix
from redraft.temporal.storage import DeletingDriver, DirectoryDriver
lazy from redraft.local.erasure import erase_deleted_runs

_TIMEOUT_SECONDS = 120
_POLL_INTERVAL_SECONDS = 0.1
_REFERENCE = common.Payload(metadata={"messageType": ExternalStorageReference.DESCRIPTOR.full_name.encode()})


async def delete_run(temporal: Client, latest: WorkflowExecutionDescription) -> None:
    await _wait_until_listed(temporal, latest)
    await _delete_all_executions(temporal, latest)


async def delete_batch(temporal: Client, latest: WorkflowExecutionDescription) -> None:
    """The batch itself is deleted last, so that an interrupted deletion can be repeated."""
    await _wait_until_listed(temporal, latest)
    children = await _list_batch_children(temporal, latest.id)
    for child in children:
        if child.close_time is None and child.workflow_type != PAGE_WORKFLOW:
            _raise_if_open(await temporal.get_workflow_handle(child.id).describe())
    await _request_deletion(temporal, children)

    async def delete_remaining_children() -> None:
        remaining = await _list_batch_children(temporal, latest.id)
        # Visibility is eventually consistent, so it may have missed a row that had only just started.
        await _request_deletion(temporal, [child for child in remaining if child.run_id not in requested_ids])
        requested_ids.update(child.run_id for child in remaining)
        if remaining:
            raise PendingError(f"Temporal is still deleting the rows of '{latest.id}'. Delete it again later.")

    requested_ids = {child.run_id for child in children}
    await poll_until_ready(delete_remaining_children, timeout=_TIMEOUT_SECONDS, interval=1)
    await _delete_all_executions(temporal, latest)


async def erase_local_data(temporal: Client) -> None:
    """Erase the text of deleted runs from the home. It does nothing unless `temporal` is the embedded server."""
    if any(isinstance(driver, DirectoryDriver) for driver in _get_storage_drivers(temporal)):
        await asyncio.to_thread(erase_deleted_runs)


def _get_storage_drivers(temporal: Client) -> list[DeletingDriver]:
    storage = temporal.data_converter.external_storage
    return [driver for driver in (storage.drivers if storage else ()) if isinstance(driver, DeletingDriver)]


def _raise_if_open(latest: WorkflowExecution) -> None:
    if latest.close_time is None:
        raise InputError(f"'{latest.id}' has not ended. End it with `redraft cancel {shlex.quote(latest.id)}` first.")


async def _wait_until_listed(temporal: Client, latest: WorkflowExecution) -> None:
    """Visibility is eventually consistent. Once it has the latest execution, it has the earlier ones."""
    _raise_if_open(latest)

    async def raise_if_unlisted() -> None:
        if all(execution.run_id != latest.run_id for execution in await _list_closed_executions(temporal, latest)):
            raise PendingError(f"Temporal's list does not have '{latest.id}' yet. Nothing was deleted; try again.")

    await poll_until_ready(raise_if_unlisted, timeout=_TIMEOUT_SECONDS, interval=_POLL_INTERVAL_SECONDS)


async def _delete_all_executions(temporal: Client, latest: WorkflowExecutionDescription) -> None:
    """The latest is deleted last, so that an interrupted deletion can be repeated."""

    async def raise_if_undeleted() -> None:
        if await _execution_exists(temporal, latest) or await _list_closed_executions(temporal, latest):
            raise PendingError(f"Temporal accepted the deletion of '{latest.id}', but has not finished. Check later.")

    executions = await _list_closed_executions(temporal, latest)
    await _request_deletion(temporal, sorted(executions, key=lambda execution: execution.run_id == latest.run_id))
    await poll_until_ready(raise_if_undeleted, timeout=_TIMEOUT_SECONDS, interval=_POLL_INTERVAL_SECONDS)


async def _list_closed_executions(temporal: Client, latest: WorkflowExecution) -> list[WorkflowExecution]:
    prefix = get_searchable_prefix(latest.id)
    query = f"WorkflowId {'=' if prefix == latest.id else 'STARTS_WITH'} '{prefix}' AND ExecutionStatus != 'Running'"
    listed = [execution async for execution in temporal.list_workflows(query) if execution.id == latest.id]
    return [execution for execution in listed if execution.workflow_type == latest.workflow_type]


async def _list_batch_children(temporal: Client, batch_id: str) -> list[WorkflowExecution]:
    """Every execution of its rows and pages, including rows from earlier versions of its input file."""
    id_pattern = re.compile(re.escape(batch_id) + ID_SUFFIX_PATTERN)
    type_filter = f"WorkflowType IN ('{WORKFLOW}', '{PAGE_WORKFLOW}')"
    query = f"WorkflowId STARTS_WITH '{get_searchable_prefix(f'{batch_id}/')}' AND {type_filter}"
    return [execution async for execution in temporal.list_workflows(query) if id_pattern.fullmatch(execution.id)]


async def _request_deletion(temporal: Client, executions: list[WorkflowExecution]) -> None:
    await _delete_external_payloads(temporal, executions)
    for execution in executions:
        target = common.WorkflowExecution(workflow_id=execution.id, run_id=execution.run_id)
        with suppress(RunNotFoundError), translate_rpc_errors(execution.id):
            await temporal.workflow_service.delete_workflow_execution(
                DeleteWorkflowExecutionRequest(namespace=temporal.namespace, workflow_execution=target)
            )


async def _delete_external_payloads(temporal: Client, executions: list[WorkflowExecution]) -> None:
    drivers = _get_storage_drivers(temporal)
    for execution in executions:
        if not drivers and await _has_external_payloads(temporal, execution):
            raise InputError(
                f"'{execution.id}' has payloads in a storage that this client cannot delete from. Nothing was deleted. "
                "Give the client the workers' [storage], or remove them yourself and use `temporal workflow delete`."
            )
    workflows = {(execution.workflow_type, execution.id) for execution in executions}
    for driver, (workflow_type, workflow_id) in product(drivers, workflows):
        await driver.delete(temporal.namespace, workflow_type, workflow_id)


async def _has_external_payloads(temporal: Client, execution: WorkflowExecution) -> bool:
    history = await temporal.get_workflow_handle(execution.id, run_id=execution.run_id).fetch_history()
    return any(_REFERENCE.SerializeToString() in event.SerializeToString() for event in history.events)


async def _execution_exists(temporal: Client, execution: WorkflowExecution) -> bool:
    with suppress(RunNotFoundError), translate_rpc_errors():
        await temporal.get_workflow_handle(execution.id, run_id=execution.run_id).describe()
        return True
    return False
