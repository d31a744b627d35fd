"""The upper bound on throughput: a worker whose workflow runs six no-op activities."""

import asyncio
import os
import sys
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker


@activity.defn
async def do_nothing() -> None:
    pass


@workflow.defn
class Baseline:
    @workflow.run
    async def run(self, activities: int) -> None:
        for _ in range(activities):
            await workflow.execute_activity(do_nothing, start_to_close_timeout=timedelta(minutes=1))


async def serve(task_queue: str) -> None:
    async with Worker(
        await Client.connect(os.environ["TEMPORAL_ADDRESS"]),
        task_queue=task_queue,
        workflows=[Baseline],
        activities=[do_nothing],
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        print("worker started", file=sys.stderr, flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1]))
