import asyncio
import json
import re
import signal
import socket
from threading import Event

import httpx2
import pytest

import redraft
from redraft.local.launcher import choose_ports
from redraft.telemetry.health import serve_health_checks
from redraft.telemetry.runtime import create_worker_runtime
from redraft.testing import Fail, Say, verdict
from tests.loops import contains, judge, loop
from tests.processes import Process
from tests.production.gateway import serve_gateway

API_KEY = "canary-temporal-key"


@pytest.fixture
async def hosted(cluster, cluster_port, tmp_path, monkeypatch):
    async with serve_gateway(cluster_port, API_KEY, tmp_path) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield


async def fetch_path(port, path):
    async with httpx2.AsyncClient(trust_env=False, timeout=30) as http:
        return await http.get(f"http://127.0.0.1:{port}{path}")


def sum_metric(metrics, name, **labels):
    lines = [line for line in metrics.splitlines() if line.startswith(f"{name}{{")]
    expected = [f'{key}="{value}"' for key, value in labels.items()]
    return sum(float(line.split()[-1]) for line in lines if all(label in line for label in expected))


async def test_two_workers_share_a_hosted_cluster_and_export_telemetry(
    hosted, start_worker, model, tmp_path, monkeypatch
):
    monkeypatch.setenv("TEMPORAL_API_KEY", f"{API_KEY}\n")
    ports = {name: choose_ports({"health": 0, "metrics": 0}) for name in "ab"}
    workers = {}
    for name, worker_ports in ports.items():
        addresses = "".join(f'{setting} = "127.0.0.1:{port}"\n' for setting, port in worker_ports.items())
        prices = "[endpoints.openai.prices]\nwriter = {input = 2, output = 10}"
        (tmp_path / f"{name}.toml").write_text(f'[telemetry]\nlog_format = "json"\n{addresses}{prices}')
        workers[name] = start_worker(REDRAFT_CONFIG=f"{name}.toml")
    for name in ports:
        await workers[name].wait_for_log("worker started")
        assert (await fetch_path(ports[name]["health"], "/ready")).status_code == 200
    assert (await fetch_path(ports["a"]["health"], "/other")).status_code == 404

    def generate_draft(request):
        return Say("Dear canary" if "Hello" in request.prompt else "Hello canary", input_tokens=100, output_tokens=10)

    model.scripts = {
        "writer": [Fail(500), generate_draft],
        "judge": lambda request: verdict("Dear canary" in request.prompt),
    }
    async with redraft.connect() as client:
        runs = [await client.start(loop(judge(), task="Write to canary.")) for _ in range(12)]
        assert all(result.passed for result in await asyncio.gather(*(run.result() for run in runs)))
        histories = [await client.temporal.get_workflow_handle(run.id).fetch_history() for run in runs]
        started = [event.activity_task_started_event_attributes for history in histories for event in history.events]
        pids = {attributes.identity.partition("@")[0] for attributes in started}
        assert pids == {"", *(str(worker.pid) for worker in workers.values())}
        assert (len(model.calls("writer")), len(model.calls("judge"))) == (25, 24)

        metrics = "".join(
            [(await fetch_path(worker_ports["metrics"], "/metrics")).text for worker_ports in ports.values()]
        )
        assert sum_metric(metrics, "redraft_runs_total", stop_reason="passed", namespace="team") == 12
        assert [sum_metric(metrics, "redraft_rounds_total", passed=passed) for passed in ("false", "true")] == [12, 12]
        assert sum_metric(metrics, "redraft_tokens_total", model="openai:writer", type="input") == 2400
        assert sum_metric(metrics, "redraft_cost_microusd_total") == 24 * (100 * 2 + 10 * 10)
        assert sum_metric(metrics, "temporal_workflow_completed_total") == 12

        workers["b"].send_signal(signal.SIGTERM)
        assert await workers["b"].wait_for_exit() == 0
        model.scripts["held"] = Say("Dear all", hold=(release := Event()))
        await client.start(loop(contains("Dear"), generator={"model": "openai:held"}))
        await model.wait_for_calls("held")
        workers["a"].send_signal(signal.SIGTERM)
        await workers["a"].wait_for_log("worker draining")
        assert [(await fetch_path(ports["a"]["health"], path)).status_code for path in ("/live", "/ready")] == [
            200,
            503,
        ]
        release.set()
        assert await workers["a"].wait_for_exit() == 0
        assert not model.calls("held")[0].disconnected

    logs = "".join(worker.output + worker.log for worker in workers.values())
    finished = [line for line in map(json.loads, logs.splitlines()) if line["event"] == "run finished"]
    assert sorted(line["run_id"] for line in finished) == sorted(run.id for run in runs)
    assert not re.search("canary|scripted-openai-key", logs)


@pytest.mark.parametrize(
    "changes",
    [
        {"TEMPORAL_API_KEY": "canary-wrong-key"},
        {"TEMPORAL_TLS_CLIENT_CERT_PATH": "server.pem", "TEMPORAL_TLS_CLIENT_KEY_PATH": "server.key"},
        {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": "client.pem"},
        {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": "missing.pem"},
        {"TEMPORAL_NAMESPACE": "nobody"},
        {"TEMPORAL_ADDRESS": ""},
    ],
    ids=["key", "client certificate", "server certificate", "missing file", "namespace", "no address"],
)
async def test_a_wrong_setting_gives_a_remedy_and_never_the_key(hosted, monkeypatch, changes):
    for name, value in changes.items():
        monkeypatch.setenv(name, value)

    with pytest.raises(redraft.RedraftError, match="TEMPORAL_") as raised:
        async with redraft.connect() as client:
            await client.list()
    assert "canary" not in str(raised.value)


async def test_temporal_prints_nothing_in_a_users_script(server, model):
    model.scripts["writer"] = [Fail(500), "Dear Ada"]
    script = """import redraft
print(redraft.refine("Write.", evaluators=[{"type": "contains", "all": ["Dear"]}], model="openai:writer").text)"""
    with Process("-c", script) as process:
        assert (await process.wait_for_exit(), process.output, process.log) == (0, "Dear Ada\n", "")


@pytest.mark.parametrize("setting", ['metrics = "9464"', 'health = "localhost:80"', 'traces = "collector:4318"'])
def test_a_bad_telemetry_setting_is_named(tmp_path, setting):
    (tmp_path / "redraft.toml").write_text(f"[telemetry]\n{setting}")

    with pytest.raises(redraft.InputError, match=f"telemetry.{setting.split()[0]}.*must be"):
        redraft.Config.load(tmp_path / "redraft.toml")


def test_the_compose_worker_serves_the_address_that_its_health_check_requests(request):
    health = redraft.Config.load(request.config.rootpath / "docker" / "redraft.toml").telemetry.health

    assert f"http://{health}/ready" in (request.config.rootpath / "docker-compose.yml").read_text()


async def test_an_address_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(redraft.InputError, match=r"telemetry\.metrics"):
            create_worker_runtime(address)
        with pytest.raises(redraft.InputError, match=r"telemetry\.health"):
            await serve_health_checks(address, is_ready=None).__aenter__()


async def test_a_worker_adds_no_interceptor_while_telemetry_is_off(unserved):
    def get_interceptors(**telemetry):
        plugin = redraft.RedraftPlugin(redraft.Config(telemetry=telemetry))
        return plugin.configure_worker({"client": unserved.temporal})["interceptors"]

    assert get_interceptors() == []
    assert len(get_interceptors(traces="http://127.0.0.1:4318")) == 1
