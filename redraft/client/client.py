"""Starting and finding runs."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import temporalio.client
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from redraft.client import run_list
from redraft.client.batch_handle import BatchHandle
from redraft.client.deletion import delete_batch, delete_run, erase_local_data
from redraft.client.hosts import Host
from redraft.client.run import Run
from redraft.errors import InputError, IsABatchError, RunConflictError, RunNotFoundError
from redraft.history.reader import HistoryReader
from redraft.history.transcript import Transcript
from redraft.policy.continuation import build_fork_state, reopen_state
from redraft.policy.signal_handlers import SignalPayload, check_signal_text
from redraft.records.base import replace
from redraft.records.batch import BatchOptions
from redraft.records.calls import TASK_QUEUE, WORKFLOW
from redraft.records.message import Message
from redraft.records.result import RESUMABLE_STOP_REASONS, DraftEvaluation, Phase, StopReason
from redraft.records.state import State
from redraft.spec import Loop
from redraft.spec.loader import merge_dicts
from redraft.spec.run_config import get_required_resources
from redraft.temporal.connection import get_shared_task_queue, open_connection
from redraft.temporal.payloads import get_size_limits
from redraft.temporal.rpc import describe_run, translate_rpc_errors, validate_run_id
from redraft.temporal.start_options import build_start_options, generate_run_id
from redraft.validation import validate
lazy from redraft.analysis.calibration import Calibration
lazy from redraft.analysis.comparison import Comparison
lazy from redraft.batch.columns import InputColumns, build_template, fill_valueless_inputs
lazy from redraft.client.analysis import calibrate_loop, compare_loops
lazy from redraft.client.batch import Batch
lazy from redraft.client.batch_launcher import BatchLauncher
lazy from redraft.client.batch_map import AnyRows, MappedRow, RowStream, collect_rows
lazy from redraft.client.embedded import EmbeddedHost
lazy from redraft.client.evaluation import evaluate_text
lazy from redraft.client.labels import read_labelled_rows, read_reviewed_runs
lazy from redraft.config import ConfigSource
lazy from redraft.functions import Functions


class Client:
    """Redraft on a Temporal client of your own. `redraft.connect()` makes one from the environment."""

    def __init__(
        self,
        temporal: temporalio.client.Client,
        *,
        task_queue: str = TASK_QUEUE,
        ui_url: str | None = None,
        host: Host | None = None,
    ) -> None:
        self.temporal, self.ui_url = temporal, ui_url
        self.host = host or Host(task_queue)
        self._row_streams: set[RowStream] = set()

    def get(self, id: str) -> Run:
        """A handle for reading and signalling. It starts no worker."""
        return Run(self.temporal, self.host, validate_run_id(id), self.ui_url)

    async def start(
        self, loop: Loop | Mapping[str, Any], *, output: Any = None, id: str | None = None, detach: bool = False
    ) -> Run:
        """Start a run. The same id with the same loop attaches to it; with another loop it is an error.

        An embedded run is served by this process while the client is open or, with `detach`, by one of its own.
        `output`, such as a pydantic model, replaces the loop's own.
        """
        loop = _build_loop(loop, output).with_snapshot()
        if id is not None:
            with suppress(RunNotFoundError):
                return await self._attach_duplicate(id, loop, detach=detach)
        run_id = id or generate_run_id()
        try:
            return await self._start_workflow(run_id, loop, None, detach=detach)
        except WorkflowAlreadyStartedError:
            return await self._attach_duplicate(run_id, loop, detach=detach)

    async def attach(self, id: str, *, detach: bool = False, resume: bool = True) -> Run:
        """Serve an embedded run whose process has exited, and resume one that ended with `error` or `no_verdict`."""
        return await self._attach_run(await self._read_transcript(id), detach=detach, resume=resume)

    async def fork(
        self,
        id: str,
        *,
        round: int | None = None,
        loop: Loop | None = None,
        changes: Mapping[str, Any] | None = None,
        note: str | None = None,
        new_id: str | None = None,
        detach: bool = False,
    ) -> Run:
        """A new run whose first round is a round of this one, by default its best. No call is repeated.

        It has this run's loop, or `loop`, with `changes` merged in, such as `{"generator": {"model": ...}}`.
        """
        transcript = await self.get(id).transcript()
        number = round or transcript.status().best_round or 1
        parts = transcript.draft(number).parts
        loop = validate(Loop, merge_dicts((loop or transcript.declared).model_dump(exclude_none=True), changes or {}))
        loop = loop.with_snapshot()
        if not loop.sections and any(part.is_pending for part in parts):
            raise InputError(f"Round {number} has sections that are still to be written. Keep `sections` in the fork.")
        if note is not None:
            check_signal_text("feedback", validate(SignalPayload, {"text": note}).text, get_size_limits(self.temporal))
        message = None if note is None else Message(id=secrets.token_hex(16), kind="feedback", text=note)
        state = build_fork_state(transcript.state, transcript.state.rounds[number - 1], id, message)
        if any(getattr(loop, key) != getattr(transcript.declared, key) for key in ("task", "inputs", "initialize")):
            state = replace(state, briefing=None)
        try:
            return await self._start_workflow(validate_run_id(new_id or generate_run_id()), loop, state, detach=detach)
        except WorkflowAlreadyStartedError:
            raise RunConflictError(f"The id '{new_id}' is taken. Choose another id for the fork.") from None

    async def batch(
        self,
        loop: Loop | Mapping[str, Any],
        rows: AnyRows,
        *,
        out: str | Path | None = None,
        output: Any = None,
        sheet: str | None = None,
        encoding: str | None = None,
        inputs: Mapping[str, str | Path] | None = None,
        max_cost_usd: float | None = None,
        max_tokens: int | None = None,
        sample: int | None = None,
        retry_failed: bool = False,
        concurrency: int | None = None,
        id: str | None = None,
        force: bool = False,
        fresh: bool = False,
        detach: bool = False,
        command: str = "",
    ) -> Batch:
        """Run a loop for each row. The same call again pays for no finished row.

        `rows` is a CSV, TSV, .xlsx or JSON Lines file, a directory of files, or any iterable of dicts.
        `inputs` are the same for all rows. `command` is shown by `redraft show` as the way to resume the batch.
        `force` overwrites an `out` that is not this batch's own or has been edited. `fresh` reuses no row.
        With `detach`, a background process serves the batch and writes `out`.
        """
        loop = _build_row_loop(loop, output)
        given = {"max_cost_usd": max_cost_usd, "max_tokens": max_tokens, "sample": sample, "concurrency": concurrency}
        options = {name: value for name, value in given.items() if value is not None} | {"retry_failed": retry_failed}
        columns = InputColumns.from_loop(loop, inputs or {})
        rows, out = await collect_rows(rows), None if out is None else Path(out)
        launcher = BatchLauncher(self.temporal, self.host, rows, out, columns, sheet or "", encoding or "")
        return await launcher.start_batch(
            build_template(loop, inputs or {}),
            validate(BatchOptions, options),
            batch_id=id,
            command=command,
            force=force,
            fresh=fresh,
            detach=detach,
        )

    async def map(self, loop: Loop | Mapping[str, Any], rows: AnyRows, **options: Any) -> AsyncGenerator[MappedRow]:
        """Run a loop for each row, and yield each row's result once, in order. `options` are those of `batch`.

        Leaving the iteration early stops the batch after the calls in flight, and the same call continues it.
        """
        if (rows := await collect_rows(rows)) == []:
            return
        for _ in range(2):  # After a `break`, asyncio starts to close that generator two loop iterations later.
            await asyncio.sleep(0)
        await asyncio.gather(*(stream.stop_batch() for stream in self._row_streams if stream.is_stopping))
        self._row_streams.add(stream := RowStream(await self.batch(loop, rows, **options), rows))
        try:
            async with aclosing(stream.iter_rows()) as results:
                try:
                    async for row in results:
                        yield row
                finally:
                    await stream.stop_batch()
        finally:
            self._row_streams.discard(stream)

    async def evaluate(self, loop: Loop | Mapping[str, Any], text: str, *, id: str | None = None) -> DraftEvaluation:
        """Run every evaluator of a loop on `text`. The same call again reuses the verdicts of rules and judges."""
        return await evaluate_text(self, _build_loop(loop).with_snapshot(), text, id)

    async def calibrate(
        self,
        loop: Loop | Mapping[str, Any],
        rows: AnyRows | None = None,
        *,
        max_false_pass_rate: float | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        **options: Any,
    ) -> Calibration:
        """Measure a loop's evaluators against `rows` that have a `draft` and a `label`, or else against reviewed runs.

        With `max_false_pass_rate`, also propose a threshold. `options` are those of `batch`.
        """
        loop = _build_row_loop(loop)
        if rows is None:
            drafts = await read_reviewed_runs(self, loop)
        else:
            shared_inputs = options.get("inputs") or {}
            drafts = read_labelled_rows(loop, await collect_rows(rows), shared_inputs, sheet or "", encoding or "")
        return await calibrate_loop(self, loop, drafts, max_false_pass_rate, **options)

    async def compare(
        self,
        first: Loop | Mapping[str, Any],
        second: Loop | Mapping[str, Any],
        rows: AnyRows,
        *,
        repeats: int = 1,
        sheet: str | None = None,
        encoding: str | None = None,
        **options: Any,
    ) -> Comparison:
        """Run two loops on the same rows, and judge both with the first one's evaluators. `options` are of `batch`."""
        loops = [_build_row_loop(first), _build_row_loop(second)]
        return await compare_loops(
            self, loops, await collect_rows(rows), repeats, sheet or "", encoding or "", **options
        )

    def get_batch(self, id: str) -> BatchHandle:
        """A handle for reading, pausing and cancelling a batch. It starts no worker."""
        return BatchHandle(self.temporal, self.host, id)

    async def list(
        self, *, state: Phase | None = None, stop_reason: StopReason | None = None, limit: int = 50
    ) -> list[run_list.ListedRun]:
        """The latest runs and batches, newest first."""
        return (await self.list_page(run_list.RunFilter(state, stop_reason), limit=limit)).runs

    async def list_page(self, run_filter: run_list.RunFilter, *, limit: int = 50, cursor: str = "") -> run_list.RunPage:
        """One page of a list of runs. Its `next` is the `cursor` of the page after it."""
        with translate_rpc_errors():
            return await run_list.read_page(self.temporal, self.host, run_filter, limit, cursor)

    async def delete(self, id: str, *, erase: bool = True) -> None:
        """Permanently remove a finished run, or a batch with its rows: every execution and externally stored payload.

        `erase` also compacts the embedded server's database. When deleting many, it is enough on the last call.
        """
        with translate_rpc_errors(id):
            try:
                await delete_run(self.temporal, await describe_run(self.temporal, id))
            except IsABatchError:
                await delete_batch(self.temporal, await self.get_batch(id).describe())
        if erase:
            await erase_local_data(self.temporal)

    async def _read_transcript(self, run_id: str) -> Transcript:
        with translate_rpc_errors(run_id):
            return await (await HistoryReader.open(self.temporal, run_id)).read()

    async def _attach_duplicate(self, run_id: str, loop: Loop, *, detach: bool) -> Run:
        transcript = await self._read_transcript(run_id)
        if transcript.declared.to_json() != loop.to_json():
            raise RunConflictError(f"The id '{run_id}' belongs to a run of another loop. Choose a new id, or fork it.")
        return await self._attach_run(transcript, detach=detach, resume=True)

    async def _attach_run(self, transcript: Transcript, *, detach: bool, resume: bool) -> Run:
        run_id, loop, termination = transcript.id, transcript.declared, transcript.state.progress.termination
        if transcript.closed and not (resume and termination and termination.reason in RESUMABLE_STOP_REASONS):
            return self.get(run_id)
        if transcript.closed:
            with suppress(WorkflowAlreadyStartedError):
                state = reopen_state(transcript.state, transcript.execution)
                return await self._start_workflow(run_id, loop, state, detach=detach)
        required = get_required_resources(loop)
        try:
            await self.host.prepare(required, detach=detach)
        except InputError:
            # Watching a run that another process serves requires no keys or functions.
            if self.host.is_served(transcript.task_queue):
                return self.get(run_id)
            raise
        await self.host.migrate(self.temporal, await describe_run(self.temporal, run_id))
        await self.host.serve(run_id, transcript.task_queue, required, detach=detach)
        return self.get(run_id)

    async def _start_workflow(self, run_id: str, loop: Loop, state: State | None, *, detach: bool) -> Run:
        required, task_queue = get_required_resources(loop), self.host.get_task_queue(run_id)
        required.check_sizes(get_size_limits(self.temporal))
        await self.host.prepare(required, detach=detach)
        is_resumed = state is not None and state.previous_execution is not None
        with translate_rpc_errors(run_id):
            indexed = await self.host.search_attributes.are_registered(self.temporal)
            await self.temporal.start_workflow(
                WORKFLOW,
                **build_start_options(run_id, loop, state, indexed=indexed),
                task_queue=task_queue,
                id_reuse_policy=WorkflowIDReusePolicy["ALLOW_DUPLICATE" if is_resumed else "REJECT_DUPLICATE"],
                request_eager_start=True,
            )
        await self.host.serve(run_id, task_queue, required, detach=detach)
        return self.get(run_id)


