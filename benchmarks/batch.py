"""Rows per second and peak memory of `redraft batch`, on the embedded server and a scripted model with no latency.

Every fourth row needs a second round. The memory is that of the command's process: the client and its worker.
"""

import argparse
import asyncio
import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from redraft.local.server import ensure_server
from redraft.testing import ScriptedModel
from redraft.testing.script import RecordedRequest
from tests.processes import private_home

LOOP = {
    "task": "Describe {product}.",
    "generator": {"model": "openai:writer", "max_output_tokens": 400},
    "evaluators": [{"type": "contains", "all": ["in stock"]}],
}
_RSS_UNITS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


class Writer:
    def __init__(self) -> None:
        self._seen: set[str] = set()

    def __call__(self, request: RecordedRequest) -> str:
        product = request.prompt.partition("Describe ")[2].partition(",")[0]
        fails = product.startswith("hard") and product not in self._seen
        self._seen.add(product)
        return f"{product} is {'fine' if fails else 'in stock'}. " + "It is well made. " * 50


def write_inputs(directory: Path, rows: int) -> list[str]:
    (directory / "loop.json").write_text(json.dumps(LOOP))
    with (directory / "rows.csv").open("w", newline="") as file:
        products = ([f"{'easy' if n % 4 else 'hard'} product {n}, {'with many details ' * 20}"] for n in range(rows))
        csv.writer(file).writerows([["product"], *products])
    return [str(directory / "loop.json"), str(directory / "rows.csv"), "--out", str(directory / "out.csv")]


def run_command(arguments: list[str], env: dict[str, str], rows: int) -> tuple[float, float]:
    """Its seconds and its peak megabytes."""
    command, started = [sys.executable, "-m", "redraft", "batch", *arguments, "--json"], time.perf_counter()
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE) as process:
        summary = process.stdout.read() if process.stdout else b""
        *_, resources = os.wait4(process.pid, 0)
    if json.loads(summary)["statuses"] != {"passed": rows}:
        raise SystemExit(f"Not every row passed: {summary.decode()}")
    return time.perf_counter() - started, resources.ru_maxrss / _RSS_UNITS_PER_MB


def measure(rows: int, flags: list[str]) -> str:
    with private_home() as directory, ScriptedModel({"writer": Writer()}) as model:
        asyncio.run(ensure_server())
        arguments = [*write_inputs(directory, rows), *flags]
        seconds, megabytes = run_command(arguments, model.env, rows)
        calls = len(model.requests)
        rerun_seconds, _ = run_command(arguments, model.env, rows)
        rerun = f"{rerun_seconds:.1f} | {len(model.requests) - calls}"
    return f"| {rows:,} | {seconds:.1f} | {rows / seconds:.1f} | {megabytes:.0f} | {calls:,} | {rerun} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--concurrency", type=int, default=16)
    parser.add_argument("--budget", action="store_true", help="Set an ample budget, so that first drafts go first.")
    options = parser.parse_args()
    flags = ["--concurrency", str(options.concurrency), *(["--max-tokens", str(10**12)] if options.budget else [])]
    print("| Rows | Seconds | Rows/s | Peak MB | Model calls | Rerun: seconds | Rerun: model calls |")
    print("|---|---|---|---|---|---|---|")
    for rows in options.rows:
        print(measure(rows, flags), flush=True)


if __name__ == "__main__":
    main()
