"""Starts a batch, resumes an earlier start of it, or joins the one that is running."""

import asyncio
import json
import re
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import batched, count
from pathlib import Path

from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from redraft.batch.columns import InputColumns
from redraft.batch.output_file import OutputFile, check_output_path
from redraft.batch.output_verifier import is_unedited_output
from redraft.batch.reader import Rows, open_source
from redraft.batch.row_store import RowStore
from redraft.batch.writer import OutputTable
from redraft.client.batch import Batch
from redraft.client.batch_handle import BatchHandle, read_status
from redraft.client.hosts import Host
from redraft.errors import InputError, RedraftError, RunConflictError, RunNotFoundError
from redraft.history.batch_recovery import parse_stored_loop, read_page, read_request, start_workflow, stop_batch
from redraft.history.decoder import upgrade_loop
from redraft.records.base import replace
from redraft.records.batch import PAGE_WORKFLOW, WORKFLOW, BatchOptions, BatchRequest, BatchState, BatchStatus, RowPage
from redraft.records.evaluation import Tier
from redraft.records.resources import RequiredResources
from redraft.records.usage import Usage
from redraft.spec import Loop
from redraft.spec.run_config import get_required_resources
from redraft.temporal.memo import is_outdated
from redraft.temporal.payloads import get_size_limits, pack_model
from redraft.temporal.rpc import translate_rpc_errors, validate_run_id
from redraft.text import compute_digest, count_bytes

_MAX_ID_BYTES = 160
"""A row's id is its batch's with a suffix."""
_MAX_SEARCHED_EXECUTIONS = 1000
_PAGE_START_CONCURRENCY = 8
_QUERY = f"WorkflowType = '{WORKFLOW}' AND WorkflowId STARTS_WITH 'batch-' AND ExecutionStatus != 'ContinuedAsNew'"
_ITERABLE_PREFIX = "rows:"
_LIMIT_KEYS = {"max_rounds", "max_tokens", "max_cost_usd", "timeout", "plateau", "min_gain", "consensus"}
"""The keys of `stop` that change no verdict."""


@dataclass(frozen=True)
class StoredBatch:
    description: WorkflowExecutionDescription
    request: BatchRequest
    loop: Loop

    @property
    def is_running(self) -> bool:
        return self.description.status == WorkflowExecutionStatus.RUNNING


