import asyncio
import os
import sys

import pytest

from redraft.local.server import stop_all_servers


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    """An empty home, whose servers are stopped afterwards."""
    directory = tmp_path / "home"
    monkeypatch.setenv("REDRAFT_HOME", str(directory))
    yield directory
    monkeypatch.setenv("REDRAFT_HOME", str(directory))
    stop_all_servers()


@pytest.fixture
def start_python():
    """Starts Python code in a process of its own, as a second terminal would."""

    async def start(code, **environment):
        pipe = asyncio.subprocess.PIPE
        return await asyncio.create_subprocess_exec(
            sys.executable, "-c", code, env=os.environ | environment, stdout=pipe, stderr=pipe
        )

    return start


@pytest.fixture
def wait_until():
    async def wait(condition):
        async with asyncio.timeout(120):
            while not condition():
                await asyncio.sleep(0.005)

    return wait
