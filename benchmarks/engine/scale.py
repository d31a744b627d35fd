"""The capacity of one Redraft worker: runs in mid-stream, and runs that wait for review."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from threading import Event

from benchmarks.engine import workload
from benchmarks.engine.harness import get_cpu_seconds, get_rss_megabytes
from benchmarks.engine.implementations import Redraft
from redraft import Loop, Run
from redraft.temporal.search_attributes import STATE
from redraft.testing import Say, verdict

_STARTS_AT_ONCE = 50
_SAMPLE_SECONDS = 0.1
_IDLE_SECONDS = 5
_TIMEOUT_SECONDS = 3600


async def measure_streams(redraft: Redraft, *, runs: int, chunks: int, seconds: float) -> dict[str, str]:
    """Each draft's stream stays open after its first chunk until all are open. Then all resume."""
    model, all_open = redraft.harness.model, Event()
    paced = Say(workload.build_draft(1), chunks=chunks, chunk_delay=seconds / chunks, hold=all_open, hold_after=1)
    model.scripts = {"writer": paced, "judge": verdict(*[True] * len(workload.CRITERIA))}
    async with redraft.run_worker() as worker, _sample_memory(worker.pid) as memory:
        started = await _start_runs(redraft, workload.LOOP, runs)
        await model.wait_for_calls("writer", runs, timeout=_TIMEOUT_SECONDS)
        all_open.set()
        released, cpu = time.monotonic(), get_cpu_seconds(worker.pid)
        results = [await run.result() for run in started]
        elapsed, cpu = time.monotonic() - released, get_cpu_seconds(worker.pid) - cpu
    return {
        "Runs that passed": f"{sum(result.passed for result in results):,} of {runs:,}",
        "Duplicate requests": f"{len(model.requests) - 2 * runs:,}",
        "Worker's peak RSS, MB": f"{max(memory):.0f}",
        f"Seconds for streams of {seconds:g} s and {chunks} chunks, and their verdicts": f"{elapsed:.1f}",
        "Worker's CPU in that time, s": f"{cpu:.1f}",
    }


async def measure_idle_runs(redraft: Redraft, *, runs: int) -> dict[str, str]:
    """Each run has had one draft and its verdict. At the end, the first and the last are approved."""
    redraft.harness.model.scripts["judge"] = verdict(*[True] * len(workload.CRITERIA))
    loop = Loop.model_validate(workload.LOOP.model_dump(exclude_none=True) | {"review": {"when": "before_finish"}})
    async with redraft.run_worker() as worker, _sample_memory(worker.pid) as memory:
        started = await _start_runs(redraft, loop, runs)
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            while (await redraft.harness.temporal.count_workflows(f"{STATE.name} = 'review'")).count < runs:
                await asyncio.sleep(1)
        cpu = get_cpu_seconds(worker.pid)
        await asyncio.sleep(_IDLE_SECONDS)
        idle, idle_rss = (get_cpu_seconds(worker.pid) - cpu) / _IDLE_SECONDS, memory[-1]
        stop_reasons = Counter([await _approve_run(run) for run in (started[0], started[-1])])
    return {
        "Runs in review": f"{runs:,}",
        "Worker's RSS before, MB": f"{memory[0]:.0f}",
        "Worker's RSS with all in review, MB": f"{idle_rss:.0f}",
        "Worker's peak RSS, MB": f"{max(memory):.0f}",
        "Worker's CPU with all in review": f"{idle:.1%}",
        "Server's RSS, MB": f"{get_rss_megabytes(redraft.harness.server_pid):.0f}",
        "Approvals that ended their run": f"{stop_reasons['approved']} of {stop_reasons.total()}",
    }


async def _approve_run(run: Run) -> str:
    await run.approve()
    return (await run.result()).stop_reason


async def _start_runs(redraft: Redraft, loop: Loop, runs: int) -> list[Run]:
    started: list[Run] = []
    while start_count := min(runs - len(started), _STARTS_AT_ONCE):
        started += await asyncio.gather(*(redraft.client.start(loop) for _ in range(start_count)))
    return started


@asynccontextmanager
async def _sample_memory(pid: int) -> AsyncIterator[list[float]]:
    samples = [get_rss_megabytes(pid)]

    async def sample() -> None:
        while True:
            await asyncio.sleep(_SAMPLE_SECONDS)
            samples.append(get_rss_megabytes(pid))

    sampling = asyncio.create_task(sample())
    try:
        yield samples
    finally:
        sampling.cancel()
