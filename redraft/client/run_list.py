"""Lists of runs and batches, from Temporal's visibility store."""

import base64
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from redraft.client.batch_handle import read_status
from redraft.client.hosts import Host
from redraft.errors import InputError, UnavailableError
from redraft.records import batch
from redraft.records.base import Record, replace
from redraft.records.calls import WORKFLOW
from redraft.records.result import Phase, StopReason, Summary
from redraft.temporal.memo import SUMMARY_MEMO
from redraft.temporal.payloads import pack_model, unpack_model
from redraft.temporal.rpc import translate_rpc_errors
from redraft.temporal.search_attributes import BATCH, OUTCOME, STATE, get_searchable_prefix
from redraft.validation import validate

_MAX_PAGE_SIZE = 1000
_CURSOR = re.compile(r"([0-9]{1,3})\.((?:[\w-]{4})*(?:[\w-]{2}==|[\w-]{3}=)?)", re.ASCII)
_INVALID_CURSOR_MESSAGE = "The cursor is invalid. Start again from the first page."
_BASE_QUERY = f"WorkflowType IN ('{WORKFLOW}', '{batch.WORKFLOW}') AND ExecutionStatus != 'ContinuedAsNew'"

_STOP_REASONS_BY_STATUS: dict[str, StopReason] = {
    "Terminated": "cancelled",
    "Canceled": "cancelled",
    "TimedOut": "timeout",
    "Failed": "error",
}
_RESTARTABLE_STOP_REASONS = ("error", "no_verdict", "cancelled")
_BATCH_STOP_REASONS: dict[batch.BatchEnding | None, StopReason] = {
    "budget": "budget",
    "halted": "error",
    "cancelled": "cancelled",
}


class ListedRun(Summary):
    interrupted: bool = False
    """It is an embedded run or batch with work to do, whose process is gone."""
    rows: int | None = None
    """How many rows it has, if it is a batch."""


class RunPage(Record):
    runs: list[ListedRun]
    next: str | None = None
    """The `cursor` of the next page, if there is one."""


@dataclass(frozen=True)
class RunFilter:
    state: Phase | None = None
    stop_reason: StopReason | None = None
    id_prefix: str = ""
    skip_reviews: bool = False
    includes_rows: bool = False

    def __post_init__(self) -> None:
        validate(Summary, {"state": self.state or "working", "stop_reason": self.stop_reason})
        if not self.id_prefix.isprintable():
            raise InputError("A run's id is printable text. Search for its start, such as letter-.")

    def matches(self, run: Summary) -> bool:
        return (
            self.state in (None, run.state)
            and self.stop_reason in (None, run.stop_reason)
            and run.id.startswith(self.id_prefix)
            and not (self.skip_reviews and run.state == "review")
        )

    def build_query(self, *, indexed: bool) -> str:
        """It can match more runs than `matches` does, especially without our search attributes."""
        terms = [_BASE_QUERY]
        if self.state or self.stop_reason:
            terms.append(f"ExecutionStatus {'!=' if self.state in (None, 'finished') else '='} 'Running'")
        if prefix := get_searchable_prefix(self.id_prefix):
            terms.append(f"WorkflowId STARTS_WITH '{prefix}'")
        if indexed and (run_terms := " AND ".join(self._build_search_attribute_terms())):
            terms.append(f"(WorkflowType = '{batch.WORKFLOW}' OR ({run_terms}))")
        return " AND ".join(terms)

    def _build_search_attribute_terms(self) -> list[str]:
        # A run that another SDK started has no state until a worker takes it.
        is_unset, terms = f"{STATE.name} IS NULL", []
        if self.state in ("review", "paused"):
            terms.append(f"{STATE.name} = '{self.state}'")
        if self.state == "working":
            terms.append(f"({STATE.name} = 'working' OR {is_unset})")
        if self.skip_reviews:
            terms.append(f"(ExecutionStatus != 'Running' OR {STATE.name} != 'review' OR {is_unset})")
        if not (self.id_prefix or self.includes_rows):
            # A batch's rows would fill every page, so they are listed only in review or by `id_prefix`.
            terms.append(f"({BATCH.name} IS NULL OR {STATE.name} = 'review')")
        if reason := self.stop_reason:
            statuses = [status for status, mapped in _STOP_REASONS_BY_STATUS.items() if mapped == reason]
            status_terms = "".join(f" OR ExecutionStatus = '{status}'" for status in statuses)
            terms.append(f"({OUTCOME.name} = '{reason}'{status_terms})")
        return terms


