"""`Client.map`: a batch's rows as an asynchronous iterator that stops the batch when it is abandoned."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Mapping
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

from redraft.batch.reader import Rows
from redraft.batch.summary import RowResult
from redraft.client.batch import Batch
from redraft.errors import InputError, RedraftError
from redraft.logs import log
from redraft.records.batch import BatchStatus

type AnyRows = str | Path | Iterable[Mapping[str, Any]] | AsyncIterable[Mapping[str, Any]]

_DRAIN_TIMEOUT_SECONDS = 60
_CANCEL_TIMEOUT_SECONDS = 10


class MappedRow(RowResult):
    index: int
    """Its position in `rows`, from 0."""
    inputs: dict[str, Any]
    """The row as it was given, with all its keys."""
    error: str | None = None
    """Why the row has no final result: its own error, or the reason for which the batch ended before it."""

    @property
    def succeeded(self) -> bool:
        return self.status in ("passed", "approved")


async def collect_rows(rows: AnyRows) -> Rows:
    """Copies each mapping, since a generator may yield the same one repeatedly."""
    if isinstance(rows, str | Path):
        return Path(rows)

    def copy_row(row: Any) -> dict[str, Any]:
        if not hasattr(row, "keys"):
            raise InputError(f'`rows` has an item of type {type(row).__name__}. Pass dicts: [{{"name": "value"}}].')
        return dict(row)

    if isinstance(rows, AsyncIterable):
        return [copy_row(row) async for row in rows]
    if not isinstance(rows, Iterable):
        raise InputError(f"`rows` is of type {type(rows).__name__}. Pass a path or an iterable of dicts.")
    return [copy_row(row) for row in rows]


class RowStream:
    def __init__(self, batch: Batch, rows: Rows) -> None:
        self._batch, self._rows = batch, rows
        self._stop_lock = asyncio.Lock()
        self._has_ended = self.is_stopping = False

    async def iter_rows(self) -> AsyncGenerator[MappedRow]:
        index = 0
        async with aclosing(self._batch.watch()) as updates:
            async for progress in updates:
                while row := self._batch.get_final_row(index):
                    yield self._build_row(index, *row, progress.status)
                    index += 1
        self._has_ended = True
        for remaining_index, row in enumerate(self._batch.rows()):
            if remaining_index >= index:
                yield self._build_row(remaining_index, *row, progress.status)

    async def stop_batch(self) -> None:
        """Lets the calls in flight finish, since they are paid for, unless the calling task is cancelled."""
        self.is_stopping, task = True, asyncio.current_task()
        if task and task.cancelling() and not self._has_ended:
            await self._end_batch("cancel", _CANCEL_TIMEOUT_SECONDS)
        async with self._stop_lock:
            try:
                await self._end_batch("drain", _DRAIN_TIMEOUT_SECONDS)
            finally:
                await self._end_batch("cancel", _CANCEL_TIMEOUT_SECONDS)

    async def _end_batch(self, signal: str, timeout: float) -> None:
        if self._has_ended:
            return
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._batch.signal_and_wait(signal), timeout)
                self._has_ended = True
        except RedraftError as error:
            log.error("the batch may still be running: cancel it", batch_id=self._batch.id, error=str(error))
        self._has_ended |= signal == "cancel"

    def _build_row(self, index: int, cells: dict[str, Any], result: RowResult, status: BatchStatus) -> MappedRow:
        error = result.problem if result.status == "error" else None
        if not result.is_final:
            cause = {"budget": "its budget ran out", "cancelled": "it was cancelled"}.get(status.ending or "")
            error = f"The batch ended before this row: {cause or status.error or 'the row is not in the sample'}"
        inputs = cells if isinstance(self._rows, Path) else self._rows[index]
        return MappedRow(**dict(result), index=index, inputs=inputs, error=error)
