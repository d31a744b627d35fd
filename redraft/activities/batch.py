"""A batch keeps nothing about its rows in its state. This activity reads it from the rows' own runs."""

import asyncio
from itertools import batched

from temporalio import activity

from redraft.errors import InputError, RunNotFoundError, UnavailableError
from redraft.history.batch_recovery import READ_CONCURRENCY, parse_stored_loop, read_page
from redraft.history.batch_rows import RowRun, read_row_run
from redraft.policy.projections import describe_outcome
from redraft.records.base import replace
from redraft.records.batch import BatchRequest, RowInputs, RowQuery, RowSnapshot, RowSnapshots, RowStart
from redraft.records.result import RESUMABLE_STOP_REASONS
from redraft.records.state import BatchLink, State
from redraft.spec import Loop
from redraft.temporal.rpc import describe_run, translate_rpc_errors, wait_for_result
from redraft.temporal.start_options import build_start_options
from redraft.text import count_bytes

_MAX_RESULT_BYTES = 500_000


class _OutageError(UnavailableError):
    retryable = True


async def read_rows(query: RowQuery) -> RowSnapshots:
    try:
        with translate_rpc_errors():
            if query.row_ids:
                return RowSnapshots(rows=await asyncio.gather(*map(_read_progress, query.row_ids)))
            return await _read_page(query.request)
    except RunNotFoundError:
        raise InputError("Temporal's retention has dropped the batch's rows. Start the batch again.") from None
    except UnavailableError as error:
        raise _OutageError(str(error)) from None


async def _read_page(request: BatchRequest) -> RowSnapshots:
    """As many rows as fit in a payload, and at least one."""
    rows = (await read_page(activity.client(), request, request.state.page)).rows[request.state.index :]
    loop, snapshots, size = parse_stored_loop(request), list[RowSnapshot](), 0
    for chunk in batched(rows, READ_CONCURRENCY, strict=False):
        for snapshot in await asyncio.gather(*(_read_row(request, loop, row) for row in chunk)):
            size += count_bytes(snapshot.model_dump_json(exclude_defaults=True))
            if snapshots and size > _MAX_RESULT_BYTES:
                return RowSnapshots(rows=snapshots, ends_page=False)
            snapshots.append(snapshot)
    return RowSnapshots(rows=snapshots)


async def _read_row(request: BatchRequest, loop: Loop, row: RowInputs) -> RowSnapshot:
    status, link = request.state.status, BatchLink(batch_id=request.state.status.id)
    try:
        description = await describe_run(activity.client(), row.id)
    except RunNotFoundError:
        start = None if status.stage == "collect" else _build_start(loop, row, link, State())
        return RowSnapshot(id=row.id, start=start)
    assert status.started_at
    if description.close_time and (status.stage == "collect" or description.start_time >= status.started_at):
        return RowSnapshot(id=row.id)
    snapshot = await _build_snapshot(row.id, run := await read_row_run(activity.client(), row.id))
    if run is None or not description.close_time:
        return snapshot
    state = run.plan_restart(loop, retry_failed=request.options.retry_failed, retry_errors=request.retry_errors)
    # Under a budget, the `draft` stage leaves a row that has an evaluated draft to the `revise` stage.
    if state is None or (status.stage == "draft" and any(round_.evaluated for round_ in state.complete_rounds[-1:])):
        return snapshot
    previous = run.transcript.state
    if previous.finalized is not None and previous.progress.termination:
        outcome = describe_outcome(run.transcript.config, previous)
        link = replace(link, finalized_by_outcome={outcome: previous.finalized})
    start = _build_start(loop, row, link, state)
    is_retry = snapshot.stop_reason in RESUMABLE_STOP_REASONS
    return replace(snapshot, start=replace(start, signals=run.unread_signals, is_retry=is_retry))


async def _read_progress(row_id: str) -> RowSnapshot:
    return await _build_snapshot(row_id, await read_row_run(activity.client(), row_id))


async def _build_snapshot(row_id: str, run: RowRun | None) -> RowSnapshot:
    if run is None:  # It has been deleted.
        return RowSnapshot(id=row_id, stop_reason="cancelled")
    best, progress = run.transcript.state.best, run.transcript.state.progress
    snapshot = RowSnapshot(id=row_id, usage=progress.usage, passed=bool(best and best.passed))
    if progress.phase != "finished" or progress.termination is None:
        return replace(snapshot, run_state="review" if progress.phase == "review" else "open")
    if not run.transcript.closed:  # It reports its end just before it closes.
        await wait_for_result(activity.client(), row_id)
    return replace(snapshot, stop_reason=progress.termination.reason, error=progress.termination.error)


def _build_start(loop: Loop, row: RowInputs, link: BatchLink, state: State) -> RowStart:
    row_loop = replace(loop, inputs=loop.inputs | row.inputs)
    options = build_start_options(row.id, row_loop)
    return RowStart(
        inputs=row_loop.inputs,
        link=link,
        state=state,
        title=row_loop.with_inputs().title,
        static_summary=options["static_summary"],
        static_details=options["static_details"],
    )
