"""One workflow execution of a run: its configuration and state, and how steps and signals are applied to them."""

from collections.abc import Callable, Coroutine
from math import inf
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from redraft import limits
from redraft.errors import InputError
from redraft.logs import log
from redraft.policy import transitions
from redraft.policy.continuation import build_continued_state
from redraft.policy.signal_handlers import receive_signal
from redraft.policy.stop_conditions import get_remaining_seconds
from redraft.records import calls
from redraft.records.calls import Preparation, PrepareRequest, ToolSet, ToolSets
from redraft.records.config import RunConfig
from redraft.records.state import Continuation, State, StepFailedError, Termination
from redraft.temporal.payloads import pack_compact, parse_untrusted
from redraft.workflows.activity_executor import ActivityExecutor, ActivityFailedError
from redraft.workflows.batch_member import BatchMember
from redraft.workflows.budget_gate import BudgetGate
from redraft.workflows.display import Display
from redraft.workflows.journal import Journal

TOOL_ATTEMPTS = 3


class Execution:
    def __init__(self, argument: Continuation) -> None:
        self.id = workflow.info().workflow_id
        self.config = RunConfig()
        self.journal = Journal(argument.state)
        self.executor = ActivityExecutor(self.journal)
        self.display = Display(self.id, argument.state)
        self.tool_sets: list[ToolSet] = []
        self.batch = BatchMember(self, argument.batch) if argument.batch else None
        self._loop = argument.loop
        self._preparation: Preparation | None = None
        self._early_signals: list[tuple[str, object]] = [(signal.name, signal.payload) for signal in argument.signals]

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def was_refused(self) -> bool:
        return bool(self._preparation and self._preparation.error)

    async def prepare(self) -> None:
        """Has the worker validate the loop, then applies the signals that arrived meanwhile."""
        await self._run_prepare_activity()
        self.budget = BudgetGate(self.config.stop, self.journal, self.batch)
        while self._early_signals:
            self._apply_signal(*self._early_signals.pop(0))

    async def check_resources(self) -> None:
        """Raises StepFailedError, before anything is paid for, if the worker lacks something that the loop names."""
        # A run that only waits for a review needs no resources, and another worker may serve it by now.
        if self.was_refused:
            await self._run_prepare_activity()
        assert self._preparation
        if self._preparation.error:
            raise StepFailedError("error", self._preparation.error)
        if self._preparation.tool_sets and not self.tool_sets:
            requested = ToolSets(sets=[ToolSet(names=names) for names in self._preparation.tool_sets])
            listed = await self.executor.execute(
                calls.LIST_TOOLS, requested, ToolSets, summary="list tools", max_attempts=TOOL_ATTEMPTS
            )
            self.tool_sets = listed.sets

    async def _run_prepare_activity(self) -> None:
        requires_prices = bool(self.batch and self.batch.get_remaining().cost_usd < inf and self.batch.link.quota)
        request = PrepareRequest(loop=self._loop, is_new=not self.state.rounds, requires_prices=requires_prices)
        try:
            self._preparation = await self.executor.execute_locally(calls.PREPARE, request, Preparation)
        except ActivityFailedError as error:
            raise ApplicationError(str(error), type=error.kind, non_retryable=True) from None
        self.config = self._preparation.config
        self.display.has_search_attributes = self._preparation.search_attributes
        self.journal.apply(transitions.apply_preparation, self._preparation)

    async def run_timed_step(self, step: Callable[[Execution], Coroutine[Any, Any, None]]) -> None:
        """Runs a step that counts towards `stop.timeout`."""

        async def run_step() -> None:
            await self.check_resources()
            await step(self)

        before, started_at = self.state.progress, workflow.time()
        self.journal.apply(transitions.set_phase, "working")
        self.refresh_display()
        failure = await self.executor.supervise_step(run_step(), get_remaining_seconds(self.config, self.state))
        after = self.state.progress
        was_extended = (before.extra_tokens, before.extra_cost_usd) != (after.extra_tokens, after.extra_cost_usd)
        if failure and failure.reason == "budget" and was_extended:
            failure = None
        elif failure and failure.reason == "timeout":
            error = f"The run exceeded `stop.timeout` ({self.config.stop.timeout:g} s). Raise it."
            failure = Termination(reason="timeout", error=error)
        self.journal.apply(transitions.finish_step, workflow.time() - started_at, failure)

    async def receive(self, kind: str, raw: RawValue | None) -> None:
        try:
            data = parse_untrusted(raw)
        except InputError as error:
            data = error
        if self._preparation is None:
            self._early_signals.append((kind, data))
            return
        self._apply_signal(kind, data)
        await self.executor.flush_journal()

    def _apply_signal(self, kind: str, data: object) -> None:
        self.journal.apply(receive_signal, self.config, kind, data, str(workflow.uuid4()), workflow.now())
        log.info("message received", kind=kind[:50], round=len(self.state.rounds))

    def cancel(self) -> None:
        self.journal.apply(transitions.terminate_run, Termination(reason="cancelled"))

    def refresh_display(self) -> None:
        self.display.refresh(self.config, self.state)

    async def close(self) -> None:
        self.journal.apply(transitions.set_phase, "finished")
        self.refresh_display()
        await self.drain_signals()
        if self.batch:
            await self.batch.report_end()
            await self.drain_signals()
        progress = self.state.progress
        reason = progress.termination and progress.termination.reason
        log.info("run finished", stop_reason=reason, round=len(self.state.rounds), tokens=progress.usage.total_tokens)

    async def drain_signals(self) -> None:
        """Returns with the journal written and no handler running, so that closing the execution loses no message."""
        while self.journal.has_pending_changes or not workflow.all_handlers_finished():
            await self.executor.flush_journal()
            await workflow.wait_condition(workflow.all_handlers_finished)

    def build_continue_as_new_input(self) -> RawValue | None:
        """If the input would exceed Temporal's limit, returns None and ends the run with an error."""
        sizes = self.state.sizes
        loop_bytes = len(pack_compact(PrepareRequest(loop=self._loop)).payload.data)
        state = build_continued_state(self.state, workflow.info().run_id, sizes.payload - loop_bytes)
        argument = pack_compact(
            Continuation(loop=self._loop, state=state, batch=self.batch.link if self.batch else None)
        )
        if (size := len(argument.payload.data)) <= sizes.payload:
            return argument
        error = limits.format_size_error("The loop with its drafts and notes", size, sizes.payload, sizes)
        self.journal.apply(transitions.terminate_run, Termination(reason="error", error=error))
        return None
