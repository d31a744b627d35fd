"""Checks whether this machine can run loops, or one loop. It starts no server and calls no model."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import httpx2
from pydantic import Field, computed_field
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client

from redraft import limits, sandbox
from redraft.cli.cost_estimate import WorstCase, estimate_worst_case
from redraft.config import Config, add_built_in_endpoints, read_variable, resolve_config
from redraft.errors import InputError, RedraftError
from redraft.evaluators.command import Command
from redraft.evaluators.context import EvaluationContext
from redraft.functions import FunctionRegistry
from redraft.local.daemon import Daemon
from redraft.local.home import describe_full_disk, get_home_directory
from redraft.local.launcher import ISOLATION_WARNING, can_isolate_network
from redraft.providers import get_default_model
from redraft.providers.endpoint import resolve_endpoint
from redraft.records.base import Record
from redraft.records.calls import Context
from redraft.resources import WorkerResources
from redraft.spec import Loop
from redraft.spec.evaluator import Evaluator
from redraft.spec.run_config import get_required_resources
from redraft.temporal.connection import get_cluster_address, get_shared_task_queue, open_connection
from redraft.temporal.rpc import translate_rpc_errors
from redraft.text import format_count, format_one_line

_MAX_POLLER_AGE_SECONDS = 75
"""A live worker starts a poll every minute. Temporal lists a dead one for five minutes."""
_ENDPOINT_TIMEOUT_SECONDS = 5
_ENDPOINT_VARIABLES = {
    "openai": ["OPENAI_API_KEY", "OPENAI_BASE_URL"],
    "anthropic": ["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"],
    "ollama": ["OLLAMA_HOST"],
}

Severity = Literal["ok", "unused", "warning", "problem"]


@dataclass
class Diagnostic:
    subject: str
    severity: Annotated[Severity, Field(serialization_alias="health")]
    """A warning affects only some loops, or may not apply on a worker. A problem stops runs."""
    detail: str


class DiagnosticReport(Record):
    diagnostics: list[Diagnostic] = Field(serialization_alias="probes")
    worst_case: WorstCase | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(diagnostic.severity != "problem" for diagnostic in self.diagnostics)


async def check_setup() -> DiagnosticReport:
    """Raises InputError if the settings are invalid. A built-in endpoint that is not configured is not contacted."""
    config = resolve_config(None)
    settings = list(_check_settings(config))
    unused = {
        name: Diagnostic(f"endpoint {name}", "unused", f"{variables[0]} is not set.")
        for name, variables in _ENDPOINT_VARIABLES.items()
        if name not in config.endpoints and not any(map(read_variable, variables))
    }
    configured = [name for name in add_built_in_endpoints(config.endpoints) if name not in unused]
    temporal, endpoints, commands = await asyncio.gather(
        _check_temporal(config), _check_endpoints(config, configured), asyncio.to_thread(_check_sandbox)
    )
    return DiagnosticReport(diagnostics=[*temporal, *settings, *endpoints, *unused.values(), commands])


async def check_loop(loop: Loop) -> DiagnosticReport:
    """Embedded, it raises what `run` would. A cluster's workers have their own settings, so there it only warns."""
    required, filled = get_required_resources(loop), loop.with_inputs()
    shared = WorkerResources.from_config(resolve_config(None))
    size = f"{format_count(len(loop.evaluators), 'evaluator')}, at most {format_count(loop.stop.max_rounds, 'round')}"
    diagnostics = [Diagnostic("loop", "ok", f"{filled.title} ({size})")]
    try:
        if get_cluster_address():
            shared.check(required, limits.EXTERNAL)
    except RedraftError as error:
        detail = f"A worker with this machine's settings would refuse it. {error} For the rest, check it on a worker."
        return DiagnosticReport(diagnostics=[*diagnostics, Diagnostic("grants", "warning", detail)])
    resources = replace(shared, launched=required)
    default_model = resources.check(required, limits.EXTERNAL) or ""
    models = list(dict.fromkeys(requirement.model or default_model for requirement in required.models))
    names = [*models, *required.tools, *required.functions, *filter(None, [required.notify])]
    diagnostics.append(Diagnostic("grants", "ok", ", ".join(names)))
    diagnostics += await _check_endpoints(resources.config, (model.partition(":")[0] for model in models))
    dry_runs = [
        _check_command(f"command {label}", evaluator, filled, resources)
        for label, evaluator in filled.get_evaluators_by_label().items()
        if evaluator.get_resources().commands and not evaluator.get_roles()
    ]
    diagnostics += await asyncio.gather(*dry_runs)
    worst_case = estimate_worst_case(filled, default_model, resources.models.get_max_price)
    return DiagnosticReport(diagnostics=diagnostics, worst_case=worst_case)


def _check_settings(config: Config) -> Iterator[Diagnostic]:
    FunctionRegistry(config)
    kinds = "functions", "MCP servers", "webhooks", "workspaces"
    tables: list[Iterable[str]] = [config.functions, config.mcp, config.webhooks, config.workspaces]
    for kind, names in zip(kinds, tables, strict=True):
        if names:
            yield Diagnostic(kind, "ok", ", ".join(names))
    for name, workspace in config.workspaces.items():
        if not workspace.path.is_dir():
            yield Diagnostic(f"workspace {name}", "warning", f"{workspace.path} is not a directory. Check its `path`.")
    try:
        yield Diagnostic("default model", "ok", get_default_model())
    except RedraftError as error:
        yield Diagnostic("default model", "warning", str(error))


