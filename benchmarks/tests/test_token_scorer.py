"""The token benchmark's checks, final scoring and statistics."""

import pytest

from benchmarks.tokens import checks, humaneval, ifeval, scorer
from benchmarks.tokens.intervals import compute_wilson_interval
from benchmarks.tokens.tasks import Task

DOUBLE = {
    "prompt": 'def double(n):\n    """Twice n."""\n',
    "entry_point": "double",
    "test": "def check(candidate):\n    assert True\n    assert candidate(2) == 4\n    assert candidate(3) == 6\n",
}


@pytest.mark.parametrize(
    ("kind", "arguments", "good", "bad"),
    [
        ("change_case:english_capital", {}, "HI THERE", "HI there"),
        ("change_case:english_lowercase", {}, "hi there", "Hi there"),
        ("detectable_content:number_placeholders", {"num_placeholders": 2}, "[a] [b]", "[a] b"),
        ("detectable_content:postscript", {"postscript_marker": "P.P.S"}, "Hi\nP.P.S bye", "Hi\nP.S. bye"),
        ("detectable_format:json_format", {}, '```json\n{"a": 1}\n```', 'Here: {"a": 1}'),
        ("detectable_format:number_bullet_lists", {"num_bullets": 2}, "**A**\n* a\n- b", "* a\n* b\n* c"),
        ("detectable_format:title", {}, "<<Rain>>\nText", "<Rain>\nText"),
        ("keywords:existence", {"keywords": ["cat"]}, "Cats", "Dogs"),
        ("keywords:forbidden_words", {"forbidden_words": ["cat"]}, "Cats", "A Cat"),
        ("keywords:frequency", {"relation": "less than", "keyword": "la", "frequency": 2}, "la", "La la"),
        ("length_constraints:number_words", {"relation": "less than", "num_words": 3}, "a b", "a b c"),
        ("punctuation:no_comma", {}, "a b", "a, b"),
        ("startend:end_checker", {"end_phrase": "Any more?"}, "Done. Any more?\n", "Any more?\nDone."),
        ("startend:quotation", {}, '"a\nb"', '"a"\nb'),
    ],
)
def test_checks_and_final_scoring_agree_on_each_instruction(kind, arguments, good, bad):
    row = {"instruction_id_list": [kind], "kwargs": [arguments]}
    task = Task("ifeval-1", "", ifeval.build_evaluators(row), row)

    assert [len(checks.list_findings(task.evaluators, text)) for text in (good, bad)] == [0, 1]
    assert [scorer.is_passing(task, text) for text in (good, bad, " ")] == [True, False, False]


@pytest.mark.parametrize(
    ("body", "satisfies_checks", "passes"),
    [("return n * 2", True, True), ("return n * n", True, False), ("exit(0)", True, False), ("return 0", False, False)],
)
def test_final_scoring_runs_the_assertions_that_implementations_never_see(body, satisfies_checks, passes):
    task = Task("humaneval-1", "", humaneval.build_evaluators(DOUBLE), DOUBLE)
    reply = f"Here it is:\n```python\ndef double(n):\n    {body}\n```"

    assert (not checks.list_findings(task.evaluators, reply)) == satisfies_checks
    assert scorer.is_passing(task, reply) == passes


def test_the_wilson_interval_matches_its_textbook_value():
    assert compute_wilson_interval(5, 10) == pytest.approx((0.5, 0.2366, 0.7634), abs=1e-4)
