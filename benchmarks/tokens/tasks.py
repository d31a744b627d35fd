"""The benchmark's tasks, and their seeded split into a tuning part and a held-out part."""

import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from benchmarks.tokens import humaneval, ifeval

Part = Literal["held-out", "tuning"]
HELD_OUT = {"ifeval": 34, "humaneval": 16}
SEED = 0


@dataclass(frozen=True)
class Task:
    """A prompt, the checks that implementations may use, and the data set's row, which only final scoring reads."""

    id: str
    prompt: str
    evaluators: list[dict[str, Any]]
    row: dict[str, Any]

    @property
    def source(self) -> str:
        return self.id.partition("-")[0]


def load_tasks(ifeval_path: Path, humaneval_path: Path, part: Part) -> list[Task]:
    """One part of the tasks, shuffled so that any prefix is a fair sample."""
    selected: list[Task] = []
    for tasks in (_load_ifeval_tasks(ifeval_path), _load_humaneval_tasks(humaneval_path)):
        random.Random(SEED).shuffle(tasks)
        size = HELD_OUT[tasks[0].source]
        selected += tasks[:size] if part == "held-out" else tasks[size:]
    random.Random(SEED).shuffle(selected)
    return selected


def _load_ifeval_tasks(path: Path) -> list[Task]:
    rows = filter(ifeval.is_supported, _read_rows(path))
    return [Task(f"ifeval-{row['key']}", row["prompt"], ifeval.build_evaluators(row), row) for row in rows]


def _load_humaneval_tasks(path: Path) -> list[Task]:
    return [
        Task(
            row["task_id"].lower().replace("/", "-"), humaneval.build_prompt(row), humaneval.build_evaluators(row), row
        )
        for row in filter(humaneval.is_supported, _read_rows(path))
    ]


def _read_rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
