"""Runs implementations over tasks through the proxy, and keeps one result file for each pair."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from pydantic import BaseModel, TypeAdapter

from benchmarks.tokens import scorer
from benchmarks.tokens.implementations import IMPLEMENTATIONS, Answer, Attempt
from benchmarks.tokens.proxy.recorder import Call, CallLog
from benchmarks.tokens.proxy.recordings import write_record
from benchmarks.tokens.tasks import Task
from redraft.errors import InputError, RedraftError

MAX_ATTEMPTS = 4


class Result(BaseModel):
    task: str
    prompt: str
    answer: Answer
    passed: bool
    rejected: bool = False
    model: str
    calls: list[Call]
    wall_seconds: float

    @property
    def input_tokens(self) -> int:
        return sum(call.input_tokens for call in self.calls)

    @property
    def output_tokens(self) -> int:
        return sum(call.output_tokens for call in self.calls)


def load_results(work: Path, part: str) -> dict[str, list[Result]]:
    """Each implementation's results, in the order of their tasks' ids."""
    return {
        directory.name: [_load_result(path) for path in sorted(directory.glob("*.json"))]
        for directory in sorted((work / "results" / part).glob("*"))
    }


def reject_pass(work: Path, part: str, implementation: str, task: str) -> None:
    """Count a pass as a failure, because a reader found the answer near-empty or off the task."""
    path = work / "results" / part / implementation / f"{task}.json"
    if not path.exists() or not ((result := _load_result(path)).passed or result.rejected):
        raise InputError(f"{implementation} has no pass on {task}. The `sample` command shows its passes.")
    write_record(path, result.model_copy(update={"passed": False, "rejected": True}))


def _load_result(path: Path) -> Result:
    return Result.model_validate_json(path.read_bytes())


@dataclass(frozen=True)
class Runner:
    work: Path
    part: str
    proxy_url: str
    priority: int = 0
    label: str = ""

    def run(self, implementations: list[str], tasks: list[Task], jobs: int) -> bool:
        """Run each pair that has no result yet. Returns whether all pairs now have one."""
        pairs = [
            (name, task) for task in tasks for name in implementations if not self._get_result_path(name, task).exists()
        ]
        with ThreadPoolExecutor(jobs) as pool:
            finished = list(pool.map(lambda pair: self._run_task(*pair), pairs))
        return all(finished)

    def _run_task(self, implementation: str, task: Task) -> bool:
        for _ in range(MAX_ATTEMPTS):
            try:
                result = self._run_attempt(implementation, task)
            except (RuntimeError, RedraftError) as error:
                print(f"{implementation} {task.id}: not counted. {error}", file=sys.stderr)
                continue
            self._get_result_path(implementation, task).parent.mkdir(parents=True, exist_ok=True)
            write_record(self._get_result_path(implementation, task), result)
            cost = f"{len(result.calls)} calls, {result.input_tokens} in, {result.output_tokens} out"
            print(f"{implementation} {task.id}: {'passed' if result.passed else 'failed'}, {cost}", file=sys.stderr)
            return True
        return False

    def _run_attempt(self, implementation: str, task: Task) -> Result:
        opened = self._request_proxy("POST", "runs?" + urlencode({"task": task.id, "priority": self.priority}))
        run = f"runs/{TypeAdapter(str).validate_json(opened)}"
        started = time.monotonic()
        answer = IMPLEMENTATIONS[implementation](Attempt(task, f"{self.proxy_url}/{run}/v1", self.work))
        seconds = time.monotonic() - started
        log = CallLog.model_validate_json(self._request_proxy("DELETE", run))
        if log.error or not log.calls:
            raise RuntimeError(log.error or f"It never reached the model: {answer.error}")
        passed = scorer.is_passing(task, answer.text)
        return Result(
            task=task.id,
            prompt=task.prompt,
            answer=answer,
            passed=passed,
            model=log.model,
            calls=log.calls,
            wall_seconds=seconds,
        )

    def _request_proxy(self, method: str, path: str) -> bytes:
        with urlopen(Request(f"{self.proxy_url}/{path}", method=method)) as response:
            return bytes(response.read())

    def _get_result_path(self, implementation: str, task: Task) -> Path:
        directory = f"{implementation}-{self.label}" if self.label else implementation
        return self.work / "results" / self.part / directory / f"{task.id}.json"
