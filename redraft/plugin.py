"""The Temporal plugin that adds Redraft's workflows and activities to a worker."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta

from temporalio.client import Client
from temporalio.common import MetricMeter
from temporalio.converter import DataConverter
from temporalio.plugin import SimplePlugin
from temporalio.runtime import Runtime
from temporalio.worker import Interceptor, Worker, WorkerConfig, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from redraft.activities.registry import build_activities
from redraft.config import Config, ConfigSource, resolve_config
from redraft.errors import InputError
from redraft.functions import Functions
from redraft.history.migration import migrate_task_queue
from redraft.logs import log
from redraft.resources import WorkerResources
from redraft.workflows.batch import Batch, BatchPage
from redraft.workflows.refine import Refine
lazy from redraft.telemetry.metrics import MetricsInterceptor
lazy from redraft.telemetry.tracing import build_tracing_interceptors

# They keep no state between runs, and importing them again for each run would cost more than the run.
_PASSTHROUGH_MODULES = ("redraft", "structlog", "annotated_types")

_SDK_DEFAULT_STICKY_TIMEOUT = timedelta(seconds=10)
_SDK_DEFAULT_HEARTBEAT_THROTTLE = timedelta(seconds=60)


class SharedResourcesPlugin(SimplePlugin):
    """Serves Redraft with resources that the caller owns and closes."""

    def __init__(self, resources: WorkerResources) -> None:
        super().__init__(
            "redraft",
            workflows=[Refine, Batch, BatchPage],
            activities=build_activities(resources),
            workflow_runner=_add_passthrough_modules,
        )
        self.resources = resources

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        """Shortens two SDK defaults, for fast failover and cancellation. Other values are kept."""
        if config.get("sticky_queue_schedule_to_start_timeout") == _SDK_DEFAULT_STICKY_TIMEOUT:
            config["sticky_queue_schedule_to_start_timeout"] = timedelta(seconds=1)
        if config.get("max_heartbeat_throttle_interval") == _SDK_DEFAULT_HEARTBEAT_THROTTLE:
            config["max_heartbeat_throttle_interval"] = timedelta(seconds=2)
        _check_converter_matches_config(config["client"].data_converter, self.resources.config)
        interceptors = _build_telemetry_interceptors(config["client"], self.resources.config.telemetry.traces)
        config["interceptors"] = [*config.get("interceptors", ()), *interceptors]
        return super().configure_worker(config)


class RedraftPlugin(SharedResourcesPlugin):
    """Pass it to `temporalio.client.Client.connect` or to `Worker`. The data converter and codec stay as they are.

    `config` is a `Config` or the path of a `redraft.toml`. `functions` are those that loops may name.
    """

    def __init__(self, config: ConfigSource = None, *, functions: Functions = ()) -> None:
        super().__init__(WorkerResources.from_config(resolve_config(config), functions))

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        migration = asyncio.create_task(migrate_task_queue(worker.client, worker.task_queue))
        try:
            await next(worker)
        finally:
            migration.cancel()
            await self.resources.aclose()


def _build_telemetry_interceptors(client: Client, collector_url: str | None) -> list[Interceptor]:
    """With telemetry off there are none, and OpenTelemetry is not imported."""
    try:
        may_trace = collector_url or "opentelemetry.sdk.trace" in sys.modules
        tracing = build_tracing_interceptors(collector_url) if may_trace else []
    except ModuleNotFoundError:
        raise InputError("Traces need OpenTelemetry. Install Redraft with its `otel` extra: redraft[otel].") from None
    meter = (client.service_client.config.runtime or Runtime.default()).metric_meter
    return tracing if meter is MetricMeter.noop else [*tracing, MetricsInterceptor()]


def _check_converter_matches_config(converter: DataConverter, config: Config) -> None:
    """The plugin changes no client, and ignoring a codec would put drafts into history unencrypted."""
    if (config.codec and not converter.payload_codec) or (config.storage and not converter.external_storage):
        raise InputError(
            "The settings have a `codec` or [storage] that this Temporal client lacks. "
            "Connect it with `data_converter=redraft.data_converter(config)`."
        )
    if converter.payload_codec and converter.failure_converter_class is DataConverter.default.failure_converter_class:
        log.warning("error messages bypass the codec", remedy="use DefaultFailureConverterWithEncodedAttributes")


def _add_passthrough_modules(runner: WorkflowRunner | None) -> WorkflowRunner:
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    return replace(runner, restrictions=runner.restrictions.with_passthrough_modules(*_PASSTHROUGH_MODULES))
