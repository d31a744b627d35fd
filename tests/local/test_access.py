"""Who can reach the embedded servers. Every connection here goes to a server that the test started."""

import asyncio
import json
import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import httpx2
import psutil
import pytest
from temporalio.api.workflowservice.v1 import GetSystemInfoRequest
from temporalio.service import RPCError

import redraft
from redraft.errors import InputError
from redraft.local.daemon import Daemon
from redraft.local.gateway import PeerAuthenticator
from redraft.local.home import get_home_directory
from redraft.local.ollama.server import install_ollama
from redraft.local.programs import install_program
from redraft.local.server import ensure_server, stop_all_servers
from redraft.local.temporal import VERSION, Temporal
from redraft.temporal.connection import open_connection
from tests.loops import loop, run_to_end

NOBODY = 65534
WORKFLOWS_PATH = "/api/v1/namespaces/default/workflows"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can start a process as a second user.")

HTTP_GET = """
import socket, sys
with socket.create_connection((sys.argv[1], int(sys.argv[2]))) as connection:
    connection.sendall(f"GET {sys.argv[3]} HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n".encode())
    print(connection.recv(12).decode())
"""


def run_as(uid, *command, **options):
    identity = {} if uid == os.geteuid() else {"user": uid, "group": uid, "extra_groups": []}
    return subprocess.run(command, capture_output=True, text=True, cwd="/", **identity, **options)


def can_get(uid, port, path=WORKFLOWS_PATH, host="127.0.0.1"):
    return "200" in run_as(uid, Path(sys.executable).resolve(), "-c", HTTP_GET, host, str(port), path).stdout


@pytest.fixture
async def program():
    return await install_program("temporalio-cli", VERSION, program="temporal")


@pytest.fixture
def run_temporal(program):
    """Runs the `temporal` command through a descriptor, because other users cannot enter the cache directory."""
    with program.open("rb") as file:

        def run(uid, address, *arguments):
            command = f"/proc/self/fd/{file.fileno()}", "workflow", *arguments, "--address", address
            return run_as(uid, *command, "--command-timeout=5s", pass_fds=[file.fileno()], env={"HOME": "/none"})

        yield run


@needs_root
def test_only_the_owner_can_read_or_start_a_run(server, run_temporal):
    start = "start", "--type=Any", "--task-queue=none", "--workflow-id"
    assert run_temporal(0, server.address, *start, "private-run").returncode == 0
    assert "private-run" in run_temporal(0, server.address, "describe", "--workflow-id=private-run").stdout

    for arguments in ("describe", "--workflow-id=private-run"), (*start, "foreign-run"):
        assert "failed reaching server" in run_temporal(NOBODY, server.address, *arguments).stderr
    assert "not found" in run_temporal(0, server.address, "describe", "--workflow-id=foreign-run").stderr
    ui_port = Daemon("temporal").read_record().ports["ui"]
    for host in "127.0.0.1", "::ffff:127.0.0.1":
        assert (can_get(0, ui_port, host=host), can_get(NOBODY, ui_port, host=host)) == (True, False)
    assert run_temporal(0, server.address, "terminate", "--workflow-id=private-run").returncode == 0


def test_only_the_gateway_listens_on_the_machine(server):
    gateway = psutil.Process(server.pid)
    (temporal,) = gateway.children()
    ports = {connection.laddr.port for connection in gateway.net_connections() if connection.status == "LISTEN"}

    assert ports == set(Daemon("temporal").read_record().ports.values())
    assert temporal.net_connections() == []


def test_a_peer_that_has_closed_its_socket_is_not_the_owner():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()):
            connection, _ = listener.accept()
            assert PeerAuthenticator().is_peer_same_user(connection)
        with connection:
            assert not PeerAuthenticator().is_peer_same_user(connection)


@needs_root
def test_an_unprivileged_owner_is_isolated_too(program, run_temporal):
    with tempfile.TemporaryDirectory() as directory:
        (programs := Path(directory, "cache", "programs")).mkdir(parents=True)
        copy_function = os.link if program.stat().st_dev == programs.stat().st_dev else shutil.copy
        shutil.copytree(prefix := program.parents[1], programs / prefix.name, copy_function=copy_function)
        os.chown(directory, NOBODY, NOBODY)
        environment = {"REDRAFT_HOME": f"{directory}/home", "REDRAFT_CACHE": f"{directory}/cache"}
        # The capability lets the owner read this checkout, wherever it is.
        as_owner = "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"
        as_owner += "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search", sys.executable, "-m", "redraft"
        try:
            listing = run_as(0, *as_owner, "list", env=environment)
            assert (listing.returncode, "Warning" in listing.stderr) == (0, False), listing.stderr
            ports = json.loads(Path(directory, "home", "temporal", "process.json").read_text())["ports"]
            uids = NOBODY, NOBODY - 1
            assert [can_get(uid, ports["ui"]) for uid in uids] == [True, False]
            assert [run_temporal(uid, f"127.0.0.1:{ports['grpc']}", "list").returncode for uid in uids] == [0, 1]
        finally:
            run_as(0, *as_owner, "down", env=environment)


