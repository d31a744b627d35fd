"""The JSON API. Its schema is at /api/openapi.json."""

import asyncio
import json
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Body, Depends, HTTPException, Path, Query
from fastapi.security import HTTPBearer
from pydantic import BeforeValidator, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from redraft.client.run_list import RunFilter, RunPage
from redraft.errors import InputError
from redraft.policy.signal_handlers import SignalPayload
from redraft.records.message import Kind, Message
from redraft.records.result import Phase, Result, Status, StopReason
from redraft.records.round import Draft, Part, Round
from redraft.spec import Loop
from redraft.spec.loader import merge_dicts
from redraft.validation import Strict, validate
from redraft.web.problems import Problem
from redraft.web.projects import reject_project_changes, resolve_posted_project
from redraft.web.run_service import ClientDependency, deliver_message, reject_undeclared_workspaces

# AccessMiddleware checks the token. This dependency only puts it in the schema.
router = APIRouter(
    prefix="/api/runs",
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses={"4XX": {"model": Problem}, 503: {"model": Problem}},
)


class RequestBody(Strict):
    # FastAPI warns about a body whose model is built late.
    model_config = ConfigDict(defer_build=False)


class SignalBody(SignalPayload, RequestBody):
    """`text` is a note, an edit or a reason. `rounds`, `tokens`, `cost_usd` and `time` are for `extend`."""


class StartBody(RequestBody):
    loop: Loop = Field(description="With the contents of its files inlined: the server reads none.")
    id: str | None = Field(None, description="The same id with the same loop gives the same run.")


class ForkBody(RequestBody):
    round: int | None = Field(None, ge=1, description="Default: the best.")
    changes: dict[str, Any] = Field({}, description="Merged into the run's loop. Evaluators are added.")
    note: str | None = None
    id: str | None = Field(None, description="The id of the new run.")


class RoundWithDraft(Draft, Round):
    """A round with its text."""

    parts: SkipJsonSchema[list[Part]] = Field([], exclude=True)
    unedited_text: SkipJsonSchema[str | None] = Field(None, exclude=True)


async def _percent_decode_run_id(id: Annotated[str, Path(description="Percent-encoded, slashes included.")]) -> str:
    return unquote(id)


def _build_body_validator(model: type[Strict]) -> BeforeValidator:
    """Report an invalid body with the same messages as the SDK and the command line."""

    def validate_body(body: object) -> Strict:
        try:
            json.dumps(body, ensure_ascii=False).encode()
        except TypeError:
            raise InputError("The body is not JSON. Send it with `Content-Type: application/json`.") from None
        except UnicodeEncodeError:
            raise InputError("The body contains an unpaired surrogate. Send whole characters.") from None
        return validate(model, body)

    return BeforeValidator(validate_body)


RunId = Annotated[str, Depends(_percent_decode_run_id)]
StartArgument = Annotated[StartBody, _build_body_validator(StartBody), Body()]
ForkArgument = Annotated[ForkBody, _build_body_validator(ForkBody), Body(default_factory=ForkBody)]
SignalArgument = Annotated[SignalBody, _build_body_validator(SignalBody), Body(default_factory=SignalBody)]


# A route's `name` is its OpenAPI operation id.
@router.post("", name="start", status_code=201)
async def start_run(client: ClientDependency, body: StartArgument) -> Status:
    """Start a run."""
    loop = await resolve_posted_project(body.loop)
    reject_undeclared_workspaces(client, loop)
    return await (await client.start(loop, id=body.id)).status()


@router.get("")
async def list_runs(
    client: ClientDependency,
    state: Phase | None = None,
    stop_reason: StopReason | None = None,
    id_prefix: Annotated[str, Query(max_length=200)] = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[str, Query(description="The `next` of the previous page.")] = "",
) -> RunPage:
    """List runs: open ones, then closed ones, the newest first."""
    return await client.list_page(RunFilter(state, stop_reason, id_prefix), limit=limit, cursor=cursor)


@router.get("/{id}", name="status")
async def get_status(client: ClientDependency, run_id: RunId) -> Status:
    """Rounds, scores, usage, messages and what the run waits for."""
    return await client.get(run_id).status()


@router.get("/{id}/result", name="result")
async def get_result(
    client: ClientDependency, run_id: RunId, wait: Annotated[float, Query(ge=0, le=300, description="Seconds.")] = 0
) -> Result:
    """The result, or 409 if the run has not ended within `wait`."""
    run = client.get(run_id)
    with suppress(TimeoutError):
        return await asyncio.wait_for(run.result(), wait)
    if (status := await run.status()).state != "finished":
        raise HTTPException(409, f"The run has not ended: its state is {status.state}. Retry with `wait`.")
    return await run.result()


@router.get("/{id}/rounds/{number}")
async def read_round(client: ClientDependency, run_id: RunId, number: int) -> RoundWithDraft:
    """A round's draft and evaluations."""
    transcript = await client.get(run_id).transcript()
    return RoundWithDraft(**dict(transcript.draft(number)), **dict(transcript.state.rounds[number - 1]))


@router.post("/{id}/fork", name="fork", status_code=201)
async def fork_run(client: ClientDependency, run_id: RunId, body: ForkArgument) -> Status:
    """Start a new run from a round of this one. Nothing is paid for again."""
    reject_project_changes(body.changes)
    if body.changes:
        declared = (await client.get(run_id).transcript()).declared
        changed = validate(Loop, merge_dicts(declared.model_dump(exclude_none=True), body.changes))
        reject_undeclared_workspaces(client, changed)
    forked = await client.fork(run_id, round=body.round, changes=body.changes, note=body.note, new_id=body.id)
    return await forked.status()


@router.post("/{id}/attach", name="attach")
async def attach_run(client: ClientDependency, run_id: RunId) -> Status:
    """Resume an embedded run that no process serves, or a run that ended with `error` or `no_verdict`."""
    return await (await client.attach(run_id)).status()


@router.post("/{id}/{kind}", name="steer")
async def send_message(client: ClientDependency, run_id: RunId, kind: Kind, body: SignalArgument) -> Message:
    """Send a message. The response has its `outcome`. A repeated `id` is applied only once."""
    return await deliver_message(client, run_id, kind, body)
