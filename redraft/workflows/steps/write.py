"""The step that gets the next draft from the generator or the optimizer."""

import asyncio

from redraft.policy.projections import build_snapshot
from redraft.policy.transitions import add_written_round, build_candidate_round
from redraft.records import calls
from redraft.records.base import replace
from redraft.records.calls import Candidate, WriteInput
from redraft.records.state import StepFailedError
from redraft.records.usage import Usage
from redraft.workflows.execution import Execution
from redraft.workflows.handlers import gather_all
from redraft.workflows.step_runner import StepRunner
from redraft.workflows.steps.evaluate import evaluate_draft
from redraft.workflows.steps.sections import write_sections


async def write_draft(run: Execution) -> None:
    snapshot = build_snapshot(run.config, run.state, run.state.best)
    activity, label = (calls.GENERATE, "generator") if snapshot.next_round == 1 else (calls.OPTIMIZE, "optimizer")
    if run.config.section_concurrency:
        await write_sections(run, snapshot, activity)
        return
    runners = [
        StepRunner(run, activity, snapshot.next_round, label, heartbeat_seconds=run.config.writer_heartbeat_seconds)
        for _ in range(run.config.candidates)
    ]
    candidates: list[Candidate] = []

    async def write_candidate(runner: StepRunner) -> None:
        output = await runner.run_step(WriteInput(kind="write", snapshot=snapshot))
        candidates.extend(filter(None, [output.candidate]))

    try:
        await gather_all(map(write_candidate, runners))
    except StepFailedError:
        if not candidates:
            raise
        if run.batch:  # The round continues with fewer candidates.
            run.batch.is_out_of_budget = False
    except asyncio.CancelledError:
        # The candidates that had finished are paid for, so the best of them is kept.
        _add_best_candidate(run, candidates, runners, len(snapshot.notes))
        raise
    best, *others = _add_best_candidate(run, candidates, runners, len(snapshot.notes))
    if best.failure:
        raise StepFailedError(best.failure.reason, best.failure.error)
    if alternatives := [other for other in others if not other.broken_off]:
        await evaluate_draft(run, alternatives)


def _add_best_candidate(
    run: Execution, candidates: list[Candidate], runners: list[StepRunner], note_count: int
) -> list[Candidate]:
    """Returns the distinct candidates, best first."""
    distinct = {candidate.draft.text: candidate for candidate in candidates}.values()
    rounds = [
        (build_candidate_round(run.config, run.state, candidate, note_count), candidate) for candidate in distinct
    ]
    rounds.sort(key=lambda pair: (not pair[0].broken_off, pair[0].rank), reverse=True)
    for round_, candidate in rounds[:1]:
        usage = Usage.total(runner.usage for runner in runners)
        run.journal.apply(add_written_round, run.config, replace(round_, usage=usage), candidate.draft)
    return [candidate for _, candidate in rounds]
