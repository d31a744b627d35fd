"""Writes or revises one section of a draft. A change that breaks a rule never replaces a text that met them all."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from redraft.documents.code_blocks import find_code_blocks
from redraft.documents.masks import MARKER
from redraft.policy.parts import split_margins
from redraft.records.base import replace
from redraft.records.calls import Candidate, SectionInput, Snapshot
from redraft.records.evaluation import Evaluation, Tier
from redraft.records.round import Draft, Round
from redraft.spec import Loop
from redraft.spec.evaluator import Rule
from redraft.strategies.model_client import NoAnswerError
from redraft.strategies.writer_client import build_masker
from redraft.text import join_paragraphs, wrap_in_tag

_MAX_ATTEMPTS = 2
"""For each round. Among hundreds of sections, one attempt a round would leave a few failing by chance alone."""
_OUTDATED_REQUEST = (
    "The source has changed since this earlier result, which people may have corrected. "
    "Keep its wording wherever the source still says the same."
)


@dataclass
class SectionWriter:
    loop: Loop
    """The section's own view."""
    section: SectionInput
    source: str
    round_number: int
    write_candidate: Callable[[Snapshot], Awaitable[Candidate]]

    async def write(self) -> Candidate | None:
        """None if the section stays as it is."""
        leading, source_body, trailing = split_margins(self.source)
        masked = masker.mask_text(source_body) if (masker := build_masker(self.loop)) else source_body
        if self.section.state in ("unwritten", "outdated") and not any(map(str.isalpha, MARKER.sub("", masked))):
            return Candidate(move="supplied", draft=Draft(text=self.source))
        attempts = [self._build_base()] if self.section.state in ("written", "edited", "copied") else []
        base = attempts[0] if attempts else None
        for _ in range(_MAX_ATTEMPTS):
            with suppress(NoAnswerError):
                candidate = await self.write_candidate(self._build_snapshot(attempts, base))
                if not candidate.broken_off and _has_open_fence(candidate.draft.text) <= _has_open_fence(source_body):
                    attempts.append(candidate)
                    if not _list_failed_rules(candidate):
                        break
        if not attempts or (best := _select_best(attempts)) is base:
            return None
        return replace(best, draft=replace(best.draft, text=leading + best.draft.text + trailing))

    def _build_base(self) -> Candidate:
        return Candidate(move="first", draft=Draft(text=self.section.text), evaluations=self.section.evaluations)

    def _build_snapshot(self, attempts: list[Candidate], base: Candidate | None) -> Snapshot:
        """The attempts stand in for rounds. All but `base` have the current round's number or a higher one."""
        section, first_number = self.section, self.round_number - bool(base)
        rounds = [
            Round(
                number=number,
                move=attempt.move,
                notes=section.applied_note_count if attempt is base else len(section.notes),
                evaluated=True,
                tier=min((evaluation.tier for evaluation in _list_failed(attempt)), default=Tier.NONE),
                score=_compute_score(_list_failed(attempt)),
                evaluations=_list_failed(attempt),
            )
            for number, attempt in enumerate(attempts, first_number)
        ]
        best = _select_best(attempts) if attempts else None
        is_edited = section.state == "edited"
        if best and not is_edited and self._requires_new_start(best, has_repair_failed=len(attempts) > 1):
            best = None
        base_round = next((round_ for round_, attempt in zip(rounds, attempts, strict=True) if attempt is best), None)
        outdated = section.state == "outdated" and f"{_OUTDATED_REQUEST}\n{wrap_in_tag('earlier', section.text)}"
        return Snapshot(
            next_round=self.round_number,
            base_round=base_round.number if base_round else None,
            rounds=rounds,
            drafts={base_round.number: best.draft.text} if base_round and best else {},
            notes=section.notes,
            briefing=join_paragraphs(section.briefing, outdated or None),
            is_last_round=True,
            has_user_draft=bool(base),  # A section that stands in the draft is revised, as a user's text is.
        )

    def _requires_new_start(self, candidate: Candidate, *, has_repair_failed: bool) -> bool:
        """A section that has lost much of its source costs less to write again. A single fault gets one repair."""
        evaluators = self.loop.get_evaluators_by_label()
        return any(
            isinstance(rule := evaluators.get(evaluation.name), Rule)
            and not rule.is_fixed_by_edits
            and (has_repair_failed or len(evaluation.findings) > 1)
            for evaluation in _list_failed_rules(candidate)
        )


def _list_failed(candidate: Candidate) -> list[Evaluation]:
    return [evaluation for evaluation in candidate.evaluations if evaluation.status == "failed"]


def _list_failed_rules(candidate: Candidate) -> list[Evaluation]:
    return [
        evaluation for evaluation in _list_failed(candidate) if evaluation.tier == Tier.RULES and evaluation.required
    ]


def _compute_score(evaluations: list[Evaluation]) -> float:
    return fmean([evaluation.score or 0 for evaluation in evaluations] or [1])


def _select_best(attempts: list[Candidate]) -> Candidate:
    """By the rules alone. A tie goes to the later attempt."""
    return max(
        reversed(attempts), key=lambda attempt: (-len(failed := _list_failed_rules(attempt)), _compute_score(failed))
    )


def _has_open_fence(text: str) -> bool:
    """It would turn the sections after it into code."""
    return any(not block.is_closed for block in find_code_blocks(text))
