"""The result of each criterion in each round."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from redraft.records.evaluation import Evaluation
from redraft.records.round import Round
from redraft.spec import Loop
from redraft.spec.evaluator import Evaluator
from redraft.text import format_one_line

MAX_ROWS = 60


class GridCell(NamedTuple):
    status: str
    """passed, failed, no_verdict or skipped."""
    answer: str = ""
    evidence: str = ""


class GridRow(NamedTuple):
    evaluator: str
    name: str
    cells: list[GridCell | None]


class Grid(NamedTuple):
    rounds: Sequence[Round]
    rows: list[GridRow]
    hidden_row_count: int

    def is_ambiguous(self, row: GridRow) -> bool:
        return sum(other.name == row.name for other in self.rows) > 1


def build_criteria_grid(loop: Loop, rounds: Sequence[Round]) -> Grid:
    """Above `MAX_ROWS`, rows that never failed are dropped first."""
    evaluators = loop.get_evaluators_by_label()
    columns = [dict(pair for result in round_.evaluations for pair in _iter_grid_cells(result)) for round_ in rounds]
    keys = list(dict.fromkeys(key for column in columns for key in column))
    itemised = {label for label, name in keys if name}
    rows = [
        GridRow(
            label,
            name or (_format_evaluator_title(label, evaluators[label]) if label in evaluators else label),
            [column.get((label, name)) or column.get((label, "")) for column in columns],
        )
        for label, name in sorted(keys, key=lambda key: [*evaluators, key[0]].index(key[0]))
        if name or label not in itemised
    ]
    has_failed = [any(cell and cell.status == "failed" for cell in row.cells) for row in rows]
    kept = sorted(range(len(rows)), key=lambda index: not has_failed[index])[:MAX_ROWS]
    return Grid(rounds, [rows[index] for index in sorted(kept)], len(rows) - len(kept))


def _iter_grid_cells(evaluation: Evaluation) -> Iterator[tuple[tuple[str, str], GridCell]]:
    """Keyed by evaluator and criterion. An evaluation with no criteria applies to all of the evaluator's rows."""
    for criterion in evaluation.criteria:
        status = "passed" if criterion.passed else "failed"
        yield (evaluation.name, criterion.name), GridCell(status, criterion.answer, criterion.evidence)
    if not evaluation.criteria:
        evidence = evaluation.findings[0].message if evaluation.findings else evaluation.feedback
        yield (evaluation.name, ""), GridCell(evaluation.status, evidence=evidence)


def _format_evaluator_title(label: str, evaluator: Evaluator) -> str:
    return evaluator.name or format_one_line(" ".join(evaluator.get_requirements()), 120).removesuffix(".") or label
