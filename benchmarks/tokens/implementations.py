"""The implementations. Each takes a task and the proxy's URL for this run, and gives its final answer."""

import json
import subprocess
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from openai import OpenAI
from pydantic import BaseModel

import redraft
from benchmarks import environments
from benchmarks.tokens import checks
from benchmarks.tokens.proxy.recorder import OUTPUT_CAP
from benchmarks.tokens.tasks import Task

MAX_DRAFTS = 4
PEERS = Path(__file__).parent / "peers"
_this_thread = threading.local()


class Answer(BaseModel):
    """What an implementation returned, or the exception that it raised instead."""

    text: str | None
    error: str | None = None


@dataclass(frozen=True)
class Attempt:
    task: Task
    base_url: str
    work: Path


def run_one_shot(attempt: Attempt) -> Answer:
    with OpenAI(base_url=attempt.base_url, api_key="none", timeout=None, max_retries=0) as client:
        reply = client.chat.completions.create(
            model="model", messages=[{"role": "user", "content": attempt.task.prompt}]
        )
    return Answer(text=reply.choices[0].message.content)


def run_redraft(attempt: Attempt, **strategy: object) -> Answer:
    """With default settings, except for `strategy` and that it is told the proxy's output cap."""
    result = redraft.refine(
        attempt.task.prompt,
        evaluators=attempt.task.evaluators,
        generator={"model": "proxy:model", "max_output_tokens": OUTPUT_CAP},
        max_rounds=MAX_DRAFTS,
        strategy=strategy,
        config=redraft.Config.model_validate({"endpoints": {"proxy": {"base_url": attempt.base_url}}}),
    )
    return Answer(text=result.text, error=result.error)


def run_peer(name: str, variant: str, attempt: Attempt) -> Answer:
    processes = vars(_this_thread)
    process = processes.pop(name, None) or _start_peer(name, attempt.work)
    answer = _exchange_messages(process, variant, attempt)
    processes[name] = process
    return answer


def _start_peer(name: str, work: Path) -> subprocess.Popen[str]:
    """A peer's process, with none of the user's keys or settings. It ends when its standard input closes."""
    python = environments.ensure_environment(work / "envs" / name, PEERS / f"{name}.txt")
    command: list[str | Path] = [python, "-B", PEERS / f"run_{name.replace('-', '_')}.py"]
    env = environments.build_variables(python)
    with (work / f"{name}.log").open("a") as log:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True, env=env)


def _exchange_messages(process: subprocess.Popen[str], variant: str, attempt: Attempt) -> Answer:
    """Send the job, then check drafts until the peer answers."""
    task = attempt.task
    requirements = [checks.describe_requirement(evaluator) for evaluator in task.evaluators]
    job = {"variant": variant, "prompt": task.prompt, "requirements": requirements, "max_drafts": MAX_DRAFTS}
    print(json.dumps({**job, "base_url": attempt.base_url}), file=process.stdin, flush=True)
    for message in map(json.loads, process.stdout or ()):
        if "check" not in message:
            return Answer(**message)
        print(json.dumps(checks.list_findings(task.evaluators, message["check"])), file=process.stdin, flush=True)
    raise RuntimeError(f"The peer's process ended without an answer. See its log in {attempt.work}.")


IMPLEMENTATIONS: dict[str, Callable[[Attempt], Answer]] = {
    "redraft": run_redraft,
    "redraft-no-auto-fix": partial(run_redraft, auto_fix=False),
    "redraft-uncut": partial(run_redraft, cut_streams=False),
    "redraft-repair": partial(run_redraft, cut_streams=False, revise="repair"),
    "one-shot": run_one_shot,
    "pydantic-ai-goal": partial(run_peer, "pydantic-ai", "Goal"),
    "dspy-best-of-n": partial(run_peer, "dspy", "BestOfN"),
    "dspy-refine": partial(run_peer, "dspy", "Refine"),
    "fast-agent": partial(run_peer, "fast-agent", "checks"),
    "fast-agent-judge": partial(run_peer, "fast-agent", "judge"),
}
