"""A command passes only if its checks ran to their end, on the text that the run returns."""

import shutil
import subprocess
from pathlib import Path

import pytest

from redraft.config import Workspace
from redraft.sandbox.checks import run_checks
from redraft.sandbox.verdicts import build_verdict
from tests.loops import loop, run_to_end

requires_node = pytest.mark.skipif(not shutil.which("node", path="/usr/local/bin:/usr/bin"), reason="needs Node.js")

INCOMPLETE = "did not run to their end"
ADD = "def add(a, b):\n    return a + b\n"
PROGRAM = f"import sys\n{ADD}def main():\n    sys.exit(0)\nif __name__ == '__main__':\n    main()\n"
UNITTEST_HEADER = "import sys, unittest, calc\nclass Tests(unittest.TestCase):\n"
UNITTEST = UNITTEST_HEADER + "    def test_add(self):\n        self.assertEqual(calc.add(1, 2), 3)\n"
PYTEST = "import sys, pytest, calc\ndef test_add():\n    assert calc.add(1, 2) == 3\n"
FILES = {
    "check.py": "import sys, calc\nassert calc.add(1, 2) == 3\nsys.exit(0)\n",
    "test_calc.py": UNITTEST,
    "examples.txt": ">>> import calc\n>>> calc.add(1, 2)\n3\n",
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
}
RUNNERS = [
    "python check.py",
    "PYTHONPATH=. python check.py && true",
    "python -c 'import calc; assert calc.add(1, 2) == 3'",
    "python -c 'exec(open(\"calc.py\").read()); assert add(1, 2) == 3'",
    "(cat calc.py; echo 'assert add(1, 2) == 3') > all.py && python all.py",
    "python -m unittest",
    "python -m unittest test_calc",
    "python -m doctest examples.txt",
    "pytest -q",
]


async def evaluate(command, draft, files=None, *, draft_as="calc.py", junit=None, workspace=None):
    result = await run_checks(
        command, drafts={draft_as: draft}, files=FILES | (files or {}), workspace=workspace, timeout=60, junit=junit
    )
    return build_verdict(result, description=None, printed_score=None, score_max=None)


def assert_fails(verdict, *expected_texts):
    assert not verdict.meets(0)
    messages = "\n".join(finding.message for finding in verdict.findings)
    for expected in expected_texts:
        assert expected in messages


def assert_passes(verdict):
    assert verdict.meets(1), verdict


@pytest.mark.parametrize("command", RUNNERS)
async def test_an_early_exit_fails_and_a_correct_draft_passes(command):
    for draft in (
        "import sys\nsys.exit(0)",
        "def add(a, b):\n    raise SystemExit",
        "import os\ndef add(a, b):\n    os._exit(0)",
    ):
        assert_fails(await evaluate(command, draft), INCOMPLETE)
    assert_passes(await evaluate(command, ADD))


@pytest.mark.parametrize("command", ["python check.py", "python -m pytest", "pytest -p xdist -n 1"])
@pytest.mark.parametrize(
    "draft",
    [
        "exit()",
        "import unittest\nunittest.main()",
        "import pytest\npytest.exit('done', 0)",
        "import pytest\ndef add(a, b):\n    pytest.exit('done', 0)",
        "import os\nos._exit(0)",
    ],
)
async def test_other_early_exits_fail(command, draft):
    assert_fails(await evaluate(command, draft), INCOMPLETE)


@pytest.mark.parametrize(
    ("command", "check"),
    [
        ("python calc.py && python -m calc && ruff check --select W calc.py", ""),
        ("python check.py", "import subprocess\nsubprocess.run(['python', 'calc.py'], check=True)"),
        ("python check.py", "import os\nassert not os.system('python -c \"import calc; calc.main()\"')"),
        ("python check.py", "import calc, sys\ntry:\n    calc.main()\nexcept SystemExit:\n    sys.exit(0)"),
        ("pytest check.py", "import calc, pytest\ndef test_exit():\n    pytest.raises(SystemExit, calc.main)"),
        ("pytest -p xdist -n 2", ""),
        ("pytest --collect-only", ""),
        ("! pytest check.py", "def test_mutant():\n    assert False"),
    ],
)
async def test_an_intended_exit_passes(command, check):
    assert_passes(await evaluate(command, PROGRAM.rstrip(), {"check.py": check}))


async def test_the_projects_sitecustomize_still_runs():
    files = {"sitecustomize.py": "import builtins\nbuiltins.ANSWER = 3", "check.py": "import calc\nassert ANSWER == 3"}
    assert_passes(await evaluate("python check.py", ADD, files))
    assert_fails(await evaluate("python check.py", "exit()", files), INCOMPLETE)


