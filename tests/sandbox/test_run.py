import asyncio
import os
import socket
import subprocess
import sys
import uuid

import psutil
import pytest

from redraft.config import Workspace
from redraft.errors import InputError, UnavailableError
from redraft.sandbox import Limits, bubblewrap, check_available, run_in_sandbox, runner, workspace_copy


async def run_shell(command, files=None, workspace=None, collect=None, **limits):
    workspace = workspace and Workspace(path=workspace)
    return await run_in_sandbox(
        command, files=files or {}, workspace=workspace, limits=Limits(**limits), collect=collect
    )


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def find_sleep_processes(duration):
    return [process for process in psutil.process_iter(["cmdline"]) if process.info["cmdline"] == ["sleep", duration]]


@pytest.fixture(params=["default", "as_worker"])
def either_user(request, monkeypatch):
    """Root can use both backends, and other users only `launch_as_worker`."""
    if request.param == "as_worker":
        monkeypatch.setattr(runner, "_select_backend", lambda: bubblewrap.launch_as_worker)


async def test_gives_the_exit_code_both_streams_and_the_collected_file():
    outcome = await run_shell(
        "cat a/b.txt; echo err >&2; echo é > out.xml; exit 3", {"a/b.txt": "hi\n"}, collect="./out.xml"
    )
    assert (outcome.exit_code, outcome.output, outcome.collected) == (3, "hi\nerr\n", "é\n")


@pytest.mark.usefixtures("either_user")
async def test_the_host_is_out_of_reach(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "canary")
    write_files(tmp_path, {"private.txt": "canary"})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"import socket; socket.create_connection({listener.getsockname()})"
        outcome = await run_shell(f'env; cat /proc/*/environ {tmp_path}/private.txt; python -c "{connect}"')
    assert "canary" not in outcome.output
    assert "ConnectionRefusedError" in outcome.output


@pytest.mark.usefixtures("either_user")
async def test_only_scratch_and_tmp_are_writable_and_both_are_bounded():
    directories = f". /tmp / /dev /usr/lib /.staged {sys.prefix}/lib"
    outcome = await run_shell(f"for path in {directories}; do test -w $path && echo $path; done")
    assert outcome.output.split() == [".", "/tmp"]
    for directory in (".", "/tmp"):
        filled = await run_shell(f"for n in 1 2 3; do head -c 900000 /dev/zero > {directory}/$n; done", disk_mb=2)
        assert "No space left" in filled.output


@pytest.mark.usefixtures("either_user")
@pytest.mark.parametrize("stop_cause", ["timeout", "cancel"])
async def test_no_child_outlives_a_stopped_command(stop_cause):
    duration = f"600.{uuid.uuid4().int % 10**9}"
    task = asyncio.create_task(run_shell(f"echo begun; setsid sleep {duration} & sleep {duration}", seconds=1.5))
    while len(find_sleep_processes(duration)) < 2:
        assert not task.done()
        await asyncio.sleep(0.01)
    if stop_cause == "cancel":
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    else:
        outcome = await task
        assert outcome.timed_out
        assert outcome.output.startswith("begun")
    assert not find_sleep_processes(duration)


async def test_a_background_child_does_not_hold_up_the_result():
    outcome = await run_shell("setsid sleep 600 & echo done", seconds=20)
    assert (outcome.output, outcome.timed_out) == ("done\n", False)


@pytest.mark.usefixtures("either_user")
async def test_processes_are_limited_even_for_root():
    outcome = await run_shell("for n in $(seq 40); do sleep 20 & done; wait", processes=10, seconds=10)
    assert "fork" in outcome.output or "more than 10 processes" in outcome.output


async def test_memory_is_limited_for_one_process_and_for_all_together():
    assert "MemoryError" in (await run_shell("python -c 'bytearray(300_000_000)'", memory_mb=100)).output
    hog = {"hog.py": "import time; held = b'x' * 60_000_000; time.sleep(20)"}
    assert "more than 100 MB" in (await run_shell("python hog.py & python hog.py", hog, memory_mb=100)).output


async def test_long_output_keeps_its_head_and_tail():
    output = (await run_shell("echo first; yes | head -c 20000000; echo last", output_bytes=1000)).output
    assert output.startswith("first")
    assert output.endswith("last\n")
    assert len(output) < 1100


