"""The `redraft.Refine` workflow: write, evaluate and revise until a draft passes or a limit is reached."""

import asyncio
from collections.abc import Sequence

from temporalio import workflow
from temporalio.common import RawValue

from redraft.policy.projections import build_result, build_status
from redraft.policy.steps import AcceptEdit, Evaluate, Finish, Initialize, Wait, Write, get_next_step
from redraft.policy.transitions import accept_edit, compact_rounds, terminate_run
from redraft.records.base import replace
from redraft.records.batch import COMMAND_SIGNAL
from redraft.records.calls import WORKFLOW
from redraft.records.state import Continuation
from redraft.temporal.payloads import pack_model
from redraft.workflows.execution import Execution
from redraft.workflows.handlers import accept_any_payloads, parse_argument, run_with_graceful_cancel
from redraft.workflows.steps.evaluate import evaluate_draft
from redraft.workflows.steps.hooks import finalize_run, initialize_run
from redraft.workflows.steps.wait import wait_for_signal
from redraft.workflows.steps.write import write_draft


@workflow.defn(name=WORKFLOW)
class Refine:
    """Takes raw payloads and validates them itself: the SDK would block on a bad argument, and drop a bad signal."""

    @workflow.init
    @accept_any_payloads
    def __init__(self, loop: RawValue) -> None:
        self._run = Execution(parse_argument(loop, Continuation.from_argument))

    @workflow.run
    @accept_any_payloads
    async def run(self, loop: RawValue) -> RawValue:
        run = self._run
        if next_input := await run_with_graceful_cancel(self._run_steps(), run.cancel):
            workflow.continue_as_new(next_input, memo=run.display.build_memo(run.config, run.state))
        if workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        return pack_model(build_result(run.id, run.config, run.state))

    async def _run_steps(self) -> RawValue | None:
        """Returns None when the run has ended, or else the input with which it continues as new."""
        run = self._run
        await run.prepare()
        while True:
            match step := get_next_step(run.config, run.state):
                case _ if run.batch and await run.batch.wait_for_slot(step):
                    pass
                case Finish(termination):
                    run.journal.apply(terminate_run, termination)
                    await finalize_run(run)
                    await run.close()
                    return None
                case _ if run.executor.should_continue_as_new:
                    await run.drain_signals()
                    if next_input := run.build_continue_as_new_input():
                        return next_input
                case Initialize():
                    await run.run_timed_step(initialize_run)
                case AcceptEdit():
                    run.journal.apply(accept_edit)
                case Write():
                    await run.run_timed_step(write_draft)
                case Evaluate():
                    await run.run_timed_step(evaluate_draft)
                case Wait():
                    await wait_for_signal(run, step)

    @workflow.signal(description='A note for all later drafts: "Mention the price".')
    @accept_any_payloads
    async def feedback(self, note: RawValue) -> None:
        await self._run.receive("feedback", note)

    @workflow.signal(description='Accept a draft: nothing for the one under review, or {"round": 2}.')
    @accept_any_payloads
    async def approve(self, approval: RawValue) -> None:
        await self._run.receive("approve", approval)

    @workflow.signal(description='End the run as rejected: nothing, a reason, or {"round": 2, "text": "why"}.')
    @accept_any_payloads
    async def reject(self, rejection: RawValue) -> None:
        await self._run.receive("reject", rejection)

    @workflow.signal(description="Your own text, as a JSON string. It is evaluated, and becomes the new base.")
    @accept_any_payloads
    async def edit(self, text: RawValue) -> None:
        await self._run.receive("edit", text)

    @workflow.signal(description="Stop after the current step, until resumed. Needs no input.")
    @accept_any_payloads
    async def pause(self, message: RawValue) -> None:
        await self._run.receive("pause", message)

    @workflow.signal(description="Continue after a pause, or after a review between rounds. Needs no input.")
    @accept_any_payloads
    async def resume(self, message: RawValue) -> None:
        await self._run.receive("resume", message)

    @workflow.signal(description="End now with the best draft so far. Needs no input.")
    @accept_any_payloads
    async def cancel(self, reason: RawValue) -> None:
        await self._run.receive("cancel", reason)

    @workflow.signal(description='Raise limits: {"rounds": 2, "tokens": 5000, "cost_usd": 0.5, "time": "10m"}.')
    @accept_any_payloads
    async def extend(self, increase: RawValue) -> None:
        await self._run.receive("extend", increase)

    @workflow.signal(dynamic=True)
    async def receive_other_signal(self, name: str, payloads: Sequence[RawValue]) -> None:
        if name == COMMAND_SIGNAL and self._run.batch and payloads:
            await self._run.batch.receive_command(payloads[0])
        elif name != COMMAND_SIGNAL:
            await self._run.receive(name, None)

    @workflow.query(description="Rounds, scores, usage, messages and what the run waits for.")
    def status(self) -> RawValue:
        run = self._run
        status = build_status(run.id, run.config, run.state)
        return pack_model(replace(status, rounds=compact_rounds(run.state, run.state.best)))