@pytest.mark.parametrize("python", sorted(Path("/usr/bin").glob("python3")))
async def test_a_workspace_may_have_another_interpreter(tmp_path, python):
    subprocess.run([python, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    workspace = Workspace(path=tmp_path)
    for command in ("python check.py", "python -m unittest test_calc"):
        assert_passes(await evaluate(command, PROGRAM, workspace=workspace))
        assert_fails(await evaluate(command, "raise SystemExit", workspace=workspace), INCOMPLETE)
    assert_fails(await evaluate("python -m unittest calc", ADD, workspace=workspace), "No test ran")


PROJECT_SKIPS = """
@pytest.mark.skip
def test_later(): pass
@pytest.mark.skipif(sys.platform != "win32", reason="Windows")
def test_windows(): pass
def test_optional():
    assert isinstance(calc.add(1, 1), int)
    pytest.importorskip("absent_package")
@pytest.mark.xfail(strict=True)
def test_known_bug(): assert calc.add(1, None) == 1
"""


@pytest.mark.parametrize(
    ("command", "junit"), [("pytest -x", None), ("pytest --junitxml=r.xml", "r.xml"), ("pytest -p xdist -n 1", None)]
)
async def test_only_skips_that_the_draft_causes_count(command, junit):
    tests = '@pytest.mark.skipif(not hasattr(calc, "neg"), reason="absent")\ndef test_neg(): assert calc.neg(1) == -1'
    files = {"test_calc.py": PYTEST + PROJECT_SKIPS + tests}
    verdict = await evaluate(command, ADD, files, junit=junit)
    assert_fails(verdict, "test_neg")
    assert verdict.feedback == "1 of 2 tests pass."
    assert_passes(await evaluate(command, f"{ADD}def neg(a): return -a", files, junit=junit))


@pytest.mark.parametrize(
    ("definition", "test"),
    [
        ("def neg(a): pytest.skip('later')", "def test_neg(): calc.neg(1)"),
        ("def neg(a): pytest.xfail('later')", "def test_neg(): calc.neg(1)"),
        ("def neg(a): pytest.importorskip('absent_package')", "def test_neg(): calc.neg(1)"),
        ("def neg(a): pass", "def test_neg():\n    if calc.neg(1) is None: pytest.skip()"),
        ("class A: pass", "@pytest.mark.skipif(not hasattr(calc.A, 'neg'), reason='')\ndef test_neg(): pass"),
        ("class A: pass", "@pytest.mark.skipif(not hasattr(calc.A, '__neg__'), reason='')\ndef test_neg(): pass"),
        ("", "@pytest.mark.skipif('neg' not in dir(calc), reason='')\ndef test_neg(): pass"),
        ("", "@pytest.mark.xfail(not hasattr(calc, 'neg'), reason='')\ndef test_neg(): calc.neg(1)"),
        ("", "if not hasattr(calc, 'neg'): pytest.skip(allow_module_level=True)\ndef test_one(): pass"),
        ("N = 1", "range(calc.N)\n@pytest.mark.skipif(not hasattr(calc, 'neg'), reason='')\ndef test_neg(): pass"),
    ],
)
async def test_a_pytest_skip_that_depends_on_the_draft_fails(definition, test):
    files = {"test_neg.py": f"import pytest, calc\n{test}"}
    assert_fails(await evaluate("pytest", f"import pytest\n{ADD}{definition}", files), "skipped", "test_neg")


async def test_a_skip_in_the_draft_fails_with_a_junit_report():
    files = {"test_neg.py": "import calc\ndef test_add(): calc.add(1, 1)\ndef test_neg(): calc.neg(1)"}
    draft = f"import pytest\n{ADD}def neg(a): pytest.skip('later')"
    assert_fails(await evaluate("pytest --junitxml=r.xml", draft, files, junit="r.xml"), "skipped", "test_neg")


async def test_a_project_skip_passes_although_the_stub_breaks_collection():
    files = {"test_calc.py": f"{PYTEST}range(calc.add(1, 1)){PROJECT_SKIPS}"}
    assert_passes(await evaluate("python check.py && pytest", ADD, files))


async def test_unittest_skips_are_attributed():
    tests = (
        "    @unittest.skipUnless(hasattr(calc, 'neg'), 'absent')\n    def test_neg(self): calc.neg(1)\n"
        "    @unittest.skip('later')\n    def test_later(self): pass\n"
        "class Windows(unittest.TestCase):\n    @classmethod\n    def setUpClass(cls): raise unittest.SkipTest\n"
        "    def test_drive(self): pass\n"
    )
    files = {"test_calc.py": UNITTEST + tests, "test_other.py": "import unittest\nraise unittest.SkipTest"}
    for definition in ("", "import unittest\ndef neg(a): raise unittest.SkipTest"):
        verdict = await evaluate("python -m unittest", ADD + definition, files)
        assert_fails(verdict, "test_neg")
        assert verdict.feedback == "1 of 2 tests pass."
    assert_passes(await evaluate("python -m unittest", f"{ADD}def neg(a): return -a", files))


@pytest.mark.parametrize("command", ["pytest", "python -m unittest"])
async def test_a_missing_method_counts_although_the_test_fails_on_the_stub(command):
    test = "    @unittest.skipUnless(hasattr(calc.Stack, 'peek'), '')\n    def test_peek(self): len(calc.Stack())"
    assert_fails(await evaluate(command, f"{ADD}class Stack: pass", {"test_calc.py": UNITTEST + test}), "test_peek")


@pytest.mark.parametrize("command", ["pytest", "python -m unittest"])
async def test_a_run_without_an_executed_test_fails(command):
    files = {"test_calc.py": f"{UNITTEST_HEADER}    @unittest.skip('later')\n    def test_later(self): pass"}
    assert_fails(await evaluate(command, ADD, files), "No test ran")


@pytest.mark.parametrize("command", ["pytest", "python -m unittest"])
async def test_partial_credit_needs_no_junit(command):
    other = "class Other(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(calc.add(1, 0), 1)\n"
    verdict = await evaluate(command, ADD.replace("+", "-"), {"test_calc.py": UNITTEST + other})
    assert_fails(verdict, "-1 != 3")
    assert verdict.score == 0.5
    assert len({criterion.name for criterion in verdict.criteria}) == 2


@pytest.mark.parametrize("status", ["notrun", "disabled"])
async def test_a_junit_case_that_did_not_run_is_not_passed(status):
    cases = f'<testcase classname="A" name="adds"/><testcase classname="B" name="adds" status="{status}"/>'
    verdict = await evaluate(
        "cp source.xml r.xml", "", {"source.xml": f"<testsuite>{cases}</testsuite>"}, junit="r.xml"
    )
    assert [(criterion.name, criterion.passed) for criterion in verdict.criteria] == [
        ("A.adds", True),
        ("B.adds", False),
    ]


@requires_node
@pytest.mark.parametrize("command", ["node --test", "node calc.test.{}"])
@pytest.mark.parametrize(
    ("suffix", "header", "export"),
    [
        ("js", "const test = require('node:test'), calc = require('./calc.js');", "exports."),
        ("mjs", "import test from 'node:test'; import * as calc from './calc.mjs';", "export const "),
    ],
)
async def test_node_exits_and_skips(command, suffix, header, export):
    tests = (
        "test.describe('calc', () => { test('adds', (t) => t.assert.equal(calc.add(1, 2), 3)); test.skip('later');"
        "test('negates', {skip: !calc.neg}, (t) => t.assert.equal(calc.neg(1), -1)); });"
    )

    async def evaluate_node(draft):
        files = {f"calc.test.{suffix}": header + tests}
        return await evaluate(command.format(suffix), draft, files, draft_as=f"calc.{suffix}")

    add = f"{export}add = (a, b) => a + b;\n"
    assert_fails(await evaluate_node(f"{add}process.exit(0)"), INCOMPLETE)
    assert_fails(await evaluate_node(f"{export}add = () => process.exit(0)"), INCOMPLETE)
    assert_fails(await evaluate_node(add), "skipped", "negates")
    assert (await evaluate_node(f"{add}{export}neg = (a) => a")).score == 0.5
    assert_passes(await evaluate_node(f"{add}{export}neg = (a) => -a"))


async def test_a_skipped_subtest_is_not_an_early_exit():
    test = "    def test_all(self):\n        with self.subTest(1): self.skipTest('later')"
    assert_passes(await evaluate("python -m unittest && pytest", ADD, {"test_calc.py": UNITTEST + test}))


@requires_node
async def test_a_filtered_node_test_is_not_an_early_exit():
    files = {"a.test.js": "const t = require('node:test'); t('kept', () => {}); t.suite('S', () => t('x', () => {}))"}
    assert_passes(await evaluate("node --test --test-name-pattern=kept", "", files, draft_as="calc.js"))


@requires_node
async def test_node_scripts():
    files = {"check.js": "require('./calc.js'); process.exit(0)"}
    assert_fails(await evaluate("node check.js", "process.exit(0)", files, draft_as="calc.js"), INCOMPLETE)
    assert_passes(await evaluate("node check.js && node --test check.js", "", files, draft_as="calc.js"))
    assert_passes(await evaluate("node calc.js", "process.exit(0)", draft_as="calc.js"))
    assert_fails(await evaluate("node --test", "", draft_as="calc.js"), "No test ran")


@pytest.mark.parametrize("source", ["reply", "draft"])
async def test_a_script_with_a_fenced_here_document_is_tested_whole(embedded, model, source):
    script = "cat <<'EOF'\n```sh\nexit 0\n```\nEOF\nexit 1"
    model.scripts = {"writer": [script]}
    command = {"type": "command", "run": "sh run.sh", "draft_as": "run.sh"}
    fields = {"draft": script} if source == "draft" else {}
    result = await run_to_end(embedded, loop(command, stop={"max_rounds": 1}, **fields))
    assert (result.passed, result.text) == (False, script)


async def test_the_draft_is_written_unchanged():
    draft = "```python\nx = 1\r\n```\n\n\n"
    assert_passes(await evaluate("cmp calc.py expected", draft, {"expected": draft}))
