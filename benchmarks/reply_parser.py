"""What the reply parser removes from recorded replies, and how long it takes. It calls no model."""

import json
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from benchmarks.tokens import checks, ifeval
from redraft.strategies.reply_parser import get_stable_prefix, parse_reply

STREAM_CUT_COUNT = 40


class Sample(NamedTuple):
    dataset: str
    task: str
    reply: str
    evaluators: tuple[dict[str, Any], ...] = ()


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def find_texts(value: Any) -> Iterator[str]:
    """The text fields of a response in any vendor's format, other than reasoning."""
    if isinstance(value, list):
        for item in value:
            yield from find_texts(item)
    elif isinstance(value, dict) and not any(kind in str(value.get("type")) for kind in ("reasoning", "thinking")):
        for key, item in value.items():
            is_text = key in ("text", "content") and isinstance(item, str)
            yield from [item] if is_text else find_texts(item)


def read_response_texts(body: str) -> list[str]:
    try:
        return list(find_texts(json.loads(body)))
    except ValueError:
        events = [json.loads(line[5:]) for line in body.split("\n") if line.startswith("data: {")]
    if completed := [event for event in events if event.get("type") == "response.completed"]:
        return list(find_texts(completed))
    return ["".join(find_texts(events))]


def read_samples(directory: Path) -> Iterator[Sample]:
    for dataset in ("ifeval-passing-replies", "ifeval-failing-replies"):
        for record in read_rows(directory / f"{dataset}.jsonl"):
            row = record["row"]
            evaluators = tuple(ifeval.evaluators(row)) if ifeval.is_supported(row) else ()
            yield Sample(dataset, row["prompt"], record["draft"], evaluators)
    for dataset in ("llmbar", "ttcw"):
        yield from (Sample(dataset, row["task"], row["draft"]) for row in read_rows(directory / f"{dataset}.jsonl"))
    yield from (Sample("e2e", row["mr"], row["ref"]) for row in read_rows(directory / "e2e.jsonl"))
    for row in read_rows(directory / "provider-responses.jsonl"):
        yield from (Sample("provider-responses", "", text) for text in read_response_texts(row["body"]) if text.strip())
    yield from (Sample("markdown", "", path.read_text()) for path in sorted((directory / "markdown").iterdir()))


def main(directory: Path, show_removed: Annotated[bool, typer.Option(help="Print the removed text.")] = False) -> None:
    counts, durations = defaultdict[str, Counter[str]](Counter), []
    for dataset, task, reply, evaluators in read_samples(directory):
        filenames = ["draft.json"] if {"type": "json"} in evaluators else []
        start = time.perf_counter()
        parsed = parse_reply(reply, task=task, filenames=filenames)
        durations.append(time.perf_counter() - start)
        passed_before, passes_now = (not checks.findings(list(evaluators), text) for text in (reply, parsed.text))
        cuts = () if filenames else range(0, len(reply), len(reply) // STREAM_CUT_COUNT + 1)
        outcome = {
            "replies": True,
            "changed": parsed.text.strip() != reply.strip(),
            "refusals": parsed.is_refusal,
            "now_fail": passed_before and not passes_now,
            "now_pass": passes_now and not passed_before,
            "not_verbatim": parsed.text not in reply,
            "unstable": any(not parsed.text.startswith(get_stable_prefix(reply[:cut], task=task)) for cut in cuts),
        }
        counts[dataset].update({name: int(value) for name, value in outcome.items()})
        if show_removed and outcome["changed"]:
            before, _, after = reply.partition(parsed.text) if parsed.text else (reply, "", "")
            flags = [name for name in ("refusals", "now_fail", "now_pass") if outcome[name]]
            print(f"{dataset} {flags} {task[:70]!r}\n    before: {before!r}\n    after: {after!r}")
    for dataset, counter in counts.items():
        print(f"{dataset:24}", *(f"{name}={count}" for name, count in counter.items()))
    percentiles = statistics.quantiles(durations, n=100)
    print(f"parse_reply: median {percentiles[49] * 1e6:.0f} µs, 99th percentile {percentiles[98] * 1e6:.0f} µs")


if __name__ == "__main__":
    typer.run(main)
