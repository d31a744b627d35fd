import uuid

import pytest

import redraft
from redraft.temporal.connection import open_connection
from tests.processes import Server, private_home


@pytest.fixture
async def own_server():
    """A server that this test may kill, on which runs continue as new every few steps. Ask for it before `model`."""
    with private_home():
        yield (server := await Server.start(continue_after=25))
        if server.daemon.get_running_record():
            await server.kill()  # A graceful stop takes seconds.


@pytest.fixture
async def own_client(own_server, model):
    """A client of that server, with a task queue that nobody serves yet."""
    return redraft.Client((await open_connection()).temporal, task_queue=f"test-{uuid.uuid4()}")
