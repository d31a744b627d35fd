"""The example plugin, installed as a package. The commands that lack it stand for another machine."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import redraft

PLUGIN = Path(__file__).parents[2] / "examples" / "jargon_plugin"
LOOP_FILE = PLUGIN / "outage_notice.yaml"


@pytest.fixture(scope="module")
def plugin_directory(tmp_path_factory):
    directory, uv = tmp_path_factory.mktemp("plugin"), os.environ.get("UV", PLUGIN.parents[1] / ".uv/bin/uv")
    subprocess.run([uv, "pip", "install", "-q", "--python", sys.executable, "--target", directory, PLUGIN], check=True)
    return directory


async def run_with_plugin(plugin_directory, *arguments):
    command, env = [sys.executable, "-m", "redraft", *arguments], os.environ | {"PYTHONPATH": str(plugin_directory)}
    return await asyncio.to_thread(subprocess.run, command, env=env, capture_output=True, text=True)


async def test_a_plugin_evaluates_with_its_options_and_its_run_is_readable_without_it(
    embedded, model, plugin_directory
):
    model.scripts = {
        "writer": ["The app's failover stalled.", "The app was down."],
        "judge": ["No idea.", '{"terms": ["app", "failover"]}', '{"terms": ["app"]}'],
    }
    options = "--model", "openai:writer", "--judge-model", "openai:judge", "--max-tokens", "50000", "--json"
    result = json.loads((await run_with_plugin(plugin_directory, "run", LOOP_FILE, *options)).stdout)

    assert (result["text"], result["stop_reason"]) == ("The app was down.", "passed")
    assert result["usage"]["output_tokens"] == model.get_bill().output_tokens
    assert "Use only terms that a retired teacher would know." in model.calls("writer")[0].prompt
    assert 'Replace or explain "failover".' in model.calls("writer")[1].prompt

    transcript = await embedded.get(result["id"]).transcript()
    assert transcript.result().model_dump(mode="json") == result
    assert json.loads(transcript.declared.to_json())["evaluators"][1]["allowed"] == ["app"]

    fork = await embedded.fork(result["id"], loop=transcript.declared.model_copy(update={"evaluators": []}))
    assert (await fork.result()).text == "The app was down."
    with pytest.raises(redraft.InputError, match="unknown type 'jargon'"):
        await embedded.fork(result["id"])


async def test_a_misspelt_option_of_a_plugin_is_located(plugin_directory, tmp_path):
    (loop_file := tmp_path / "loop.yaml").write_text(LOOP_FILE.read_text().replace("allowed", "alowed"))
    process = await run_with_plugin(plugin_directory, "check", loop_file)

    assert process.returncode == 2
    assert "line 7: evaluators[1].alowed: unknown key. Did you mean 'allowed'?" in process.stderr


async def test_a_worker_without_the_plugin_ends_the_run_before_any_call(client, model):
    loop = {"task": "Hi", "generator": {"model": "openai:writer"}, "evaluators": [{"type": "jargon", "audience": "x"}]}
    await client.temporal.start_workflow(
        "redraft.Refine", loop, id="no-plugin", task_queue=client.host.get_task_queue("")
    )
    result = await client.get("no-plugin").result()

    assert (result.stop_reason, model.requests) == ("error", [])
    assert "unknown type 'jargon'" in result.error
