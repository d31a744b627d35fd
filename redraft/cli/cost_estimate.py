"""A loop's worst-case spending, at four characters a token, without retries and tool results."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from redraft.documents.sections import split_sections
from redraft.providers.attachments import estimate_attachment_tokens
from redraft.records.base import Record, replace
from redraft.records.calls import Snapshot
from redraft.records.usage import Price, Usage, compute_max_usage, estimate_tokens
from redraft.spec import Hook, Loop, Role
from redraft.spec.evaluator import Evaluator
from redraft.strategies.model_client import RAISED_OUTPUT_TOKENS
from redraft.strategies.planner import plan_round, select_writer
from redraft.strategies.prompts import build_writer_prompt, render_template
from redraft.strategies.section_loop import build_section_loop

_PROMPT_OVERHEAD_TOKENS = 300
_FINDINGS_TOKENS = 1000
_SECTION_ATTEMPTS = 2


class WorstCase(Record):
    """A run's usage if it uses every round and every reply reaches its output limit."""

    calls: int
    tokens: int
    cost_usd: float | None
    """Null if a model has no known price."""
    has_function: bool = False
    """The figures leave out what a generator function spends."""
    limited_by: str | None = None
    """The budget that would stop the run sooner, to which the figures are clamped."""


class _Calls(NamedTuple):
    role: Role
    input_tokens: int
    call_count: int = 1


def estimate_worst_case(loop: Loop, default_model: str, get_price: Callable[[str], Price | None]) -> WorstCase:
    """`loop` has its inputs filled in."""
    total_calls, usage, stop = 0, Usage(), loop.stop
    for role, input_tokens, call_count in _iter_calls(loop):
        turns = call_count * (role.max_turns if role.tools else 1)
        prices = [get_price(model) for model in [role.model or loop.generator.model or default_model, *role.fallbacks]]
        total_calls += turns
        usage += compute_max_usage(
            turns * (input_tokens + _PROMPT_OVERHEAD_TOKENS), turns * _get_output_limit(role), prices
        )
    worst = WorstCase(
        calls=total_calls,
        tokens=usage.total_tokens,
        cost_usd=usage.cost_usd,
        has_function=any(writer.function for _, writer in loop.get_writers()),
    )
    if stop.max_tokens and stop.max_tokens < worst.tokens:
        worst = replace(worst, tokens=stop.max_tokens, limited_by="stop.max_tokens")
    if stop.max_cost_usd and worst.cost_usd and stop.max_cost_usd < worst.cost_usd:
        worst = replace(worst, cost_usd=stop.max_cost_usd, limited_by="stop.max_cost_usd")
    return worst


def _iter_calls(loop: Loop) -> Iterator[_Calls]:
    briefing_tokens = 0
    if (hook := loop.initialize) and hook.prompt:
        yield _Calls(hook, _count_hook_tokens(loop, hook))
        briefing_tokens = _get_output_limit(hook)
    spans = split_sections(loop.source_text, loop.sections.max_words) if loop.sections else []
    parts: list[Loop] = [build_section_loop(loop, span) for span in spans] or [loop]
    writer_calls = _SECTION_ATTEMPTS if spans else loop.strategy.candidates
    draft_sizes = _list_draft_sizes(loop, len(parts))
    for part in parts:
        yield from _iter_writer_calls(part, draft_sizes, briefing_tokens, writer_calls)
        yield from _iter_evaluator_calls(part, part.evaluators, draft_sizes)
    if spans:
        evaluators = [evaluator for evaluator in loop.evaluators if not evaluator.is_per_section]
        yield from _iter_evaluator_calls(loop, evaluators, [size * len(parts) for size in draft_sizes])
    if (hook := loop.finalize) and hook.prompt:
        yield _Calls(hook, _count_hook_tokens(loop, hook) + draft_sizes[-1] * len(parts))


def _list_draft_sizes(loop: Loop, part_count: int) -> list[int]:
    """For each round, the tokens of one part of the longest draft so far. A function is sized like a model."""
    sizes = [_get_output_limit(select_writer(loop, number)) for number in range(1, loop.stop.max_rounds + 1)]
    if loop.draft:
        sizes[0] = _count_tokens(loop.draft) // part_count
    return list(accumulate(sizes, max))


def _iter_writer_calls(loop: Loop, draft_sizes: list[int], briefing_tokens: int, call_count: int) -> Iterator[_Calls]:
    prompt = build_writer_prompt(loop, Snapshot(), plan_round(loop, Snapshot()))
    texts = [prompt.turns[0].text, *(loop.project.originals.values() if loop.project else ())]
    task_tokens = sum(map(_count_tokens, texts)) + sum(map(estimate_attachment_tokens, loop.get_attachments()))
    max_shown_drafts = 1 if loop.strategy.memory == "flat" else 1 + loop.strategy.memory_rounds
    for index in range(bool(loop.draft), len(draft_sizes)):
        if not (writer := select_writer(loop, index + 1)).function:
            # A section's second attempt revises its first.
            shown_drafts = min(index + bool(loop.sections), max_shown_drafts)
            history_tokens = shown_drafts * (draft_sizes[max(index - 1, 0)] + _FINDINGS_TOKENS)
            instruction_tokens = _count_tokens(writer.instructions) + briefing_tokens
            yield _Calls(writer, task_tokens + instruction_tokens + history_tokens, call_count)


def _iter_evaluator_calls(loop: Loop, evaluators: Sequence[Evaluator], draft_sizes: list[int]) -> Iterator[_Calls]:
    estimates = [estimate for evaluator in evaluators for estimate in evaluator.estimate_calls(loop.task)]
    for index, draft_tokens in enumerate(draft_sizes):
        candidates = 1 if index == 0 and loop.draft else loop.strategy.candidates
        for estimate in estimates:
            input_tokens = estimate_tokens(estimate.prompt_chars) + draft_tokens * estimate.includes_draft
            yield _Calls(estimate.role, input_tokens, estimate.call_count * candidates)


def _get_output_limit(role: Role) -> int:
    return role.max_output_tokens or RAISED_OUTPUT_TOKENS


def _count_hook_tokens(loop: Loop, hook: Hook) -> int:
    return _count_tokens(render_template(hook.prompt or "", loop, Snapshot())) + _count_tokens(hook.instructions)


def _count_tokens(text: str | None) -> int:
    return estimate_tokens(len(text or ""))
