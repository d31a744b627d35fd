"""Reads a run's journal out of its history, which needs no worker."""

from collections.abc import AsyncIterator
from typing import Self

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowExecutionDescription

from redraft.errors import RunNotFoundError
from redraft.history.decoder import EventDecoder
from redraft.history.transcript import Transcript
from redraft.policy.signal_handlers import record_unread_signal
from redraft.policy.transitions import charge_usage, set_phase, set_reserved, terminate_run
from redraft.records.base import replace
from redraft.records.batch import COMMAND_SIGNAL
from redraft.records.state import JournalEntry, Signal, Termination
from redraft.records.usage import Usage
from redraft.temporal.rpc import MIGRATION_REASON, describe_run, follow_history, wait_for_migrated_execution

_TERMINATIONS = {
    "terminated": Termination(reason="cancelled", error="It was terminated in Temporal."),
    "timed_out": Termination(reason="timeout", error="Temporal's own timeout ended it."),
    "failed": Termination(reason="error", error="Its workflow failed."),
    "canceled": Termination(reason="cancelled"),
    "completed": Termination(reason="error", error="Its journal is incomplete."),
}


class HistoryReader:
    """Applies the journal to a transcript, entry by entry. With `follow` it waits for more, until the run ends."""

    transcript: Transcript

    def __init__(self, temporal: Client, description: WorkflowExecutionDescription, *, follow: bool) -> None:
        self.description = description
        self.decoder = EventDecoder(temporal.data_converter, temporal.namespace, description.id)
        self._temporal, self._follow = temporal, follow
        self._unread_signals: list[HistoryEvent | Signal] = []
        self._delivered_signal_count = self._last_event_id = 0
        self._events = self._fetch_history_events(description.run_id)

    @classmethod
    async def open(cls, temporal: Client, run_id: str, execution: str | None = None, *, follow: bool = False) -> Self:
        """At the start of an execution, by default the run's latest."""
        description = await describe_run(temporal, run_id, execution)
        reader = cls(temporal, description, follow=follow)
        loop, continuation = await reader.decoder.decode_workflow_input(await anext(reader._events))
        reader._unread_signals += continuation.signals
        reader.transcript = Transcript(
            run_id, loop, continuation.state, description.task_queue, description.start_time, description.run_id
        )
        return reader

    async def iter_entries(self) -> AsyncIterator[JournalEntry]:
        while event := await anext(self._events, None):
            if entry := await self._apply_history_event(event):
                yield entry

    async def catch_up(self) -> None:
        """Applies what was in history when the reader was opened, and waits for nothing newer."""
        while (
            self.transcript.execution == self.description.run_id
            and self._last_event_id < self.description.history_length
        ):
            if (event := await anext(self._events, None)) is None:
                return
            await self._apply_history_event(event)

    async def read(self) -> Transcript:
        """Enough for a status or a result: every round, but only the drafts that this execution has seen."""
        async for _ in self.iter_entries():
            pass
        return self.transcript

    async def read_all_executions(self) -> Transcript:
        """Also the drafts, evaluations and messages that only earlier executions hold."""
        state = (await self.read()).state
        previous = state.previous_execution
        while previous:
            try:
                earlier = (await (await HistoryReader.open(self._temporal, self.description.id, previous)).read()).state
            except RunNotFoundError:  # The namespace's retention has dropped it.
                break
            evaluations = {round_.number: round_.evaluations for round_ in earlier.rounds}
            rounds = [
                round_ if round_.evaluations else replace(round_, evaluations=evaluations.get(round_.number, []))
                for round_ in state.rounds
            ]
            messages = list({message.id: message for message in earlier.messages + state.messages}.values())
            state = replace(state, drafts=earlier.drafts | state.drafts, rounds=rounds, messages=messages)
            previous = earlier.previous_execution
        self.transcript.state = state
        return self.transcript

    async def decode_unread_signals(self) -> list[Signal]:
        """The signals that Temporal has accepted and the journal does not have yet."""
        return [
            signal if isinstance(signal, Signal) else await self.decoder.decode_signal(signal)
            for signal in self._unread_signals
        ]

    def _fetch_history_events(self, execution: str) -> AsyncIterator[HistoryEvent]:
        handle = self._temporal.get_workflow_handle(self.description.id, run_id=execution)
        return follow_history(handle) if self._follow else handle.fetch_history_events()

    async def _apply_history_event(self, event: HistoryEvent) -> JournalEntry | None:
        self._last_event_id = event.event_id
        field = event.WhichOneof("attributes") or ""
        match kind := field.removeprefix("workflow_execution_").removesuffix("_event_attributes"):
            case "signaled" | "cancel_requested":
                if event.workflow_execution_signaled_event_attributes.signal_name != COMMAND_SIGNAL:
                    self._unread_signals.append(event)
            case "workflow_task_completed":
                self._delivered_signal_count = len(self._unread_signals)
            case "continued_as_new" if self._follow:
                self._open_execution(event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id)
            case "terminated" if event.workflow_execution_terminated_event_attributes.reason == MIGRATION_REASON:
                self.transcript.is_migrating = True
                if self._follow:
                    run_id, execution = self.description.id, self.transcript.execution
                    self._open_execution(await wait_for_migrated_execution(self._temporal, run_id, execution))
            case _ if kind in _TERMINATIONS:
                await self._mark_transcript_finished(_TERMINATIONS[kind])
        if entry := await self.decoder.decode_journal_entry(event):
            self.transcript.state = self.transcript.state.apply_entry(entry)
            del self._unread_signals[: self._delivered_signal_count]
            self._delivered_signal_count = 0
        return entry

    def _open_execution(self, execution: str) -> None:
        self.transcript.execution, self.transcript.is_migrating = execution, False
        self._events = self._fetch_history_events(execution)

    async def _mark_transcript_finished(self, termination: Termination) -> None:
        state = set_phase(terminate_run(self.transcript.state, termination), "finished")
        state = set_reserved(charge_usage(state, state.progress.reserved), Usage())
        for index, signal in enumerate(await self.decode_unread_signals()):
            state = record_unread_signal(state, signal.name, signal.payload, f"unread-{index}")
        self.transcript.state, self.transcript.closed = state, True
