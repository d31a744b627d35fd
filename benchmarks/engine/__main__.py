"""The benchmark's command line: `python -m benchmarks.engine --help`."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated

import typer

from benchmarks.engine import delays, scale, speed
from benchmarks.engine.harness import Harness, format_table, open_harness
from benchmarks.engine.implementations import Baseline, Implementation, PydanticAI, Redraft
from redraft.worker import raise_open_file_limit

Columns = dict[str, dict[str, str]]
Count = Annotated[int, typer.Option(min=1)]

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.command("speed")
def compare_speed(singles: Count = 20, at_once: Count = 200, repeats: Count = 3) -> None:
    """Latency, runs a second, CPU and history: the no-op baseline, Redraft and pydantic-ai."""

    async def measure(harness: Harness) -> Columns:
        implementations = [Baseline(harness), Redraft(harness), PydanticAI(harness)]
        return await speed.compare_implementations(implementations, singles=singles, at_once=at_once, repeats=repeats)

    _report(measure)


@app.command("start")
def measure_start(repeats: Count = 7) -> None:
    """From starting a process to its first model request."""
    _report_delay("Start to first request, s", delays.measure_start_delay, repeats, warm_up=1)


@app.command("recovery")
def measure_recovery(repeats: Count = 3) -> None:
    """From SIGKILL of a worker in mid-call to the next model request."""
    _report_delay("SIGKILL to next request, s", delays.measure_recovery_delay, repeats, warm_up=0)


@app.command("streams")
def measure_streams(runs: Count = 1000, chunks: Count = 300, seconds: Count = 15) -> None:
    """One worker with every run in mid-stream: its memory, and duplicate requests."""

    async def measure(harness: Harness) -> Columns:
        return {"Redraft": await scale.measure_streams(Redraft(harness), runs=runs, chunks=chunks, seconds=seconds)}

    _report(measure)


@app.command("parked")
def measure_idle_runs(runs: Count = 10_000) -> None:
    """One worker with every run in review: its memory and CPU."""

    async def measure(harness: Harness) -> Columns:
        return {"Redraft": await scale.measure_idle_runs(Redraft(harness), runs=runs)}

    _report(measure)


def _report_delay(
    figure: str, measure_delay: Callable[[Implementation], Awaitable[float]], repeats: int, *, warm_up: int
) -> None:
    async def measure(harness: Harness) -> Columns:
        seconds: dict[Implementation, list[float]] = {Redraft(harness): [], PydanticAI(harness): []}
        for _ in range(warm_up + repeats):
            for implementation, samples in seconds.items():
                samples.append(await measure_delay(implementation))
        return {
            implementation.name: {figure: speed.format_samples(samples[warm_up:], 2)}
            for implementation, samples in seconds.items()
        }

    _report(measure)


def _report(measure: Callable[[Harness], Awaitable[Columns]]) -> None:
    async def measure_in_harness() -> Columns:
        async with open_harness() as harness:
            return await measure(harness)

    raise_open_file_limit()
    print(format_table(asyncio.run(measure_in_harness())))


if __name__ == "__main__":
    app()
