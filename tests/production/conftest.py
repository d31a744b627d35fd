"""A cluster as a team would have one: another server process, a namespace of its own, and no search attributes."""

import asyncio
import json
import os
import uuid
from contextlib import ExitStack

import pytest

from redraft.local.launcher import choose_ports
from redraft.local.programs import install_program
from redraft.local.temporal import DYNAMIC_CONFIG, VERSION
from tests.processes import Process
from tests.production.processes import run_process, wait_for_port

NAMESPACE = "team"


@pytest.fixture(scope="session")
def cluster_port(tmp_path_factory):
    program = asyncio.run(install_program("temporalio-cli", VERSION, program="temporal"))
    port, directory = choose_ports({"grpc": 0})["grpc"], tmp_path_factory.mktemp("cluster")
    tuning = [f"--dynamic-config-value={key}={json.dumps(value)}" for key, value in DYNAMIC_CONFIG.items()]
    options = ["--headless", "--ip=127.0.0.1", f"--port={port}", f"--namespace={NAMESPACE}", *tuning]
    with run_process(
        [program, "server", "start-dev", *options], directory / "log", env={"HOME": str(directory)}
    ) as process:
        wait_for_port(port, process)
        yield port


@pytest.fixture
def cluster(cluster_port, model, monkeypatch, tmp_path):
    """The environment names the cluster, and the working directory is where a test's redraft.toml goes."""
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{cluster_port}")
    monkeypatch.setenv("TEMPORAL_NAMESPACE", NAMESPACE)
    monkeypatch.setenv("REDRAFT_TASK_QUEUE", f"test-{uuid.uuid4()}")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start_worker(request):
    """Starts `python worker.py` with additional environment variables, and kills it after the test."""
    with ExitStack() as stack:
        yield lambda **env: stack.enter_context(Process(request.config.rootpath / "worker.py", env=os.environ | env))
