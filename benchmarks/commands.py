"""Times each command as a user starts it, against a scripted model that answers at once.

python -m benchmarks.commands --repeats 7 --stored 10000
"""

import argparse
import asyncio
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import redraft
from redraft.temporal.connection import open_connection
from redraft.testing import ScriptedModel, verdict
from redraft.testing.script import Script
from redraft.worker import create_worker
from tests.processes import private_home

_STORED_AT_ONCE = 50
_SENTENCE = "The quick brown fox jumps over the lazy dog. "


class CommandTimer:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.seconds: defaultdict[str, list[float]] = defaultdict(list)
        self.cpu_seconds: defaultdict[str, list[float]] = defaultdict(list)

    def time_command(self, label: str, *arguments: str, status: int = 0) -> float:
        """Returns the command's start time, from `time.monotonic`."""
        cpu, started = _get_child_cpu_seconds(), time.monotonic()
        output = self.run(*arguments)
        self.seconds[label].append(time.monotonic() - started)
        self.cpu_seconds[label].append(_get_child_cpu_seconds() - cpu)
        if output.returncode != status:
            raise SystemExit(f"`redraft {' '.join(arguments)}` exited with {output.returncode}:\n{output.stderr}")
        return started

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "redraft", *arguments]
        return subprocess.run(command, cwd=self._directory, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def wait_for_review(self, run_id: str, round_number: int) -> None:
        while (status := json.loads(self.run("show", run_id, "--json").stdout))["state"] != "finished":
            if (status["state"], status["round"]) == ("review", round_number):
                return
        raise SystemExit(f"The run ended before its review: {status['error']}")

    def format_table(self) -> str:
        rows = ["| Command | Median, s | Fastest, s | CPU, s |", "|---|--:|--:|--:|"]
        for label, seconds in self.seconds.items():
            cpu = f"{statistics.median(self.cpu_seconds[label]):.2f}" if label in self.cpu_seconds else ""
            rows.append(f"| {label} | {statistics.median(seconds):.2f} | {min(seconds):.2f} | {cpu} |")
        return "\n".join(rows)


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _build_loop(rounds: int) -> dict[str, Any]:
    """Its judge passes nothing, so that it takes all its rounds."""
    return {
        "task": "Summarize this text: {text}",
        "inputs": {"text": None},
        "generator": {"model": "openai:writer"},
        "evaluators": [{"type": "length", "max_words": 1000}, {"type": "judge", "model": "openai:judge"}],
        "stop": {"max_rounds": rounds},
    }


@contextmanager
def serve_scripted_model() -> Iterator[ScriptedModel]:
    """A new one for each repeat, because it keeps every request."""
    scripts: dict[str, Script] = {"writer": lambda call: f"{_SENTENCE * 20}{call.number}", "judge": verdict(False)}
    with ScriptedModel(scripts) as model:
        os.environ.update(model.env)
        yield model


def time_startup(timer: CommandTimer, model: ScriptedModel) -> None:
    timer.time_command("`--help`", "--help")
    timer.time_command("`schema`", "schema")
    timer.time_command("`check`", "check")
    for vendor in "openai", "anthropic":
        sent = len(model.requests)
        started = timer.time_command(f"`run`, one call to {vendor}", "run", "-t", "Write.", "-m", f"{vendor}:writer")
        timer.seconds[f"`run`, start to first request to {vendor}"].append(model.requests[sent].received_at - started)


def time_loop_commands(timer: CommandTimer, size: str, run_id: str) -> None:
    loop = f"{size}.json", "--set", f"text=@{size}.txt"
    timer.time_command(f"`check`, {size} loop", "check", *loop)
    timer.time_command(f"`run`, {size} loop", "run", *loop, "--id", run_id, status=1)
    timer.time_command(f"`show`, {size} loop", "show", run_id)
    for command in "result", "attach":
        timer.time_command(f"`{command}`, {size} loop", command, run_id, status=1)
    timer.time_command(f"`report`, {size} loop", "report", run_id)
    fork = f"{run_id}-fork"
    timer.time_command(
        f"`fork` for one more round, {size} loop", "fork", run_id, "--max-rounds", "2", "--id", fork, status=1
    )
    timer.time_command(f"`delete`, {size} loop", "delete", run_id)


def time_signal_commands(timer: CommandTimer, run_id: str) -> None:
    for final_command in "approve", "reject", "cancel":
        signaled_id = f"{run_id}-{final_command}"
        start = "run", "-t", "Write.", "-m", "openai:writer", "--review", "before_finish", "--id", signaled_id
        timer.time_command("`run --detach`", *start, "--detach")
        timer.wait_for_review(signaled_id, 1)
        if final_command == "approve":
            timer.time_command("`feedback`", "feedback", signaled_id, "Be brief.")
            timer.wait_for_review(signaled_id, 2)
            timer.time_command("`edit --file`", "edit", signaled_id, "--file", "small.txt")
            timer.wait_for_review(signaled_id, 3)
            timer.time_command("`extend`", "extend", signaled_id, "--rounds", "1")
            timer.time_command("`pause`", "pause", signaled_id)
            timer.time_command("`resume`", "resume", signaled_id)
        timer.time_command(f"`{final_command}`", final_command, signaled_id)


def time_read_commands(timer: CommandTimer, stored: int) -> None:
    suffix = f"among {stored:,} stored runs"
    timer.time_command(f"`list` {suffix}", "list")
    timer.time_command(f"`list --state review` {suffix}", "list", "--state", "review")
    timer.time_command(f"`list --limit 1000` {suffix}", "list", "--limit", "1000")
    timer.time_command(f"`show` {suffix}", "show", "stored-0")


async def store_runs(count: int) -> None:
    """Real runs, which start from a draft that passes and so call no model."""
    client = redraft.Client((await open_connection()).temporal, task_queue="stored")
    loop, numbers = redraft.Loop(task="Write.", draft=_SENTENCE), iter(range(count))

    async def store() -> None:
        for number in numbers:
            await (await client.start(loop, id=f"stored-{number}")).result()

    async with create_worker(client.temporal, redraft.RedraftPlugin(), "stored"):
        await asyncio.gather(*(store() for _ in range(_STORED_AT_ONCE)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--stored", type=int, default=200, help="finished runs to store before `list` and `show`")
    parser.add_argument("--megabytes", type=float, default=4, help="of the large loop's input")
    parser.add_argument("--rounds", type=int, default=50, help="of the large loop")
    options = parser.parse_args()
    sizes = {"small": (1000, 3), "large": (int(options.megabytes * 1e6), options.rounds)}

    with private_home() as directory:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        for size, (characters, rounds) in sizes.items():
            (directory / f"{size}.json").write_text(json.dumps(_build_loop(rounds)))
            (directory / f"{size}.txt").write_text(_SENTENCE * (characters // len(_SENTENCE)))
        with serve_scripted_model() as model:
            asyncio.run(store_runs(max(options.stored, 1)))
            time_startup(CommandTimer(directory), model)  # Untimed: it compiles the bytecode.
        timer = CommandTimer(directory)
        for repeat in range(options.repeats):
            with serve_scripted_model() as model:
                time_startup(timer, model)
                time_read_commands(timer, options.stored)
                time_signal_commands(timer, f"signaled-{repeat}")
                for size in sizes:
                    time_loop_commands(timer, size, f"{size}-{repeat}")
    print("; ".join(f"{size}: {chars:,} bytes of input, {rounds} rounds" for size, (chars, rounds) in sizes.items()))
    print(f"\n{timer.format_table()}")


if __name__ == "__main__":
    main()
