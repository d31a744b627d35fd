"""A command's `fix` edits the draft in the sandbox."""

import pytest

from redraft.config import Allow, Config
from redraft.errors import InputError
from redraft.evaluators.command import Command
from redraft.evaluators.context import EvaluationContext
from redraft.records.calls import Context
from redraft.resources import WorkerResources


async def fix_draft(fix, draft, allowed=("*",), **options):
    command = Command(run="true", fix=fix, **{"draft_as": "a.py"} | options)
    resources = WorkerResources.from_config(Config(allow=Allow(commands=list(allowed))))
    return await command.fix_draft(
        EvaluationContext(draft, Context(run_id="", task="", inputs={}, draft=draft), resources)
    )


@pytest.mark.parametrize(
    ("fix", "draft", "expected"),
    [
        ("ruff check --select F --fix .", "import os\nprint(undefined)", "print(undefined)"),
        ("sed -i s/x/y/ a.py", "x = '/scratch/é'\n", "y = '/scratch/é'\n"),
        ("sed -i s/x/y/ a.py", "x\r\nx\r\n", "y\r\ny\r\n"),
        ("printf 'y\\r\\ny\\r\\n' > a.py", "x\r\nx", "y\r\ny"),
        ("printf y > a.py", "x\n", "y\n"),
        ("printf x > a.py", "x\n", None),
        ("true", "x", None),
        ("true", "x\n\n", None),
        ("true", "x\r", None),
        (None, "x", None),
        ("rm a.py", "x", None),
        ("echo > a.py", "x", None),
        ("printf '\\377' > a.py", "x", None),
        ("echo y > a.py; no-such-fixer a.py", "x", None),
    ],
)
async def test_fix_draft_returns_the_changed_file(fix, draft, expected):
    assert await fix_draft(fix, draft) == expected


async def test_a_fix_that_times_out_is_discarded():
    assert await fix_draft("echo y > a.py; sleep 60", "x", timeout=1) is None


async def test_a_fix_sees_the_other_files():
    assert await fix_draft("cat tail >> src/a.py", "x", draft_as="./src/a.py", files={"tail": "y\n"}) == "x\ny"


async def test_a_shared_worker_must_allow_the_fix():
    assert [command.run for command in Command(run="true", fix="false").get_resources().commands] == ["true", "false"]
    with pytest.raises(InputError, match="may not run `false`"):
        await fix_draft("false", "x", allowed=["true"])