@pytest.mark.parametrize(
    "command",
    [
        "true",
        "mkdir d; mkfifo d/r",
        "mkdir d; ln -s ../a d/r",
        "mkdir e; touch e/r; ln -s e d",
        "mkdir d; truncate -s 5M d/r",
    ],
)
async def test_collects_only_a_plain_file_of_bounded_size(command):
    outcome = await run_shell(command, {"a": "text"}, collect="d/r")
    assert (outcome.exit_code, outcome.collected) == (0, None)


async def test_a_report_left_by_an_earlier_run_is_not_collected(tmp_path):
    write_files(tmp_path, {"junit.xml": "stale"})
    assert (await run_shell("true", workspace=tmp_path, collect="junit.xml")).collected is None


@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("nosuch --flag", "nosuch"),
        ("true && A=1 timeout 5 nosuch | cat", "nosuch"),
        ("nosuch 2>/dev/null", "nosuch"),
        ("./check.sh", "./check.sh"),
        ("python -m nosuch.cli draft.py", "nosuch.cli"),
        ("cd . && python draft.py", None),
        ("python draft.py; python -m json.tool --help; exit 127", None),
        ("python -m imports", None),
        ("false; ./unbuilt", None),
    ],
)
async def test_a_missing_program_is_told_from_a_failing_draft(command, missing):
    draft = "print('sh: 1: python: not found\\npython: No module named json'); raise SystemExit(127)"
    assert (await run_shell(command, {"draft.py": draft, "imports.py": "import nosuch"})).missing_program == missing


async def test_the_workspace_is_copied_without_secrets_or_bulk_and_never_changed(tmp_path):
    project = tmp_path / "project"
    excluded = [".env", "sub/.env.local", ".git/config", "node_modules/a", "env3/pyvenv.cfg", "../outside"]
    write_files(project, {"app.py": "old", "sub/kept": "kept", **dict.fromkeys(excluded, "canary")})
    (project / "link").symlink_to(tmp_path / "outside")
    (project / "inner").symlink_to(project / "sub")
    os.mkfifo(project / "pipe")
    outcome = await run_shell("grep -Rs canary .; cat app.py inner/kept; rm -r sub", {"app.py": "new "}, project)
    assert (outcome.exit_code, outcome.output) == (0, "new kept")
    assert (project / "app.py").read_text() == "old"
    assert (project / "sub/kept").exists()


@pytest.mark.parametrize("name", ["../x", "{outside}/x", "link/x", "dangling", "", "a\0b", "sub"])
async def test_a_file_that_escapes_or_cannot_be_written_is_refused(tmp_path, name):
    project, outside = tmp_path / "project", tmp_path / "outside"
    write_files(project, {"sub/a": ""})
    outside.mkdir()
    (project / "link").symlink_to("../outside")
    (project / "dangling").symlink_to(outside / "x")
    with pytest.raises(InputError):
        await run_shell("true", {name.format(outside=outside): "text"}, project)
    assert not list(outside.iterdir())


async def test_a_workspace_that_is_absent_or_too_large_is_refused(tmp_path):
    with pytest.raises(InputError, match="`path`"):
        await run_shell("true", workspace=tmp_path / "absent")
    with (tmp_path / "big").open("wb") as file:
        file.truncate(workspace_copy.MAX_WORKSPACE_BYTES + 1)
    with pytest.raises(InputError, match="200 MB"):
        await run_shell("true", workspace=tmp_path)


@pytest.mark.usefixtures("either_user")
@pytest.mark.parametrize("venv", [".venv", "tools/env"])
async def test_an_editable_install_imports_the_draft(tmp_path, venv):
    write_files(tmp_path, {"src/shop/__init__.py": "NAME = 'original'", "tools/a": ""})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / venv], check=True)
    write_files(next((tmp_path / venv).glob("lib/*/site-packages")), {"shop.pth": str(tmp_path / "src")})
    outcome = await run_in_sandbox(
        f"python -I -c 'import shop, sys; print(shop.NAME, sys.prefix)'; test -w {venv}/bin",
        files={"src/shop/__init__.py": "NAME = 'draft'"},
        workspace=Workspace(path=tmp_path, python=None if venv == ".venv" else f"{venv}/bin/python"),
        limits=Limits(),
    )
    assert (outcome.output, outcome.exit_code) == (f"draft {venv}\n", 1)


def test_without_a_sandbox_it_says_how_to_get_one(monkeypatch, tmp_path):
    monkeypatch.setattr(bubblewrap, "_find_program", lambda name: str(tmp_path / name))
    runner._select_backend.cache_clear()
    with pytest.raises(UnavailableError, match="apt install bubblewrap"):
        check_available()
