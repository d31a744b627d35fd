"""Decodes what a run's history events hold: its loop, its journal and its signals."""

import json
from contextlib import suppress

from pydantic import JsonValue
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.common import RawValue
from temporalio.converter import DataConverter, WorkflowSerializationContext

from redraft.errors import InputError
from redraft.records import calls
from redraft.records.state import Continuation, JournalEntry, Signal
from redraft.spec import Loop, Writer
from redraft.spec.registry import STORED
from redraft.temporal.memo import is_outdated
from redraft.temporal.payloads import parse_untrusted, require_decoded, unpack_model
from redraft.validation import validate


class EventDecoder:
    def __init__(self, converter: DataConverter, namespace: str, run_id: str) -> None:
        context = WorkflowSerializationContext(namespace=namespace, workflow_id=run_id)
        self._converter = converter.with_context(context) if converter.payload_codec else converter
        self._id = run_id

    async def decode_workflow_input(self, started: HistoryEvent) -> tuple[Loop, Continuation]:
        attributes = started.workflow_execution_started_event_attributes
        payloads = attributes.input.payloads
        try:
            raw = await self.decode_payload(payloads[0]) if len(payloads) == 1 else None
            continuation = Continuation.from_argument(parse_untrusted(raw))
            loop = upgrade_loop(continuation.loop) if is_outdated(attributes.memo.fields) else continuation.loop
            return validate(Loop, loop, context=STORED), continuation
        except InputError as error:
            raise InputError(f"The run '{self._id}' was started with a loop that is not valid:\n{error}") from None

    async def decode_journal_entry(self, event: HistoryEvent) -> JournalEntry | None:
        payload = _find_journal_payload(event)
        return None if payload is None else unpack_model(await self.decode_payload(payload), JournalEntry)

    async def decode_signal(self, event: HistoryEvent) -> Signal:
        """Temporal's own cancellation request counts as the `cancel` signal."""
        if not event.HasField("workflow_execution_signaled_event_attributes"):
            return Signal(name="cancel")
        attributes = event.workflow_execution_signaled_event_attributes
        with suppress(InputError, ValueError):
            [raw] = [await self.decode_payload(payload) for payload in attributes.input.payloads] or [None]  # type: ignore[list-item]
            return Signal.model_validate({"name": attributes.signal_name, "payload": parse_untrusted(raw)})
        # A list is invalid for every signal, as the original payload was.
        return Signal(name=attributes.signal_name, payload=[])

    async def decode_payload(self, payload: Payload) -> RawValue:
        return require_decoded((await self._converter.decode([payload], [RawValue]))[0])


def upgrade_loop(loop: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """Format 1 wrote out the optimizer's defaults, and read each of them as the generator's value."""
    if not isinstance(optimizer := loop.get("optimizer"), dict):
        return loop
    defaults = {name: field.default for name, field in Writer.model_fields.items()}
    return loop | {"optimizer": {key: value for key, value in optimizer.items() if value != defaults.get(key)}}


def _find_journal_payload(event: HistoryEvent) -> Payload | None:
    if event.HasField("activity_task_scheduled_event_attributes"):
        return event.activity_task_scheduled_event_attributes.input.payloads[1]
    return find_marker_result(event, calls.RECORD)


def find_marker_result(event: HistoryEvent, activity_type: str) -> Payload | None:
    """The result of a local activity of this type, if the event records one."""
    details = event.marker_recorded_event_attributes.details
    if "result" in details and json.loads(details["data"].payloads[0].data)["activity_type"] == activity_type:
        return details["result"].payloads[0]
    return None
