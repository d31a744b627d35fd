"""Checks the claims of `calibrate` and `compare` by resampling.

    python -m benchmarks.statistics_coverage llmbar.jsonl ttcw.jsonl

It replays GPT-4's recorded verdicts. Each seed splits the groups in two: a threshold is proposed from one side, and its
false passes are counted on the other. Then it simulates comparisons of a loop with itself.
"""

import argparse
import json
import random
from pathlib import Path
from statistics import fmean

from redraft.analysis.comparison import compare_pass_rates
from redraft.analysis.threshold import ScoredRow, is_passing, propose_threshold

_SPLIT_COUNT = 200
_CALIBRATION_SHARE = 0.6
_SIMULATION_COUNT = 2000


def load_rows(path: Path) -> list[ScoredRow]:
    rows = []
    for line in map(json.loads, path.read_text().splitlines()):
        if "criteria" in line:
            answers = [
                (item["label"], item["gpt4_reply"].lstrip().lower().startswith("yes")) for item in line["criteria"]
            ]
            rows += [ScoredRow(line["id"], label, float(is_yes)) for label, is_yes in answers]
        elif str(line["gpt4_rating"]).strip().isdecimal():
            rows.append(ScoredRow(line["group"], line["label"], int(line["gpt4_rating"]) / 9))
    return rows


def count_outcomes(rows: list[ScoredRow], target: float) -> tuple[int, int]:
    """The number of splits in which a threshold is proposed, and of those in which it misses `target`."""
    groups, proposed_count, missed_count = sorted({row.group for row in rows}), 0, 0
    for seed in range(_SPLIT_COUNT):
        chosen = set(random.Random(seed).sample(groups, round(len(groups) * _CALIBRATION_SHARE)))
        threshold = propose_threshold([row for row in rows if row.group in chosen], target).threshold
        if threshold is not None:
            errors = [not row.label for row in rows if row.group not in chosen and is_passing(row, threshold)]
            proposed_count += 1
            missed_count += fmean(errors or [0]) > target
    return proposed_count, missed_count


def measure_false_alarms(row_count: int, pass_rate: float, repeats: int) -> float:
    generator = random.Random(0)

    def draw_share() -> float:
        return generator.binomialvariate(repeats, pass_rate) / repeats

    outcomes = (
        compare_pass_rates([draw_share() - draw_share() for _ in range(row_count)]) for _ in range(_SIMULATION_COUNT)
    )
    return fmean(is_different for _, is_different in outcomes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    print(f"| Data | Target | Proposed, of {_SPLIT_COUNT} | Missed on unseen groups |\n|---|--:|--:|--:|")
    for path in parser.parse_args().files:
        rows = load_rows(path)
        for target in 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.9:
            print(f"| {path.stem} | {target:.0%} | {' | '.join(map(str, count_outcomes(rows, target)))} |", flush=True)
    cases = [(rows, rate, repeats) for rows in (10, 30, 200) for rate in (0.5, 0.9) for repeats in (1, 3)]
    worst, case = max((measure_false_alarms(*case), case) for case in cases)
    print(f"Two copies of a loop are called different in at most {worst:.1%}, at (rows, pass rate, repeats) {case}.")


if __name__ == "__main__":
    main()