async def read_page(temporal: Client, host: Host, run_filter: RunFilter, limit: int, cursor: str = "") -> RunPage:
    """In the store's own order: open runs by their start, then closed ones by their end, the newest first."""
    indexed = await host.search_attributes.are_registered(temporal)
    is_exact = indexed or not (run_filter.state or run_filter.stop_reason or run_filter.skip_reviews)
    size = max(limit, 1) if is_exact else _MAX_PAGE_SIZE
    runs: list[ListedRun] = []
    query = run_filter.build_query(indexed=indexed)
    async with aclosing(_iter_executions_with_cursors(temporal, query, size, cursor)) as listed:
        async for execution_cursor, execution in listed:
            summary = await _build_listed_run(execution)
            if run_filter.matches(summary) and await _is_latest_execution(temporal, execution, summary):
                if len(runs) >= limit:
                    return RunPage(runs=runs, next=execution_cursor)
                is_interrupted = summary.state == "working" and not host.is_served(execution.task_queue)
                runs.append(replace(summary, interrupted=is_interrupted))
    return RunPage(runs=runs)


async def _iter_executions_with_cursors(
    temporal: Client, query: str, size: int, cursor: str
) -> AsyncGenerator[tuple[str, WorkflowExecution]]:
    """Each execution with its cursor: its index in one of Temporal's pages, and that page's token."""
    if not (match := _CURSOR.fullmatch(cursor or "0.")):
        raise InputError(_INVALID_CURSOR_MESSAGE)
    offset, token = int(match[1]), base64.urlsafe_b64decode(match[2])
    while True:
        page_size = min(offset + size, _MAX_PAGE_SIZE)
        page = temporal.list_workflows(query, page_size=page_size, next_page_token=token or None)
        try:
            await page.fetch_next_page()
        except RPCError as error:
            if token and error.status in (RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.UNKNOWN):
                raise InputError(_INVALID_CURSOR_MESSAGE) from None
            raise
        for index, execution in enumerate((page.current_page or ())[offset:], offset):
            yield f"{index}.{base64.urlsafe_b64encode(token).decode()}", execution
        if not page.next_page_token:
            return
        offset, token = 0, page.next_page_token


async def _is_latest_execution(temporal: Client, execution: WorkflowExecution, summary: ListedRun) -> bool:
    """A batch that was started again, or a run that was resumed or reset, leaves a closed execution behind."""
    if summary.rows is None and summary.stop_reason not in _RESTARTABLE_STOP_REASONS:
        return True
    try:
        with translate_rpc_errors(execution.id):
            return (await temporal.get_workflow_handle(execution.id).describe()).run_id == execution.run_id
    except InputError:  # It has been deleted since it was listed.
        return False


async def _build_listed_run(execution: WorkflowExecution) -> ListedRun:
    try:
        if execution.workflow_type == batch.WORKFLOW:
            summary = await _build_listed_batch(execution)
        else:
            summary = unpack_model(
                await execution.memo_value(SUMMARY_MEMO, pack_model(Summary()), type_hint=RawValue), ListedRun
            )
    except UnavailableError as error:  # One run of another codec must not hide the rest.
        summary = ListedRun(title=str(error))
    summary = replace(summary, id=execution.id, started_at=execution.start_time)
    if execution.status and execution.status != WorkflowExecutionStatus.RUNNING:
        status = execution.status.name.title().replace("_", "")
        stop_reason = summary.stop_reason or _STOP_REASONS_BY_STATUS.get(status)
        return replace(summary, state="finished", waiting_for=None, stop_reason=stop_reason)
    return summary


async def _build_listed_batch(execution: WorkflowExecution) -> ListedRun:
    status = await read_status(execution)
    return ListedRun(
        title=status.title,
        state="paused" if status.paused else "working",
        stop_reason=_BATCH_STOP_REASONS.get(status.ending),
        passed=status.ending == "finished" and status.passed == status.rows,
        usage=status.usage,
        rows=status.rows,
    )
