"""The benchmark's command line: `python -m benchmarks.tokens --help`."""

import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated

import typer
from openai import OpenAI

from benchmarks.tokens import chart, rates, report, tasks
from benchmarks.tokens.implementations import IMPLEMENTATIONS
from benchmarks.tokens.proxy.recordings import write_record
from benchmarks.tokens.proxy.server import create_recorder, find_model, serve_proxy
from benchmarks.tokens.runner import Runner, load_results, reject_pass
from redraft.errors import InputError, RedraftError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

Work = Annotated[Path, typer.Option(resolve_path=True, help="Holds recordings, results and the peers. One per model.")]
Names = Annotated[list[str] | None, typer.Argument(help="Implementations. The default is all.")]
Data = Annotated[Path, typer.Option(exists=True, dir_okay=False, help="The data set, as JSON Lines.")]
ModelName = Annotated[str, typer.Option(help="A Hugging Face repository, or with --base-url that server's model.")]
BaseUrls = Annotated[list[str] | None, typer.Option(help="A Chat Completions server. Its key is BENCHMARK_API_KEY.")]

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.command()
def run(
    work: Work,
    ifeval: Data,
    humaneval: Data,
    names: Names = None,
    part: tasks.Part = "held-out",
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first tasks of the part.")] = None,
    label: Annotated[str, typer.Option(help="Store these results separately, as IMPLEMENTATION-LABEL.")] = "",
    jobs: Annotated[int, typer.Option(min=1, help="Tasks at once.")] = 1,
    model: ModelName = DEFAULT_MODEL,
    base_url: BaseUrls = None,
    proxy: Annotated[str | None, typer.Option(help="Use this running proxy, and its model.")] = None,
    priority: Annotated[int, typer.Option(help="Higher goes first at a shared proxy.")] = 0,
) -> None:
    """Run implementations on the tasks that they have no result for."""
    _check_names(names, list(IMPLEMENTATIONS))
    selected_tasks = tasks.load_tasks(ifeval, humaneval, part)[:limit]
    work.mkdir(parents=True, exist_ok=True)
    proxy_context: AbstractContextManager[str] = (
        nullcontext(proxy) if proxy else serve_proxy(create_recorder(find_model(model, base_url), work, jobs))
    )
    with proxy_context as url:
        if not Runner(work, part, url, priority, label).run(names or list(IMPLEMENTATIONS), selected_tasks, jobs):
            sys.exit("Some tasks have no result. Fix the error above, and run the same command again.")


@app.command("proxy")
def run_proxy(
    work: Work,
    port: int = 0,
    slots: Annotated[int, typer.Option(min=1, help="Requests at once, for each server.")] = 1,
    model: ModelName = DEFAULT_MODEL,
    base_url: BaseUrls = None,
) -> None:
    """Serve the recording proxy, for several runs to share."""
    with serve_proxy(create_recorder(find_model(model, base_url), work, slots), port) as url:
        print(url, flush=True)
        threading.Event().wait()


@app.command("rates")
def measure_rates(work: Work, model: ModelName = DEFAULT_MODEL, base_url: BaseUrls = None) -> None:
    """Measure the model's speed, for the report's model seconds. The machine must be quiet."""
    found = find_model(model, base_url)
    measured = rates.measure_rates(OpenAI(base_url=found.base_urls[0], api_key=found.api_key), found.name)
    work.mkdir(parents=True, exist_ok=True)
    write_record(work / "rates.json", measured)
    print(measured)


@app.command("report")
def print_report(
    work: Work,
    names: Names = None,
    part: tasks.Part = "held-out",
    subject: Annotated[str, typer.Option(help="The implementation to compare with each of the others.")] = "redraft",
    svg: Annotated[Path | None, typer.Option(help="Also write a chart to this file.")] = None,
) -> None:
    """Print Markdown tables for the tasks that all the named implementations have finished."""
    results = report.filter_common_tasks(_load_named_results(work, part, names))
    measured = work / "rates.json"
    speed = rates.Rates.model_validate_json(measured.read_bytes()) if measured.exists() else None
    print(report.render_markdown(results, speed, subject))
    if svg:
        svg.write_text(chart.render_svg(results, subject), encoding="utf-8")


@app.command()
def sample(work: Work, names: Names = None, part: tasks.Part = "held-out", size: int = 3) -> None:
    """Print some of each implementation's passing answers."""
    print(report.sample_passes(_load_named_results(work, part, names), size))


@app.command("reject")
def reject_passes(work: Work, implementation: str, task_ids: list[str], part: tasks.Part = "held-out") -> None:
    """Count an implementation's near-empty or off-task passes as failures."""
    for task in task_ids:
        reject_pass(work, part, implementation, task)


def _load_named_results(work: Path, part: str, names: list[str] | None) -> report.Results:
    results = load_results(work, part)
    _check_names(names, list(results))
    return {name: results[name] for name in names or results}


def _check_names(names: list[str] | None, known: list[str]) -> None:
    if unknown := [name for name in names or () if name not in known]:
        raise InputError(f"Unknown implementation '{unknown[0]}'. Choose from: {', '.join(known)}.")


if __name__ == "__main__":
    try:
        app()
    except RedraftError as error:
        sys.exit(str(error))