def _build_row_loop(loop: Loop | Mapping[str, Any], output: Any = None) -> Loop:
    """Its inputs may have no values, since rows supply them."""
    if not isinstance(loop, Loop):
        loop = merge_dicts(loop, {"inputs": fill_valueless_inputs(loop.get("inputs"))})
    return _build_loop(loop, output)


def _build_loop(loop: Loop | Mapping[str, Any], output: Any = None) -> Loop:
    if isinstance(loop, Loop) and output is None:
        return loop
    fields = loop.model_dump(exclude_none=True) if isinstance(loop, Loop) else dict(loop)
    return validate(Loop, fields if output is None else fields | {"output": output})


@asynccontextmanager
async def connect(config: ConfigSource = None, *, functions: Functions = ()) -> AsyncIterator[Client]:
    """A client of the cluster that TEMPORAL_ADDRESS or a Temporal profile names, or else of the embedded server.

    `config` and `functions` are for the embedded worker. Runs outlive the block, and `attach` serves them again.
    """
    connection = await open_connection(config)
    temporal = connection.temporal
    host = EmbeddedHost(temporal, config, functions) if connection.embedded else Host(get_shared_task_queue())
    async with aclosing(host):
        client = Client(temporal, ui_url=connection.ui_url, host=host)
        try:
            yield client
        finally:
            for stream in list(client._row_streams):  # An embedded worker has to outlive them.
                await stream.stop_batch()
