"""Reads what earlier starts of a batch stored, and takes over from one that did not end by itself."""

import asyncio
from contextlib import suppress
from itertools import batched

from pydantic import BaseModel
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from redraft.errors import RunNotFoundError
from redraft.history.batch_rows import read_row_run
from redraft.history.decoder import EventDecoder, upgrade_loop
from redraft.history.migration import migrate_run, terminate_for_migration
from redraft.records.base import replace
from redraft.records.batch import STATUS_MEMO, WORKFLOW, BatchRequest, BatchState, BatchStatus, RowPage
from redraft.records.state import BatchLink
from redraft.records.usage import Usage
from redraft.spec import Loop
from redraft.spec.registry import STORED
from redraft.temporal.memo import FORMAT_MEMO, is_outdated
from redraft.temporal.payloads import pack_model, unpack_model
from redraft.temporal.rpc import MIGRATION_REASON, translate_rpc_errors
from redraft.validation import validate

READ_CONCURRENCY = 16


async def read_request(temporal: Client, execution: WorkflowExecution) -> BatchRequest:
    """The execution's argument, with the status in its memo."""
    request = await _read_argument(temporal, execution.id, execution.run_id, BatchRequest)
    status = unpack_model(
        await execution.memo_value(STATUS_MEMO, pack_model(BatchStatus()), type_hint=RawValue), BatchStatus
    )
    loop = upgrade_loop(request.loop) if is_outdated(execution.raw_info.memo.fields) else request.loop
    return replace(request, loop=loop, state=BatchState(status=status))


async def read_page(temporal: Client, request: BatchRequest, page: int) -> RowPage:
    return await _read_argument(temporal, request.get_page_id(page), None, RowPage)


def parse_stored_loop(request: BatchRequest) -> Loop:
    return validate(Loop, request.loop, context=STORED)


async def start_workflow(
    temporal: Client, request: BatchRequest, task_queue: str, *, is_migration: bool = False
) -> bool:
    """Returns False if the batch has already been started."""
    # If a concurrent migration has run the batch to completion meanwhile, this policy keeps it from running twice.
    policy = WorkflowIDReusePolicy["ALLOW_DUPLICATE_FAILED_ONLY" if is_migration else "ALLOW_DUPLICATE"]
    status = request.state.status
    memo = {STATUS_MEMO: pack_model(status), **FORMAT_MEMO}
    with suppress(WorkflowAlreadyStartedError):
        await temporal.start_workflow(
            WORKFLOW, pack_model(request), id=status.id, task_queue=task_queue, memo=memo, id_reuse_policy=policy
        )
        return True
    return False


async def stop_batch(temporal: Client, execution: WorkflowExecution, *, keeps_reviews: bool = True) -> Usage:
    """Terminates the batch and its working rows, and returns all that it has spent. Safe to repeat."""
    request = await read_request(temporal, execution)
    await terminate_for_migration(temporal, execution)
    closed_at = (await temporal.get_workflow_handle(execution.id, run_id=execution.run_id).describe()).close_time
    loop, usage = parse_stored_loop(request), request.other_usage

    async def stop_row_and_get_usage(row_id: str) -> Usage:
        if (row := await read_row_run(temporal, row_id)) is None:
            return Usage()
        transcript = row.transcript
        # A later run of the row belongs to a start that has overtaken this call.
        if transcript.closed or not row.started_before(closed_at):
            return transcript.state.progress.usage
        handle = temporal.get_workflow_handle(row_id, run_id=transcript.execution)
        if not (transcript.is_migrating or (keeps_reviews and transcript.state.progress.phase == "review")):
            try:
                await handle.terminate(reason="Its batch is restarted, and continues this row.")
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:  # It has closed meanwhile.
                    raise
        elif row.is_outdated:
            row_loop = replace(loop, inputs=transcript.declared.inputs)
            await migrate_run(temporal, await handle.describe(), row_loop, BatchLink(batch_id=execution.id))
        return ((await read_row_run(temporal, row_id)) or row).transcript.state.progress.usage

    for page in range(request.page_count):
        with suppress(RunNotFoundError):  # The namespace's retention has dropped it.
            for rows in batched((await read_page(temporal, request, page)).rows, READ_CONCURRENCY, strict=False):
                usage += Usage.total(await asyncio.gather(*(stop_row_and_get_usage(row.id) for row in rows)))
    return max(usage, request.state.status.usage, key=lambda total: total.total_tokens)


async def migrate_batch(temporal: Client, execution: WorkflowExecution) -> None:
    """Restarts an open batch of format 1, from its pages and its rows' runs. Safe to repeat."""
    request, signals = await read_request(temporal, execution), ["resume"]
    status, handle = request.state.status, temporal.get_workflow_handle(execution.id, run_id=execution.run_id)
    async for event in handle.fetch_history_events():
        signals += filter(None, [event.workflow_execution_signaled_event_attributes.signal_name])
    reason = event.workflow_execution_terminated_event_attributes.reason
    if execution.status != WorkflowExecutionStatus.RUNNING and reason != MIGRATION_REASON:
        return
    status = BatchStatus(
        **status.model_dump(include={"id", "title", "command", "loop_digest", "rows"}),
        usage=await stop_batch(temporal, execution),
        paused=signals[-1] == "pause" if signals[1:] else status.paused,
        ending="cancelled" if "cancel" in signals else None,
    )
    request = replace(request, state=BatchState(status=status, may_have_open_rows=True))
    await start_workflow(temporal, request, execution.task_queue, is_migration=True)


async def _read_argument[Model: BaseModel](
    temporal: Client, workflow_id: str, execution: str | None, model: type[Model]
) -> Model:
    with translate_rpc_errors(workflow_id):
        handle = temporal.get_workflow_handle(workflow_id, run_id=execution)
        started = await anext(handle.fetch_history_events(page_size=1))
        payload = started.workflow_execution_started_event_attributes.input.payloads[0]
        decoder = EventDecoder(temporal.data_converter, temporal.namespace, workflow_id)
        return unpack_model(await decoder.decode_payload(payload), model)
