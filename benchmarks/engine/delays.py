"""The delay until the next model request: after a command starts, and after a worker is killed."""

import asyncio
import time
from threading import Event

from benchmarks.engine import workload
from benchmarks.engine.implementations import Implementation
from redraft.testing import Say

_TIMEOUT_SECONDS = 300
_WARM_UP_RUNS = 8


async def measure_start_delay(implementation: Implementation) -> float:
    """A new process, with the server already up."""
    model = implementation.harness.model
    before, started = len(model.requests), time.monotonic()
    with implementation.start_script() as script:
        if await script.wait_for_exit():
            raise RuntimeError(f"{implementation.name} failed:\n{script.log}")
    return model.requests[before].received_at - started


async def measure_recovery_delay(implementation: Implementation) -> float:
    """Of two workers, the one that has just made a run's first model call gets SIGKILL."""
    model = implementation.harness.model
    async with implementation.run_worker() as one, implementation.run_worker() as other:
        await asyncio.gather(*(implementation.run() for _ in range(_WARM_UP_RUNS)))
        before = len(model.calls("writer"))
        model.scripts["writer"] = Say(hold=Event())
        run = asyncio.create_task(implementation.run())
        await model.wait_for_calls("writer", before + 1)
        busy_worker = {one.pid: one, other.pid: other}[await _find_busy_worker_pid(implementation)]
        model.scripts["writer"] = workload.SCRIPTS["writer"]
        killed = time.monotonic()
        busy_worker.kill()
        await asyncio.wait_for(run, _TIMEOUT_SECONDS)
    return model.calls("writer")[before + 1].received_at - killed


async def _find_busy_worker_pid(implementation: Implementation) -> int:
    """A worker's identity is PID@HOST. Visibility is eventually consistent, so poll until it lists the run."""
    temporal = implementation.harness.temporal
    query = f"TaskQueue = '{implementation.task_queue}' AND ExecutionStatus = 'Running'"
    while True:
        async for execution in temporal.list_workflows(query):
            for activity in (
                await temporal.get_workflow_handle(execution.id).describe()
            ).raw_description.pending_activities:
                return int(activity.last_worker_identity.partition("@")[0])
