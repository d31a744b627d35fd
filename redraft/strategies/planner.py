"""Plans a round: the cheapest move that suits the findings and has not just failed, and the model that makes it."""

from dataclasses import dataclass, field

from redraft.records.base import replace
from redraft.records.calls import Snapshot
from redraft.records.evaluation import MAX_FINDINGS, Tier
from redraft.records.round import Move, Round
from redraft.spec import Loop, Writer
from redraft.spec.evaluator import Rule
from redraft.strategies.span_repair import CALL_OVERHEAD_CHARS, MAX_TARGETS, Target, estimate_repair_chars, find_targets

_MIN_SPAN_REPAIR_CHARS = 200
_MIN_JUDGED_SPAN_REPAIR_CHARS = 1000
_MIN_PATCH_CHARS = 2000
_MIN_CODE_PATCH_CHARS = 800
"""From these sizes, a few edits cost less than writing the draft out again."""
_MAX_RESTART_CHARS = 4000
_MAX_TARGET_SHARE = 0.6
_NEAR_MISS_SCORE = 0.5


@dataclass(frozen=True)
class Plan:
    move: Move
    writer: Writer
    may_cut: bool = False
    targets: list[Target] = field(default_factory=list)
    """For the move `spans`."""


def plan_round(loop: Loop, snapshot: Snapshot, *, may_patch: bool = True) -> Plan:
    writer, base = select_writer(loop, snapshot.next_round), snapshot.base
    if base is None:
        return Plan("restart" if snapshot.rounds else "first", writer, _can_cut_stream(loop, snapshot))
    if writer.function:
        return Plan("repair", writer)
    targets = _find_affordable_targets(loop, snapshot, base)
    move = _choose_move(loop, snapshot, base, _list_revisions(loop, snapshot, base, bool(targets), may_patch))
    return Plan(move, writer, move in ("restart", "resample") and _can_cut_stream(loop, snapshot), targets)


def select_writer(loop: Loop, round_number: int) -> Writer:
    if round_number == 1:
        return loop.generator
    stronger_models = loop.strategy.escalate_to[: (round_number - 1) // loop.strategy.escalate_after]
    return replace(loop.reviser, model=stronger_models[-1], function=None) if stronger_models else loop.reviser


def estimate_rewrite_chars(loop: Loop, snapshot: Snapshot) -> int:
    """The characters that revising the whole draft reads and writes."""
    return CALL_OVERHEAD_CHARS + len(loop.task) + 2 * len(snapshot.base_text)


def _choose_move(loop: Loop, snapshot: Snapshot, base: Round, revisions: list[Move]) -> Move:
    # A user's text, or the text that their note is about, is revised and never discarded.
    must_revise, configured = bool(snapshot.notes or snapshot.has_user_draft), loop.strategy.revise
    if (
        not must_revise
        and configured not in ("restart", "resample")
        and base.score is not None
        and base.score < (loop.strategy.rewrite_below or 0)
    ):
        return "rewrite"
    if configured in ("repair", "patch") or (configured != "auto" and not must_revise):
        return configured
    may_restart = not (must_revise or _requires_revision(loop) or len(snapshot.base_text) >= _MAX_RESTART_CHARS)
    moves: list[Move] = [*revisions, "restart"] if may_restart else revisions
    if may_restart and "spans" not in moves and base.tier != Tier.JUDGES and (base.score or 0) < _NEAR_MISS_SCORE:
        # Little of such a draft is worth keeping, and a new one costs half as much as a revision.
        moves = ["restart", *revisions]
    # A draft that reached the judges has passed every other check, so it is revised twice before a restart.
    failed_moves = _list_failed_moves(snapshot) + ["restart"] * (base.tier == Tier.JUDGES)
    # The move that has failed least since the last gain. Ties go to the cheapest.
    return min(moves, key=failed_moves.count)


def _list_revisions(loop: Loop, snapshot: Snapshot, base: Round, has_targets: bool, may_patch: bool) -> list[Move]:
    """The moves that can revise this draft, cheapest first."""
    evaluators = loop.get_evaluators_by_label()
    failed = [evaluators.get(evaluation.name) for evaluation in base.evaluations if evaluation.status == "failed"]
    requires_rewrite = any(isinstance(evaluator, Rule) and not evaluator.is_fixed_by_edits for evaluator in failed)
    is_long = len(snapshot.base_text) >= (_MIN_CODE_PATCH_CHARS if loop.draft_filenames else _MIN_PATCH_CHARS)
    has_own_prompt = loop.reviser.prompt or loop.strategy.memory == "conversation"
    whole: Move = (
        "patch"
        if is_long and may_patch and not (requires_rewrite or has_own_prompt or _is_everywhere(base))
        else "repair"
    )
    return ["spans", whole] if has_targets else [whole]


def _find_affordable_targets(loop: Loop, snapshot: Snapshot, base: Round) -> list[Target]:
    text, has_new_note = snapshot.base_text, base.notes < len(snapshot.notes)
    # Each passage's call would pay for the attachments again.
    if has_new_note or loop.draft_filenames or _requires_revision(loop) or loop.get_attachments():
        return []
    # A judge's quote may be only an example of its fault, and a second verdict costs more than a short rewrite.
    if base.tier == Tier.JUDGES and len(text) < _MIN_JUDGED_SPAN_REPAIR_CHARS:
        return []
    targets = find_targets(text, base.evaluations) or []
    if len(text) < _MIN_SPAN_REPAIR_CHARS:
        # A rewrite is as cheap, so an insertion is kept for when that has failed.
        is_insertion = all(target.span.start == target.span.end for target in targets)
        return targets if is_insertion and "repair" in _list_failed_moves(snapshot) else []
    is_local = sum(end - start for start, end in (target.span for target in targets)) <= _MAX_TARGET_SHARE * len(text)
    is_cheaper = estimate_repair_chars(targets[:MAX_TARGETS], loop.task) <= estimate_rewrite_chars(loop, snapshot)
    return targets if is_local and is_cheaper and not (_is_everywhere(base) and len(text) < _MAX_RESTART_CHARS) else []


def _is_everywhere(base: Round) -> bool:
    return any(len(evaluation.findings) >= MAX_FINDINGS for evaluation in base.evaluations)


def _list_failed_moves(snapshot: Snapshot) -> list[Move]:
    recent = [round_ for round_ in snapshot.rounds if round_.number >= snapshot.next_round - snapshot.stalled_rounds]
    # A span repair keeps only changes that help, so it has worked if the text changed, even at the same score.
    if recent and recent[-1].move == "spans" and recent[-1].tier == Tier.RULES and not snapshot.has_repeated_draft:
        return []
    return [round_.move for round_ in recent]


def _requires_revision(loop: Loop) -> bool:
    strategy = loop.strategy
    return bool(
        loop.refinement_instruction or loop.reviser.prompt or strategy.rewrite_below or strategy.memory != "flat"
    )


def _can_cut_stream(loop: Loop, snapshot: Snapshot) -> bool:
    """Only if a complete draft exists, or is sure to follow."""
    if not loop.strategy.cut_streams or snapshot.is_last_round or snapshot.has_queued_note or loop.draft_filenames:
        return False
    if loop.review.when == "every_round" or loop.strategy.revise in ("repair", "patch") or _requires_revision(loop):
        return False
    return snapshot.base is not None or not loop.stop.timeout