@needs_root
async def test_only_the_owner_can_use_ollama(own_home):
    ollama = await install_ollama()
    port = (await ollama.ensure()).ports["http"]

    assert [can_get(uid, port, "/api/version") for uid in (0, NOBODY)] == [True, False]


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({}, 200),
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),
        ({"host": "site.example"}, 403),
        ({"host": "localhost.site.example:8233"}, 403),
        ({"origin": "http://site.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe"}, 403),
    ],
)
def test_the_ui_checks_the_host_and_origin(server, headers, expected_status):
    response = httpx2.get(server.ui_url + WORKFLOWS_PATH, headers=headers, trust_env=False)
    assert response.status_code == expected_status


def test_the_ui_starts_no_run_for_a_foreign_host(server):
    def start_workflow(host):
        body = {"workflowType": {"name": "Probe"}, "taskQueue": {"name": "unserved"}, "workflowExecutionTimeout": "1s"}
        headers = {"host": host, "sec-fetch-site": "same-origin", "cookie": "_csrf=token", "x-csrf-token": "token"}
        url = f"{server.ui_url}{WORKFLOWS_PATH}/probe-{host}-{os.getpid()}"
        return httpx2.post(url, json=body, headers=headers, trust_env=False).status_code

    assert [start_workflow(host) for host in ("site.example", "localhost")] == [403, 200]


def test_a_second_request_on_a_connection_is_not_served(server):
    requests = (f"GET {WORKFLOWS_PATH} HTTP/1.1\r\nHost: {host}\r\n\r\n" for host in ("localhost", "site.example"))
    with socket.create_connection(("127.0.0.1", httpx2.URL(server.ui_url).port), timeout=30) as connection:
        connection.sendall("".join(requests).encode())
        assert connection.makefile("rb").read().count(b"HTTP/1.1 200") == 1


@pytest.mark.parametrize("home_name", ["home", "long" * 30])
async def test_a_client_never_connects_to_whoever_takes_the_port(own_home, monkeypatch, program, home_name):
    monkeypatch.setenv("REDRAFT_HOME", str(own_home.with_name(home_name)))
    port = (await Temporal(Daemon("temporal"), program, {"grpc": 0, "ui": 0}).ensure()).ports["grpc"]
    try:
        service = (await open_connection()).temporal.workflow_service
        await asyncio.to_thread(stop_all_servers)
        with socket.create_server(("127.0.0.1", port)) as other:
            with pytest.raises(RPCError):
                await service.get_system_info(GetSystemInfoRequest(), retry=False)
            assert (await ensure_server()).address != f"127.0.0.1:{port}"
            assert (await service.get_system_info(GetSystemInfoRequest(), retry=True)).server_version
            other.setblocking(False)
            with pytest.raises(BlockingIOError):
                other.accept()
    finally:
        await asyncio.to_thread(stop_all_servers)


async def test_connecting_prints_nothing_in_a_program_that_has_its_own_client(server, start_python):
    code = f"""
import asyncio, redraft, temporalio.client
async def main():
    for _ in range(2):
        async with redraft.connect():
            await temporalio.client.Client.connect("{server.address}")
asyncio.run(main())
"""
    assert await (await start_python(code)).communicate() == (b"", b"")


def test_without_user_namespaces_the_server_runs_and_the_user_is_warned(own_home):
    restricted = "bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"
    listing, diagnostics = (
        run_as(os.geteuid(), *restricted, sys.executable, "-m", "redraft", command) for command in ("list", "check")
    )

    assert (listing.returncode, "cannot isolate" in listing.stderr) == (0, True)
    assert "cannot isolate" in " ".join(diagnostics.stdout.split())
    url = f"http://127.0.0.1:{Daemon('temporal').read_record().ports['ui']}{WORKFLOWS_PATH}"
    responses = (httpx2.get(url, headers={"host": host}, trust_env=False) for host in ("localhost", "site.example"))
    assert [response.status_code for response in responses] == [200, 403]


@pytest.mark.parametrize("mode", [0o755, 0o777])
def test_an_existing_home_is_made_private(own_home, mode):
    own_home.mkdir()
    own_home.chmod(mode)

    assert stat.S_IMODE(get_home_directory().stat().st_mode) == 0o700


@needs_root
@pytest.mark.parametrize(("mode", "foreign_path"), [(0o700, "."), (0o777, "temporal"), (0o1777, None)])
def test_a_home_that_another_user_shares_is_refused_and_left_unchanged(tmp_path, monkeypatch, mode, foreign_path):
    (tmp_path / "temporal").mkdir()
    tmp_path.chmod(mode)
    if foreign_path:
        os.chown(tmp_path / foreign_path, NOBODY, NOBODY)
    monkeypatch.setenv("REDRAFT_HOME", str(tmp_path))

    with pytest.raises(InputError, match="REDRAFT_HOME"):
        get_home_directory()
    assert stat.S_IMODE(tmp_path.stat().st_mode) == mode


async def test_a_deleted_run_is_not_on_disk_after_the_server_stops(own_home, model):
    marker = uuid.uuid4().hex

    def is_on_disk():
        return any(marker.encode() in path.read_bytes() for path in own_home.rglob("*") if path.is_file())

    model.scripts["writer"] = f"Dear {marker}"
    async with redraft.connect() as client:
        result = await run_to_end(client, loop(task=marker))
        assert is_on_disk()
        await client.delete(result.id)
    await asyncio.to_thread(stop_all_servers)

    assert not is_on_disk()
