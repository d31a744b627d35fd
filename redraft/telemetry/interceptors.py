"""What the tracing and metrics interceptors share: a run's journal, and each activity's model request and reply."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from temporalio import activity, worker, workflow
from temporalio.common import RawValue

from redraft.records import calls
from redraft.records.chat import Reply, Request
from redraft.records.round import Round
from redraft.records.state import JournalEntry, Progress
from redraft.temporal.payloads import unpack_model

request_observer: ContextVar[Callable[[str, Request], None]] = ContextVar("request_observer")


def report_request(model: str, request: Request) -> None:
    """Passes a request to the interceptor of the current activity, which sees only the activity's arguments."""
    if observer := request_observer.get(None):
        observer(model, request)


def get_activity_model_reply(result: RawValue) -> Reply | None:
    """The model's reply in the current activity's `result`, if it has one."""
    is_step = activity.info().activity_type in calls.STEP_ACTIVITIES
    return unpack_model(result, calls.StepResult).reply if is_step else None


class JournalObserver(worker.WorkflowOutboundInterceptor):
    """Reads the journal entry in each activity's arguments, and calls each hook once for a round or a run."""

    def __init__(self, next: worker.WorkflowOutboundInterceptor) -> None:
        super().__init__(next)
        self._evaluated_rounds: set[int] = set()
        self._has_finished = False

    def on_round_evaluated(self, round_: Round) -> None: ...

    def on_run_finished(self, progress: Progress) -> None: ...

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        self._call_hooks_for_entry(input.args[-1])
        return super().start_activity(input)

    def start_local_activity(self, input: worker.StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
        if input.activity == calls.RECORD:
            self._call_hooks_for_entry(input.args[-1])
        return super().start_local_activity(input)

    def _call_hooks_for_entry(self, raw_entry: RawValue) -> None:
        entry = unpack_model(raw_entry, JournalEntry)
        for round_ in entry.rounds:
            if round_.evaluated and round_.number not in self._evaluated_rounds:
                self._evaluated_rounds.add(round_.number)
                self.on_round_evaluated(round_)
        if entry.progress.phase == "finished" and not self._has_finished:
            self._has_finished = True
            self.on_run_finished(entry.progress)
