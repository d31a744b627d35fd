"""Commands and functions as evaluators."""

import time
from typing import TYPE_CHECKING

import pytest

from redraft import Finding, Verdict
from redraft.spec import Python
from tests.loops import judge, loop, run_to_end

if TYPE_CHECKING:
    from redraft import Context

TESTS = (
    "from add import add\n\ndef test_zero():\n    assert add(1, 0) == 1\n\ndef test_two():\n    assert add(1, 1) == 2\n"
)
ONCE = {"max_rounds": 1}


def build_command(run, **fields):
    return {"type": "command", "run": run, **fields}


async def test_failing_tests_give_partial_credit_and_feedback(embedded, model, tmp_path):
    (tmp_path / "test_add.py").write_text(TESTS)
    model.scripts = {
        "writer": [f"Here:\n```python\ndef add(a, b):\n    return a {sign} b\n```\nDone." for sign in "-+"]
    }
    pytest_run = build_command("pytest -q --junitxml=r.xml", draft_as="add.py", junit="r.xml", workspace=str(tmp_path))
    result = await run_to_end(embedded, loop(pytest_run, strategy={"revise": "repair"}))

    assert [round_.score for round_ in result.rounds] == [0.5, 1]
    assert "assert 0 == 2" in model.requests[1].prompt
    assert result.text == "def add(a, b):\n    return a + b"
    assert not (tmp_path / "add.py").exists()


@pytest.mark.parametrize(
    ("evaluator", "status", "score"),
    [
        (build_command("grep -q letter draft.txt"), "passed", 1),
        (build_command("grep -q absent draft.txt"), "failed", 0),
        (build_command("echo rated 8.5/10; exit 4", score_pattern=r"rated ([\d.]+)", score_max=10), "passed", 0.85),
        (build_command("echo rated 85", score_pattern=r"rated (\d+)"), "no_verdict", None),
        (build_command("true", junit="r.xml"), "no_verdict", None),
        (build_command("no-such-linter draft.txt"), "no_verdict", None),
        (build_command("sleep 60", timeout=0.3), "failed", 0),
    ],
)
async def test_what_a_command_does_becomes_its_verdict(embedded, model, evaluator, status, score):
    model.scripts = {"writer": ["A letter"]}
    [evaluation] = (await run_to_end(embedded, loop(evaluator, stop=ONCE))).rounds[0].evaluations

    assert (evaluation.status, evaluation.score) == (status, score)


async def test_a_function_that_crashes_or_hangs_is_no_verdict_and_skips_the_judge(serving, model):
    def raise_error(draft):
        raise KeyError("oops")

    def block_thread(draft):
        time.sleep(2)

    async def read_context(draft, context):
        return context.inputs["name"] in draft

    model.scripts = {"writer": ["Dear Ada"]}
    checks = [{"type": "python", "name": name, "timeout": 0.5} for name in ("raise_error", "block_thread")]
    checks += [{"type": "python", "name": "read_context"}, judge()]
    async with serving(functions=[raise_error, block_thread, read_context]) as client:
        result = await run_to_end(client, loop(*checks, inputs={"name": "Ada"}))

    assert [evaluation.status for evaluation in result.rounds[0].evaluations] == [
        "no_verdict",
        "no_verdict",
        "passed",
        "skipped",
    ]
    assert (result.stop_reason, result.passed) == ("no_verdict", False)
    assert "KeyError" in result.error


async def test_a_function_may_be_annotated_with_a_name_that_only_type_checkers_import(serving, model):
    def contains_name(draft: str, context: Context) -> bool:
        return context.inputs["name"] in draft

    model.scripts = {"writer": ["Dear Ada"]}
    async with serving(functions=[contains_name]) as client:
        result = await run_to_end(client, loop({"type": "python", "name": "contains_name"}, inputs={"name": "Ada"}))

    assert (result.passed, result.error) == (True, None)


@pytest.mark.parametrize(
    ("returned", "score", "passes"),
    [
        (True, 1, True),
        (False, 0, False),
        (0.8, 0.8, True),
        (0.7, 0.7, False),
        ([], 1, True),
        ("Too long", 0.5, False),
        (["One", Finding(message="Two")], 1 / 3, False),
        (Verdict(score=0.9), 0.9, True),
        *((odd, None, False) for odd in (None, 85, float("nan"), {"passed": True}, [1], Verdict(score=2))),
    ],
)
def test_what_a_function_returns_becomes_its_verdict(returned, score, passes):
    evaluator = Python(name="check")
    verdict = evaluator.convert_to_verdict(returned)

    assert (verdict.score, verdict.meets(evaluator.get_threshold(None))) == (score, passes)
