"""Workers that serve nothing but Redraft."""

import asyncio
import resource
import signal
from contextlib import nullcontext
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from redraft.config import ConfigSource, resolve_config
from redraft.errors import UnavailableError
from redraft.functions import Functions
from redraft.logs import configure_logging, log
from redraft.plugin import RedraftPlugin, SharedResourcesPlugin
from redraft.telemetry.health import serve_health_checks
from redraft.telemetry.runtime import create_worker_runtime
from redraft.temporal.connection import describe_outage, get_shared_task_queue, open_connection

_MAX_CONCURRENT_CALLS = 2000
"""A call in flight is an idle socket, so the SDK's default of 100 would be the bottleneck."""
_DRAIN_TIMEOUT = timedelta(minutes=2)
_PROBE_TIMEOUT = timedelta(seconds=5)


def create_worker(
    client: Client, plugin: SharedResourcesPlugin, task_queue: str, *, drain: timedelta = timedelta()
) -> Worker:
    return Worker(
        client,
        task_queue=task_queue,
        plugins=[plugin],
        # The sandbox costs a quarter of a worker's CPU, and the tests run the same workflows inside it.
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=_MAX_CONCURRENT_CALLS,
        max_cached_workflows=_MAX_CONCURRENT_CALLS,
        graceful_shutdown_timeout=drain,
    )


async def serve(config: ConfigSource = None, *, functions: Functions = (), task_queue: str | None = None) -> None:
    """Run a shared worker until SIGTERM or Ctrl-C. The calls in flight then get two minutes to finish."""
    config, task_queue = resolve_config(config), task_queue or get_shared_task_queue()
    telemetry = config.telemetry
    configure_logging(telemetry.log_level, json=telemetry.log_format == "json")
    raise_open_file_limit()
    plugin = RedraftPlugin(config, functions=functions)
    connection = await open_connection(config, create_worker_runtime(telemetry.metrics))
    if problem := await _probe_namespace_error(connection.temporal):
        message = f"Cannot serve: {problem} Check TEMPORAL_NAMESPACE, and that the key may use it."
        raise UnavailableError(describe_outage(message))
    stopping = asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, _request_stop_on_signal, number, stopping)

    async def is_worker_ready() -> bool:
        return not stopping.is_set() and not await _probe_namespace_error(connection.temporal)

    async with (
        serve_health_checks(telemetry.health, is_worker_ready) if telemetry.health else nullcontext(),
        create_worker(connection.temporal, plugin, task_queue, drain=_DRAIN_TIMEOUT),
    ):
        log.info("worker started", address=connection.address, task_queue=task_queue)
        await stopping.wait()
        log.info("worker draining")


def raise_open_file_limit() -> None:
    """Each call in flight is an open file, and a shell's usual limit is 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (required := 4 * _MAX_CONCURRENT_CALLS):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(required, hard) if hard >= 0 else required, hard))


async def _probe_namespace_error(client: Client) -> str | None:
    request = DescribeNamespaceRequest(namespace=client.namespace)
    try:
        await client.workflow_service.describe_namespace(request, retry=False, timeout=_PROBE_TIMEOUT)
    except RPCError as error:
        return f"{error.message.rstrip('.')}."
    return None


def _request_stop_on_signal(number: signal.Signals, stopping: asyncio.Event) -> None:
    """Restores the default handler, so that a second signal ends the process at once."""
    asyncio.get_running_loop().remove_signal_handler(number)
    signal.signal(number, signal.SIG_DFL)
    stopping.set()
