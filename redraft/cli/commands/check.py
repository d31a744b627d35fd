"""The commands that check whether a loop or a machine is ready."""

from typing import Annotated

from typer import Option
lazy from rich.table import Column, Table

from redraft.cli import options
from redraft.cli.command_runner import ExitStatus
from redraft.cli.output import print_json, print_view, style_text
from redraft.errors import InputError
lazy from redraft.cli.cost_estimate import WorstCase
lazy from redraft.cli.diagnostics import DiagnosticReport, check_loop, check_setup
lazy from redraft.cli.live_check import add_live_checks
lazy from redraft.cli.loop_builder import build_loop
lazy from redraft.records.usage import format_dollars
lazy from redraft.spec.json_schema import build_loop_schema
lazy from redraft.text import format_count

_STYLES = {"ok": "green", "unused": "dim", "warning": "yellow", "problem": "red"}


async def run_checks(
    file: options.LoopFile = None,
    model: options.Model = None,
    judge_model: options.JudgeModel = None,
    inputs: options.Inputs = None,
    max_rounds: options.MaxRounds = None,
    live: Annotated[bool, Option("--live", help="Also spend a few tokens on each model, to test it.")] = False,
    as_json: options.AsJson = False,
) -> ExitStatus:
    """Check the set-up, or a loop and its worst-case cost.

    With no FILE: the server, workers, keys, endpoints and sandbox. With one: the loop, what it names, and a dry run of
    its commands. No model is called without --live, which tests the loop's models, or else --model or the default one.
    """
    if file is not None:
        loop = build_loop(file, inputs, model=model, judge_model=judge_model, max_rounds=max_rounds)
        report = await check_loop(loop)
    elif (model and not live) or judge_model or inputs or max_rounds is not None:
        raise InputError("Those options change a loop. Name its file too: `redraft check LOOP.yaml`.")
    else:
        loop = build_loop(None, None, {"task": "Check the model."}, model=model, judge_model=None)
        report = await check_setup()
    if live:
        report = await add_live_checks(report, loop)
    print_json(report) if as_json else print_view(_render_report(report))
    return ExitStatus.OK if report.ok else ExitStatus.COULD_NOT_RUN


def print_schema() -> None:
    """Print the JSON Schema of loop files."""
    print_json(build_loop_schema())


def _render_report(report: DiagnosticReport) -> Table:
    columns = Column(no_wrap=True), Column(max_width=38, overflow="fold"), Column(overflow="fold")
    table = Table.grid(*columns, padding=(0, 2))
    for diagnostic in report.diagnostics:
        severity = style_text(diagnostic.severity, _STYLES[diagnostic.severity])
        table.add_row(severity, style_text(diagnostic.subject, "bold"), style_text(diagnostic.detail))
    if report.worst_case:
        table.add_row("", style_text("worst case", "bold"), style_text(_format_worst_case(report.worst_case)))
    return table


def _format_worst_case(worst: WorstCase) -> str:
    cost = "a price that is not known" if worst.cost_usd is None else format_dollars(worst.cost_usd, 2)
    figures = f"{format_count(worst.calls, 'call')}, {worst.tokens:,} tokens and {cost}"
    figures += " besides the generator function's own" * worst.has_function
    if worst.limited_by:
        return f"{figures}, as `{worst.limited_by}` allows."
    return f"{figures}, if every reply fills its limit. `max_output_tokens` or a budget in `stop` lowers that."
