"""The optional steps before the first round and after the last."""

from typing import Literal

from redraft.policy.projections import build_snapshot, describe_outcome, get_result_round
from redraft.policy.transitions import append_error, set_briefing, set_finalized, suspend_run
from redraft.records import calls
from redraft.records.calls import HookInput
from redraft.workflows.execution import Execution
from redraft.workflows.step_runner import StepRunner

_FINALIZE_TIMEOUT_SECONDS = 600


async def initialize_run(run: Execution) -> None:
    run.journal.apply(set_briefing, await _run_hook(run, "initialize"))


async def finalize_run(run: Execution) -> None:
    """A failure here is added to the run's `error`, and changes nothing else in its result."""
    hook, termination = run.config.finalize, run.state.progress.termination
    # Nothing is paid for after a cancel, nor if the worker refused the loop.
    if (
        hook is None
        or termination is None
        or termination.by_batch
        or (hook == "prompt" and (termination.reason == "cancelled" or run.was_refused))
    ):
        return
    if (
        run.batch
        and (text := run.batch.link.finalized_by_outcome.get(describe_outcome(run.config, run.state))) is not None
    ):
        run.journal.apply(set_finalized, text)
        return

    async def run_step() -> None:
        if hook == "prompt":
            await run.check_resources()
        run.journal.apply(set_finalized, await _run_hook(run, "finalize"))

    if failure := await run.executor.supervise_step(run_step(), _FINALIZE_TIMEOUT_SECONDS):
        cause = f"It took over {_FINALIZE_TIMEOUT_SECONDS} s." if failure.reason == "timeout" else failure.error
        run.journal.apply(append_error, f"The finalize step failed. {cause}")
        if failure.by_batch:
            run.journal.apply(suspend_run)


async def _run_hook(run: Execution, kind: Literal["initialize", "finalize"]) -> str:
    is_prompt, termination = getattr(run.config, kind) == "prompt", run.state.progress.termination
    runner = (
        StepRunner(run, calls.GENERATE, 0, f"{kind} step") if is_prompt else StepRunner(run, calls.HOOK, 0, kind, False)
    )
    snapshot = build_snapshot(run.config, run.state, get_result_round(run.config, run.state))
    step_input = HookInput(kind=kind, snapshot=snapshot, stop_reason=termination.reason if termination else None)
    return (await runner.run_step(step_input)).text
