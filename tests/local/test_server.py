import asyncio
import os
import socket
import sqlite3
import stat
from contextlib import closing
from datetime import timedelta

import psutil
import pytest
from temporalio.api.workflowservice.v1 import CountWorkflowExecutionsRequest, DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from redraft.errors import InputError, UnavailableError
from redraft.local.daemon import Daemon, ProcessRecord
from redraft.local.home import get_home_directory
from redraft.local.programs import install_program
from redraft.local.server import ensure_server, get_running_server, stop_all_servers
from redraft.local.temporal import SEARCH_ATTRIBUTES, VERSION, Temporal

pytestmark = pytest.mark.usefixtures("own_home")

FIRST_COMMAND = """
import asyncio
from redraft.local.server import ensure_server
print(asyncio.run(ensure_server()).pid)
"""


async def start_run(client, run_id):
    pairs = [SearchAttributePair(SearchAttributeKey.for_keyword(name), "x") for name in SEARCH_ATTRIBUTES]
    return await client.start_workflow(
        "Any", id=run_id, task_queue="nobody", search_attributes=TypedSearchAttributes(pairs)
    )


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) == 0


async def start_on(ports):
    """Tests that give up a port and want it back avoid the default ones, which any other home may take."""
    program = await install_program("temporalio-cli", VERSION, program="temporal")
    await Temporal(Daemon("temporal"), program, ports).ensure()
    return await ensure_server()


async def test_first_commands_at_once_share_one_private_server_until_it_is_stopped(start_python, own_home):
    processes = [await start_python(FIRST_COMMAND, OPENAI_API_KEY="canary") for _ in range(2)]
    pids = {int((await process.communicate())[0]) for process in processes}

    assert pids == {get_running_server().pid}
    process = psutil.Process(get_running_server().pid)
    assert {listener.laddr.ip for listener in process.net_connections() if listener.status == "LISTEN"} == {"127.0.0.1"}
    assert "canary" not in str(process.environ())
    assert stat.S_IMODE(own_home.stat().st_mode) == 0o700

    assert stop_all_servers() == ["Temporal server"]
    assert get_running_server() is None
    assert stop_all_servers() == []


@pytest.mark.parametrize("killed_index", [0, 1], ids=["gateway", "temporal"])
async def test_a_killed_server_comes_back_on_its_ports_with_its_runs(wait_until, killed_index):
    before = await start_on({"grpc": 0, "ui": 0})
    client = await Client.connect(before.address)
    run = await start_run(client, "survivor")
    await run.signal("note", "acknowledged")

    processes = [gateway := psutil.Process(before.pid), *gateway.children()]
    records = [ProcessRecord.from_pid(process.pid, {}) for process in processes]
    processes[killed_index].kill()
    await wait_until(lambda: not any(record.get_process() for record in records))
    after = await ensure_server()

    assert after.pid != before.pid
    assert (after.address, after.ui_url) == (before.address, before.ui_url)
    events = (await run.fetch_history()).events
    assert "note" in [event.workflow_execution_signaled_event_attributes.signal_name for event in events]


async def test_a_running_server_without_a_gateway_is_replaced_and_keeps_its_runs(wait_until):
    before = await start_on({"grpc": 0, "ui": 0})
    daemon, command = Daemon("temporal"), psutil.Process(before.pid).children()[0].cmdline()
    stop_all_servers()
    unprotected = await asyncio.create_subprocess_exec(*command, cwd=daemon.directory, start_new_session=True)
    daemon.write_record(ProcessRecord.from_pid(unprotected.pid, daemon.read_record().ports)._replace(ready=True))
    await wait_until(lambda: is_listening(before.ui_url))
    run = await start_run(await Client.connect(before.address), "survivor")

    after = await ensure_server()

    await unprotected.wait()
    assert (after.address, after.ui_url) == (before.address, before.ui_url)
    assert (await run.describe()).id == "survivor"


async def test_an_interrupted_first_start_is_finished_and_keeps_even_the_first_run(start_python, wait_until, own_home):
    interrupted = await start_python(FIRST_COMMAND)
    await wait_until(Daemon("temporal").read_record)
    interrupted.kill()
    await interrupted.communicate()
    assert get_running_server() is None

    client = await Client.connect((await ensure_server()).address)
    await (await start_run(client, "first-run")).terminate()

    namespace = await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace="default"))
    assert namespace.config.workflow_execution_retention_ttl.ToTimedelta() == timedelta(hours=876_000)
    with closing(sqlite3.connect(f"file:{own_home}/temporal/temporal.db?mode=ro", uri=True)) as database:
        timers = database.execute("SELECT data FROM timer_tasks WHERE visibility_timestamp < date('now', '+99 years')")
        assert not [timer for (timer,) in timers if b"first-run" in timer], "the run is due to be deleted"


async def test_a_port_in_use_is_left_to_its_owner_and_listing_is_not_throttled():
    with socket.create_server(("127.0.0.1", 0)) as other:
        taken = other.getsockname()[1]
        server = await start_on({"grpc": taken, "ui": 0})
    assert server.address != f"127.0.0.1:{taken}"

    client = await Client.connect(server.address)
    request = CountWorkflowExecutionsRequest(namespace="default")
    counts = (client.workflow_service.count_workflow_executions(request, retry=False) for _ in range(300))
    assert {reply.count for reply in await asyncio.gather(*counts)} == {0}


async def test_a_server_that_cannot_start_points_to_its_log(own_home):
    (get_home_directory() / "temporal").mkdir()
    (own_home / "temporal" / "temporal.db").write_text("not a database" * 100)

    with pytest.raises(UnavailableError, match=r"server\.log"):
        await ensure_server()


async def test_a_recycled_pid_is_neither_used_nor_signalled(start_python):
    unrelated_process = await start_python("import time; time.sleep(120)")
    daemon = Daemon("temporal")
    daemon.directory.mkdir()
    record = ProcessRecord.from_pid(unrelated_process.pid, {"grpc": 1, "ui": 2})
    daemon.write_record(record._replace(started=record.started - 1, ready=True))
    try:
        assert get_running_server() is None
        assert stop_all_servers() == []
        assert record.get_process()
    finally:
        unrelated_process.kill()
        await unrelated_process.communicate()


async def test_finding_the_server_imports_no_heavy_library(start_python):
    process = await start_python("import sys, redraft.local.server as s; s.get_running_server(); print(*sys.modules)")
    modules = set((await process.communicate())[0].decode().split())

    assert "redraft.local.server" in modules
    assert not modules & {"rattler", "temporalio", "filelock", "huggingface_hub", "rich"}


def test_a_home_that_cannot_be_created_names_the_setting(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("REDRAFT_HOME", f"{os.devnull}/home")
        with pytest.raises(InputError, match="REDRAFT_HOME"):
            get_home_directory()
