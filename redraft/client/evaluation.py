"""Runs a loop's evaluators on given texts, with no generator."""

from collections.abc import Sequence
from typing import Any

from redraft.errors import InputError
from redraft.policy.scores import is_missing_verdict
from redraft.records.base import replace
from redraft.records.evaluation import Tier
from redraft.records.result import DraftEvaluation, Result
from redraft.spec import Loop
from redraft.spec.run_config import build_run_config
from redraft.text import compute_digest
from redraft.validation import validate
lazy from redraft.client.client import Client

_DRAFT_INPUT = "draft under evaluation"
"""A draft is passed as an input, so that its own braces are never filled in."""


async def evaluate_text(client: Client, loop: Loop, text: str, run_id: str | None) -> DraftEvaluation:
    if not text.strip():
        raise InputError("The text to evaluate is empty. Pass a draft.")
    loop = _build_evaluation_loop(loop, text)
    # The same id attaches to the earlier run. Programs and a type's validators can change without a change to the loop.
    if run_id is None and not loop.output and all(evaluator.tier != Tier.PROGRAMS for evaluator in loop.evaluators):
        keys = [evaluator.cache_key for evaluator in build_run_config(loop.with_inputs()).evaluators]
        run_id = f"evaluation-{compute_digest(f'{loop.to_json()}{keys}')}"
    return _summarize_result(await (await client.start(loop, id=run_id)).result())


async def evaluate_rows(
    client: Client, loop: Loop, rows: Sequence[tuple[str, dict[str, str]]], **options: Any
) -> list[DraftEvaluation]:
    """Each row is a draft and its inputs. They run as a batch, which takes the `options`."""
    mapped = client.map(
        _build_evaluation_loop(loop, "-"), [inputs | {_DRAFT_INPUT: draft} for draft, inputs in rows], **options
    )
    return [
        _summarize_result(await client.get(row.id).result())
        if row.is_final and row.stop_reason
        else DraftEvaluation(id=row.id, number=1, move="supplied", usage=row.usage, error=row.error)
        async for row in mapped
    ]


def _build_evaluation_loop(loop: Loop, text: str) -> Loop:
    if not (loop.evaluators or loop.output):
        raise InputError("There is nothing to evaluate with. Add an evaluator, or a criterion.")
    fields = loop.model_dump(exclude_none=True, exclude={"review", "finalize", "strategy"})
    changes = {"draft": f"{{{_DRAFT_INPUT}}}", "inputs": loop.inputs | {_DRAFT_INPUT: text}, "evaluate_only": True}
    return validate(
        Loop, fields | changes | {"stop": replace(loop.stop, max_rounds=1, threshold=loop.stop.final_threshold)}
    )


def _summarize_result(result: Result) -> DraftEvaluation:
    if not result.rounds:
        return DraftEvaluation(id=result.id, number=1, move="supplied", error=result.error or result.stop_reason)
    round_ = result.rounds[-1]
    error = (
        None
        if round_.evaluated and not is_missing_verdict(round_)
        else result.error or f"It stopped at {result.stop_reason}."
    )
    return DraftEvaluation(**dict(round_) | {"usage": result.usage}, id=result.id, error=error)
