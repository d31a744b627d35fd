"""The step that evaluates the latest round."""

from collections.abc import Sequence

from redraft.logs import log
from redraft.policy.transitions import put_round
from redraft.records.base import replace
from redraft.records.calls import Candidate
from redraft.records.usage import Usage
from redraft.workflows.draft_evaluator import DraftEvaluator
from redraft.workflows.execution import Execution
from redraft.workflows.handlers import gather_all
from redraft.workflows.steps.sections import SectionedEvaluator, divide_latest_draft


async def evaluate_draft(run: Execution, alternatives: Sequence[Candidate] = ()) -> None:
    """Evaluates the latest round. The best of its draft and the `alternatives` becomes the round's draft."""
    if run.config.section_concurrency:
        await divide_latest_draft(run)
    round_, evaluator_class = (
        run.state.rounds[-1],
        SectionedEvaluator if run.config.section_concurrency else DraftEvaluator,
    )
    evaluators = [evaluator_class(run, round_, run.state.drafts[round_.number], round_.evaluations)]
    evaluators += [
        DraftEvaluator(
            run,
            replace(round_, move=candidate.move, model=candidate.model, fixes=candidate.fixes),
            candidate.draft,
            candidate.evaluations,
        )
        for candidate in alternatives
    ]
    try:
        await gather_all(evaluator.evaluate() for evaluator in evaluators)
    finally:
        # An interrupted step still records the evaluations that had finished.
        termination = run.state.progress.termination
        # A reviewer who decided on this round meant the text that they read, and no alternative.
        eligible = evaluators[:1] if termination and termination.round == round_.number else evaluators
        best = max(eligible, key=lambda evaluator: evaluator.build_round().rank)
        usage = Usage.total([round_.usage, *(evaluator.usage for evaluator in evaluators)])
        round_ = replace(best.build_round(), usage=usage)
        run.journal.apply(put_round, round_, best.draft)
    log.info("round evaluated", round=round_.number, move=round_.move, score=round_.score, passed=round_.passed)
