"""Schedules a run's activities: enforces size limits, attaches the journal, and interrupts a step when the run ends."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from typing import Any

from pydantic import BaseModel
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, FailureError, is_cancelled_exception

from redraft import limits
from redraft.policy.transitions import extend_timeout, set_step
from redraft.records import calls
from redraft.records.state import StepFailedError, Termination
from redraft.temporal.payloads import pack_compact, unpack_model
from redraft.workflows.handlers import wait_until
from redraft.workflows.journal import Journal

_ACTIVITY_TIMEOUT = timedelta(hours=6)
_LOCAL_ACTIVITY_TIMEOUT = timedelta(minutes=5)
_MAX_BYTES_IN_FLIGHT = 3_000_000
_MAX_COMMANDS_IN_FLIGHT = 100
_EXTERNAL_STORAGE_THRESHOLD = 256 * 1024
_MAX_BYTES_PER_EXECUTION = 32_000_000
"""Temporal does not count externally stored payloads towards a history's size, but a replay reads them all."""
_MAX_EVENTS, _MAX_HISTORY_BYTES = 45_000, 42_000_000


class ActivityFailedError(StepFailedError):
    def __init__(self, cause: BaseException | None) -> None:
        super().__init__("error", cause.message if isinstance(cause, FailureError) else str(cause))
        self.kind = cause.type if isinstance(cause, ApplicationError) else None


class PayloadLimiter:
    """Commands of one workflow task share a 4 MiB message, and Temporal terminates a workflow that exceeds it."""

    def __init__(self) -> None:
        self._sizes: list[int] = []

    @asynccontextmanager
    async def reserve_bytes(self, size: int) -> AsyncIterator[None]:
        def has_capacity() -> bool:
            return len(self._sizes) < _MAX_COMMANDS_IN_FLIGHT and sum(self._sizes) + size <= _MAX_BYTES_IN_FLIGHT

        await wait_until(lambda: not self._sizes or has_capacity())
        self._sizes.append(size)
        try:
            yield
        finally:
            self._sizes.remove(size)


async def execute_local_activity(name: str, argument: RawValue, summary: str | None = None) -> RawValue:
    """For work that is quick and free to repeat: it takes one event, and no round trip to the server."""
    return await _translate_failure(
        workflow.start_local_activity(
            name, argument, result_type=RawValue, summary=summary, start_to_close_timeout=_LOCAL_ACTIVITY_TIMEOUT
        )
    )


async def _translate_failure(activity: Awaitable[RawValue]) -> RawValue:
    try:
        return await activity
    except FailureError as failure:
        if is_cancelled_exception(failure):
            raise asyncio.CancelledError from None
        raise ActivityFailedError(failure.cause if isinstance(failure, ActivityError) else failure) from None


