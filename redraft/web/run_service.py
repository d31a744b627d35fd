"""The operations on runs that the pages and the API share."""

from typing import Annotated, cast

from fastapi import Depends, Request

from redraft import limits
from redraft.client.client import Client
from redraft.client.embedded import EmbeddedHost
from redraft.config import Config
from redraft.errors import InputError
from redraft.policy.signal_handlers import SignalPayload
from redraft.records.base import replace
from redraft.records.message import Kind, Message
from redraft.spec import Loop
from redraft.spec.run_config import get_required_resources
from redraft.temporal.rpc import describe_run
from redraft.text import compute_digest

MAX_BODY_BYTES = 2 * limits.EXTERNAL.loop
"""Fits the largest loop as JSON, and the largest draft as a form."""
# The fields of a payload that the `Run` methods take as arguments.
_KINDS_WITH_TEXT = ("feedback", "edit", "reject", "cancel")
_KINDS_WITH_ROUND = ("approve", "reject")
_EXTEND_FIELDS = ("rounds", "tokens", "cost_usd", "time")


async def compute_page_version(client: Client, run_id: str) -> str:
    """Changes whenever the run's page would, and costs no read of its history."""
    run = await describe_run(client.temporal, run_id)
    attempts = [activity.attempt for activity in run.raw_description.pending_activities]
    missing_worker = client.host.describe_missing_worker(run)
    return compute_digest(repr([run.run_id, run.history_length, attempts, missing_worker]))


async def deliver_message(client: Client, run_id: str, kind: Kind, payload: SignalPayload) -> Message:
    """The sender has no terminal, so this process takes over an embedded run that no process serves."""
    takeover_error = await _take_over_unserved_run(client, run_id, kind)
    arguments = [payload.text] * (kind in _KINDS_WITH_TEXT) + [payload.round] * (kind in _KINDS_WITH_ROUND)
    keywords = payload.model_dump(include={"id", "sender", *(_EXTEND_FIELDS if kind == "extend" else ())})
    message: Message = await getattr(client.get(run_id), kind)(*arguments, **keywords)
    if takeover_error and message.outcome == "queued":
        return replace(message, detail=f"It is stored, but this server cannot work on the run. {takeover_error}")
    return message


def reject_undeclared_workspaces(client: Client, loop: Loop) -> None:
    """An embedded worker copies any directory that its user's loop names, which a posted loop must not choose."""
    if isinstance(client.host, EmbeddedHost):
        for name in filter(None, (command.workspace for command in get_required_resources(loop).commands)):
            if name not in Config.load().workspaces:
                raise InputError(
                    f"A posted loop cannot name the directory '{name}'. "
                    "Declare it as [workspaces.NAME] in the server's redraft.toml, and use that name."
                )


async def _take_over_unserved_run(client: Client, run_id: str, kind: Kind) -> InputError | None:
    """Returns the error if this process lacks a resource that the run needs."""
    host, description = client.host, await describe_run(client.temporal, run_id)
    if description.close_time or host.is_served(description.task_queue):
        return None
    try:
        transcript = await client.get(run_id).transcript()
        ends_run = kind in ("approve", "reject", "cancel") and kind in transcript.status().allowed_actions
        # Ending a run needs no keys, unless it has a finalize step. A batch's rows share a task queue, where a
        # worker without keys would fail the other rows.
        if ends_run and not transcript.declared.finalize and transcript.task_queue == host.get_task_queue(run_id):
            await host.serve(run_id, transcript.task_queue, get_required_resources(transcript.declared))
        else:
            await client.attach(run_id, resume=False)
    except InputError as error:
        return error
    return None


async def _get_client(request: Request) -> Client:
    return cast(Client, request.app.state.client)


ClientDependency = Annotated[Client, Depends(_get_client)]
