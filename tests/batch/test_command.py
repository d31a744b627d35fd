"""`redraft batch`, embedded."""

import asyncio
import json
import re
from threading import Event

import pytest
from typer.testing import CliRunner

from redraft.cli.app import app
from redraft.testing import Say
from tests.batch.helpers import count_billed_tokens
from tests.loops import wait_until
from tests.processes import Process

LOOP = """
task: Describe <{item}>.
inputs: {item: }
generator: {model: "openai:writer"}
evaluators: [{type: contains, all: [good]}]
"""


@pytest.fixture
def command(server, tmp_path, write_rows):
    (file := tmp_path / "loop.yaml").write_text(LOOP)
    return lambda *names: ["batch", str(file), str(write_rows(*names)), "--out", str(tmp_path / "out.jsonl")]


async def invoke_cli(*arguments):
    return await asyncio.to_thread(CliRunner().invoke, app, arguments)


async def test_after_a_kill_the_same_command_pays_only_for_the_call_in_flight(command, writer, model, tmp_path):
    writer.replies["slow"] = Say("good", hold=Event())
    arguments = [*command("a", "hard", "slow", "d"), "--concurrency", "1", "--id", "killed"]
    with Process.command(*arguments):
        await model.wait_for_calls("writer", 4)
    shown, attached = await invoke_cli("show", "killed"), await invoke_cli("attach", "killed")
    assert "No process serves" in shown.stdout
    assert re.search(r"killed +interrupted .* Batch of", (await invoke_cli("list", "--state", "working")).stdout)
    assert (attached.exit_code, " ".join(arguments) in attached.stderr) == (2, True)
    writer.replies.clear()
    done = await invoke_cli(*arguments)
    assert (done.exit_code, writer.items) == (0, ["a", "hard", "hard", "slow", "slow", "d"])
    assert "3 (75%)  4 (100%)" in done.stdout
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["draft"] for line in lines] == ["good a 1", "good hard 2", "good slow 2", "good d 1"]
    assert (await invoke_cli("pause", "killed")).exit_code == 1


async def test_new_options_replace_a_batch_that_lost_its_process(command, writer, model):
    writer.replies["slow"] = Say("good", hold=Event())
    arguments = [*command("a", "slow", "c"), "--concurrency", "1"]

    with Process.command(*arguments):
        await model.wait_for_calls("writer", 2)
    done = await invoke_cli(*arguments, "--max-tokens", "10", "--json")
    summary = json.loads(done.stdout)
    assert (done.exit_code, summary["ending"], summary["statuses"]) == (1, "budget", {"passed": 1, "unfinished": 2})
    assert "c" not in writer.items
    assert (await invoke_cli("delete", summary["id"])).exit_code == 0  # No row was left open.


async def test_a_detached_batch_writes_its_output_in_the_background(command, writer, tmp_path):
    writer.replies["slow"], out = Say("good slow", hold=(release := Event())), tmp_path / "out.jsonl"
    arguments = [*command(), "--encoding", "utf-16"]
    (tmp_path / "items.csv").write_text("item\na\nslow\n", encoding="utf-16")
    started = await invoke_cli(*arguments, "--detach", "--json")
    assert started.exit_code == 0
    assert "Ended" not in (await invoke_cli("show", json.loads(started.stdout)["id"])).stdout
    release.set()
    await wait_until(lambda: out.exists() and out.read_text().count('"status": "passed"') == 2)
    again = await invoke_cli(*arguments)
    assert (again.exit_code, "Reused 2 rows" in again.stdout, len(writer.items)) == (0, True, 2)


async def test_kills_do_not_overshoot_the_budget(command, writer, model):
    writer.build_reply = lambda text: Say(text, hidden_tokens=2500, hold=Event() if len(writer.items) < 3 else None)
    arguments = [*command("a", "b", "c", "d", "e"), "--concurrency", "1", "--max-tokens", "21000"]
    for call_count in 1, 2:
        with Process.command(*arguments):
            await model.wait_for_calls("writer", call_count)
    summary = json.loads((await invoke_cli(*arguments, "--json")).stdout)
    counted = summary["usage"]["input_tokens"] + summary["usage"]["output_tokens"]
    assert summary["ending"] == "budget"
    assert count_billed_tokens(model) <= counted <= 21_000


async def test_a_missing_column_is_named_before_anything_is_paid(command, writer, tmp_path):
    arguments = command("a")
    (tmp_path / "items.csv").write_text("thing\na\n")
    refused = await invoke_cli(*arguments)
    assert (refused.exit_code, writer.items) == (2, [])
    assert "has no column 'item'" in refused.stderr
