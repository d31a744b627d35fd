"""Starting runs and reading them, as a script would."""

import json

import pytest

from redraft.testing import Fail, Say, verdict
from tests.cli.conftest import wait_until_sync

JUDGED = ["-t", "Write a letter.", "-m", "openai:writer", "-c", "Is warm", "--judge-model", "openai:judge"]


@pytest.fixture
def finished_run(cli, model, run_id):
    model.scripts.update(writer=["Cold.", "Warm."], judge=[verdict(False, fix="Add warmth."), verdict(True)])
    return cli("run", *JUDGED, "--id", run_id)


def test_only_the_draft_goes_to_standard_output(finished_run, server, run_id):
    assert finished_run.stdout == "Warm.\n"
    assert f"Run {run_id}  {server.ui_url}/namespaces/default/workflows/{run_id}" in finished_run.stderr
    assert "score 0.00. Failing: Is warm" in finished_run.stderr
    assert "Passed after 2 rounds" in finished_run.stderr


def test_a_finished_run_can_be_read_in_every_way(finished_run, cli, cli_json, run_id):
    assert cli("result", run_id).stdout == "Warm.\n"
    assert cli("result", run_id, "--round", 1).stdout == "Cold.\n"
    assert cli_json("result", run_id)["stop_reason"] == "passed"
    assert cli_json("show", run_id)["text"] == "Warm."
    assert cli_json("show", run_id, "--round", 1)["passed"] is False
    assert "2 best" in cli("show", run_id).stdout
    assert "  - Is warm: Add warmth.\n" in cli("show", run_id, "--round", 1).stdout
    assert "no draft in round 3" in cli("show", run_id, "--round", 3, status=2).stderr


def test_a_run_is_listed_until_it_is_deleted(finished_run, cli, cli_json, run_id):
    wait_until_sync(lambda: run_id in [run["id"] for run in cli_json("list", "--stop-reason", "passed")])
    assert run_id in cli("list", "--limit", 1000).stdout  # Open runs, also of other tests, come first.
    deleted = cli("delete", "absent", run_id, status=2)
    assert "There is no run 'absent'" in deleted.stderr
    assert f"Deleted {run_id}." in deleted.stderr
    cli("show", run_id, status=2)


def test_the_same_id_again_pays_nothing(finished_run, cli, model, run_id):
    request_count = len(model.requests)
    assert cli("run", *JUDGED, "--id", run_id).stdout == "Warm.\n"
    assert "another loop" in cli("run", *JUDGED, "--id", run_id, "--max-rounds", 2, status=2).stderr
    assert len(model.requests) == request_count


def test_a_fork_continues_with_a_note_and_another_model(finished_run, cli_json, model, run_id):
    model.scripts.update(other="Warm and short.", judge=verdict(True, True))
    forked = cli_json("fork", run_id, "--note", "Be short", "-m", "openai:other", "--id", f"{run_id}-fork")
    assert (forked["id"], forked["text"]) == (f"{run_id}-fork", "Warm and short.")
    assert "Be short" in model.calls("other")[0].prompt


def test_a_draft_that_never_passes_is_printed_with_status_1(cli, model):
    model.scripts.update(writer="Cold.", judge=verdict(False))
    ended = cli("run", *JUDGED, "--max-rounds", 1, status=1)
    assert ended.stdout == "Cold.\n"
    assert "which did not pass" in ended.stderr


def test_no_draft_is_status_3_and_attach_resumes(cli, model, run_id):
    model.scripts.update(writer=[Fail(401), "Warm."], judge=verdict(True))
    failed = cli("run", *JUDGED, "--id", run_id, status=3)
    assert failed.stdout == ""
    assert f"`redraft attach {run_id}`" in failed.stderr
    assert cli("attach", run_id).stdout == "Warm.\n"


def test_inputs_and_drafts_come_from_files_as_windows_saves_them(cli_json, model, tmp_path):
    model.scripts["writer"] = "Dear Zoë"
    (tmp_path / "job.txt").write_bytes("\ufeffcafé\r\nmanager".encode())
    (tmp_path / "draft.txt").write_bytes(b"\xef\xbb\xbfHi\r\n")
    loop = {"task": "For {job} at {handle}.", "evaluators": [{"type": "contains", "all": "Dear"}]}
    (tmp_path / "loop.json").write_text(json.dumps(loop))
    inputs = ["--set", "job=@job.txt", "--set", "handle=@@acme"]
    result = cli_json("run", "loop.json", "-m", "openai:writer", *inputs, "--draft", "draft.txt")
    assert (result["text"], result["best_round"]) == ("Dear Zoë", 2)
    assert "For café\nmanager at @acme." in model.requests[0].prompt


def test_model_text_is_neither_markup_nor_a_terminal_command(cli, model, run_id):
    control_text = "[bold]x[/bold] [/nothing] \x1b[2J\x9b1m\rover"
    model.scripts.update(writer=control_text, judge=verdict(False, fix=control_text))
    ran = cli("run", *JUDGED, "--max-rounds", 1, "--id", run_id, status=1)
    assert ran.stdout_bytes == f"{control_text}\n".encode()
    for shown in cli("show", run_id).stdout, cli("show", run_id, "--round", 1).stdout:
        assert r"[bold]x[/bold] [/nothing] \x1b[2J\x9b1m\rover" in shown
        assert not set(shown) & set("\x1b\x9b\r")


def test_a_run_that_its_budget_stopped_says_how_to_continue(cli, cli_json, model, run_id):
    model.scripts.update(writer=[Say("Cold.", output_tokens=4000), "Warm."], judge=[verdict(True)])
    stopped = cli("run", *JUDGED, "--id", run_id, "--max-tokens", 5000, status=1)
    assert (stopped.stdout, f"redraft fork {run_id}" in stopped.stderr) == ("Cold.\n", True)
    assert "That call reserves up to ~9," in stopped.stderr
    assert cli_json("fork", run_id, "--max-tokens", 50_000)["text"] == "Cold."
    assert "max_cost_usd" in cli("run", *JUDGED, "--max-cost", -1, status=2).stderr
