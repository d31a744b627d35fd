"""Calls to Temporal that all clients share, and the translation of their errors."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any, cast

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowFailureError, WorkflowHandle
from temporalio.common import RawValue
from temporalio.exceptions import TemporalError, TerminatedError
from temporalio.service import RPCError, RPCStatusCode

from redraft.errors import InputError, IsABatchError, RunNotFoundError, UnavailableError
from redraft.records import batch
from redraft.records.calls import WORKFLOW
from redraft.temporal.search_attributes import BATCH, OUTCOME, STATE
lazy from redraft.temporal.connection import describe_outage

_OUTAGE_STATUSES = {
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.UNKNOWN,
    RPCStatusCode.INTERNAL,
    RPCStatusCode.RESOURCE_EXHAUSTED,
}
_MAX_ID_BYTES = 200

OUTAGE_PAUSE_SECONDS = 0.5
MIGRATION_REASON = "Redraft restarts this workflow in a newer stored format."


def is_outage(error: RPCError) -> bool:
    return error.status in _OUTAGE_STATUSES


def validate_run_id(run_id: str) -> str:
    if not run_id.strip() or not run_id.isprintable() or len(run_id.encode()) > _MAX_ID_BYTES:
        raise InputError(f"A run's id is 1 to {_MAX_ID_BYTES} bytes of printable text, such as letter-42.")
    return run_id


@contextmanager
def translate_rpc_errors(run_id: str = "") -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED):
            raise UnavailableError(f"Temporal denied the request: {error.message}. Check TEMPORAL_API_KEY.") from None
        if error.status != RPCStatusCode.NOT_FOUND:
            message = f"Temporal did not serve the request: {error.message}. Check that it is up."
            raise UnavailableError(describe_outage(message)) from None
        if any("NamespaceNotFound" in detail.type_url for detail in error.grpc_status.details):
            raise InputError(f"{error.message} Check TEMPORAL_NAMESPACE.") from None
        raise RunNotFoundError(f"There is no run '{run_id}'. `redraft list` shows the ids.") from None
    except TemporalError as error:
        # The SDK does not export this class. It also raises it with no driver involved, if storage is not configured.
        if type(error).__name__ != "ExternalStorageError":
            raise
        cause = _get_root_cause(error)
        message = f"Cannot store or fetch a large payload. {cause} Clients need the workers' [storage]."
        raise UnavailableError(describe_outage(message)) from None


def _get_root_cause(error: BaseException) -> BaseException:
    return _get_root_cause(error.__cause__) if error.__cause__ else error


async def describe_run(temporal: Client, run_id: str, execution: str | None = None) -> WorkflowExecutionDescription:
    with translate_rpc_errors(run_id):
        description = await temporal.get_workflow_handle(validate_run_id(run_id), run_id=execution).describe()
    if description.workflow_type == batch.WORKFLOW:
        raise IsABatchError(f"'{run_id}' is a batch. Its output gives the id of each row's run, under run_id.")
    if description.workflow_type != WORKFLOW:
        raise InputError(f"'{run_id}' is a {description.workflow_type} workflow, not a run. Use another id.")
    return description


async def _sleep_if_outage_else_raise(error: RPCError) -> None:
    """Raises `error` unless it is an outage."""
    if not is_outage(error):
        raise error
    await asyncio.sleep(OUTAGE_PAUSE_SECONDS)


async def follow_history(handle: WorkflowHandle[Any, Any]) -> AsyncIterator[HistoryEvent]:
    """Yields each event of one execution once, waiting for new ones, through any outage, until it closes."""
    last_event_id = 0
    while True:
        try:
            async for event in handle.fetch_history_events(wait_new_event=True):
                if event.event_id > last_event_id:
                    last_event_id = event.event_id
                    yield event
            return
        except RPCError as error:
            await _sleep_if_outage_else_raise(error)


async def wait_for_migrated_execution(temporal: Client, workflow_id: str, execution: str) -> str:
    """The execution that replaces one that was terminated for a migration."""
    while (latest := (await temporal.get_workflow_handle(workflow_id).describe()).run_id) == execution:
        await asyncio.sleep(OUTAGE_PAUSE_SECONDS)
    return latest


async def wait_for_result(temporal: Client, workflow_id: str) -> RawValue | None:
    """Waits, through any outage or migration, for a workflow to end. None unless it completed."""
    while True:
        try:
            return cast(RawValue, await temporal.get_workflow_handle(workflow_id, result_type=RawValue).result())
        except WorkflowFailureError as error:
            if not (isinstance(error.cause, TerminatedError) and error.cause.message == MIGRATION_REASON):
                return None
            await asyncio.sleep(OUTAGE_PAUSE_SECONDS)
        except RPCError as error:
            await _sleep_if_outage_else_raise(error)


class SearchAttributes:
    """Setting an attribute that is not registered would block a run, so each client and worker checks once."""

    def __init__(self, registered: bool | None = None) -> None:
        self._registered = registered

    async def are_registered(self, client: Client) -> bool:
        if self._registered is None:
            # A query, because Temporal Cloud does not let a worker list the attributes.
            try:
                await client.count_workflows(" AND ".join(f"{key.name} = '-'" for key in (STATE, OUTCOME, BATCH)))
            except RPCError as error:
                self._registered = None if is_outage(error) else False
            else:
                self._registered = True
        return bool(self._registered)