class ActivityExecutor:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._limiter = PayloadLimiter()
        self._is_flushing = False
        self._payload_bytes = 0
        self._termination_at_start: Termination | None = None
        self._has_timed_out = self._is_timeout_paused = False

    @property
    def should_continue_as_new(self) -> bool:
        return self._payload_bytes > _MAX_BYTES_PER_EXECUTION or workflow.info().is_continue_as_new_suggested()

    @property
    def is_interrupted(self) -> bool:
        is_cancelled = workflow.cancellation_reason() is not None and self._termination_at_start is None
        is_terminated = self._journal.state.progress.termination is not self._termination_at_start
        return self._has_timed_out or is_cancelled or is_terminated

    async def supervise_step(self, step: Coroutine[Any, Any, None], timeout: float | None) -> Termination | None:
        """Runs `step` until it finishes, fails, exceeds `timeout` or the run ends. Returns why it did not finish."""
        self._termination_at_start = self._journal.state.progress.termination
        self._has_timed_out = timeout is not None and timeout <= 0
        task = asyncio.create_task(step)
        await self._wait_for_step(task, None if self._has_timed_out else timeout)
        task.cancel()
        await workflow.wait([task])
        has_timed_out, self._has_timed_out = self._has_timed_out, False
        if task.cancelled():
            return Termination(reason="timeout" if has_timed_out else "cancelled")
        try:
            return task.result()
        except StepFailedError as error:
            return error.termination

    @contextmanager
    def pause_timeout(self) -> Iterator[None]:
        """The time spent in this block does not count towards `stop.timeout`."""
        started_at, self._is_timeout_paused = workflow.time(), True
        try:
            yield
        finally:
            self._is_timeout_paused = False
            self._journal.apply(extend_timeout, workflow.time() - started_at)

    async def execute[Model: BaseModel](
        self,
        activity: str,
        argument: BaseModel,
        result_type: type[Model],
        *,
        summary: str,
        max_attempts: int = 0,
        heartbeat_seconds: float | None = None,
    ) -> Model:
        """Executes a heartbeating activity. With the default `max_attempts` it is retried without limit."""
        packed = pack_compact(argument)
        size = len(packed.payload.data)
        is_external = self._journal.state.progress.external_storage
        async with self._limiter.reserve_bytes(min(size, _EXTERNAL_STORAGE_THRESHOLD) if is_external else size):
            # A flush reaches history only when it completes, and entries must stay in order.
            await wait_until(lambda: not self._is_flushing)
            if self.is_interrupted:
                raise asyncio.CancelledError
            self._journal.apply(set_step, summary)
            # The entry is an argument of the activity, since an event of its own would slow every step.
            entry, history_length = self._journal.take_entry(), workflow.info().get_current_history_length()
            try:
                self._check_size(summary, size + len((packed_entry := pack_compact(entry)).payload.data))
            except StepFailedError:
                self._journal.restore_entry(entry)
                raise
            handle = workflow.execute_activity(
                activity,
                args=[packed, packed_entry],
                result_type=RawValue,
                summary=summary,
                start_to_close_timeout=_ACTIVITY_TIMEOUT,
                heartbeat_timeout=timedelta(seconds=heartbeat_seconds or 0) + calls.HEARTBEAT_TIMEOUT,
                retry_policy=RetryPolicy(timedelta(milliseconds=100), 2, timedelta(seconds=5), max_attempts),
                # An activity is not told of a priority that it only inherits.
                priority=workflow.info().priority,
            )
            try:
                return self._count_and_unpack_result(await _translate_failure(handle), result_type)
            except asyncio.CancelledError:
                # An activity that is cancelled in the workflow task that scheduled it never reaches history.
                if workflow.info().get_current_history_length() == history_length:
                    self._journal.restore_entry(entry)
                raise

    async def execute_locally[Model: BaseModel](
        self, activity: str, argument: BaseModel, result_type: type[Model], summary: str | None = None
    ) -> Model:
        return self._count_and_unpack_result(
            await execute_local_activity(activity, pack_compact(argument), summary), result_type
        )

    async def flush_journal(self) -> None:
        """Writes the pending changes now, for when no activity is about to be scheduled."""
        await wait_until(lambda: not self._is_flushing)
        if not self._journal.has_pending_changes:
            return
        entry, self._is_flushing = pack_compact(self._journal.take_entry()), True
        self._payload_bytes += len(entry.payload.data)
        try:
            await execute_local_activity(calls.RECORD, entry, "journal")
        finally:
            self._is_flushing = False

    async def _wait_for_step(self, step: asyncio.Task[None], timeout: float | None) -> None:
        """Time that an `extend` signal adds meanwhile counts too."""
        extra_seconds = self._journal.state.progress.extra_seconds
        try:
            await workflow.wait_condition(lambda: step.done() or self.is_interrupted, timeout=timeout)
        except TimeoutError:
            fired_at = workflow.time()
            await wait_until(lambda: not self._is_timeout_paused or self.is_interrupted)
            if self.is_interrupted:
                return
            added = self._journal.state.progress.extra_seconds - extra_seconds
            if (remaining := added - (workflow.time() - fired_at)) > 0:
                await self._wait_for_step(step, remaining)
            else:
                self._has_timed_out = True

    def _check_size(self, summary: str, size: int) -> None:
        sizes, info = self._journal.state.sizes, workflow.info()
        if size > sizes.payload:
            subject = f"The request for {summary}"
            raise StepFailedError("error", limits.format_size_error(subject, size, sizes.payload, sizes))
        if info.get_current_history_length() > _MAX_EVENTS or info.get_current_history_size() > _MAX_HISTORY_BYTES:
            error = "One round exceeded Temporal's history limit. Use fewer judges, criteria or tool turns."
            raise StepFailedError("error", error)
        self._payload_bytes += size

    def _count_and_unpack_result[Model: BaseModel](self, raw: RawValue, result_type: type[Model]) -> Model:
        self._payload_bytes += len(raw.payload.data)
        return unpack_model(raw, result_type)
