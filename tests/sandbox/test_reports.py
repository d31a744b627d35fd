import pytest
from hypothesis import given
from hypothesis import strategies as st

from redraft.sandbox import Limits, run_in_sandbox
from redraft.sandbox.reports import TestCase, read_junit, trim_output

FILES = {
    "calc.py": "import os\n\n\ndef add(a, b):\n    return a - b\n\n\ndef half(a):\n    return a / 0\n",
    "test_calc.py": (
        "import pytest\nfrom calc import add, half\n"
        "def test_zero():\n    assert add(0, 0) == 0\n"
        "def test_add():\n    print('chatter')\n    assert add(1, 2) == 3\n"
        "def test_half():\n    assert half(2) == 1\n"
        "@pytest.mark.skip\ndef test_later():\n    pass\n"
    ),
}
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest --junitxml=junit.xml"


async def run_command(command, **files):
    return await run_in_sandbox(command, files=FILES | files, limits=Limits(), collect="junit.xml")


async def test_pytest_and_ruff_are_cut_to_the_failures():
    outcome = await run_command(f"{PYTEST}; ruff check --select F calc.py")
    trimmed = trim_output(outcome.output)
    for kept in ("where -1 = add(1, 2)", "assert -1 == 3", "return a / 0", "ZeroDivisionError", "calc.py:1:8: F401"):
        assert kept in trimmed
    for dropped in ("===", "platform", "chatter", "scratch", "%]", " | "):
        assert dropped not in trimmed
    zero, add, half, later = read_junit(outcome.collected)
    assert zero == TestCase("test_calc.test_zero", "test_zero", "passed")
    assert (add.status, later.status) == ("failed", "skipped")
    assert "assert -1 == 3" in add.message
    assert "chatter" not in add.message
    assert "ZeroDivisionError" in half.message


async def test_a_syntax_error_at_collection_keeps_its_line():
    outcome = await run_command(PYTEST, **{"calc.py": "def add(a, b:\n"})
    for text in (trim_output(outcome.output), read_junit(outcome.collected)[0].message):
        assert "def add(a, b:" in text
        assert "SyntaxError" in text
        assert "importlib" not in text


async def test_a_traceback_keeps_the_users_frames_and_the_exception():
    outcome = await run_command("python main.py", **{"main.py": "import json\ndef f():\n    json.loads('')\nf()"})
    assert trim_output(outcome.output).splitlines() == [
        "main.py:4: f()",
        "main.py:3: json.loads('')",
        "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)",
    ]


def test_the_same_failure_gives_the_same_text():
    first = "\x1b[31m<Stack object at 0x7f01aa20>\x1b[0m is empty\n1 failed in 0.12s"
    assert trim_output(first) == trim_output("<Stack object at 0x7f99bb30> is empty\n1 failed in 3.40s")


def test_a_run_without_tests_says_so():
    assert trim_output("collected 0 items\n\n===== no tests ran in 0.01s =====") == "no tests ran"


def test_long_output_keeps_both_ends():
    trimmed = trim_output("\n".join(f"problem {number}" for number in range(5000)), 200)
    assert trimmed.startswith("problem 0\n")
    assert trimmed.endswith("\nproblem 4999")


@given(st.text(), st.integers(0, 50))
def test_the_limit_holds(output, limit):
    assert len(trim_output(output, limit)) <= limit


@pytest.mark.parametrize(
    "xml", ["", "<testsuite>", "<html/>", '<!DOCTYPE a [<!ENTITY b "c">]><testsuite>&b;</testsuite>']
)
def test_what_is_not_a_report_is_none(xml):
    assert read_junit(xml) is None


def test_a_java_failure_loses_the_runners_frames():
    failure = '<failure message="expected 3">expected 3\n\tat org.junit.Assert.fail(Assert.java:89)</failure>'
    assert read_junit(f'<testsuite><testcase name="adds">{failure}</testcase></testsuite>') == [
        TestCase("adds", "adds", "failed", "expected 3")
    ]
