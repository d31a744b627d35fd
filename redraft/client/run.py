"""A handle for reading, following and signalling one run. None of these needs a worker."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.service import RPCError, RPCStatusCode

from redraft.client.hosts import Host
from redraft.client.project import ProjectChange, apply_change, build_change
from redraft.client.stalls import describe_retry
from redraft.documents.file_sets import may_be_patch
from redraft.errors import UnavailableError
from redraft.history.reader import HistoryReader
from redraft.history.transcript import Transcript
from redraft.policy.signal_handlers import SignalPayload, check_signal_text
from redraft.records.base import Record, replace
from redraft.records.message import Kind, Message
from redraft.records.result import Result, Status
from redraft.records.round import Round
from redraft.records.state import JournalEntry
from redraft.spec.output import convert_output
from redraft.temporal.connection import describe_outage
from redraft.temporal.payloads import get_size_limits, pack_json, unpack_model
from redraft.temporal.rpc import describe_run, translate_rpc_errors, wait_for_result
from redraft.validation import validate

_STALL_POLL_SECONDS = 1.5
_OUTCOME_TIMEOUT_SECONDS = 4


class Event(Record):
    """What `Run.watch` yields."""

    kind: Literal["step", "draft", "round", "message", "waiting", "finished"]
    """`draft` comes when a draft is written, `round` when it is evaluated, and `message` whenever a message changes."""
    status: Status
    round: Round | None = None
    text: str | None = None
    message: Message | None = None
    result: Result | None = None


class Run:
    """Each signal method returns the message with its `outcome`: applied, queued, stale, rejected or finished.

    They also take `sender`, and an `id` with which a repeated message is applied only once.
    """

    def __init__(self, temporal: Client, host: Host, run_id: str, ui_url: str | None = None) -> None:
        self.id = run_id
        self.url = ui_url and f"{ui_url}/namespaces/{temporal.namespace}/workflows/{quote(run_id, safe='')}"
        """Its page in the Temporal UI, where that is known."""
        self._temporal, self._host = temporal, host

    async def result(self) -> Result:
        """Wait for the run to end."""
        with translate_rpc_errors(self.id):
            if (raw := await wait_for_result(self._temporal, self.id)) is not None:
                result = unpack_model(raw, Result)
                if not may_be_patch(result.text):  # Otherwise `files` needs the loop, which is in history.
                    return convert_output(result)
        async with self._open_reader() as reader:
            return (await reader.read()).result()

    async def status(self) -> Status:
        async with self._open_reader() as reader:
            return await self._add_stall((await reader.read()).status(), reader.description)

    async def transcript(self) -> Transcript:
        """Every round with its draft and its evaluations, and every message."""
        async with self._open_reader() as reader:
            transcript = await reader.read_all_executions()
            transcript.described_status = await self._add_stall(transcript.status(), reader.description)
            return transcript

    async def draft(self, round: int) -> str:
        """The text of any round."""
        async with self._open_reader() as reader:
            if round not in (await reader.read()).state.drafts:
                await reader.read_all_executions()
        return reader.transcript.draft(round).text

    async def diff(self, round: int | None = None, *, path: str | Path | None = None) -> ProjectChange:
        """A project run's change in that round, by default the best. `path` is another copy of the project."""
        return build_change(await self.transcript(), round, path)

    async def apply(self, round: int | None = None, *, path: str | Path | None = None) -> ProjectChange:
        """Write that change into the project, all or nothing. Raises InputError if its files have changed since."""
        return apply_change(await self.transcript(), round, path)

    async def watch(self) -> AsyncIterator[Event]:
        """What has happened since the run started or last continued as new, then what happens, until it ends."""
        async with self._open_reader(follow=True) as reader:
            async for event in self._follow_events(reader):
                yield event
        yield Event(kind="finished", status=reader.transcript.status(), result=reader.transcript.result())

    async def feedback(self, text: str, *, sender: str = "", id: str | None = None) -> Message:
        """A note for all later drafts. It reopens even a passing one."""
        return await self._send_message("feedback", id, sender=sender, text=text)

    async def edit(self, text: str, *, sender: str = "", id: str | None = None) -> Message:
        """Your own text. It is evaluated as the next round, and becomes the new base."""
        return await self._send_message("edit", id, sender=sender, text=text)

    async def approve(self, round: int | None = None, *, sender: str = "", id: str | None = None) -> Message:
        """End the run with that round's text. Default: the best round at this moment."""
        return await self._send_message("approve", id, sender=sender, round=await self._resolve_round(round))

    async def reject(
        self, reason: str = "", round: int | None = None, *, sender: str = "", id: str | None = None
    ) -> Message:
        return await self._send_message(
            "reject", id, sender=sender, text=reason, round=await self._resolve_round(round)
        )

    async def pause(self, *, sender: str = "", id: str | None = None) -> Message:
        return await self._send_message("pause", id, sender=sender)

    async def resume(self, *, sender: str = "", id: str | None = None) -> Message:
        return await self._send_message("resume", id, sender=sender)

    async def cancel(self, reason: str = "", *, sender: str = "", id: str | None = None) -> Message:
        """End the run now, with its best draft."""
        return await self._send_message("cancel", id, sender=sender, text=reason)

    async def extend(
        self,
        *,
        rounds: int = 0,
        tokens: int = 0,
        cost_usd: float = 0,
        time: timedelta | float | str | None = None,
        sender: str = "",
        id: str | None = None,
    ) -> Message:
        """Add to the limits of a run that has not ended."""
        return await self._send_message(
            "extend", id, sender=sender, rounds=rounds, tokens=tokens, cost_usd=cost_usd, time=time
        )

    @asynccontextmanager
    async def _open_reader(self, *, follow: bool = False) -> AsyncIterator[HistoryReader]:
        with translate_rpc_errors(self.id):
            yield await HistoryReader.open(self._temporal, self.id, follow=follow)

    async def _send_message(self, kind: Kind, message_id: str | None, **fields: Any) -> Message:
        """Sends a signal, and reads its outcome from the journal."""
        payload = validate(SignalPayload, fields | {"id": (message_id := message_id or uuid.uuid4().hex)})
        check_signal_text(kind, payload.text, get_size_limits(self._temporal))
        sent = Message(id=message_id, kind=kind, sender=payload.sender, text=payload.text, round=payload.round)
        async with self._open_reader(follow=True) as reader:
            if await self._host.migrate(self._temporal, reader.description):
                reader = await HistoryReader.open(self._temporal, self.id, follow=True)
            await reader.catch_up()
            if duplicate := _find_message(reader, message_id):
                return duplicate
            try:
                argument = pack_json(payload.model_dump_json(exclude_defaults=True))
                await self._temporal.get_workflow_handle(self.id).signal(kind, argument)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                return await _wait_for_outcome(reader, sent)
            if not (missing_worker := self._host.describe_missing_worker(reader.description)):
                with suppress(TimeoutError):
                    return await asyncio.wait_for(_wait_for_outcome(reader, sent), _OUTCOME_TIMEOUT_SECONDS)
                # The signal is stored, so an outage from here on must not make the sender retry.
                with suppress(UnavailableError):
                    missing_worker = self._host.describe_missing_worker(await describe_run(self._temporal, self.id))
        return replace(sent, detail=f"It is stored, and will be read. {missing_worker or 'The worker is busy.'}")

    async def _resolve_round(self, round_number: int | None) -> int | None:
        return (await self.status()).best_round if round_number is None else round_number

    async def _follow_events(self, reader: HistoryReader) -> AsyncIterator[Event]:
        entries, reported_wait = reader.iter_entries(), None
        while True:
            next_entry = asyncio.ensure_future(anext(entries, None))
            try:
                # Retries and missing workers leave no event in history, so they are polled for.
                while not (await asyncio.wait([next_entry], timeout=_STALL_POLL_SECONDS))[0]:
                    if (status := await self._poll_stall(reader.transcript.status())).waiting_for != reported_wait:
                        reported_wait = status.waiting_for
                        yield Event(kind="waiting" if reported_wait else "step", status=status)
            finally:
                next_entry.cancel()
            if (entry := next_entry.result()) is None:
                return
            reported_wait = entry.progress.waiting_for
            for event in _build_events(entry, reader.transcript):
                yield event

    async def _poll_stall(self, status: Status) -> Status:
        try:
            return await self._add_stall(status, await describe_run(self._temporal, self.id))
        except UnavailableError:
            outage = describe_outage("Temporal is not answering. The run resumes once it is.")
            return replace(status, wait_reason="outage", waiting_for=outage)

    async def _add_stall(self, status: Status, description: WorkflowExecutionDescription) -> Status:
        has_pending_task = description.raw_description.HasField("pending_workflow_task")
        if status.state == "finished" or not (status.state == "working" or has_pending_task):
            return status
        if missing_worker := self._host.describe_missing_worker(description):
            actions = status.allowed_actions
            if not self._host.is_served(description.task_queue):
                actions = ["attach", *(action for action in actions if action != "pause")]
            return replace(status, wait_reason="no_worker", waiting_for=missing_worker, allowed_actions=actions)
        retry = await describe_retry(self._temporal, description)
        return replace(status, wait_reason="retry", waiting_for=retry) if retry else status


def _build_events(entry: JournalEntry, transcript: Transcript) -> Iterator[Event]:
    """The events for `entry`, which has just been applied to `transcript`."""
    status = transcript.status()
    for message in entry.messages:
        yield Event(kind="message", status=status, message=message)
    for round_ in entry.rounds:
        if (draft := entry.drafts.get(round_.number)) and not round_.broken_off:
            yield Event(kind="draft", status=status, round=round_, text=draft.text)
        if round_.evaluated:
            yield Event(kind="round", status=status, round=round_)
    if status.state != "finished":
        yield Event(kind="step" if status.state == "working" else "waiting", status=status)


async def _wait_for_outcome(reader: HistoryReader, sent: Message) -> Message:
    async for _ in reader.iter_entries():
        if message := _find_message(reader, sent.id):
            return message
    detail = "The run has already finished. To continue from it, fork it."
    return _find_message(reader, sent.id) or replace(sent, outcome="finished", detail=detail)


def _find_message(reader: HistoryReader, message_id: str) -> Message | None:
    return next((message for message in reader.transcript.state.messages if message.id == message_id), None)
