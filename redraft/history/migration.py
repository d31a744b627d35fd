"""Restarts an open run of an earlier stored format under its id, from the state in its journal.

The old execution is terminated first, so that no signal arrives after its history has been read. Until the new one has
started, readers report the run as open, and any later call completes the migration.
"""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json
from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowExecution
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from redraft.errors import RedraftError
from redraft.history.decoder import find_marker_result
from redraft.history.reader import HistoryReader
from redraft.logs import log
from redraft.policy.continuation import build_continued_state
from redraft.policy.transitions import charge_usage
from redraft.records import batch, calls
from redraft.records.chat import Reply, Request
from redraft.records.state import BatchLink
from redraft.records.usage import Price, Usage, compute_max_usage, estimate_tokens
from redraft.spec import Loop
from redraft.temporal.memo import may_need_migration
from redraft.temporal.payloads import get_size_limits, unpack_model
from redraft.temporal.rpc import MIGRATION_REASON, translate_rpc_errors
from redraft.temporal.search_attributes import STATE
from redraft.temporal.start_options import build_start_options
from redraft.text import count_bytes
lazy from redraft.history.batch_recovery import migrate_batch

_SETTLING_EVENTS = [f"activity_task_{name}_event_attributes" for name in ("completed", "failed", "cancel_requested")]


async def migrate_task_queue(temporal: Client, task_queue: str) -> None:
    """A worker calls this once as it starts. A workflow that it cannot migrate is logged, and left to `attach`."""
    query = f"WorkflowType IN ('{calls.WORKFLOW}', '{batch.WORKFLOW}') AND ExecutionStatus IN ('Running', 'Terminated')"
    try:
        with translate_rpc_errors():
            found = [execution async for execution in temporal.list_workflows(query) if may_need_migration(execution)]
    except RedraftError as error:
        log.warning("cannot list the workflows to migrate", error=str(error))
        return
    for execution in found:
        try:
            if execution.task_queue == task_queue:
                await migrate_workflow(temporal, execution.id)
        except RedraftError as error:
            log.warning("cannot migrate a workflow", run_id=execution.id, error=str(error))


async def migrate_workflow(temporal: Client, workflow_id: str) -> None:
    """Does nothing to a workflow that has ended or has the current format. Safe to repeat, and to run concurrently."""
    with translate_rpc_errors(workflow_id):
        description = await temporal.get_workflow_handle(workflow_id).describe()
        if not may_need_migration(description):
            return
        if description.parent_id:  # A row is migrated with its batch.
            await migrate_workflow(temporal, description.parent_id)
        elif description.workflow_type == batch.WORKFLOW:
            await migrate_batch(temporal, description)
        elif description.workflow_type == calls.WORKFLOW:
            await migrate_run(temporal, description)


async def terminate_for_migration(temporal: Client, execution: WorkflowExecution) -> None:
    try:
        await temporal.get_workflow_handle(execution.id, run_id=execution.run_id).terminate(reason=MIGRATION_REASON)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:  # It has closed meanwhile.
            raise


async def migrate_run(
    temporal: Client, execution: WorkflowExecution, loop: Loop | None = None, link: BatchLink | None = None
) -> None:
    """A row of a batch gets the batch's `loop`, which format 1 had rewritten, and a `link` to it."""
    # A run that this client cannot decode must not be terminated.
    await (await HistoryReader.open(temporal, execution.id, execution.run_id)).read()
    await terminate_for_migration(temporal, execution)
    reader = await HistoryReader.open(temporal, execution.id, execution.run_id)
    if not (transcript := await reader.read()).is_migrating:
        return
    state = charge_usage(transcript.state, await sum_unjournaled_usage(temporal, reader))
    max_bytes = get_size_limits(temporal).payload - count_bytes(transcript.declared.to_json())
    options = build_start_options(
        execution.id,
        loop or transcript.declared,
        build_continued_state(state, execution.run_id, max_bytes),
        signals=await reader.decode_unread_signals(),
        batch=link,
        indexed=execution.typed_search_attributes.get(STATE) is not None,
    )
    with suppress(WorkflowAlreadyStartedError):
        # If a concurrent migration has run it to completion meanwhile, this policy keeps it from running twice.
        reuse_policy = WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY
        await temporal.start_workflow(
            calls.WORKFLOW, **options, task_queue=execution.task_queue, id_reuse_policy=reuse_policy
        )
        log.info("run migrated", run_id=execution.id)


async def sum_unjournaled_usage(temporal: Client, reader: HistoryReader) -> Usage:
    """The model calls of a format 1 execution that its last journal entry does not count. They were still billed."""

    async def decode_json(payload: Payload) -> Any:
        return from_json((await reader.decoder.decode_payload(payload)).payload.data)

    stop, prices = reader.transcript.loop.stop, {}
    in_flight: dict[int, Payload] = {}
    completed: list[Payload] = []
    async for event in temporal.get_workflow_handle(
        reader.description.id, run_id=reader.description.run_id
    ).fetch_history_events():
        kind = event.WhichOneof("attributes") or ""
        attributes = getattr(event, kind)
        if granted := find_marker_result(event, "redraft.check"):
            prices = (await decode_json(granted))["prices"]
        elif kind == "activity_task_scheduled_event_attributes":
            completed.clear()
            if attributes.activity_type.name in (calls.GENERATE, calls.OPTIMIZE, calls.EVALUATE):
                in_flight[event.event_id] = attributes.input.payloads[0]
        elif find_marker_result(event, calls.RECORD):
            completed.clear()
        elif kind in _SETTLING_EVENTS and in_flight.pop(attributes.scheduled_event_id, None) is not None:
            completed += attributes.result.payloads if "completed" in kind else []
    usages = [unpack_model(await reader.decoder.decode_payload(payload), Reply).usage for payload in completed]
    for call in [await decode_json(payload) for payload in in_flight.values()]:
        request = Request.model_validate(call["request"])
        rates = [Price(**prices[model]) for model in call["models"] if model in prices]
        worst_case = compute_max_usage(count_bytes(request.model_dump_json()), request.max_output_tokens, rates)
        is_budgeted = stop.max_tokens or stop.max_cost_usd
        usages.append(worst_case if is_budgeted else Usage(input_tokens=estimate_tokens(request.chars), estimated=True))
    return Usage.total(usages)
