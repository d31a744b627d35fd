"""The `command` evaluator on a copy of a project."""

from dataclasses import replace

import pytest

from redraft import Config, Context
from redraft.documents.file_sets import apply_patch
from redraft.documents.patches import format_patch
from redraft.evaluators.context import EvaluationContext
from redraft.resources import WorkerResources
from redraft.spec.run_config import get_required_resources
from tests.projects.helpers import FIXED, PYTEST, TESTS, build_loop, write_tree


def build_evaluation(shop, command, files, **fields):
    loop = build_loop(shop, command, **fields).with_snapshot()
    resources = replace(WorkerResources.from_config(Config()), launched=get_required_resources(loop))
    patch = format_patch(loop.project.files, files)
    return loop.evaluators[0], EvaluationContext(patch, Context(run_id="", task=""), resources, project=loop.project)


@pytest.mark.parametrize(
    ("cart", "test", "finding"),
    [
        ("import os\nos._exit(0)\n", "pass", "did not run to their end"),
        ("import pytest\ndef get_total(prices):\n    pytest.skip()\n", "pass", "skipped because of the draft"),
        (FIXED["shop/cart.py"], "hasattr(shop, 'refund') or pytest.skip()", "skipped because of the draft"),
        (FIXED["shop/cart.py"], "pytest.importorskip('shop.refunds')", "skipped because of the draft"),
        (FIXED["shop/cart.py"], "tax.RATE == 0 or pytest.skip()", None),
    ],
    ids=["exit", "skip", "missing function", "missing module", "the project's own skip"],
)
async def test_exits_and_skips(shop, cart, test, finding):
    write_tree(shop, {"tests/test_shop.py": f"import pytest, shop\n{TESTS}\ndef test_more():\n    {test}\n"})
    edit = ["shop/*.py", "shop/refunds.py"]
    command, context = build_evaluation(shop, PYTEST, FIXED | {"shop/cart.py": cart}, project={"edit": edit})
    verdict = await command.evaluate(context)

    assert verdict.meets(1) == (finding is None)
    assert finding is None or finding in verdict.findings[0].message


async def test_a_fix_reaches_only_the_files_that_the_draft_changed(shop):
    files = {"shop/cart.py": "total = 1\r\n", "shop/new file.py": "total = 2"}
    fixer = {"type": "command", "run": "true", "fix": "sed -i 's/total/sum/; s/RATE/R/' shop/*.py tests/*.py"}
    command, context = build_evaluation(shop, fixer, files)

    assert apply_patch(context.project, await command.fix_draft(context)) == {
        "shop/cart.py": "sum = 1\r\n",
        "shop/new file.py": "sum = 2",
    }
