"""python -m benchmarks.recovery [--trials 10]. How long recovery and a cancel take, with default settings."""

import argparse
import asyncio
import os
import statistics
import time
import uuid
from collections.abc import Awaitable, Callable
from threading import Event

from redraft import Client
from redraft.temporal.connection import open_connection
from redraft.testing import RecordedRequest, Say, ScriptedModel
from tests.loops import wait_until
from tests.processes import Process, Server, private_home

_HEARTBEAT_CYCLE_SECONDS = 2
_BLOCKED_REPLY = Say("Never", hold=Event())


class Trial:
    """One run, whose model blocks on its first call. The fault is injected `delay` seconds into the call."""

    def __init__(self, client: Client, model: ScriptedModel, delay: float) -> None:
        self.id = f"trial-{uuid.uuid4().hex}"
        self.client = Client(client.temporal, task_queue=self.id)
        self._model, self._delay = model, delay
        model.scripts[self.id] = [_BLOCKED_REPLY, "Hello"]

    async def start(self) -> None:
        await self.client.start({"task": "Write.", "generator": {"model": f"openai:{self.id}"}}, id=self.id)

    async def wait_for_call(self, number: int) -> RecordedRequest:
        return (await self._model.wait_for_calls(self.id, number))[number - 1]

    async def wait_for_fault_time(self) -> float:
        await asyncio.sleep(self._delay)
        return time.monotonic()


async def measure_failover(trial: Trial) -> float:
    with Process.worker(trial.id) as first_worker:
        await trial.start()
        await trial.wait_for_call(1)
        with Process.worker(trial.id) as second_worker:
            await second_worker.wait_for_log("worker started")
            killed_at = await trial.wait_for_fault_time()
            first_worker.kill()
            return (await trial.wait_for_call(2)).received_at - killed_at


async def measure_attach(trial: Trial) -> float:
    with Process.command("run", "--task", "Write.", "--model", f"openai:{trial.id}", "--id", trial.id):
        await trial.wait_for_call(1)
        await trial.wait_for_fault_time()
    started_at = time.monotonic()
    with Process.command("attach", trial.id) as attached:
        seconds = (await trial.wait_for_call(2)).received_at - started_at
        assert await attached.wait_for_exit() == 0, attached.log
        return seconds


async def measure_cancel(trial: Trial) -> float:
    with Process.worker(trial.id):
        await trial.start()
        request = await trial.wait_for_call(1)
        cancelled_at = await trial.wait_for_fault_time()
        await trial.client.get(trial.id).cancel()
        await wait_until(lambda: request.disconnected)
        return time.monotonic() - cancelled_at


CASES: dict[str, tuple[Callable[[Trial], Awaitable[float]], int]] = {
    "SIGKILL to a second worker's request": (measure_failover, 8),
    "Typing `redraft attach` to its request": (measure_attach, 3),
    "Cancel to closed connection": (measure_cancel, 3),
}


async def run_trials(model: ScriptedModel, trials: int) -> None:
    await Server.start()
    client = Client((await open_connection()).temporal)
    print(f"| {trials} trials, scripted model | Median | Worst | Target |\n|---|---|---|---|")
    for name, (case, target) in CASES.items():
        # Spread over the time between two heartbeats, since the recovery time depends on the fault's offset in it.
        delays = [_HEARTBEAT_CYCLE_SECONDS * (1 + number / trials) for number in range(trials)]
        times = [await case(Trial(client, model, delay)) for delay in delays]
        print(f"| {name} | {statistics.median(times):.1f} s | {max(times):.1f} s | {target} s |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recovery", description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    trials = parser.parse_args().trials
    with private_home(), ScriptedModel({}) as model:
        os.environ.update(model.env)
        asyncio.run(run_trials(model, trials))


if __name__ == "__main__":
    main()
