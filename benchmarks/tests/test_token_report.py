"""The token benchmark's report."""

import pytest

from benchmarks.tokens import report
from benchmarks.tokens.implementations import Answer
from benchmarks.tokens.proxy.recorder import Call
from benchmarks.tokens.runner import Result, load_results, reject_pass
from redraft.errors import InputError


def test_a_rejected_pass_counts_as_a_failure_and_its_tokens_are_still_charged(tmp_path):
    directory = tmp_path / "results" / "held-out" / "peer"
    directory.mkdir(parents=True)
    calls = [Call(key="k", input_tokens=60, output_tokens=40)]
    for task, passed in {"sound": True, "empty": True, "wrong": False}.items():
        result = Result(
            task=task, prompt="", answer=Answer(text=task), passed=passed, model="m", calls=calls, wall_seconds=1
        )
        (directory / f"{task}.json").write_text(result.model_dump_json())
    assert report.compute_tokens_per_pass(load_results(tmp_path, "held-out")["peer"]) == 150

    reject_pass(tmp_path, "held-out", "peer", "empty")
    assert report.compute_tokens_per_pass(load_results(tmp_path, "held-out")["peer"]) == 300
    with pytest.raises(InputError, match="no pass on wrong"):
        reject_pass(tmp_path, "held-out", "peer", "wrong")
