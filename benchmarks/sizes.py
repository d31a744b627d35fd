"""python -m benchmarks.sizes [--steps 3]. Time, memory and history as inputs, drafts and rounds grow tenfold."""

import argparse
import asyncio
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from redraft import Client
from redraft.temporal.connection import open_connection
from redraft.testing import Say, ScriptedModel, verdict
from tests.processes import Process, Server, fetch_histories, private_home

_SAMPLE_SECONDS = 0.01


@dataclass(frozen=True)
class Case:
    input_bytes: int = 4_000
    draft_bytes: int = 4_000
    rounds: int = 4

    def build_loop(self) -> dict[str, object]:
        """Every draft meets a rule and fails a judge, so each round makes two calls and the run uses all its rounds."""
        return {
            "task": "Summarise this: {source}",
            "inputs": {"source": _build_text("Source.", self.input_bytes)},
            "generator": {"model": "openai:writer"},
            "evaluators": [
                {"type": "contains", "all": ["Draft"]},
                {"type": "judge", "model": "openai:judge", "criteria": ["Is clear"]},
            ],
            "strategy": {"revise": "repair"},
            "stop": {"max_rounds": self.rounds},
        }


def build_cases(steps: int) -> list[Case]:
    scales, default = [10**step for step in range(steps)], Case()
    return [
        *(replace(default, input_bytes=40_000 * scale) for scale in scales),
        *(replace(default, draft_bytes=10_000 * scale) for scale in scales),
        *(replace(default, rounds=10 * scale) for scale in scales),
        *([replace(default, draft_bytes=400_000, rounds=60), Case(4_000_000, 1_000_000)] if steps == 3 else []),
    ]


def _build_text(start: str, size: int) -> str:
    return (start + " Words go here." * size)[:size]


async def _run_case(client: Client, model: ScriptedModel, case: Case) -> str:
    model.scripts = {
        "writer": lambda request: Say(_build_text(f"Draft {request.number}.", case.draft_bytes), output_tokens=1000),
        "judge": verdict(False),
    }
    result = await (await client.start(case.build_loop())).result()
    assert (result.stop_reason, len(result.rounds)) == ("max_rounds", case.rounds), result.error
    return result.id


async def _measure_peak_memory(pid: int, during: asyncio.Task[str]) -> int:
    process, peak = psutil.Process(pid), 0
    while not during.done():
        peak = max(peak, process.memory_info().rss)
        await asyncio.wait([during], timeout=_SAMPLE_SECONDS)
    return peak


def _count_stored_bytes(home: Path) -> int:
    return sum(file.stat().st_size for file in home.glob("payloads/*/*"))


async def _measure_case(client: Client, model: ScriptedModel, case: Case, home: Path) -> list[str]:
    with Process.worker(client.host.get_task_queue("")) as worker:
        await _run_case(client, model, Case())  # The first call imports an SDK.
        stored, started = _count_stored_bytes(home), time.monotonic()
        memory = await _measure_peak_memory(worker.pid, running := asyncio.create_task(_run_case(client, model, case)))
        run_id, finished = running.result(), time.monotonic()
    assert len((await client.get(run_id).transcript()).state.drafts) == case.rounds
    times = [f"{seconds:.2f} s" for seconds in (finished - started, time.monotonic() - finished)]
    history = [
        sum(event.ByteSize() for event in execution.events)
        async for execution in fetch_histories(client.temporal, run_id)
    ]
    sizes = [f"{size / 1e6:.1f} MB" for size in (memory, sum(history), _count_stored_bytes(home) - stored)]
    shape = [f"{case.input_bytes // 1000:,} KB", f"{case.draft_bytes // 1000:,} KB", f"{case.rounds:,}"]
    return [*shape, *times, *sizes, str(len(history))]


async def measure_cases(home: Path, steps: int) -> None:
    await Server.start()
    temporal = (await open_connection()).temporal
    print(
        "| Input | Draft | Rounds | Run | Read it all | Worker's peak memory | History | Payload files | Executions |"
    )
    print("|---" * 9 + "|")
    for number, case in enumerate(build_cases(steps)):
        with ScriptedModel({}) as model:
            os.environ.update(model.env)
            row = await _measure_case(Client(temporal, task_queue=f"sizes-{number}"), model, case, home)
        print(f"| {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sizes", description=__doc__)
    parser.add_argument(
        "--steps", type=int, choices=(1, 2, 3), default=3, help="1 is the usual size, 3 is 100 times it"
    )
    steps = parser.parse_args().steps
    with private_home() as home:
        asyncio.run(measure_cases(home, steps))


if __name__ == "__main__":
    main()
