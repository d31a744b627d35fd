"""The run page's forms. Each redirects to a receipt, or to an error page that shows the submitted text."""

import re
from collections import Counter
from contextlib import suppress

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse, Response

from redraft.errors import InputError, RedraftError, RunConflictError
from redraft.labels import MESSAGE_KINDS
from redraft.policy.signal_handlers import SignalPayload
from redraft.records.base import replace
from redraft.records.message import Kind
from redraft.text import compute_digest
from redraft.validation import validate
from redraft.web.problems import get_http_status, render_error_page
from redraft.web.renderer import build_url
from redraft.web.run_service import MAX_BODY_BYTES, ClientDependency, deliver_message

_FINISHED_DETAIL = "The run had already finished. You can start a new run from its draft."
_NEWLINE = re.compile(r"(\r\n|\r|\n)")

router = APIRouter(include_in_schema=False)


@router.post("/run/attach")
async def attach_run(client: ClientDependency, id: str) -> Response:
    try:
        await client.attach(id)
    except RedraftError as error:
        return render_error_page(get_http_status(error), "This server cannot continue the run", str(error), id)
    return RedirectResponse(build_url("/run", id=id, sent="attach"), 303)


@router.post("/run/fork")
async def fork_run(client: ClientDependency, request: Request, id: str) -> Response:
    fields = await _read_form_fields(request)
    try:
        payload = _build_signal_payload(id, "fork", fields)
        new_id = f"run-{payload.id}"
        # The id conflicts only if the same form was submitted before.
        with suppress(RunConflictError):
            await client.fork(id, round=payload.round, note=payload.text or None, new_id=new_id)
    except RedraftError as error:
        text = fields.get("text", "")
        return render_error_page(get_http_status(error), "No new run was started", str(error), id, text)
    return RedirectResponse(build_url("/run", id=new_id, sent="fork"), 303)


@router.post("/run/{kind}")
async def send_message(client: ClientDependency, request: Request, id: str, kind: Kind) -> Response:
    fields = await _read_form_fields(request)
    try:
        payload = _build_signal_payload(id, kind, fields)
        if kind == "edit":
            original = await client.get(id).draft(payload.round) if payload.round else ""
            if payload.text == normalize_newlines(original):
                raise InputError("The text is the same as the draft. Change something, or approve the draft as it is.")
            payload = replace(payload, text=restore_newlines(original, payload.text))
        message = await deliver_message(client, id, kind, payload)
    except RedraftError as error:
        status, detail = get_http_status(error), str(error)
    else:
        if message.is_accepted:
            return RedirectResponse(build_url("/run", id=id, sent=message.id), 303)
        status, detail = 409, _FINISHED_DETAIL if message.outcome == "finished" else message.detail
    return render_error_page(status, f"Your {MESSAGE_KINDS[kind]} was not taken", detail, id, fields.get("text", ""))


async def _read_form_fields(request: Request) -> dict[str, str]:
    form = await request.form(max_files=0, max_fields=20, max_part_size=MAX_BODY_BYTES)
    return {name: normalize_newlines(str(value)) for name, value in form.items() if value}


def _build_signal_payload(run_id: str, action: str, fields: dict[str, str]) -> SignalPayload:
    """The id is a digest of all `fields`, including the page's version, so a double submit is one message."""
    message = {name: value for name, value in fields.items() if name != "version"}
    return validate(SignalPayload, {**message, "id": compute_digest(repr([run_id, action, sorted(fields.items())]))})


def normalize_newlines(text: str) -> str:
    """A browser submits every newline of a textarea as CRLF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def restore_newlines(original: str, edited: str) -> str:
    """A line that `original` has keeps its newline sequence, and a new line gets the most common one."""
    if "\r" not in original:
        return edited
    parts = _NEWLINE.split(original)
    newlines = dict(zip(parts[::2], parts[1::2], strict=False))
    [(default, _)] = Counter(parts[1::2]).most_common(1)
    *lines, last = edited.split("\n")
    return "".join(line + newlines.get(line, default) for line in lines) + last
