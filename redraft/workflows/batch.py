"""The `redraft.Batch` workflow: runs each row as a child, within one concurrency limit and one budget."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import Priority, RawValue, RetryPolicy, SearchAttributePair, TypedSearchAttributes
from temporalio.exceptions import ActivityError, FailureError

from redraft.policy import batch as policy
from redraft.records import batch, calls
from redraft.records.base import replace
from redraft.records.batch import BatchRequest, RowCommand, RowQuery, RowReport, RowSnapshots
from redraft.records.result import Summary
from redraft.records.state import Continuation
from redraft.temporal.memo import FORMAT_MEMO, SUMMARY_MEMO
from redraft.temporal.payloads import pack_compact, pack_json, pack_model, unpack_model
from redraft.temporal.search_attributes import BATCH, STATE
from redraft.validation import validate
from redraft.workflows.activity_executor import ActivityFailedError, PayloadLimiter, execute_local_activity
from redraft.workflows.handlers import accept_any_payloads, parse_argument, run_with_graceful_cancel, wait_until

_PUBLISH_INTERVAL_SECONDS = 2
_SLOT_POLL_SECONDS = 10
_REVIEW_POLL_SECONDS = 60
"""A row that is terminated cannot report, so the batch also polls."""
_MAX_PAGE_BYTES_PER_EXECUTION = 32_000_000
"""Temporal does not count externally stored payloads towards continue-as-new, but a replay loads them all."""


@workflow.defn(name=batch.WORKFLOW)
class Batch:
    @workflow.init
    @accept_any_payloads
    def __init__(self, request: RawValue) -> None:
        self._request = parse_argument(request, partial(validate, BatchRequest))
        self._options, self._state = self._request.options, self._request.state
        self._limiter = PayloadLimiter()
        self._commands: list[asyncio.Task[None]] = []
        """Child starts and signals in flight, which must complete before this execution closes."""
        self._watched_ids: set[str] = set()
        """Children whose result this execution will receive."""
        self._reports: dict[str, RowReport | None] = {}
        """The rows whose snapshot in the current page may be out of date, with their latest report."""
        self._is_indexed, self._is_closing, self._published_at = False, False, 0.0
        self._page_bytes = 0

    @workflow.run
    @accept_any_payloads
    async def run(self, request: RawValue) -> RawValue:
        if not await run_with_graceful_cancel(self._run_stages(), self._cancel_rows):
            memo = {batch.STATUS_MEMO: pack_model(self._state.status), **FORMAT_MEMO}
            workflow.continue_as_new(pack_model(replace(self._request, state=self._state)), memo=memo)
        self._update_status(ending=self._state.status.ending or "finished", paused=False)
        return pack_model(self._state.status)

    async def _run_stages(self) -> bool:
        """Returns False if the history is long enough to continue as new."""
        await self._check_resources()
        polling, is_finished = asyncio.create_task(self._poll_slots()), False
        while not (is_finished or self._should_continue_as_new()):
            is_collecting = self._state.status.stage == "collect"
            if not policy.is_stage_over(self._state, self._request.page_count):
                await (self._collect_page() if is_collecting else self._visit_page())
            elif await self._wait_for(self._is_idle) and not (is_finished := is_collecting):
                self._state = policy.advance_stage(self._state, self._options)
                self._update_status()
        self._is_closing = True
        polling.cancel()
        await wait_until(lambda: not self._commands)
        self._broadcast_command("report_end")  # The next execution does not receive their results.
        await wait_until(lambda: not self._commands)
        return is_finished

    async def _check_resources(self) -> None:
        """Halts, before any row starts, a batch that names something that the worker does not grant."""
        if self._state.status.stage is None:
            self._state = policy.advance_stage(self._state, self._options)
            self._update_status(started_at=workflow.info().workflow_start_time)
        requires_prices = self._options.max_cost_usd is not None
        request = calls.PrepareRequest(loop=self._request.loop, is_new=False, requires_prices=requires_prices)
        try:
            preparation = unpack_model(
                await execute_local_activity(calls.PREPARE, pack_model(request)), calls.Preparation
            )
            error, self._is_indexed = preparation.error, preparation.search_attributes
        except ActivityFailedError as failure:
            error = str(failure)
        # While only reviews are left, it needs no resources.
        if error and self._state.status.stage != "collect":
            self._state = policy.halt_batch(self._state, error)

    async def _visit_page(self) -> None:
        """Gives a slot to each row that has work in this stage, in order."""
        if (page := await self._read_page()) is None:
            return
        is_first_stage = self._state.status.stage == "draft" or not self._options.is_budgeted
        for index, row in enumerate(page.rows, 1):
            has_work = row.start is not None or row.run_state == "open"
            if has_work and not await self._wait_for(lambda: self._can_admit_row() or self._is_stage_over()):
                return
            if self._is_stage_over():
                return
            self._state = policy.advance_cursor(self._state, 1, ends_page=page.ends_page and index == len(page.rows))
            if is_first_stage:
                self._state = policy.update_status(self._state, passed=self._state.status.passed + row.passed)
            if row.start:
                self._state = policy.grant_quota(self._state, self._options, row, "", is_retry=row.start.is_retry)
                self._run_command(self._start_row(row.id, row.start))
            elif has_work and row.id not in self._reports:
                self._grant_quota(row)
            if workflow.time() > self._published_at + _PUBLISH_INTERVAL_SECONDS:
                self._update_status()

    async def _collect_page(self) -> None:
        """Waits for the page's open rows to end, and suspends those that can no longer continue."""
        if (page := await self._read_page()) is None:
            return
        if not (open_rows := [row for row in page.rows if row.run_state != "closed"]):
            self._state = policy.advance_cursor(self._state, len(page.rows), ends_page=page.ends_page)
            return
        was_aborted = policy.is_aborted(self._state)
        for row in open_rows:
            is_unserved = row.run_state == "open" and row.id not in self._reports
            if was_aborted or (is_unserved and policy.is_budget_exhausted(self._state)):
                self._send_command(row.id, "suspend")

        def should_read_again() -> bool:
            have_ended = all((report := self._reports.get(row.id)) and report.stop_reason for row in open_rows)
            return have_ended or policy.is_aborted(self._state) != was_aborted

        self._update_status()
        with suppress(TimeoutError):
            await self._wait_for(should_read_again, _REVIEW_POLL_SECONDS)

    async def _read_page(self) -> RowSnapshots | None:
        self._reports = dict.fromkeys([*self._state.slots, *(request.id for request in self._state.requests)])
        try:
            return await self._read_rows([])
        except ActivityError as failure:
            state = policy.halt_batch(self._state, str(ActivityFailedError(failure.cause)))
            self._state = replace(state, page=self._request.page_count)
            return None

    async def _read_rows(self, row_ids: list[str]) -> RowSnapshots:
        request = replace(self._request, state=replace(self._state, slots={}, requests=[]))
        query = pack_model(RowQuery(request=request, row_ids=row_ids))
        async with self._limiter.reserve_bytes(len(query.payload.data)):
            raw = await workflow.execute_activity(
                batch.READ_ROWS,
                args=[query, pack_json("null")],
                result_type=RawValue,
                start_to_close_timeout=timedelta(hours=1),
                heartbeat_timeout=calls.HEARTBEAT_TIMEOUT,
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
            )
        self._page_bytes += len(raw.payload.data)
        return unpack_model(raw, RowSnapshots)

    async def _poll_slots(self) -> None:
        def list_unwatched_ids() -> list[str]:
            return [row_id for row_id in self._state.slots if row_id not in self._watched_ids]

        while not self._is_closing:
            await wait_until(list_unwatched_ids)
            await workflow.sleep(_SLOT_POLL_SECONDS, summary="poll rows")
            with suppress(ActivityError):
                for row in (await self._read_rows(row_ids)).rows if (row_ids := list_unwatched_ids()) else []:
                    if row.run_state == "closed":
                        self._apply_report(row)

    async def _start_row(self, row_id: str, start: batch.RowStart) -> None:
        link = replace(start.link, quota=self._state.slots[row_id].quota, reports_end=False)
        loop = self._request.loop | {"inputs": start.inputs}
        argument = pack_compact(Continuation(loop=loop, state=start.state, signals=start.signals, batch=link))
        attributes = [SearchAttributePair(STATE, "working"), SearchAttributePair(BATCH, link.batch_id)]
        self._watched_ids.add(row_id)
        try:
            async with self._limiter.reserve_bytes(len(argument.payload.data)):
                child = await workflow.start_child_workflow(
                    calls.WORKFLOW,
                    argument,
                    id=row_id,
                    result_type=RawValue,
                    memo={SUMMARY_MEMO: pack_model(Summary(id=row_id, title=start.title)), **FORMAT_MEMO},
                    search_attributes=TypedSearchAttributes(attributes if self._is_indexed else []),
                    static_summary=start.static_summary,
                    static_details=start.static_details,
                    priority=Priority(priority_key=calls.BATCH_PRIORITY),
                    # A row outlasts the execution that started it.
                    parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                )
        except FailureError:  # `redraft attach` has resumed it meanwhile.
            self._watched_ids.discard(row_id)
            return
        child.add_done_callback(partial(self._receive_result, row_id))
        if self._state.status.ending == "cancelled" or self._state.status.paused:
            self._send_command(row_id, "suspend" if self._state.status.ending == "cancelled" else "pause")

    def _receive_result(self, row_id: str, child: asyncio.Future[RawValue]) -> None:
        self._watched_ids.discard(row_id)
        # `_poll_slots` reads what a terminated row has spent.
        if child.cancelled() or child.exception() or row_id not in self._state.slots:
            return
        self._apply_report(unpack_model(child.result(), RowReport))  # A `Result` has the fields of a final report.

    def _apply_report(self, report: RowReport) -> None:
        self._reports[report.id] = report
        self._state = policy.apply_report(self._state, report)
        self._serve_requests()

    def _serve_requests(self) -> None:
        while request := policy.find_grantable_request(self._state, self._options):
            self._grant_quota(request)

    def _grant_quota(self, row: RowReport) -> None:
        self._state = policy.grant_quota(self._state, self._options, row, workflow.uuid4().hex[:12])
        self._send_command(row.id, "grant")

    def _broadcast_command(self, kind: batch.CommandKind) -> None:
        for row_id in self._state.slots:
            self._send_command(row_id, kind)

    def _send_command(self, row_id: str, kind: batch.CommandKind) -> None:
        command = RowCommand(kind=kind, quota=self._state.slots[row_id].quota if kind == "grant" else None)

        async def send_signal() -> None:
            with suppress(FailureError):  # The row has ended.
                await workflow.get_external_workflow_handle(row_id).signal(batch.COMMAND_SIGNAL, pack_compact(command))

        self._run_command(send_signal())

    def _run_command(self, command: Coroutine[Any, Any, None]) -> None:
        self._commands.append(task := asyncio.create_task(command))
        task.add_done_callback(self._commands.remove)

    def _should_continue_as_new(self) -> bool:
        return workflow.info().is_continue_as_new_suggested() or self._page_bytes > _MAX_PAGE_BYTES_PER_EXECUTION

    def _can_admit_row(self) -> bool:
        return policy.has_free_slot(self._state, self._options) and not self._state.requests

    def _is_stage_over(self) -> bool:
        return policy.is_stage_over(self._state, self._request.page_count)

    def _is_idle(self) -> bool:
        return not self._state.slots and (not self._state.requests or policy.is_aborted(self._state))

    async def _wait_for(self, condition: Callable[[], bool], timeout: float | None = None) -> bool:
        """Returns False if it is time to continue as new instead."""
        is_suggested = workflow.info().is_continue_as_new_suggested
        while not (condition() or is_suggested()):
            await workflow.wait_condition(lambda: condition() or is_suggested(), timeout=timeout)
        return not is_suggested()

    def _update_status(self, **changes: Any) -> None:
        """Each memo update is an event and a write to the visibility store, so it is not made for every row."""
        self._state, self._published_at = policy.update_status(self._state, **changes), workflow.time()
        workflow.upsert_memo({batch.STATUS_MEMO: pack_model(self._state.status)})

    def _cancel_rows(self) -> None:
        self._update_status(ending="cancelled")
        self._broadcast_command("suspend")

    @workflow.signal(description="Start no more rows, and pause those under way. Needs no input.")
    @accept_any_payloads
    def pause(self, message: RawValue) -> None:
        self._update_status(paused=True)
        self._broadcast_command("pause")

    @workflow.signal(description="Continue after a pause. Needs no input.")
    @accept_any_payloads
    def resume(self, message: RawValue) -> None:
        self._update_status(paused=False)
        self._serve_requests()

    @workflow.signal(description="End now. Each row keeps its best draft. Needs no input.")
    @accept_any_payloads
    def cancel(self, reason: RawValue) -> None:
        self._cancel_rows()

    @workflow.signal(description="End after the steps under way. Needs no input.")
    @accept_any_payloads
    def drain(self, message: RawValue) -> None:
        self._update_status(ending=self._state.status.ending if policy.is_aborted(self._state) else "cancelled")
        self._broadcast_command("pause")

    @workflow.signal(name=batch.REPORT_SIGNAL, description="Only for the batch's own rows.")
    @accept_any_payloads
    def receive_report(self, report: RawValue) -> None:
        # Also after its last report a row is still open, and an embedded worker stops as soon as the batch ends.
        self._state = replace(self._state, may_have_open_rows=True)
        with suppress(ValidationError):
            self._apply_report(unpack_model(report, RowReport))

    @workflow.query(description="The stage, the rows done and what they have cost.")
    def status(self) -> RawValue:
        return pack_model(self._state.status)


@workflow.defn(name=batch.PAGE_WORKFLOW)
class BatchPage:
    """Its argument stores some rows in Temporal, so that a batch of any length needs no client and no storage."""

    @workflow.run
    @accept_any_payloads
    async def run(self, page: RawValue) -> RawValue:
        return pack_json("null")
