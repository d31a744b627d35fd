"""Validates a run's loop, and gives it to later activities by reference, so that history holds it only once."""

import asyncio
from collections.abc import MutableMapping
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache
from temporalio import activity
from temporalio.service import RPCError

from redraft import limits
from redraft.errors import InputError, RedraftError, UnavailableError
from redraft.history.decoder import EventDecoder
from redraft.records.base import replace
from redraft.records.calls import Preparation, PrepareRequest
from redraft.records.config import RunConfig
from redraft.resources import WorkerResources
from redraft.spec import Loop
from redraft.spec.registry import STORED, UnavailableEvaluator
from redraft.spec.run_config import build_run_config, get_required_resources
from redraft.temporal.payloads import get_size_limits
from redraft.validation import validate

_MAX_WRITER_BLOCKING_SECONDS = 30
_MAX_CACHED_BYTES = 64_000_000
_PARSED_OVERHEAD_BYTES = 20_000


class LoadedLoop(NamedTuple):
    loop: Loop
    """With its inputs filled in."""
    config: RunConfig
    size: int


class _HistoryUnavailableError(UnavailableError):
    retryable = True


class LoopLoader:
    def __init__(self, resources: WorkerResources) -> None:
        self._resources = resources
        self._loops: MutableMapping[str | None, LoadedLoop] = LRUCache(_MAX_CACHED_BYTES, lambda loaded: loaded.size)

    async def prepare(self, request: PrepareRequest) -> Preparation:
        """Raises InputError for an invalid loop. What this worker lacks is reported in the result."""
        declared, error = _parse_loop(request)
        if declared.project and declared.project.files is None:
            raise InputError("project: the loop holds no `files`. Build it with `Loop.load` or `with_snapshot`.")
        required, client, default_model = get_required_resources(declared), activity.client(), None
        required = replace(required, prices=required.prices or request.requires_prices)
        sizes = get_size_limits(client)
        try:
            check = partial(self._resources.check, required, sizes)
            # Trying the sandbox and loading the prices are slow the first time.
            default_model = await asyncio.to_thread(check) if required.commands or required.prices else check()
        except RedraftError as refusal:
            error = error or str(refusal)
        loop, config, _ = self._cache_loop(declared, default_model, required.loop_bytes)
        return Preparation(
            config=self._set_heartbeats(loop, config),
            draft=loop.draft if request.is_new and required.draft_bytes <= sizes.draft else None,
            error=error,
            tool_sets=[list(names) for names in {tuple(role.tools): None for _, role in loop.get_roles()} if names],
            default_model=default_model,
            external_storage=sizes == limits.EXTERNAL,
            search_attributes=await self._resources.search_attributes.are_registered(client),
        )

    async def load(self, default_model: str | None) -> LoadedLoop:
        """The loop of the current activity's run. A worker that did not prepare the run reads it from history."""
        info, client = activity.info(), activity.client()
        if loaded := self._loops.get(info.workflow_run_id):
            return loaded
        handle = client.get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
        try:
            started = await anext(handle.fetch_history_events(page_size=1))
            declared, _ = await EventDecoder(client.data_converter, client.namespace, handle.id).decode_workflow_input(
                started
            )
        except (RPCError, OSError) as error:
            raise _HistoryUnavailableError(f"Cannot read the run's loop from Temporal: {error}") from None
        return self._cache_loop(declared, default_model, len(declared.to_json()))

    def _cache_loop(self, declared: Loop, default_model: str | None, loop_bytes: int) -> LoadedLoop:
        loop, size = declared.with_inputs(), min(2 * loop_bytes + _PARSED_OVERHEAD_BYTES, _MAX_CACHED_BYTES)
        loaded = LoadedLoop(loop, build_run_config(loop, default_model), size)
        self._loops[activity.info().workflow_run_id] = loaded
        return loaded

    def _set_heartbeats(self, loop: Loop, config: RunConfig) -> RunConfig:
        """An async function shares the event loop that sends heartbeats, and may block it for its whole timeout."""
        is_async = self._resources.functions.is_async
        timeouts = {
            label: getattr(evaluator, "timeout", None)
            for label, evaluator in loop.get_evaluators_by_label().items()
            if any(map(is_async, evaluator.get_resources().functions))
        }
        has_async_writer = any(is_async(writer.function or "") for writer in (loop.generator, loop.reviser))
        return replace(
            config,
            evaluators=[
                replace(envelope, heartbeat_seconds=timeouts.get(envelope.label)) for envelope in config.evaluators
            ],
            writer_heartbeat_seconds=_MAX_WRITER_BLOCKING_SECONDS if has_async_writer else None,
        )


def _parse_loop(request: PrepareRequest) -> tuple[Loop, str | None]:
    """The loop, and why this worker cannot run it. Installing a plugin can fix that, so it is no invalid input."""
    try:
        return validate(Loop, request.loop), None
    except InputError as error:
        loop = validate(Loop, request.loop, context=STORED)
        lacks_plugin = any(isinstance(evaluator, UnavailableEvaluator) for evaluator in loop.evaluators)
        return loop, str(error) if lacks_plugin or request.is_new else None
