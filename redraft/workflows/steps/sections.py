"""Writing and evaluating a draft section by section. Each section's step gets only that section."""

from collections.abc import Awaitable, Callable, Iterable

from redraft.policy.parts import (
    check_parts_written,
    get_part_texts,
    get_spans,
    merge_evaluations,
    replace_parts,
    split_margins,
)
from redraft.policy.transitions import add_written_round, create_round, put_round
from redraft.records import calls
from redraft.records.base import replace
from redraft.records.calls import Candidate, DivideInput, EvaluateInput, SectionInput, Snapshot, WriteInput
from redraft.records.config import SECTIONS_LABEL, EvaluatorConfig
from redraft.records.round import Draft, Part, Round
from redraft.records.usage import Usage
from redraft.workflows.draft_evaluator import DraftEvaluator
from redraft.workflows.execution import Execution
from redraft.workflows.handlers import gather_all
from redraft.workflows.step_runner import StepRunner


async def write_sections(run: Execution, snapshot: Snapshot, activity: str) -> None:
    """The sections that finished become a round even if the step is interrupted, since they are paid for."""
    runners = [StepRunner(run, activity, snapshot.next_round, "plan of sections")]
    plan = await runners[0].run_step(WriteInput(kind="write", snapshot=snapshot))
    assert plan.draft
    draft = replace(plan.draft, text=snapshot.base_text, remarks=snapshot.base_remarks) if snapshot.base else plan.draft
    candidates: dict[int, Candidate] = {}

    async def write_section(section: SectionInput) -> None:
        runner = StepRunner(
            run,
            activity,
            snapshot.next_round,
            "writer",
            True,
            run.config.writer_heartbeat_seconds,
            _format_subject(section.index, draft),
        )
        runners.append(runner)
        if candidate := (await runner.run_step(section)).candidate:
            candidates[section.index] = candidate

    is_finished = False
    try:
        await _process_concurrently(write_section, plan.sections, run.config.section_concurrency)
        is_finished = True
    finally:
        if is_finished or candidates:
            round_ = create_round(
                run.state,
                "spans" if snapshot.base else "first",
                model=next((candidate.model for candidate in candidates.values() if candidate.model), None),
                fixes=list(dict.fromkeys(fix for candidate in candidates.values() for fix in candidate.fixes)),
                notes=len(snapshot.notes),
                usage=Usage.total(runner.usage for runner in runners),
            )
            run.journal.apply(add_written_round, run.config, round_, replace_parts(draft, candidates))


async def divide_latest_draft(run: Execution) -> None:
    """Fits parts to a draft that came from a user or from another run."""
    if (round_ := run.state.rounds[-1]).move in ("supplied", "edit"):
        runner = StepRunner(run, calls.PLAN, round_.number, "sections", calls_models=False)
        output = await runner.run_step(DivideInput(kind="divide", draft=run.state.drafts[round_.number]))
        assert output.draft
        run.journal.apply(put_round, round_, output.draft)


class SectionedEvaluator(DraftEvaluator):
    """Keeps the verdicts on each part with that part, so that only a changed one is evaluated again."""

    async def apply_evaluators(self, configs: list[EvaluatorConfig]) -> None:
        per_section = [config for config in configs if config.is_per_section and config.label != SECTIONS_LABEL]
        for config in configs:
            if config.label == SECTIONS_LABEL:
                self._set_verdict(config, check_parts_written(self.draft.parts))
        whole = super().apply_evaluators([config for config in configs if not config.is_per_section])
        await gather_all([whole, self._apply_to_parts(per_section)] if per_section else [whole])

    async def _apply_to_parts(self, configs: list[EvaluatorConfig]) -> None:
        draft, parts = self.draft, list(self.draft.parts)
        texts, source_spans = get_part_texts(draft.text, parts), get_spans(part.source_length for part in parts)
        evaluators = {
            index: _PartEvaluator(
                self._run, self._round, part, texts[index], source_spans[index], _format_subject(index, draft)
            )
            for index, part in enumerate(parts)
            if part.state in ("written", "edited")
        }
        try:
            await _process_concurrently(
                lambda evaluator: evaluator.apply_evaluators(configs),
                evaluators.values(),
                self._run.config.section_concurrency,
            )
        finally:
            labels = [config.label for config in configs]
            for index, evaluator in evaluators.items():
                kept = {old.name: old for old in parts[index].evaluations if old.name in self.evaluations}
                new = {
                    label: evaluator.evaluations[label]
                    for label in labels
                    if evaluator.evaluations[label].status != "skipped"
                }
                parts[index] = replace(parts[index], evaluations=list((kept | new).values()))
                self.usage += evaluator.usage
            self.draft = draft if parts == draft.parts else replace(draft, parts=parts)
        for config in configs:
            evaluations = {index: evaluator.evaluations[config.label] for index, evaluator in evaluators.items()}
            self._set_verdict(config, merge_evaluations(draft, evaluations))
            usage = Usage.total(evaluation.usage for evaluation in evaluations.values())
            self.evaluations[config.label] = replace(self.evaluations[config.label], usage=usage)


class _PartEvaluator(DraftEvaluator):
    def __init__(
        self, run: Execution, round_: Round, part: Part, text: str, source_span: tuple[int, int], subject: str
    ) -> None:
        super().__init__(run, round_, Draft(text=split_margins(text)[1]), part.evaluations, subject)
        self._notes = [self._notes[number] for number in part.notes[: part.applied_note_count]]
        self._source_span, self._earlier = source_span, []

    def _build_input(self, configs: list[EvaluatorConfig]) -> EvaluateInput:
        return replace(super()._build_input(configs), source_span=self._source_span)


def _format_subject(index: int, draft: Draft) -> str:
    return f"section {index + 1} of {len(draft.parts)}"


async def _process_concurrently[T](process: Callable[[T], Awaitable[None]], items: Iterable[T], limit: int) -> None:
    """After a failure no further item starts, and those in progress finish."""
    queue = list(items)[::-1]

    async def drain_queue() -> None:
        try:
            while queue:
                await process(queue.pop())
        finally:
            queue.clear()

    await gather_all(drain_queue() for _ in range(min(limit, len(queue))))
