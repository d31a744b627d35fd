"""Latency, throughput and CPU. Samples are interleaved, so that database growth biases no implementation."""

import asyncio
import os
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from statistics import median

from benchmarks.engine.harness import get_cpu_seconds
from benchmarks.engine.implementations import Implementation

_WARM_UP_RUNS = 3


async def compare_implementations(
    implementations: list[Implementation], *, singles: int, at_once: int, repeats: int
) -> dict[str, dict[str, str]]:
    samples: dict[Implementation, dict[str, list[float]]] = {
        implementation: defaultdict(list) for implementation in implementations
    }
    async with AsyncExitStack() as stack:
        workers = {
            implementation: await stack.enter_async_context(implementation.run_worker())
            for implementation in implementations
        }
        for implementation in implementations:
            await _time_runs(implementation, _WARM_UP_RUNS)
        for _ in range(repeats):
            for implementation, worker in workers.items():
                figures = await _measure_latency(implementation, singles) | await _measure_throughput(
                    implementation, worker.pid, at_once
                )
                for figure, value in (figures | await _measure_history(implementation)).items():
                    samples[implementation][figure].append(value)
    return {
        implementation.name: {figure: format_samples(values) for figure, values in samples[implementation].items()}
        for implementation in implementations
    }


def format_samples(values: list[float], digits: int = 1) -> str:
    """The median, and the range where there is one."""
    if min(values) == max(values):
        return f"{round(values[0], digits):g}"
    return f"{median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


async def _measure_latency(implementation: Implementation, runs: int) -> dict[str, float]:
    return {"One run, ms": 1000 * median([await _time_runs(implementation, 1) for _ in range(runs)])}


async def _measure_throughput(implementation: Implementation, worker_pid: int, runs: int) -> dict[str, float]:
    processes = {"Worker": worker_pid, "Server": implementation.harness.server_pid, "Client and model": os.getpid()}
    before = {name: get_cpu_seconds(pid) for name, pid in processes.items()}
    seconds = await _time_runs(implementation, runs)
    cpu = {
        f"{name} CPU, ms a run": 1000 * (get_cpu_seconds(pid) - before[name]) / runs for name, pid in processes.items()
    }
    return {f"Runs a second, {runs} at once": runs / seconds, **cpu}


async def _measure_history(implementation: Implementation) -> dict[str, float]:
    run_id = await implementation.run()
    events = (await implementation.harness.temporal.get_workflow_handle(run_id).fetch_history()).events
    return {
        "History events": len(events),
        "Workflow tasks": sum(event.HasField("workflow_task_completed_event_attributes") for event in events),
        "History, KB": round(sum(event.ByteSize() for event in events) / 1000),
    }


async def _time_runs(implementation: Implementation, runs: int) -> float:
    requests = implementation.harness.model.requests
    before, started = len(requests), time.perf_counter()
    await asyncio.gather(*(implementation.run() for _ in range(runs)))
    seconds = time.perf_counter() - started
    if (request_count := len(requests) - before) != (expected_count := runs * implementation.calls):
        raise RuntimeError(f"{implementation.name} made {request_count} requests, expected {expected_count}.")
    return seconds
