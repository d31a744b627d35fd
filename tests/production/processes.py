"""Starting servers and workers for a test, and waiting for them."""

import socket
import subprocess
import time
from contextlib import asynccontextmanager, contextmanager, suppress

import redraft
from redraft.temporal.connection import get_shared_task_queue
from redraft.worker import create_worker


@contextmanager
def run_process(command, log_path, env):
    with (
        log_path.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=env, cwd=log_path.parent) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def wait_for_port(port, process):
    while process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise AssertionError(f"{process.args[0]} exited with {process.returncode}")


@asynccontextmanager
async def connect_with_worker():
    """A client and a worker in this process, both set up by the environment and redraft.toml."""
    plugin = redraft.RedraftPlugin()
    async with redraft.connect() as client, create_worker(client.temporal, plugin, get_shared_task_queue()):
        yield client
