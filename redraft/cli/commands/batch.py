"""The `batch` command, and what the commands for a run do when they are given a batch's id."""

import os
import shlex
from collections.abc import Awaitable, Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from redraft.cli import options
from redraft.cli.command_runner import ExitStatus
from redraft.cli.output import format_command, print_json, print_message, print_text
from redraft.errors import InputError, IsABatchError
lazy from redraft.batch.columns import load_batch_loop
lazy from redraft.batch.output_file import check_output_path
lazy from redraft.cli.batch_progress import follow_batch
lazy from redraft.cli.batch_views import describe_resumption, format_status
lazy from redraft.client.client import connect

Command = Callable[..., Awaitable[int | None]]


async def start_batch(
    file: Annotated[Path, Argument(metavar="FILE", help="A loop in YAML, JSON or TOML.")],
    rows: Annotated[Path, Argument(metavar="ROWS", help="CSV, TSV, .xlsx, JSON Lines, or a directory of files.")],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The results: .csv, .tsv, .xlsx or .jsonl.")],
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    max_cost: Annotated[float | None, Option("--max-cost", metavar="DOLLARS", help="For all rows together.")] = None,
    max_tokens: Annotated[int | None, Option("--max-tokens", metavar="N", help="For all rows together.")] = None,
    sample: Annotated[int | None, Option("--sample", metavar="N", help="Run N rows and project the cost.")] = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Continue the rows that did not pass.")] = False,
    concurrency: Annotated[int | None, Option("--concurrency", metavar="N", help="Rows at once. Default: 16.")] = None,
    min_pass_rate: Annotated[
        float | None, Option("--min-pass-rate", metavar="RATE", help="Exit 0 from this rate.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Overwrite an output that is edited or not this batch's.")] = False,
    fresh: Annotated[bool, Option("--fresh", help="Reuse no row of an earlier start.")] = False,
    criterion: options.Criteria = None,
    model: options.Model = None,
    judge_model: options.JudgeModel = None,
    inputs: options.Inputs = None,
    max_rounds: options.MaxRounds = None,
    id: Annotated[str | None, Option("--id", metavar="ID", help="Default: made from the loop and ROWS.")] = None,
    detach: options.Detach = False,
    as_json: options.AsJson = False,
) -> ExitStatus:
    """Run a loop once for each row of a file. The same command again pays for no finished row.

    \b
    redraft batch product.yaml products.csv --out copy.csv --sample 20
    redraft batch product.yaml products.csv --out copy.csv --max-cost 20
    """
    if min_pass_rate is not None and (detach or not 0 <= min_pass_rate <= 1):
        raise InputError("--min-pass-rate takes a share from 0 to 1, such as 0.9, and cannot be used with --detach.")
    shared_inputs = options.parse_inputs(inputs)
    overrides = {"model": model, "judge_model": judge_model, "criteria": criterion or (), "max_rounds": max_rounds}
    loop = load_batch_loop(file, shared_inputs, **overrides)
    check_output_path(out, file, rows)
    flags: dict[str, list[Any] | None] = {
        "--out": [out], "--max-cost": [max_cost], "--max-tokens": [max_tokens], "--sample": [sample],
        "--concurrency": [concurrency], "--criterion": criterion, "--model": [model], "--judge-model": [judge_model],
        "--set": inputs, "--max-rounds": [max_rounds], "--id": [id], "--sheet": [sheet], "--encoding": [encoding],
        "--config": [os.environ.get("REDRAFT_CONFIG") or None],
    }  # fmt: skip
    words = ["redraft", "batch", str(file), str(rows)]
    for flag, values in flags.items():
        words += [word for value in values or () if value is not None for word in (flag, str(value))]
    command = f"cd {shlex.quote(str(Path.cwd()))} && {shlex.join(words)}" + " --retry-failed" * retry_failed
    async with connect() as client:
        started = await client.batch(
            loop,
            rows,
            out=out,
            sheet=sheet,
            encoding=encoding,
            inputs=shared_inputs,
            max_cost_usd=max_cost,
            max_tokens=max_tokens,
            sample=sample,
            retry_failed=retry_failed,
            concurrency=concurrency,
            id=id,
            force=force,
            fresh=fresh,
            detach=detach,
            command=command,
        )
        if detach:
            print_message(f"It writes {out} in the background. Check on it with {format_command('show', started.id)}.")
            print_json({"id": started.id}) if as_json else print_text(started.id)
            return ExitStatus.OK
        return await follow_batch(started, out, as_json=as_json, min_pass_rate=min_pass_rate)


def accept_batch_id(name: str, command: Command) -> Command:
    """Lets `show`, `attach`, `pause`, `resume` or `cancel` take the id of a batch too."""

    @wraps(command)
    async def run_command(**arguments: Any) -> int | None:
        try:
            return await command(**arguments)
        except IsABatchError:
            return await _run_batch_command(name, arguments["id"], as_json=arguments["as_json"])

    return run_command


async def _run_batch_command(verb: str, batch_id: str, *, as_json: bool) -> ExitStatus:
    async with connect() as client:
        handle = client.get_batch(batch_id)
        is_sent = verb not in ("show", "attach") and await getattr(handle, verb)()
        status = await handle.status()
    if verb == "attach":
        raise InputError(f"'{batch_id}' is a batch, which needs its files. {describe_resumption(status)}")
    if verb == "show":
        print_json(status) if as_json else print_text("\n".join(format_status(status)))
        return ExitStatus.OK
    outcome = "queued" if is_sent else "finished"
    detail = f"The batch will {verb}." if is_sent else f"The batch has already ended. {describe_resumption(status)}"
    print_json({"kind": verb, "outcome": outcome, "detail": detail}) if as_json else print_text(f"{outcome}: {detail}")
    if is_sent and status.waiting_for and not status.paused and status.stage != "collect":
        print_message(f"Waiting: {status.waiting_for}")
    return ExitStatus.OK if is_sent else ExitStatus.UNMET
