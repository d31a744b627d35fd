"""The commands that measure loops: `evaluate`, `calibrate` and `compare`."""

from pathlib import Path
from typing import Annotated
lazy import asyncio

from typer import Argument, Option

from redraft.cli import options
from redraft.cli.command_runner import ExitStatus
from redraft.cli.output import print_json, print_message, print_text, print_view, write_page
from redraft.errors import InputError
lazy from redraft.analysis.tables import Findings, describe_calibration, describe_comparison
lazy from redraft.batch.columns import load_batch_loop
lazy from redraft.cli.analysis_views import format_evaluation, render_findings
lazy from redraft.cli.loop_builder import build_loop
lazy from redraft.client.analysis import divide_budget
lazy from redraft.client.client import connect
lazy from redraft.fields import read_text
lazy from redraft.logs import configure_logging
lazy from redraft.records.base import Record
lazy from redraft.records.result import DraftEvaluation
lazy from redraft.spec import Loop
lazy from redraft.spec.loader import pin_judge_models
lazy from redraft.web.renderer import render_findings_page

LoopFile = Annotated[Path, Argument(metavar="FILE", help="A loop in YAML, JSON or TOML.")]
Report = Annotated[Path | None, Option("--report", metavar="FILE", help="Also write an HTML report, with plots.")]
Fresh = Annotated[bool, Option("--fresh", help="Reuse no stored result.")]


async def evaluate_drafts(
    file: LoopFile,
    drafts: Annotated[list[Path], Argument(metavar="DRAFT...", help="Text files.")],
    criterion: options.Criteria = None,
    judge_model: options.JudgeModel = None,
    inputs: options.Inputs = None,
    max_cost: options.MaxCost = None,
    max_tokens: options.MaxTokens = None,
    as_json: options.AsJson = False,
) -> ExitStatus:
    """Evaluate texts with a loop's evaluators. Nothing is written or revised.

    \b
    redraft evaluate letter.yaml mine.txt yours.txt
    """
    configure_logging("error")
    shares = divide_budget({"max_cost_usd": max_cost, "max_tokens": max_tokens}, len(drafts))
    stop = {name: share for name, share in shares.items() if share is not None}
    loop = build_loop(file, inputs, {"stop": stop or None}, judge_model=judge_model, criteria=criterion or ())
    texts = [read_text(path) for path in drafts]
    if empty := next((path for path, text in zip(drafts, texts, strict=True) if not text.strip()), None):
        raise InputError(f"{empty} is empty. Give files that hold a draft.")
    async with connect() as client:
        slots = asyncio.Semaphore(16)

        async def evaluate_text(text: str) -> DraftEvaluation:
            async with slots:
                return await client.evaluate(loop, text)

        evaluations = await asyncio.gather(*map(evaluate_text, texts))
    if as_json:
        print_json(
            [
                {"file": str(path), **dict(evaluation), "reasons": evaluation.reasons}
                for path, evaluation in zip(drafts, evaluations, strict=True)
            ]
        )
    else:
        print_text("\n\n".join(map(format_evaluation, drafts, evaluations, strict=True)))
    if any(evaluation.error for evaluation in evaluations):
        return ExitStatus.COULD_NOT_RUN
    return ExitStatus.OK if all(evaluation.passed for evaluation in evaluations) else ExitStatus.UNMET


