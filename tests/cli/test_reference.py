"""Help, completion, the manual and the schema match the code."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from redraft import InputError, Loop
from redraft.cli.app import app
from redraft.spec.document import Document
from tests.cli.conftest import wait_until_sync

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs/loop.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


@pytest.mark.parametrize(("name", "command"), get_command(app).commands.items())
def test_the_manual_names_every_command_and_option(offline, name, command):
    [row] = re.findall(rf"^\| `{name}[ `].*", (ROOT / "docs/cli.md").read_text(), re.MULTILINE)
    options = {parameter.opts[0] for parameter in command.params if parameter.opts[0].startswith("--")}
    assert set(re.findall(r"--[\w-]+", row)) == options - {"--config"}
    assert f"Usage: redraft {name} " in offline(name, "--help").stdout


def list_imports(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "redraft", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_and_lists_import_only_what_they_need(server):
    assert list_imports("--help") & {"typer", "temporalio", "pydantic", "rich", "asyncio"} == {"typer"}
    heavy = {"temporalio.worker", "openai", "anthropic", "mcp", "structlog", "genai_prices", "fastapi", "httpx2"}
    assert list_imports("list") & {"temporalio", *heavy} == {"temporalio"}


def get_completions(line):
    environment = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1), "_REDRAFT_COMPLETE": "complete_bash"}
    return CliRunner().invoke(app, env=environment).stdout.split()


def test_the_shell_completes_commands_choices_and_ids(cli, model):
    model.scripts["writer"] = "Hello."
    cli("run", "-t", "Greet.", "-m", "openai:writer", "--id", "completed-by-tab")
    assert get_completions("redraft att") == ["attach"]
    assert get_completions("redraft list --state rev") == ["review"]
    assert wait_until_sync(lambda: get_completions("redraft show completed-b")) == ["completed-by-tab"]


def test_the_committed_schema_is_current(offline):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert json.loads(offline("schema").stdout) == SCHEMA, "Run `redraft schema > docs/loop.schema.json`."


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.name)
def test_every_example_fits_the_schema_as_written_and_as_sent(path):
    VALIDATOR.validate(Document.read(path).data)
    VALIDATOR.validate(json.loads(Loop.load(path).to_json()))


@pytest.mark.parametrize(
    ("is_valid", "fields"),
    [
        (True, {"$schema": "loop.schema.json", "stop": None, "inputs": {"n": 3, "text": {"file": "a.json"}}}),
        (True, {"stop": {"timeout": "10m"}, "evaluators": [{"type": "judge", "criteria": "Is warm"}]}),
        (True, {"evaluators": [{"type": "json", "schema": "a.json"}, {"type": "contains", "all": "Dear"}]}),
        (True, {"evaluators": [{"type": "command", "run": "true", "files": ["a.json"]}]}),
        (False, {"stpo": {}}),
        (False, {"stop": {"max_rounds": 0}}),
        (False, {"evaluators": [{"max_words": 3}]}),
        (False, {"evaluators": [{"type": "length", "max_word": 3}]}),
    ],
)
def test_the_schema_and_the_loader_agree(tmp_path, is_valid, fields):
    (tmp_path / "a.json").write_text("{}")
    (tmp_path / "loop.json").write_text(json.dumps(loop := {"task": "Write.", **fields}))
    assert VALIDATOR.is_valid(loop) == is_valid
    if is_valid:
        Loop.load("loop.json")
    else:
        with pytest.raises(InputError):
            Loop.load("loop.json")
