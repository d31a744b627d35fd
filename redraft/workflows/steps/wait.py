"""The step in which a run waits for a review or a resume. It does not count towards `stop.timeout`."""

import asyncio
from datetime import timedelta

from temporalio import workflow

from redraft.logs import log
from redraft.policy.projections import build_summary, describe_wait
from redraft.policy.signal_handlers import expire_review
from redraft.policy.steps import Wait, get_next_step
from redraft.policy.transitions import set_phase
from redraft.records import calls
from redraft.records.state import StepFailedError
from redraft.workflows.execution import Execution

_NOTIFY_ATTEMPTS = 6


async def wait_for_signal(run: Execution, wait: Wait) -> None:
    review, deadline = run.config.review, run.state.progress.review_deadline
    # In a new execution the same wait continues, with its deadline and without a second notification.
    if is_new := run.state.progress.phase != wait.phase:
        timeout = review.timeout if wait.phase == "review" else None
        deadline = workflow.now() + timedelta(seconds=timeout) if timeout else None
        log.info("waiting for people", state=wait.phase, round=len(run.state.rounds))
    run.journal.apply(set_phase, wait.phase, describe_wait(run.state, wait), deadline)
    run.refresh_display()
    await run.executor.flush_journal()
    if run.batch:
        await run.batch.release_slot()
    notification = asyncio.create_task(
        _notify_reviewer(run, review.notify if is_new and wait.phase == "review" else None)
    )

    def is_over() -> bool:
        should_continue_as_new = run.executor.should_continue_as_new and notification.done()
        return (
            should_continue_as_new
            or run.state.progress.phase != wait.phase
            or get_next_step(run.config, run.state) != wait
        )

    try:
        remaining = max(deadline - workflow.now(), timedelta(milliseconds=1)) if deadline else None
        await workflow.wait_condition(is_over, timeout=remaining, timeout_summary="review timeout")
    except TimeoutError:
        if not is_over():
            run.journal.apply(expire_review, run.config)
    notification.cancel()


async def _notify_reviewer(run: Execution, name: str | None) -> None:
    if name is None:
        return
    notification = calls.Notification(name=name, run=build_summary(run.id, run.config, run.state))
    try:
        await run.executor.execute(
            calls.NOTIFY, notification, calls.StepOutput, summary="notify", max_attempts=_NOTIFY_ATTEMPTS
        )
    except StepFailedError as failure:
        progress, waiting_for = run.state.progress, f"{notification.run.waiting_for} Nobody was notified. {failure}"
        run.journal.apply(set_phase, progress.phase, waiting_for, progress.review_deadline)
        run.refresh_display()
        await asyncio.shield(run.executor.flush_journal())
