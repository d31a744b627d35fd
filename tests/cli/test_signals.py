"""Sending signals from a second terminal, and the processes that serve runs."""

import signal
from threading import Event

from redraft.testing import Say
from tests.cli.conftest import wait_until_sync

WRITE = ["run", "-t", "Write a letter.", "-m", "openai:writer"]


def test_a_detached_run_takes_signals_until_it_is_approved(
    cli, cli_json, model, tmp_path, monkeypatch, wait_for_review, run_id
):
    model.scripts["writer"] = ["First.", "Second."]
    assert cli(*WRITE, "--review", "before_finish", "--id", run_id, "--detach").stdout == f"{run_id}\n"
    wait_for_review(1)
    assert "has not ended" in cli("delete", run_id, status=2).stderr
    cli("pause", run_id)
    cli("resume", run_id)
    cli("extend", run_id, "--rounds", 2)
    cli("feedback", run_id, "Be brief")
    wait_for_review(2)
    assert "Be brief" in model.calls("writer")[1].prompt

    (tmp_path / "mine.txt").write_bytes(b"\xef\xbb\xbfMine.\r\n")
    cli("edit", run_id, "--file", "mine.txt")
    wait_for_review(3)
    cli("approve", run_id, "--round", 3)
    assert cli("result", run_id).stdout == "Mine.\n"
    assert [item["kind"] for item in cli_json("show", run_id)["messages"]][:3] == ["pause", "resume", "extend"]
    assert cli_json("feedback", run_id, "Too late", status=1)["outcome"] == "finished"


def test_ctrl_c_leaves_the_run_and_cancel_then_ends_it(cli, cli_json, model, spawn, run_id):
    model.scripts["writer"] = Say("Never.", hold=Event())
    process = spawn(*WRITE, "--id", run_id)
    wait_until_sync(lambda: model.requests)
    process.send_signal(signal.SIGINT)
    output, errors = process.communicate(timeout=60)
    assert (process.returncode, output) == (130, "")
    assert f"`redraft attach {run_id}`" in errors
    assert "Traceback" not in errors

    assert "No process serves this run" in cli("feedback", run_id, "Be brief").stdout
    assert cli("cancel", run_id).stdout.startswith("applied")
    assert cli_json("result", run_id, status=3)["stop_reason"] == "cancelled"
    assert len(model.requests) == 1


def test_a_worker_serves_a_cluster_until_sigterm(cli, cli_json, model, spawn, server, monkeypatch, run_id):
    model.scripts["writer"] = "Served."
    monkeypatch.setenv("TEMPORAL_ADDRESS", server.address)
    monkeypatch.setenv("REDRAFT_TASK_QUEUE", run_id)
    assert f"None polls the queue '{run_id}'" in cli("check", status=3).stdout

    worker = spawn("worker", "--task-queue", run_id)
    assert cli(*WRITE).stdout == "Served.\n"
    assert f"1 worker lately polled the queue '{run_id}'" in cli("check").stdout
    worker.terminate()
    assert worker.wait(60) == 0


def test_down_stops_the_server_of_its_home(cli, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("REDRAFT_HOME", str(tmp_path / "home"))
        try:
            assert "no runs yet" in cli("list").stderr
        finally:
            assert cli("down").stderr == "Stopped the Temporal server.\n"
        assert cli("down").stderr == "Nothing was running.\n"


def test_a_stale_approval_of_an_unserved_run_says_how_to_resume(cli, model, spawn, wait_for_review, run_id):
    model.scripts["writer"] = ["First.", Say("Second.", hold=Event())]
    process = spawn(*WRITE, "--review", "before_finish", "--id", run_id)
    wait_until_sync(lambda: model.requests)
    wait_for_review(1)
    process.kill()
    process.wait()
    cli("feedback", run_id, "Be brief")
    answer = cli("approve", run_id, status=1).stdout
    assert (answer.startswith("stale"), f"`redraft attach {run_id}`" in answer) == (True, True)
