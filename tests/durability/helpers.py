"""Workers in the test's own process, and a loop whose second round blocks in mid-call."""

from contextlib import asynccontextmanager
from threading import Event

import redraft
from redraft.temporal.connection import open_connection
from redraft.testing import Say, verdict
from redraft.worker import create_worker
from tests.loops import judge, loop


@asynccontextmanager
async def run_worker(client):
    """With a connection of its own, as another process would have."""
    temporal, plugin = (await open_connection()).temporal, redraft.RedraftPlugin(redraft.Config())
    async with create_worker(temporal, plugin, client.host.get_task_queue("")):
        yield


def build_loop_blocked_in_round_2(model, **fields):
    """The loop, and the event that releases the writer's second reply. A third request is answered at once."""
    release = Event()
    model.scripts = {
        "writer": ["First", Say("Second", hold=release), "Second again"],
        "judge": [verdict(False), verdict(True)],
    }
    return loop(judge(), **fields), release


def list_requested_models(model):
    return [request.model for request in model.requests]
