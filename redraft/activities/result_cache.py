"""Keeps an activity's work alive across its attempts, so that a Temporal outage or a late heartbeat repeats no call."""

import asyncio
from collections.abc import Callable, Coroutine, MutableMapping
from datetime import timedelta
from functools import partial
from typing import Any

from cachetools import TTLCache
from temporalio import activity
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

type _Key = tuple[str | None, str]

_MAX_BYTES = 16_000_000
_ENTRY_OVERHEAD_BYTES = 2000
_TTL_SECONDS = 24 * 3600


class ResultCache:
    def __init__(self) -> None:
        self._running: dict[_Key, asyncio.Task[RawValue]] = {}
        # A worker is never told whether its completion reached the server, so it keeps the latest results.
        self._results: MutableMapping[_Key, RawValue] = TTLCache(_MAX_BYTES, _TTL_SECONDS, getsizeof=_get_size)

    async def get_or_run(self, handle: Callable[[], Coroutine[Any, Any, RawValue]]) -> RawValue:
        info = activity.info()
        if result := self._results.get(key := (info.workflow_run_id, info.activity_id)):
            return result
        if (task := self._running.get(key)) is None:
            task = self._running[key] = asyncio.create_task(handle())
            task.add_done_callback(partial(self._store_result, key))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if not await _is_retry_expected():
                task.cancel()
                await asyncio.wait([task])
            raise

    def _store_result(self, key: _Key, task: asyncio.Task[RawValue]) -> None:
        del self._running[key]
        if not task.cancelled() and task.exception() is None:
            self._results[key] = task.result()


def _get_size(result: RawValue) -> int:
    return min(_ENTRY_OVERHEAD_BYTES + len(result.payload.data), _MAX_BYTES)


async def _is_retry_expected() -> bool:
    """The server answers "not found" both for an attempt that timed out and for a run that has ended."""
    details, info = activity.cancellation_details(), activity.info()
    if details is None or details.worker_shutdown or details.cancel_requested:
        return False
    if not (details.not_found or details.timed_out):
        return False
    handle = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
    try:
        description = await handle.describe(rpc_timeout=timedelta(seconds=2))
    except RPCError as error:
        return error.status != RPCStatusCode.NOT_FOUND
    pending_ids = [pending.activity_id for pending in description.raw_description.pending_activities]
    return description.close_time is None and info.activity_id in pending_ids
