"""A batch with its files: follows its rows, keeps the output up to date, and sums up."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from itertools import batched
from math import inf

from temporalio.client import Client, WorkflowExecution

from redraft.batch.output_file import OutputFile
from redraft.batch.row_store import RowStore
from redraft.batch.summary import BatchAggregator, BatchSummary, RowResult, build_row_result
from redraft.batch.writer import OutputTable
from redraft.client.batch_handle import BatchHandle
from redraft.client.hosts import Host
from redraft.errors import UnavailableError
from redraft.history.batch_recovery import READ_CONCURRENCY, parse_stored_loop
from redraft.history.batch_rows import read_row_run
from redraft.records.base import Record, replace
from redraft.records.batch import BatchRequest, BatchStatus
from redraft.retry import PendingError, poll_until_ready
from redraft.temporal.rpc import OUTAGE_PAUSE_SECONDS, follow_history, translate_rpc_errors
lazy from redraft.documents.file_sets import get_changed_files

_PROGRESS_INTERVAL_SECONDS = 0.5
_WRITE_INTERVAL_FACTOR = 20
"""The interval between writes, as a multiple of the last one's duration, so that their total cost stays linear."""


class BatchProgress(Record):
    status: BatchStatus
    summary: BatchSummary


class Batch(BatchHandle):
    def __init__(
        self, temporal: Client, host: Host, request: BatchRequest, store: RowStore, output: OutputFile | None
    ) -> None:
        super().__init__(temporal, host, request.state.status.id)
        self._request, self._loop, self._store, self._output = request, parse_stored_loop(request), store, output
        self._started_at = request.state.status.started_at
        self._execution: str | None = None
        """The execution whose history lists the rows that have changed since `load_results`."""
        self._aggregator = BatchAggregator()
        self._aggregator.statuses["pending"] = store.selected_count
        self._aggregator.statuses["error"] = 0 if request.options.sample else store.invalid_count
        self._write_lock, self._version, self._written_version = threading.Lock(), 0, -1
        self._reused_count, self._has_drafts, self._next_write_at = 0, False, 0.0
        self._retried_ids: set[str] = set()
        """Rows whose result is from an earlier start, and which this start will retry."""

    async def result(self) -> BatchSummary:
        """Wait for the batch to end. Meanwhile the output file is kept up to date."""
        async for progress in self.watch():
            summary = progress.summary
        return summary

    async def watch(self) -> AsyncGenerator[BatchProgress]:
        """Its progress, twice a second and once more when it has ended."""
        following, status = asyncio.create_task(self._follow_rows()), self._request.state.status
        try:
            while not (await asyncio.wait([following], timeout=_PROGRESS_INTERVAL_SECONDS))[0]:
                try:
                    status = await self.status()
                except UnavailableError:
                    status = replace(status, waiting_for="Temporal is not answering. The batch continues once it is.")
                await self._write_output_if_due()
                yield self._build_progress(status)
            following.result()
            status = await self.status()
        finally:
            following.cancel()
            await asyncio.wait([following])
            self._write_output()
        yield self._build_progress(status)

    def rows(self) -> Iterable[tuple[dict[str, object], RowResult]]:
        """Each row's cells and its result so far, in the file's order."""
        return ((cells, self._convert_result(result)) for cells, result in self._store.iter_rows())

    def get_final_row(self, index: int) -> tuple[dict[str, object], RowResult] | None:
        """The row's cells and result, once this start of the batch will no longer change them."""
        row = next(self._store.iter_rows(index), None)
        is_final = row and row[1].is_final and row[1].id not in self._retried_ids
        return (row[0], self._convert_result(row[1])) if row and is_final else None

    def _convert_result(self, result: RowResult) -> RowResult:
        """Adds what is derived from the draft: an instance of the output type, or a project's changed files."""
        if result.output is not None and self._loop.output and (adapter := self._loop.output.adapter):
            return replace(result, output=adapter.validate_json(result.text or ""))
        project = self._loop.project
        return replace(result, files=get_changed_files(project, result.text or "")) if project else result

    async def load_results(self) -> BatchSummary:
        """Reads what the rows have from earlier starts."""
        for row_ids in batched(self._store.iter_ids(), READ_CONCURRENCY, strict=False):
            await asyncio.gather(*map(self._read_row, row_ids))
        self._reused_count = self._aggregator.drafted_count
        return self._aggregator.build_summary(self.id)

    def follow_execution(self, execution: WorkflowExecution) -> None:
        """Call it before `watch`, with an execution that began no later than any change since `load_results`."""
        self._execution, self._started_at = execution.run_id, self._started_at or execution.start_time

    async def _follow_rows(self) -> None:
        """The batch's history shows which rows have changed: each either reports or, as a child, completes."""
        reads: dict[str, asyncio.Task[None]] = {}
        try:
            with translate_rpc_errors(self.id):
                while self._execution:
                    handle = self._temporal.get_workflow_handle(self.id, run_id=self._execution)
                    async for event in follow_history(handle):
                        sender = event.workflow_execution_signaled_event_attributes.external_workflow_execution
                        child = event.child_workflow_execution_completed_event_attributes.workflow_execution
                        if row_id := sender.workflow_id or child.workflow_id:
                            # Two reads of one row must not overtake each other.
                            while row_id in reads or len(reads) >= READ_CONCURRENCY:
                                await reads.pop(row_id if row_id in reads else next(iter(reads)))
                            reads[row_id] = asyncio.create_task(self._read_row_with_retries(row_id))
                    self._execution = event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id
            await asyncio.gather(*reads.values())
        finally:
            for read in reads.values():
                read.cancel()
        for status in "pending", "unfinished", "review":  # A row that was terminated has sent no report.
            for row_ids in batched(self._store.iter_ids(status), READ_CONCURRENCY, strict=False):
                await asyncio.gather(*map(self._read_row_with_retries, row_ids))

    async def _read_row_with_retries(self, row_id: str) -> None:
        async def read_row() -> None:
            try:
                await self._read_row(row_id)
            except UnavailableError as error:
                raise PendingError(str(error)) from None

        await poll_until_ready(read_row, timeout=inf, interval=OUTAGE_PAUSE_SECONDS)

    async def _read_row(self, row_id: str) -> None:
        with translate_rpc_errors(row_id):
            run = await read_row_run(self._temporal, row_id)
        if run and (found := self._store.get_result(row_id)):
            old, is_selected = found
            is_stale = run.transcript.closed and run.started_before(self._started_at)
            new = build_row_result(run, will_restart=is_stale and run.plan_restart(self._loop) is not None)
            retries = {"retry_failed": self._request.options.retry_failed, "retry_errors": self._request.retry_errors}
            is_retried = is_stale and new.is_final and run.plan_restart(self._loop, **retries) is not None
            (self._retried_ids.add if is_retried else self._retried_ids.discard)(row_id)
            self._store.put_result(new)
            self._version += new != old
            self._has_drafts |= new.text is not None
            if is_selected:
                self._aggregator.replace_row(old, new)

    async def _write_output_if_due(self) -> None:
        if (started_at := time.monotonic()) >= self._next_write_at:
            with suppress(UnavailableError):  # A spreadsheet may have locked the file. The last write reports that.
                # In a thread, because an embedded worker's heartbeats come from this event loop.
                await asyncio.to_thread(self._write_output)
            self._next_write_at = started_at + (time.monotonic() - started_at) * _WRITE_INTERVAL_FACTOR

    def _write_output(self) -> None:
        with self._write_lock:
            version = self._version
            if self._output and version != self._written_version:
                table = OutputTable(self._store, self._loop, self._output.path.suffix)
                self._output.write(table.write_file, has_drafts=self._has_drafts)
            self._written_version = version

    def _build_progress(self, status: BatchStatus) -> BatchProgress:
        summary = self._aggregator.build_summary(self.id)
        output = str(self._output.path) if self._output else None
        summary = replace(summary, ending=status.ending, error=status.error, output=output, reused=self._reused_count)
        if self._request.options.sample:
            usage = self._aggregator.project_usage(self._store.valid_count)
            summary = replace(summary, projected_rows=self._store.valid_count, projected_usage=usage)
        return BatchProgress(status=status, summary=summary)
