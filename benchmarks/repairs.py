"""Repairs recorded replies that break an IFEval rule, given as supplied drafts, or runs the README's example.

    python -m benchmarks.repairs drafts failing-replies.jsonl --out new.jsonl
    python -m benchmarks.repairs drafts failing-replies.jsonl --out old.jsonl --package CHECKOUT_OF_0.1.0
    python -m benchmarks.repairs example --runs 20 --out example.jsonl
    python -m benchmarks.repairs report new.jsonl old.jsonl

Each input line has an `id`, an IFEval `row` and a `draft`. A stopped run resumes from its output.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from benchmarks.tokens import ifeval, intervals
lazy import redraft

type Json = dict[str, Any]

EXAMPLE = Path(__file__).parents[1] / "examples" / "product_description.yaml"
MAX_OUTPUT_TOKENS = 1024


def read_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def iter_loops(options: argparse.Namespace) -> Iterator[tuple[str, redraft.Loop]]:
    changes = {"strategy": {"auto_fix": False}} if options.no_auto_fix else {}
    if options.command == "example":
        loop = redraft.Loop.load(EXAMPLE, generator={"model": options.model}, **changes)
        yield from ((f"run-{number}", loop) for number in range(options.runs))
        return
    generator = {"model": options.model, "max_output_tokens": MAX_OUTPUT_TOKENS}
    for line in read_lines(options.replies):
        if ifeval.is_supported(row := line["row"]):
            fields = {"task": row["prompt"], "draft": line["draft"], "evaluators": ifeval.build_evaluators(row)}
            yield line["id"], redraft.Loop.model_validate(fields | changes | {"generator": generator})


def run_loops(options: argparse.Namespace) -> None:
    if options.package:
        sys.path.insert(0, str(options.package))
    finished_ids = {line["id"] for line in read_lines(options.out)}
    reusable = {line["id"]: line for line in read_lines(options.reuse) if not line["fixes"]} if options.reuse else {}

    def run_loop(loop_id: str, loop: redraft.Loop) -> Json:
        result = redraft.refine(loop)
        outcome = {"passed": result.passed, "tokens": result.usage.total_tokens, "error": result.error}
        rounds = [round_.model_dump() for round_ in result.rounds]
        fixes = [fix for round_ in rounds for fix in round_.get("fixes", [])]
        texts = {
            "moves": [round_["move"] for round_ in rounds],
            "fixes": fixes,
            "draft": loop.draft,
            "text": result.text,
        }
        return {"id": loop_id, **outcome, **texts}

    def record_loop(loop_id: str, loop: redraft.Loop) -> None:
        line = reusable.get(loop_id) or run_loop(loop_id, loop)
        with options.out.open("a") as output:
            output.write(json.dumps(line) + "\n")

    with ThreadPoolExecutor(options.jobs) as pool:
        pending = [pair for pair in iter_loops(options) if pair[0] not in finished_ids]
        list(pool.map(lambda pair: record_loop(*pair), pending))


def measure_kept_share(line: Json) -> float:
    """The share of the draft's words that the result still has, in order and in any letter case."""
    old, new = (text.lower().split() for text in (line["draft"], line["text"]))
    return sum(block.size for block in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()) / len(old)


def print_report(paths: list[Path], rejected: list[str]) -> None:
    """Only the ids that all files have. Each of `rejected` is FILE_STEM:ID, a pass that reads badly."""
    files = {path.stem: read_lines(path) for path in paths}
    shared_ids = set.intersection(*({line["id"] for line in lines} for lines in files.values()))
    print("| | Passed | Tokens per pass | Tokens a run | Median words kept |\n|---|--:|--:|--:|--:|")
    for name, lines in files.items():
        lines = [
            line | {"passed": line["passed"] and f"{name}:{line['id']}" not in rejected}
            for line in lines
            if line["id"] in shared_ids
        ]
        passes = [line for line in lines if line["passed"]]
        cost = intervals.compute_bootstrap_interval(
            lines,
            lambda sample: intervals.compute_ratio(
                sum(line["tokens"] for line in sample), sum(line["passed"] for line in sample)
            ),
        )
        kept = [measure_kept_share(line) for line in passes if line["draft"]]
        cells = [
            f"{len(passes)} of {len(lines)}",
            f"{cost.value:,.0f} [{cost.low:,.0f}, {cost.high:,.0f}]",
            f"{statistics.mean(line['tokens'] for line in lines):,.0f}",
            f"{statistics.median(kept):.0%}" if kept else "",
        ]
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    drafts, example, report = map(commands.add_parser, ("drafts", "example", "report"))
    drafts.add_argument("replies", type=Path)
    example.add_argument("--runs", type=int, default=20)
    for command in drafts, example:
        command.add_argument("--out", type=Path, required=True)
        command.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
        command.add_argument("--no-auto-fix", action="store_true")
        command.add_argument("--reuse", type=Path, help="With --no-auto-fix: copy this file's runs that had no fix.")
        command.add_argument("--jobs", type=int, default=1, help="Runs at once.")
        command.add_argument("--package", type=Path, help="A checkout of another version of Redraft to run.")
    report.add_argument("files", type=Path, nargs="+")
    report.add_argument("--reject", nargs="*", default=[], metavar="FILE_STEM:ID")
    options = parser.parse_args()
    print_report(options.files, options.reject) if options.command == "report" else run_loops(options)


if __name__ == "__main__":
    main()