def _check_sandbox() -> Diagnostic:
    try:
        sandbox.check_available()
    except RedraftError as error:
        return Diagnostic("sandbox", "warning", str(error))
    return Diagnostic("sandbox", "ok", "It works, so loops can run commands.")


async def _check_temporal(config: Config) -> list[Diagnostic]:
    if get_cluster_address():
        return await _check_connection(config)
    local = [] if can_isolate_network() else [Diagnostic("isolation", "warning", ISOLATION_WARNING)]
    if problem := describe_full_disk():
        local.append(Diagnostic("disk", "problem", problem))
    # Connecting also replaces a running server that has no gateway.
    if (record := Daemon("temporal").read_record()) and record.get_process():
        return [*await _check_connection(config), *local]
    return [Diagnostic("server", "ok", f"Embedded, in {get_home_directory()}. It starts with the first run."), *local]


async def _check_connection(config: Config) -> list[Diagnostic]:
    try:
        connection = await open_connection(config)
        workers = await _check_workers(connection.temporal, get_shared_task_queue(), is_embedded=connection.embedded)
    except RedraftError as error:
        return [Diagnostic("server", "problem", str(error))]
    namespace = connection.temporal.namespace
    location = f"Embedded, in {get_home_directory()}," if connection.embedded else f"Namespace '{namespace}'"
    ui_link = f" Its UI is at {connection.ui_url}" if connection.ui_url else ""
    return [Diagnostic("server", "ok", f"{location} at {connection.address}.{ui_link}"), workers]


async def _check_workers(temporal: Client, queue: str, *, is_embedded: bool) -> Diagnostic:
    request = DescribeTaskQueueRequest(
        namespace=temporal.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    with translate_rpc_errors():
        pollers = (await temporal.workflow_service.describe_task_queue(request)).pollers
    cutoff = time.time() - _MAX_POLLER_AGE_SECONDS
    if workers := sorted({poller.identity for poller in pollers if poller.last_access_time.ToSeconds() > cutoff}):
        detail = f"{format_count(len(workers), 'worker')} lately polled the queue '{queue}': {', '.join(workers)}"
        return Diagnostic("workers", "ok", detail)
    if is_embedded:
        return Diagnostic("workers", "ok", "Each run is served by the command that starts it.")
    detail = f"None polls the queue '{queue}', so runs would wait. Start one with `redraft worker`."
    return Diagnostic("workers", "problem", detail)


async def _check_endpoints(config: Config, names: Iterable[str]) -> list[Diagnostic]:
    return await asyncio.gather(*(_check_endpoint(config, name) for name in dict.fromkeys(names)))


async def _check_endpoint(config: Config, name: str) -> Diagnostic:
    """The request carries no key, and any HTTP status counts as an answer."""
    subject, endpoint = f"endpoint {name}", add_built_in_endpoints(config.endpoints, [name])[name]
    if name == "local":
        return Diagnostic(subject, "ok", "It needs no key. A model is downloaded on first use.")
    try:
        resolved = resolve_endpoint(name, endpoint)
        async with httpx2.AsyncClient(timeout=_ENDPOINT_TIMEOUT_SECONDS) as http, http.stream("GET", resolved.base_url):
            key = f"{endpoint.api_key_env} is set" if resolved.key else "no key is sent"
            if resolved.uses_credential_chain:
                key = "the platform's default credentials are used"
            return Diagnostic(subject, "ok", f"{resolved.host} answers, and {key}.")
    except InputError as error:
        return Diagnostic(subject, "warning", str(error))
    except httpx2.HTTPError as error:
        reason = resolved.redact_secrets(str(error) or type(error).__name__)
        detail = f"{resolved.host} does not answer ({reason}). Check its URL, and that it is up."
        return Diagnostic(subject, "warning", detail)


async def _check_command(subject: str, evaluator: Evaluator, loop: Loop, resources: WorkerResources) -> Diagnostic:
    run = Context(run_id="", task=loop.task, inputs=loop.inputs, draft=loop.draft)
    context = EvaluationContext(loop.draft or "", run, resources, project=loop.project)
    verdict = await evaluator.evaluate(context)
    draft = "the loop's draft" if loop.draft else "the unchanged project" if loop.project else "an empty draft"
    if verdict.score is None:
        return Diagnostic(subject, "problem", verdict.feedback)
    if isinstance(evaluator, Command) and (outcome := await evaluator.run_fix(context)) and outcome.missing_program:
        detail = f"The program '{outcome.missing_program}' in `fix` is missing. Install it where the worker runs."
        return Diagnostic(subject, "problem", detail)
    if verdict.meets(evaluator.get_threshold(loop.stop.final_threshold)):
        return Diagnostic(subject, "ok", f"It runs, and passes {draft}.")
    # A finding's first line is the requirement, and the command's output follows.
    output = verdict.findings[0].message.partition("\n")[2] if verdict.findings else ""
    return Diagnostic(subject, "ok", f"It runs, and fails {draft}. {format_one_line(output, 200)}".rstrip())
