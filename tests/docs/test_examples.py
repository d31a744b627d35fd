"""Every example runs to its end. The model is scripted; the tools, commands and server are real."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from PIL import Image

import redraft
from redraft.spec.loader import load_loop
from redraft.testing import Say, ToolCall, verdict
from tests.tools.server import COMMAND, PAGES

EXAMPLES = Path(__file__).parents[2] / "examples"
POSTING = next(iter(PAGES))
BOTTLE = f"The Ridge holds 750 ml and keeps drinks cold for 24 hours. {'It is built to last. ' * 4}Order yours today."
STACK = """```python
class MinStack:
    def __init__(self):
        self._items = []

    def push(self, value):
        self._items.append((value, min(value, self.get_min()) if self._items else value))

    def pop(self):
        return self._items.pop()[0]

    def top(self):
        return self._items[-1][0]

    def get_min(self):
        return self._items[-1][1]
```"""
INVOICE = {"number": 2291, "total": 149.7, "currency": "EUR", "due": "2027-03-05"}


def check_claims(request):
    claim = "Hubble was launched in April 1990" if "1991" not in request.prompt else "Hubble was launched in 1991"
    if "<claim>" not in request.prompt:
        return json.dumps({"claims": [{"claim": claim, "quote": claim}]})
    return json.dumps(
        {"evidence": "launched in April 1990", "verdict": "CONTRADICTED" if "1991" in claim else "SUPPORTED"}
    )


# Each example's writer and judge. Round 1 fails and round 2 passes.
SCRIPTS = {
    "product_description": (["The perfect bottle.", BOTTLE], []),
    "cover_letter": (
        [
            Say(tool_calls=[ToolCall(id="1", name="fetch", arguments=json.dumps({"url": POSTING}))]),
            "Dear all",
            "Dear you",
        ],
        [verdict("FAIR", "GOOD"), verdict("GOOD", "EXCELLENT")],
    ),
    "research_report": (["Hubble was launched in 1991.", "Hubble was launched in April 1990."], check_claims),
    "min_stack": ([STACK.replace("class", "import os\nclass").replace("[-1][1]", "[0][1]"), STACK], []),
    "java_review": (
        ["class Counter { int n; }", "class Counter {}"],
        [verdict("FAIL", "FAIL"), verdict("PASS", "PASS")],
    ),
    "marketing_panel": (["Buy it.", "Fold it."], lambda request: verdict(9 if "Fold it" in request.prompt else 5)),
    "academic_writing": (["Sleep supports memory in 40 students."], [verdict("PASS")]),
    "translation": (["Bonjour", "Votre commande"], [verdict(10, 6), verdict(9, 8)]),
    "long_document": (
        ["Payez la note sous 30 jours, selon [les conditions](https://link.test/L1)."] * 2
        + ["Payez la facture sous 30 jours, selon [les conditions](https://link.test/L1)."],
        [],
    ),
    "json_extraction": ([json.dumps(INVOICE | {"due": "5 March"}), json.dumps(INVOICE)], []),
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
async def test_an_example_fails_its_first_round_and_passes_its_second(server, model, path):
    model.scripts = dict(zip(("writer", "judge"), SCRIPTS[path.stem], strict=True))
    loop = load_loop(path, {}, model="openai:writer", judge_model="openai:judge")
    async with redraft.connect(redraft.Config(mcp={"web": {"command": COMMAND}})) as client:
        result = await (await client.start(loop)).result()

    assert ([round_.passed for round_ in result.rounds], result.error) == ([False, True], None)
    assert (PAGES[POSTING] in model.requests[1].prompt) == (path.stem == "cover_letter")


def test_the_examples_settings_declare_the_tool_that_they_use():
    assert list(redraft.Config.load(EXAMPLES / "redraft.toml").mcp) == ["web"]


async def test_the_parent_workflow_runs_its_children(server, model):
    model.scripts = {"writer": ["We open on Sundays.", "Sundays, too"]}
    assert await run_example("parent_workflow.py", "openai:writer") == "Sundays, too\n\nWe open on Sundays.\n"


async def run_example(name, *arguments):
    script = await asyncio.create_subprocess_exec(
        sys.executable, EXAMPLES / name, *arguments, stdout=asyncio.subprocess.PIPE
    )
    return (await script.communicate())[0].decode()


async def test_a_pydantic_ai_agent_with_a_tool_is_the_generator(server, model):
    tool_call = Say(tool_calls=[ToolCall(id="1", name="get_delivery_day", arguments='{"order_number": 4711}')])
    model.scripts = {"writer": [tool_call, "It arrives on Tuesday.", "Order 4711 arrives on Tuesday."]}

    output = await run_example("agent.py", "openai:writer")

    billed = sum(request.usage.total_tokens for request in model.requests)
    assert output == f"Order 4711 arrives on Tuesday.\npassed after 2 rounds and {billed} tokens\n"
    assert ("Tuesday" in model.requests[1].prompt, '"4711" is missing' in model.requests[2].prompt) == (True, True)


async def test_the_invoice_example_revises_until_its_validator_passes(server, model, tmp_path):
    invoice = {"number": 1, "due": "2027-03-05", "amounts": [1, 2]}
    model.scripts = {"writer": [json.dumps(invoice | {"total": total}) for total in (4, 3)]}
    Image.new("RGB", (8, 8)).save(scan := tmp_path / "scan.png")

    assert "total=Decimal('3')" in await run_example("typed_invoice.py", scan, "openai:writer")
    assert "the amounts add up to 3" in model.requests[1].prompt