async def calibrate_loop(
    file: LoopFile,
    rows: Annotated[
        Path | None, Argument(metavar="ROWS", help="With `draft` and `label`. Default: reviewed runs.")
    ] = None,
    max_false_pass_rate: Annotated[
        float | None, Option("--max-false-pass-rate", metavar="RATE", help="Propose a threshold for it.")
    ] = None,
    report: Report = None,
    judge_model: options.JudgeModel = None,
    inputs: options.Inputs = None,
    max_cost: options.MaxCost = None,
    max_tokens: options.MaxTokens = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    fresh: Fresh = False,
    as_json: options.AsJson = False,
) -> ExitStatus:
    """Measure how often a loop's evaluators agree with people's labels.

    \b
    redraft calibrate reply.yaml labelled.csv --max-false-pass-rate 0.1 --report calibration.html
    """
    configure_logging("error")
    _check_report_path(report, file, rows)
    shared = options.parse_inputs(inputs)
    loop = load_batch_loop(file, shared, judge_model=judge_model)
    async with connect() as client:
        calibration = await client.calibrate(
            loop,
            rows,
            max_false_pass_rate=max_false_pass_rate,
            inputs=shared,
            max_cost_usd=max_cost,
            max_tokens=max_tokens,
            sheet=sheet,
            encoding=encoding,
            fresh=fresh,
        )
    _print_findings(calibration, describe_calibration(calibration), report, calibration.scores, as_json=as_json)
    if calibration.no_verdict_count and not calibration.row_count:
        return ExitStatus.COULD_NOT_RUN
    is_declined = calibration.proposal and calibration.proposal.threshold is None
    return ExitStatus.UNMET if calibration.note or is_declined else ExitStatus.OK


async def compare_loops(
    first: LoopFile,
    second: LoopFile,
    rows: Annotated[Path, Argument(metavar="ROWS", help="As for `batch`.")],
    repeats: Annotated[int, Option("--repeats", metavar="N", help="Runs of each loop on each row.")] = 1,
    model: Annotated[
        list[str] | None,
        Option("--model", "-m", metavar="ENDPOINT:MODEL", help="The writer. Twice: one for each loop."),
    ] = None,
    report: Report = None,
    judge_model: options.JudgeModel = None,
    inputs: options.Inputs = None,
    max_cost: options.MaxCost = None,
    max_tokens: options.MaxTokens = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    fresh: Fresh = False,
    as_json: options.AsJson = False,
) -> ExitStatus:
    """Run two loops on the same rows, and judge both with the first one's evaluators.

    \b
    redraft compare old.yaml new.yaml rows.csv
    redraft compare reply.yaml reply.yaml rows.csv -m openai:gpt-6-luna -m anthropic:claude-haiku-5-5
    """
    configure_logging("error")
    _check_report_path(report, first, second, rows)
    if len(models := model or []) > 2:
        raise InputError("--model is given more than twice. Give it once for both loops, or once for each.")
    shared = options.parse_inputs(inputs)
    loops = [load_batch_loop(file, shared, judge_model=judge_model) for file in (first, second)]
    if models:
        loops = [
            _replace_writer(loop, writer, models[0])
            for loop, writer in zip(loops, [models[0], models[-1]], strict=True)
        ]
    async with connect() as client:
        comparison = await client.compare(
            loops[0],
            loops[1],
            rows,
            repeats=repeats,
            inputs=shared,
            max_cost_usd=max_cost,
            max_tokens=max_tokens,
            sheet=sheet,
            encoding=encoding,
            fresh=fresh,
        )
    _print_findings(comparison, describe_comparison(comparison), report, [], as_json=as_json)
    if comparison.unfinished_count and not comparison.row_count:
        return ExitStatus.COULD_NOT_RUN
    return ExitStatus.UNMET if comparison.note or comparison.unfinished_count else ExitStatus.OK


def _replace_writer(loop: Loop, model: str, default_judge: str) -> Loop:
    """A judge that names no model would otherwise change with the writer."""
    if not loop.generator.model and any(
        role.model is None for evaluator in loop.evaluators for role in evaluator.get_roles()
    ):
        print_message(f"The loop names no model for its judge, so {default_judge} judges. --judge-model changes that.")
    return build_loop(
        pin_judge_models(loop, loop.generator.model or default_judge), None, model=model, judge_model=None
    )


def _check_report_path(report: Path | None, *sources: Path | None) -> None:
    if report and (
        report.is_dir()
        or not report.parent.is_dir()
        or report.resolve() in [path.resolve() for path in sources if path]
    ):
        raise InputError(f"--report {report}: name a new file, in a directory that exists.")


def _print_findings(
    result: Record, findings: Findings, report: Path | None, scores: list[tuple[float, bool]], *, as_json: bool
) -> None:
    print_json(result) if as_json else print_view(render_findings(findings))
    if report:
        write_page(report, render_findings_page(findings, scores), "--report")
