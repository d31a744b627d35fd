"""The background process of `--detach`. It serves one run or batch, and exits with it or at `redraft down`."""

import asyncio
import json
import os
import sys
from pathlib import Path

from redraft.client.client import Client, connect
from redraft.client.embedded import EmbeddedHost
from redraft.client.run import Run
from redraft.local.daemon import Daemon
from redraft.logs import configure_logging
lazy from redraft.batch.columns import InputColumns
lazy from redraft.client.batch import Batch
lazy from redraft.client.batch_launcher import BatchLauncher


async def serve_until_finished(kind: str, argument: str) -> None:
    # The parent waits for one line on stdout and then closes it, so all other output goes to the log.
    ready_descriptor = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    async with connect() as client:
        result_task = asyncio.create_task((await _attach_run_or_batch(client, kind, argument)).result())
        await asyncio.sleep(0)  # The embedded worker's task takes its lock.
        os.write(ready_descriptor, b"ready\n")
        while not result_task.done() and not (isinstance(client.host, EmbeddedHost) and _is_server_stopped()):
            await asyncio.wait([result_task], timeout=1)
        if not result_task.cancel():
            result_task.result()


async def _attach_run_or_batch(client: Client, kind: str, argument: str) -> Run | Batch:
    if kind == "--run":
        return await client.attach(argument, resume=False)
    job = json.loads(argument)
    paths = Path(job["rows"]), job["out"] and Path(job["out"])
    return await BatchLauncher(client.temporal, client.host, *paths, InputColumns(**job["columns"])).open_batch(
        job["id"]
    )


def _is_server_stopped() -> bool:
    return (server := Daemon("temporal").read_record()) is None or server.stopped


if __name__ == "__main__":
    configure_logging("warning")
    asyncio.run(serve_until_finished(*sys.argv[1:]))
