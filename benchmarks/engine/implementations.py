"""The implementations to compare. Each has its own worker process, and this process is its client."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path

import redraft
from benchmarks import environments
from benchmarks.engine import workload
from benchmarks.engine.harness import Harness, generate_id
from redraft.local.home import get_cache_directory
from redraft.text import compute_digest
from tests.processes import Process

_PEER = Path(__file__).parent / "peer"


class Implementation(ABC):
    name: str
    calls = workload.CALLS
    """The model requests of one run."""

    def __init__(self, harness: Harness) -> None:
        self.harness, self.task_queue = harness, generate_id()

    @abstractmethod
    def start_worker(self) -> Process: ...

    @abstractmethod
    async def run(self) -> str:
        """Execute one run, and return its id. Raises unless its result is the third draft."""

    def start_script(self) -> Process:
        """A new process that both starts and serves one run."""
        raise NotImplementedError

    @asynccontextmanager
    async def run_worker(self) -> AsyncIterator[Process]:
        with self.start_worker() as worker:
            await worker.wait_for_log("worker started")
            yield worker


class Baseline(Implementation):
    name, calls = "Six no-op activities", 0

    def start_worker(self) -> Process:
        env = os.environ | {"TEMPORAL_ADDRESS": self.harness.address}
        return Process("-m", "benchmarks.engine.baseline", self.task_queue, env=env)

    async def run(self) -> str:
        run_id = generate_id()
        await self.harness.temporal.execute_workflow("Baseline", workload.CALLS, id=run_id, task_queue=self.task_queue)
        return run_id


class Redraft(Implementation):
    name = "Redraft"

    @cached_property
    def client(self) -> redraft.Client:
        return redraft.Client(self.harness.temporal, task_queue=self.task_queue)

    def start_worker(self) -> Process:
        return Process.worker(self.task_queue)

    def start_script(self) -> Process:
        criteria = [f"--criterion={criterion}" for criterion in workload.CRITERIA]
        models = ["--model=openai:writer", "--judge-model=openai:judge"]
        return Process.command("run", f"--task={workload.TASK}", *criteria, *models)

    async def run(self) -> str:
        result = await (await self.client.start(workload.LOOP)).result()
        _require_last_draft(result.text or result.error)
        return result.id


class PydanticAI(Implementation):
    name = "pydantic-ai Goal"

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        requirements = _PEER / "requirements.txt"
        directory = get_cache_directory() / "peers" / compute_digest(sys.version + requirements.read_text())
        self._python = environments.ensure_environment(directory, requirements)

    def start_worker(self) -> Process:
        return self._start(self.task_queue)

    def start_script(self) -> Process:
        return self._start(generate_id(), workload.TASK)

    async def run(self) -> str:
        run_id, execute = generate_id(), self.harness.temporal.execute_workflow
        _require_last_draft(await execute("Pursue", workload.TASK, id=run_id, task_queue=self.task_queue))
        return run_id

    def _start(self, *arguments: str) -> Process:
        variables = {"TEMPORAL_ADDRESS": self.harness.address, "GOAL": ". ".join(workload.CRITERIA)}
        env = environments.build_variables(self._python) | self.harness.model.env | variables
        return Process("-B", str(_PEER / "serve.py"), *arguments, python=str(self._python), env=env)


def _require_last_draft(text: str | None) -> None:
    if (text or "").strip() != workload.build_draft(workload.ROUNDS).strip():
        raise RuntimeError(f"A run did not end with the last draft, but with: {text!s:.300}")
