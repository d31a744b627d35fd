"""A failed assertion's finding shows its values, and the instrumentation does not change what a script does."""

import subprocess
import sys
from pathlib import Path

import pytest

from redraft.config import Workspace
from redraft.sandbox.checks import run_checks
from tests.evaluators.test_command import INCOMPLETE, assert_fails, evaluate, requires_node

DRAFT = "def double(x):\n    return x * 2\n"
IMPORT = "from calc import double\n"
UNITTEST_HEADER = IMPORT + "import unittest\nclass T(unittest.TestCase):\n def test(self):\n  "


async def get_finding(command, files=None, draft=DRAFT, **options):
    (finding,) = (await evaluate(command, draft, files, **options)).findings
    return finding.message


@pytest.mark.parametrize(
    ("check", "expected_values"),
    [
        ("assert double(2) == 5", ["double(2) = 4"]),
        ("assert double(2) == double(3), 'é'", ["double(2) = 4", "double(3) = 6"]),
        ("assert 'é' and not double('é')", ["double('é') = 'éé'"]),
        ("assert double(1) == 2 and double(2) < 0 and double(3)", ["double(1) = 2", "double(2) = 4"]),
        ("assert double(0) or double([])", ["double(0) = 0", "double([]) = []"]),
        ("assert 5 < double(2) < double(9)", ["double(2) = 4"]),
        ("assert isinstance(double(1), str)", ["double(1) = 2", "isinstance(double(1), str) = False"]),
        ("assert abs(double(1) - 5) < 1", ["abs(double(1) - 5) = 3", "double(1) = 2"]),
        ("assert double(\n    2\n) == [\n    -1,\n]", ["double( 2 ) = 4"]),
        ("for x, y in [(1, 2), (2, 5)]:\n    z = double(x)\n    assert z == y", ["z = 4", "y = 5", "x = 2"]),
        ("i = 0\nwhile i < 3:\n    z = double(i)\n    assert z < 2\n    i += 1", ["z = 2", "i = 1"]),
        ("def check(f, x):\n    z = f(x)\n    assert z is None\ncheck(double, 1)", ["z = 2", "x = 1"]),
        (
            "assert not any(double(x) > 3 for x in [1, 2, 3])",
            ["double(x) = 4", "x = 2", "any(double(x) > 3 for x in [1, 2, 3]) = True"],
        ),
        ("items = iter([1, 2])\nassert next(items) == 2", ["next(items) = 1"]),
        ("class A:\n    __repr__ = None\nassert A() == 1", ["A() = <A object>"]),
        (
            "import asyncio\nasync def f():\n    assert await asyncio.sleep(0, 1) == 2\nasyncio.run(f())",
            ["await asyncio.sleep(0, 1) = 1"],
        ),
    ],
)
async def test_a_finding_lists_the_values(check, expected_values):
    traceback, _, rest = (await get_finding("python check.py", {"check.py": IMPORT + check})).partition(
        "AssertionError"
    )
    assert traceback.startswith("check.py:")
    assert "assert " in traceback
    assert [line.strip() for line in rest.splitlines()[1:]] == expected_values


@pytest.mark.parametrize("python", [sys.executable, *Path("/usr/bin").glob("python3")])
@pytest.mark.parametrize(
    "command",
    [
        "python check.py",
        "python -m check",
        "python -c 'import check'",
        "python -c 'from calc import *; assert double(2) == 5' argument",
        "cat calc.py check.py > all.py && python all.py",
        "python -m unittest test_bare",
    ],
)
async def test_every_entry_point_shows_the_assertion(tmp_path, python, command):
    subprocess.run([python, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    files = {
        "check.py": IMPORT + "assert double(2) == 5",
        "test_bare.py": UNITTEST_HEADER + "assert double(2) == 5",
    }
    finding = await get_finding(command, files, workspace=Workspace(path=tmp_path))
    assert "assert double(2) == 5" in finding
    assert finding.endswith("\n  double(2) = 4")
    assert len(finding) < 200


async def test_long_values_are_truncated_around_their_difference():
    check = (
        IMPORT
        + "expected = double(list(range(5000)))\nexpected[7000] = -7\nassert double(list(range(5000))) == expected"
    )
    finding = await get_finding("python check.py", {"check.py": check})
    assert "1999, 2000, 2001" in finding
    assert "1999, -7, 2001" in finding
    assert len(finding) < 600


BEHAVIOUR = """
"Docstring."
import atexit, sys, threading, time, weakref
class Value:
    def __bool__(self): print("bool"); return True
    def __repr__(self): print("repr"); return "Value"
    def check(self): assert super().__eq__(self) and (alias := self) and alias
assert Value() or print("unreachable"), print("unreachable")
value = Value(); value.check(); reference = weakref.ref(value)
assert reference() is value
del value
assert reference() is None
assert [*range(3)][1:] == [1, 2] is not 1
try:
    assert len("ab") == 3, "message"
except AssertionError as error:
    print(error.args, getattr(error, "__notes__", None))
print(__name__, __doc__, sys.argv, sorted(globals()), sys.getprofile(), sys.exc_info())
atexit.register(print, "atexit")
threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
"""


@pytest.mark.parametrize("ending", ["", "sys.exit(3)", "sys.exit('text')", "1 / 0", "assert", "raise AssertionError"])
async def test_a_script_behaves_as_it_does_without_the_probe(ending):
    instrumented, plain = [
        (
            await run_checks(
                command, drafts={}, files={"check.py": BEHAVIOUR + ending}, workspace=None, timeout=60, junit=None
            )
        ).outcome
        for command in ("python check.py a", "python -E -u check.py a")
    ]
    assert (instrumented.exit_code, instrumented.output) == (plain.exit_code, plain.output)


async def test_an_exit_from_the_draft_is_still_detected():
    command = "cat calc.py check.py > all.py && python all.py"
    draft = "import os\ndef double(x):\n    assert x\n    os._exit(0)"
    assert_fails(await evaluate(command, draft, {"check.py": "assert double(1)"}), INCOMPLETE)
    assert (await evaluate(command, DRAFT, {"check.py": "import os\nassert double(1)\nos._exit(0)"})).meets(1)


@pytest.mark.parametrize(
    ("command", "check"),
    [
        ("pytest check.py", IMPORT + "def test():\n    assert double(21) == 55"),
        (
            "python -m unittest check",
            UNITTEST_HEADER + "self.assertEqual(double(21), 55)",
        ),
    ],
)
async def test_python_test_runners_show_both_values(command, check):
    finding = await get_finding(command, {"check.py": check})
    assert all(text in finding for text in ("double(21)", "42", "55"))
    assert len(finding) < 200


@requires_node
@pytest.mark.parametrize("command", ["node check.js", "node --test check.js"])
@pytest.mark.parametrize("template", ["{}", "require('node:test')('doubles', () => {{\n{}\n}})"])
@pytest.mark.parametrize(
    "assertion",
    [
        "assert.strictEqual(double(21), 55)",
        "assert.deepStrictEqual([double(21)], [55])",
        "assert.equal(double(21), 5 * 11, 'wrong')",
    ],
)
async def test_node_assertions_show_both_values(command, template, assertion):
    check = "const assert = require('node:assert'), double = require('./calc.js');\n" + template.format(assertion)
    finding = await get_finding(command, {"check.js": check}, "module.exports = (x) => x * 2", draft_as="calc.js")
    assert all(text in finding for text in (assertion, "42", "55"))
    assert len(finding) < 300
