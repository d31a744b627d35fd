"""Evaluations, calibrations and comparisons, as the terminal shows them."""

from pathlib import Path

from rich.console import Group, RenderableType
from rich.table import Table

from redraft.analysis.tables import Findings
from redraft.cli.output import style_text
from redraft.records.result import DraftEvaluation
from redraft.text import format_one_line

_MAX_EXAMPLES = 10


def format_evaluation(path: Path, draft: DraftEvaluation) -> str:
    lines = [f"{path}: {'no verdict. ' + draft.error if draft.error else 'passed' if draft.passed else 'failed'}"]
    for evaluation in draft.evaluations:
        score = "" if evaluation.score is None else f", {evaluation.score:.2f}"
        lines.append(f"  {evaluation.name}: {evaluation.status.replace('_', ' ')}{score}")
        lines += [f"    {format_one_line(reason, 300)}" for reason in evaluation.reasons]
    return "\n".join(lines)


def render_findings(findings: Findings) -> Group:
    views: list[RenderableType] = [style_text(findings.title, "bold")]
    if findings.table:
        views.append(table := Table(*findings.table[0], box=None, pad_edge=False))
        for row in findings.table[1:]:
            table.add_row(*(style_text(format_one_line(cell, 60)) for cell in row))
    views += ["", *map(style_text, findings.statements)]
    if findings.examples:
        views += ["", style_text(findings.examples_title, "bold")]
    for example in findings.examples[:_MAX_EXAMPLES]:
        views += [
            style_text(example.heading),
            *(style_text(f"  {format_one_line(line, 200)}") for line in example.lines[:3]),
        ]
    if len(findings.examples) > _MAX_EXAMPLES:
        views.append(f"--report and --json have all {len(findings.examples):,}.")
    return Group(*views)
