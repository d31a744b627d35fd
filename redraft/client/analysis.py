"""Calibrates a loop's evaluators, and compares two loops. Both run as batches, so a second call pays for no row."""

from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any

from redraft.analysis.calibration import Calibration, LabelledDraft, build_calibration
from redraft.analysis.comparison import Attempt, Comparison, PairedRow, build_comparison
from redraft.batch.columns import InputColumns
from redraft.batch.reader import Rows
from redraft.client.evaluation import evaluate_rows
from redraft.client.labels import read_rows
from redraft.errors import InputError
from redraft.records.base import replace
from redraft.records.config import Review
from redraft.records.evaluation import Tier
from redraft.spec import Loop
from redraft.spec.run_config import build_run_config
lazy from redraft.client.client import Client

_MAX_REPEATS = 20


async def calibrate_loop(
    client: Client, loop: Loop, drafts: list[LabelledDraft], max_false_pass_rate: float | None, **options: Any
) -> Calibration:
    if max_false_pass_rate is not None and not 0 < max_false_pass_rate < 1:
        raise InputError(
            f"The target rate of false passes is {max_false_pass_rate:g}. Give one between 0 and 1, such as 0.1."
        )
    examples = {" ".join(text.split()) for evaluator in loop.evaluators for text in evaluator.get_example_drafts()}
    kept = [row for row in drafts if " ".join(row.draft.split()) not in examples]
    evaluations = await evaluate_rows(client, loop, [(row.draft, row.inputs) for row in kept], **options)
    config = replace(build_run_config(loop.with_inputs()), title=loop.title)
    calibration = build_calibration(config, list(zip(kept, evaluations, strict=True)), max_false_pass_rate)
    return replace(calibration, example_count=len(drafts) - len(kept))


async def compare_loops(
    client: Client, loops: Sequence[Loop], rows: Rows, repeats: int, sheet: str, encoding: str, **options: Any
) -> Comparison:
    """The first loop's evaluators decide for both. Each batch gets an equal share of the budget."""
    if not 1 <= repeats <= _MAX_REPEATS:
        raise InputError(f"`repeats` is {repeats}. Give a number from 1 to {_MAX_REPEATS}.")
    if not (loops[0].evaluators or loops[0].output):
        raise InputError("The first loop has no evaluator, so every draft would pass. Add one.")
    columns = [InputColumns.from_loop(loop, options.get("inputs") or {}) for loop in loops]
    required = list(dict.fromkeys(name for side in columns for name in side.required))
    optional = list(dict.fromkeys(name for side in columns for name in side.optional if name not in required))
    found = read_rows(rows, InputColumns(required, optional), sheet, encoding)
    repeated = [row.inputs for row in found for _ in range(repeats)]
    is_judged_alike = _list_judging_settings(loops[0]) == _list_judging_settings(loops[1])
    options |= divide_budget(options, 2 if is_judged_alike else 3)
    errors: list[str] = []
    first, second = [await _run_loop(client, loop, repeated, errors, options) for loop in loops]
    if not is_judged_alike:
        second = await _judge_again(client, loops[0], second, repeated, errors, options)
    pairs = [
        PairedRow(name=row.label, inputs=row.inputs, first=list(filter(None, old)), second=list(filter(None, new)))
        for row, old, new in zip(
            found, batched(first, repeats, strict=True), batched(second, repeats, strict=True), strict=True
        )
        if all(old + new)
    ]
    names = [f"{loop.title} ({loop.generator.function or loop.generator.model or 'default model'})" for loop in loops]
    return replace(
        build_comparison(names, pairs), unfinished_count=len(found) - len(pairs), error=next(iter(errors), None)
    )


def _list_judging_settings(loop: Loop) -> list[object]:
    """All that a verdict depends on: a judge also reads the task and the writer's instructions."""
    roles = [role for evaluator in loop.evaluators for role in evaluator.get_roles()]
    context = (
        [loop.task, loop.writer_guidance, loop.initialize]
        if any(evaluator.tier > Tier.RULES for evaluator in loop.evaluators)
        else []
    )
    models = [role.model or loop.generator.model for role in roles]
    return [loop.evaluators, loop.output, loop.sections, loop.project, loop.stop.final_threshold, models, context]


def divide_budget(options: Mapping[str, Any], share_count: int) -> dict[str, Any]:
    tokens, cost_usd = options.get("max_tokens"), options.get("max_cost_usd")
    return {"max_tokens": tokens and max(tokens // share_count, 1), "max_cost_usd": cost_usd and cost_usd / share_count}


async def _run_loop(
    client: Client, loop: Loop, rows: list[dict[str, str]], errors: list[str], options: dict[str, Any]
) -> list[Attempt | None]:
    """None for a row that did not finish, whose cause is added to `errors`."""
    attempts: list[Attempt | None] = []
    async for row in client.map(replace(loop, review=Review()), rows, **options):
        errors += [row.error] if row.error else []
        attempt = Attempt(run_id=row.id, passed=row.passed, text=row.text, problem=row.problem, usage=row.usage)
        attempts.append(None if row.error else attempt)
    return attempts


async def _judge_again(
    client: Client,
    loop: Loop,
    attempts: list[Attempt | None],
    rows: list[dict[str, str]],
    errors: list[str],
    options: dict[str, Any],
) -> list[Attempt | None]:
    """The usage stays that of the loop that wrote the draft."""
    drafts = {index: (attempt.text, rows[index]) for index, attempt in enumerate(attempts) if attempt and attempt.text}
    judged = list(attempts)
    evaluations = await evaluate_rows(client, loop, list(drafts.values()), **options)
    for index, evaluation in zip(drafts, evaluations, strict=True):
        errors += [evaluation.error] if evaluation.error else []
        problem = "" if evaluation.passed else " ".join(evaluation.reasons)
        judged[index] = (
            None if evaluation.error else replace(attempts[index], passed=evaluation.passed, problem=problem)
        )
    return judged
