"""The result of each row, and their totals: what refining gained, and what it cost."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from redraft.history.batch_rows import RowRun
from redraft.policy.projections import get_result_round
from redraft.records.base import Record
from redraft.records.batch import BatchEnding, RowStatus
from redraft.records.config import OUTPUT_LABEL
from redraft.records.result import RESUMABLE_STOP_REASONS, StopReason
from redraft.records.round import Round
from redraft.records.usage import Usage
from redraft.spec import Loop
from redraft.spec.template import TemplateRenderer
from redraft.text import clip, format_one_line

_MAX_CRITERIA = 200


class RowResult(Record):
    id: str
    status: RowStatus = "pending"
    text: str | None = None
    output: Any = None
    """With the loop's `output`: the draft as data, if it is valid."""
    files: dict[str, str] = {}
    remarks: str = ""
    finalized: str | None = None
    score: float | None = None
    stop_reason: StopReason | None = None
    rounds: int = 0
    problem: str = ""
    """Its error, the reason for its rejection, or what its draft still fails."""
    usage: Usage = Usage()
    refining_usage: Usage = Usage()
    """Of the rounds after the first."""
    passed: bool = False
    first_passed: bool | None = None
    """Null until a first draft is evaluated."""
    criteria: dict[str, bool] = {}
    first_criteria: dict[str, bool] = {}

    @property
    def is_final(self) -> bool:
        return self.status not in ("pending", "unfinished", "review")


class CriterionGain(Record):
    """Of the rows with an evaluated first draft, how many met a criterion at first and at the end."""

    name: str
    rows: int
    first: int
    final: int


class BatchSummary(Record):
    id: str
    ending: BatchEnding | None = None
    error: str | None = None
    output: str | None = None
    """The file that was written. It is not `out` if somebody changed that file while the batch ran."""
    rows: int
    reused: int = 0
    """The number of rows whose drafts were there before this call."""
    statuses: dict[RowStatus, int]
    overall: CriterionGain
    criteria: list[CriterionGain]
    usage: Usage
    refining_usage: Usage
    projected_rows: int | None = None
    projected_usage: Usage | None = None
    """After a sample: what all the rows would consume at the same rate."""

    @property
    def pass_rate(self) -> float:
        """Of all rows: one that is unfinished or invalid has not passed."""
        return (self.statuses.get("passed", 0) + self.statuses.get("approved", 0)) / max(sum(self.statuses.values()), 1)

    @property
    def succeeded(self) -> bool:
        return self.ending == "finished" and self.statuses.keys() <= {"passed", "approved"}


def build_row_result(run: RowRun, *, will_restart: bool) -> RowResult:
    transcript, state = run.transcript, run.transcript.state
    chosen, phase = get_result_round(transcript.config, state), state.progress.phase
    first = state.rounds[0] if state.rounds and state.rounds[0].evaluated else None
    termination = state.progress.termination if phase == "finished" and not (will_restart or run.is_suspended) else None
    status = _get_row_status(termination.reason) if termination else "review" if phase == "review" else "unfinished"
    rejections = [
        message.text for message in state.messages if (message.kind, message.outcome) == ("reject", "applied")
    ]
    names = _get_declared_names(transcript.declared)
    draft = state.drafts[chosen.number] if chosen else None
    passed_types = (
        [evaluation.type for evaluation in chosen.evaluations if evaluation.status == "passed"] if chosen else []
    )
    return RowResult(
        id=transcript.id,
        status=status,
        text=draft.text if draft else None,
        output=json.loads(draft.text) if draft and OUTPUT_LABEL in passed_types else None,
        remarks=draft.remarks if draft else "",
        finalized=state.finalized,
        score=chosen.score if chosen else None,
        stop_reason=termination.reason if termination else None,
        rounds=len(state.rounds),
        problem="".join(rejections) or (termination and termination.error) or describe_failures(chosen),
        usage=state.progress.usage,
        refining_usage=Usage.total(round_.usage for round_ in state.rounds[1:]),
        passed=bool(chosen and chosen.passed),
        first_passed=first.passed if first else None,
        criteria=_get_criteria(chosen, names),
        first_criteria=_get_criteria(first, names),
    )


def _get_row_status(reason: StopReason) -> RowStatus:
    if reason in ("passed", "approved", "rejected"):
        return reason
    return "error" if reason in RESUMABLE_STOP_REASONS else "failed"


def describe_failures(round_: Round | None) -> str:
    return format_one_line("; ".join(round_.failing if round_ else []), 1000)


def _get_criteria(round_: Round | None, names: dict[str, str]) -> dict[str, bool]:
    """A judge counts by its criteria, and any other evaluator as a whole. One that was skipped was not met."""
    criteria = {}
    for evaluation in round_.evaluations if round_ else []:
        criteria[evaluation.name] = evaluation.status == "passed"
        for result in evaluation.criteria if evaluation.type == "judge" else []:
            criteria[f"{evaluation.name}: {names.get(result.name, result.name)}"] = result.passed
    return criteria


def _get_declared_names(loop: Loop) -> dict[str, str]:
    """So that "Names {product}" is one line of the summary, and not one for each product."""
    names = [criterion.name for evaluator in loop.evaluators for criterion in getattr(evaluator, "criteria", ())]
    return {clip(TemplateRenderer(loop.template_values)(name), 300): name for name in names}


@dataclass
class BatchAggregator:
    """Totals that follow the rows' results as they change."""

    statuses: Counter[RowStatus] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)
    refining_usage: Usage = field(default_factory=Usage)
    drafted_count: int = 0
    evaluated_count: int = 0
    first: Counter[str] = field(default_factory=Counter)
    """By criterion, and under the empty name for the whole loop."""
    final: Counter[str] = field(default_factory=Counter)

    def replace_row(self, old: RowResult, new: RowResult) -> None:
        self.usage += new.usage - old.usage
        self.refining_usage += new.refining_usage - old.refining_usage
        for row, sign in (old, -1), (new, 1):
            self.statuses[row.status] += sign
            self.drafted_count += sign * (row.text is not None)
            if row.first_passed is not None:
                self.evaluated_count += sign
                for name, is_met in ({"": row.first_passed} | row.first_criteria).items():
                    self.first[name] += sign * is_met
                for name, is_met in ({"": row.passed} | row.criteria).items():
                    self.final[name] += sign * is_met

    def build_summary(self, batch_id: str) -> BatchSummary:
        overall, *criteria = (
            CriterionGain(
                name=name or "all criteria", rows=self.evaluated_count, first=self.first[name], final=self.final[name]
            )
            for name in sorted({"", *self.first, *self.final})[: _MAX_CRITERIA + 1]
        )
        return BatchSummary(
            id=batch_id,
            rows=self.statuses.total(),
            statuses=+self.statuses,
            overall=overall,
            criteria=criteria,
            usage=self.usage,
            refining_usage=self.refining_usage,
        )

    def project_usage(self, row_count: int) -> Usage | None:
        """None unless every row has ended: one that stopped early would make the rest look cheap."""
        if not self.evaluated_count or self.statuses["pending"] or self.statuses["unfinished"]:
            return None
        usage, scale = self.usage, row_count / self.evaluated_count
        return Usage(
            input_tokens=round(usage.input_tokens * scale),
            output_tokens=round(usage.output_tokens * scale),
            cost_usd=usage.cost_usd and usage.cost_usd * scale,
            estimated=True,
        )
