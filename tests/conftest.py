"""Fixtures for tests that run loops: one real Temporal server, and a scripted model behind the real SDKs."""

import asyncio
import os
import shutil
import sys
import uuid
from contextlib import asynccontextmanager

import pytest
from hypothesis import settings
from temporalio.worker import Worker

import redraft
from redraft.local.programs import install_program
from redraft.local.server import ensure_server, stop_all_servers
from redraft.temporal.connection import open_connection
from redraft.testing import ScriptedModel

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """No test sees the developer's keys, cluster or runs. Downloads share the usual cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.copy():
            if name.startswith(("OPENAI_", "ANTHROPIC_", "TEMPORAL_", "REDRAFT_")) and name != "REDRAFT_CACHE":
                patch.delenv(name)
        home = tmp_path_factory.mktemp("home")
        patch.setenv("REDRAFT_HOME", str(home))
        patch.setenv("TEMPORAL_CONFIG_FILE", str(home / "no-profile.toml"))
        yield
        stop_all_servers()


@pytest.fixture(scope="session", autouse=True)
def bubblewrap():
    """Installs `bwrap` into the download cache if the machine lacks it."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux" and not shutil.which("bwrap"):
            bwrap = asyncio.run(install_program("bubblewrap", "0.11.1", program="bwrap"))
            patch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{bwrap.parent}")
        yield


@pytest.fixture(scope="session")
def server(isolated_environment):
    return asyncio.run(ensure_server())


@pytest.fixture
def model(monkeypatch):
    """Serves `openai:NAME` and `anthropic:NAME` from `model.scripts[NAME]`, to child processes too."""
    with ScriptedModel({}) as scripted:
        for name, value in scripted.env.items():
            monkeypatch.setenv(name, value)
        yield scripted


@pytest.fixture
async def embedded(server, model):
    """A client as `redraft.connect()` gives it with nothing set."""
    async with redraft.connect() as client:
        yield client


@pytest.fixture
async def unserved(server, model):
    """A client of a task queue of its own, on which no worker runs until `serving` starts one."""
    connection = await open_connection()
    return redraft.Client(connection.temporal, task_queue=f"test-{uuid.uuid4()}", ui_url=connection.ui_url)


@pytest.fixture
def serving(unserved, model):
    """`async with serving(functions=..., **redraft_toml) as client`. It also has `responses:` and `chat:` models."""

    @asynccontextmanager
    async def serve(functions=(), **config):
        endpoints = model.endpoints | config.pop("endpoints", {})
        plugin = redraft.RedraftPlugin(redraft.Config(endpoints=endpoints, **config), functions=functions)
        # A user's own worker, which has the workflow sandbox.
        async with Worker(unserved.temporal, task_queue=unserved.host.get_task_queue(""), plugins=[plugin]):
            yield unserved

    return serve


@pytest.fixture
async def client(serving):
    """A client with a shared worker."""
    async with serving() as served:
        yield served