@dataclass
class BatchLauncher:
    temporal: Client
    host: Host
    rows: Rows
    output_path: Path | None
    columns: InputColumns
    sheet: str = ""
    encoding: str = ""
    _store: RowStore = field(init=False)
    _output: OutputFile | None = field(init=False)

    async def start_batch(
        self,
        loop: Loop,
        options: BatchOptions,
        *,
        batch_id: str | None,
        command: str,
        force: bool,
        fresh: bool,
        detach: bool,
    ) -> Batch:
        """`loop` is a template, without the values that the rows supply."""
        if batch_id is not None and count_bytes(validate_run_id(batch_id)) > _MAX_ID_BYTES:
            raise InputError(f"A batch's id is at most {_MAX_ID_BYTES} bytes. Choose a shorter one.")
        if self.output_path:
            check_output_path(self.output_path, *([self.rows] if isinstance(self.rows, Path) else []))
        if detach and not isinstance(self.rows, Path):
            raise InputError("A detached batch reads its rows in a new process. Pass `rows` as a file or directory.")
        required = _get_resources(loop, options)
        required.check_sizes(get_size_limits(self.temporal))
        await self._load_rows(loop, options)
        await self.host.prepare(required, detach=detach)
        with translate_rpc_errors():
            batch_id = batch_id or await self._find_batch_id(loop)
            earlier = await self._find_batch(batch_id)
            if earlier and _get_identity(earlier.loop) != _get_identity(loop):
                raise RunConflictError(f"The id '{batch_id}' belongs to a batch of another loop. Choose a new id.")
            salt = secrets.token_hex(8) if fresh and earlier else earlier.request.row_id_salt if earlier else ""
            self._assign_batch(batch_id, salt, options)
            status = BatchStatus(id=batch_id, title=loop.title, command=command, rows=self._store.selected_count)
            request = BatchRequest(
                loop=loop.model_dump(mode="json", exclude_none=True),
                options=options,
                page_prefix=f"{batch_id}/page-{self._store.compute_selection_digest()}",
                rows_path=self._rows_path,
                sheet=self._store.source.sheet,
                encoding=self.encoding,
                row_id_salt=salt,
                state=BatchState(status=status),
            )
            if self._output and not force:
                await self._check_output(
                    self._output, loop, batch_id, is_verifiable=bool(earlier and not options.sample)
                )
            is_joined = earlier and earlier.is_running and await self._can_join(earlier, request)
            batch = await (self._join_batch(batch_id) if is_joined else self._launch_batch(request, earlier))
            if self._output:
                self._output.claim()
            if detach:
                job = {"id": batch_id, "rows": self.rows, "out": self.output_path, "columns": asdict(self.columns)}
                await self.host.run_detached("--batch", json.dumps(job, default=str))
            else:
                await self.host.serve(batch_id, (await batch.describe()).task_queue, required)
        return batch

    async def open_batch(self, batch_id: str) -> Batch:
        """Serves and follows a batch that another process has just started, and starts nothing."""
        request = (stored := await self._read_batch(batch_id)).request
        self.sheet, self.encoding = request.sheet, request.encoding
        await self._load_rows(stored.loop, request.options)
        self._assign_batch(batch_id, request.row_id_salt, request.options)
        await self.host.serve(batch_id, stored.description.task_queue, _get_resources(stored.loop, request.options))
        return await self._join_batch(batch_id)

    async def _load_rows(self, loop: Loop, options: BatchOptions) -> None:
        source = open_source(self.rows, self.columns, self.sheet, self.encoding, self.output_path)
        self._store = await asyncio.to_thread(RowStore, source, loop, get_size_limits(self.temporal))
        if options.sample:
            self._store.select_sample(options.sample)

    def _assign_batch(self, batch_id: str, salt: str, options: BatchOptions) -> None:
        self._store.assign_ids(batch_id, salt)
        self._output = OutputFile(self.output_path, batch_id, options.sample) if self.output_path else None

    @cached_property
    def _rows_path(self) -> str:
        if isinstance(self.rows, Path):
            return str(self.rows.resolve())
        return _ITERABLE_PREFIX + self._store.compute_content_digest()

    async def _read_batch(self, batch_id: str) -> StoredBatch:
        description = await BatchHandle(self.temporal, self.host, batch_id).describe()
        request = await read_request(self.temporal, description)
        return StoredBatch(description, request, parse_stored_loop(request))

    async def _find_batch(self, batch_id: str) -> StoredBatch | None:
        with suppress(RunNotFoundError):
            return await self._read_batch(batch_id)
        return None

    async def _find_batch_id(self, loop: Loop) -> str:
        """The id of this loop's batch for the source, also under the source's earlier name, or else an unused id."""
        identity, renamed_id, seen_ids = _get_identity(loop), None, set()
        for attempt in count():
            unused_id = _build_batch_id(f"{identity} {self._rows_path!a} {attempt}")
            if (earlier := await self._find_batch(unused_id)) is None:
                break
            # The id of an iterable's batch comes from its rows, which stay in that batch whatever it ran since.
            if self._is_same_source(earlier) or not isinstance(self.rows, Path):
                return unused_id
        async for execution in self.temporal.list_workflows(_QUERY, limit=_MAX_SEARCHED_EXECUTIONS):
            if execution.id in seen_ids or not re.fullmatch("batch-[0-9a-f]{10}", execution.id):
                continue
            seen_ids.add(execution.id)
            with suppress(RedraftError):  # It has another codec, or has been deleted.
                has_title = (await read_status(execution)).title == loop.title
                earlier = await self._read_batch(execution.id) if has_title else None
                if earlier is None or _get_identity(earlier.loop) != identity:
                    continue
                if self._is_same_source(earlier):
                    return execution.id
                if not renamed_id and await self._was_renamed(earlier):
                    renamed_id = execution.id
        return renamed_id or unused_id

    def _is_same_source(self, earlier: StoredBatch) -> bool:
        request, status = earlier.request, earlier.request.state.status
        if not request.rows_path:  # Format 1 stored no path, but made its id from one.
            return status.id == _build_batch_id(f"{status.loop_digest} {self._rows_path}")
        return (request.rows_path, request.sheet) == (self._rows_path, self._store.source.sheet)

    async def _was_renamed(self, earlier: StoredBatch) -> bool:
        """Its source is gone, and this one has half of its first rows, or the same rows if its path is unknown."""
        path, store = earlier.request.rows_path, self._store
        is_sheet_gone = path == self._rows_path and earlier.request.sheet not in store.source.sheet_names
        is_served = earlier.is_running and self.host.is_served(earlier.description.task_queue)
        is_other_kind = path.startswith(_ITERABLE_PREFIX) == isinstance(self.rows, Path)
        if is_served or is_other_kind or (path and Path(path).exists() and not is_sheet_gone):
            return False
        rows = (await read_page(self.temporal, earlier.request, 0)).rows
        # An iterable may also be a subset of the earlier rows.
        row_count = len(rows) if isinstance(self.rows, Path) else min(len(rows), store.valid_count)
        share = sum(store.has_inputs(row.inputs) for row in rows) / row_count
        return share >= 0.5 if path else share == 1 and earlier.request.state.status.rows == store.valid_count

    async def _check_output(self, output: OutputFile, loop: Loop, batch_id: str, *, is_verifiable: bool) -> None:
        conflict, owner_id = output.find_conflict(), output.initial_claim.batch_id
        if conflict and is_verifiable and not owner_id:
            # Release 0.1.0, another machine or a moved directory leaves no claim, but the content can be verified.
            table = OutputTable(self._store, loop, output.path.suffix)
            conflict = None if await is_unedited_output(self.temporal, table, output.path) else conflict
        with suppress(InputError, RunNotFoundError):
            if owner_id not in ("", batch_id) and (await self._read_batch(owner_id)).is_running:
                conflict = f"is the output of the batch '{owner_id}', which has not ended"
        if conflict:
            raise InputError(
                f"{output.path} {conflict}. Name another output file, or overwrite it with --force (force=True)."
            )

    async def _can_join(self, running: StoredBatch, request: BatchRequest) -> bool:
        """A batch that has lost its process is restarted instead, unless nothing about it can have changed."""
        old, description = running.request, running.description
        if not self.host.is_served(description.task_queue):
            has_programs = any(evaluator.tier == Tier.PROGRAMS for evaluator in running.loop.evaluators)
            is_current = not is_outdated(description.raw_info.memo.fields)
            return (
                _is_same_work(running, request)
                and is_current
                and old.rows_path == request.rows_path
                and not has_programs
            )
        _check_same_work(running, request)
        await self.host.migrate(self.temporal, description)
        return True

    async def _join_batch(self, batch_id: str) -> Batch:
        stored = await self._read_batch(batch_id)
        batch = Batch(self.temporal, self.host, stored.request, self._store, self._output)
        batch.follow_execution(stored.description)
        await batch.load_results()
        return batch

    async def _launch_batch(self, request: BatchRequest, earlier: StoredBatch | None) -> Batch:
        if earlier:
            was_aborted = (await read_status(earlier.description)).ending in ("halted", "cancelled")
            request = replace(request, retry_errors=earlier.request.retry_errors if earlier.is_running else was_aborted)
        batch = Batch(self.temporal, self.host, request, self._store, self._output)
        task_queue = self.host.get_task_queue(batch.id)
        if earlier:
            usage, is_fresh = earlier.request.state.status.usage, request.row_id_salt != earlier.request.row_id_salt
            if was_interrupted := earlier.description.status != WorkflowExecutionStatus.COMPLETED:
                usage = await stop_batch(self.temporal, earlier.description, keeps_reviews=not is_fresh)
            rows_usage = (await batch.load_results()).usage
            usage = max(Usage() if is_fresh else usage, rows_usage, key=lambda total: total.total_tokens)
            if usage.cost_usd is None and request.options.max_cost_usd is not None:
                raise InputError(
                    f"The batch '{batch.id}' has already used a model with no known price, so `max_cost_usd` cannot "
                    "hold. Limit it with `--max-tokens`, or start again with `--fresh`."
                )
            state = BatchState(status=replace(request.state.status, usage=usage), may_have_open_rows=was_interrupted)
            request = replace(request, state=state, other_usage=usage - rows_usage)

        async def start_page(number: int, page: RowPage) -> None:
            page_id, policy = request.get_page_id(number), WorkflowIDReusePolicy.REJECT_DUPLICATE
            with suppress(WorkflowAlreadyStartedError):
                await self.temporal.start_workflow(
                    PAGE_WORKFLOW, pack_model(page), id=page_id, task_queue=task_queue, id_reuse_policy=policy
                )

        for pages in batched(enumerate(self._store.iter_pages()), _PAGE_START_CONCURRENCY, strict=False):
            await asyncio.gather(*(start_page(*page) for page in pages))
            request = replace(request, page_count=request.page_count + len(pages))
        if not await start_workflow(self.temporal, request, task_queue):  # Another call has started it meanwhile.
            _check_same_work(await self._read_batch(batch.id), request)
        first_run_id = (await batch.describe()).raw_info.first_run_id
        batch.follow_execution(await self.temporal.get_workflow_handle(batch.id, run_id=first_run_id).describe())
        return batch


def _is_same_work(stored: StoredBatch, request: BatchRequest) -> bool:
    old, stop = stored.request, parse_stored_loop(request).stop
    return (old.page_prefix, old.options, stored.loop.stop) == (request.page_prefix, request.options, stop)


def _check_same_work(running: StoredBatch, request: BatchRequest) -> None:
    if not _is_same_work(running, request):
        raise RunConflictError(
            f"The batch '{running.description.id}' is running with other rows or options. Wait for it, or end it "
            f"with `redraft cancel {running.description.id}`. No finished row is paid for again."
        )


def _build_batch_id(seed: str) -> str:
    return f"batch-{compute_digest(seed)[:10]}"


def _get_resources(loop: Loop, options: BatchOptions) -> RequiredResources:
    required = get_required_resources(loop)
    return replace(required, prices=required.prices or options.max_cost_usd is not None)


def _get_identity(loop: Loop) -> str:
    """Loops with the same identity write and judge alike, so they share their rows."""
    fields = loop.model_dump(mode="json", exclude_none=True, exclude={"stop": _LIMIT_KEYS})
    return compute_digest(json.dumps(upgrade_loop(fields), sort_keys=True))
