"""A full disk, on which the embedded server can exit at any moment."""

import asyncio
import json
import re
import subprocess
import sys

import pytest

import redraft
from redraft.client import owner
from redraft.errors import UnavailableError
from redraft.local import home
from redraft.local.daemon import Daemon
from redraft.local.locks import TaskQueueLock
from redraft.local.server import Server
from redraft.temporal import connection
from redraft.testing import verdict

SCENARIO = """
import json, os, subprocess, sys
from contextlib import suppress
from pathlib import Path

disk, outcomes = Path(os.environ["REDRAFT_HOME"]).parent, {}

def run_command(name, *arguments):
    process = subprocess.run([sys.executable, "-m", "redraft", *arguments], capture_output=True, text=True)
    outcomes[name] = process.returncode, " ".join((process.stdout + process.stderr).split())

def fill_disk():
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))

run = "run", "--task", "Write a letter.", "--criterion", "Is warm", "--model", "openai:writer"
try:
    run_command("first list", "list")
    fill_disk()
    run_command("run", *run)
    run_command("check", "check")
    run_command("down", "down")
    fill_disk()
    run_command("list", "list")
    fill_disk()  # A failed start can delete an earlier log.
    run_command("ui", "ui", "--new-token", "--port", "0")
    (disk / "filler").unlink()
    run_command("rerun", *run)
finally:
    run_command("last down", "down")
print(json.dumps([outcomes, [path.name for path in disk.rglob("*.partial")]]))
"""


def test_commands_name_a_full_disk_and_work_again_once_it_has_space(tmp_path, monkeypatch, model):
    """The disk is a small tmpfs in a mount namespace of its own."""
    model.scripts["writer"] = lambda request: verdict("YES") if "Dear Ada" in request.prompt else "Dear Ada"
    monkeypatch.setenv("REDRAFT_HOME", str(tmp_path / "home"))
    mount = "bwrap", "--dev-bind", "/", "/", "--size", "20000000", "--tmpfs", tmp_path

    outcomes, partial_files = json.loads(subprocess.check_output([*mount, sys.executable, "-c", SCENARIO]))

    for name in "run", "check", "list", "ui":
        status, output = outcomes[name]
        assert status != 0, output
        assert re.search("disk .*is full", output), output
        assert "Traceback" not in output, output
    for name in "first list", "down", "rerun", "last down":
        assert outcomes[name][0] == 0, outcomes[name]
    assert "Stopped the Temporal server" in outcomes["last down"][1]
    assert partial_files == []


@pytest.mark.parametrize(("min_free_bytes", "expected"), [(0, "Cannot reach the local"), (1 << 70, "disk .* is full")])
async def test_a_server_that_exits_during_the_connection_is_reported(own_home, monkeypatch, min_free_bytes, expected):
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as listener:

        async def ensure_server():
            return Server(f"127.0.0.1:{listener.sockets[0].getsockname()[1]}", "", 0)

        monkeypatch.setattr(connection, "ensure_server", ensure_server)
        monkeypatch.setattr(home, "_MIN_FREE_BYTES", min_free_bytes)
        with pytest.raises(UnavailableError, match=expected):
            await connection.open_connection()


async def test_a_run_finishes_if_the_server_exits_before_its_worker_starts(own_home, monkeypatch, model):
    create_worker, failed_workers = owner.create_worker, []

    def fail_first_worker(*arguments):
        """As the SDK does after 20 seconds without a server: it raises, and leaves the worker registered."""
        monkeypatch.setattr(owner, "create_worker", create_worker)
        failed_workers.append(create_worker(*arguments))
        Daemon("temporal").terminate_processes()
        raise RuntimeError("Worker validation failed")

    model.scripts["writer"] = lambda request: "Dear Ada"
    monkeypatch.setattr(owner, "create_worker", fail_first_worker)
    async with redraft.connect() as client:
        run = await client.start({"task": "Write a letter.", "generator": {"model": "openai:writer"}})
        assert (await run.result()).text == "Dear Ada"


def test_checking_a_lock_creates_no_file(own_home):
    assert not TaskQueueLock("queue").is_locked()
    assert list(own_home.iterdir()) == []
