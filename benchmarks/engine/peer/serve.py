"""The peer's worker: `serve.py QUEUE`. With a task as well, it starts one run, as a script would."""

import asyncio
import os
import sys

from goal import Pursue
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin
from temporalio.client import Client
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions


async def serve(task_queue: str, task: str = "") -> None:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=[PydanticAIPlugin()])
    # As for Redraft's modules. Otherwise each run would build the agents again.
    runner = SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules("goal"))
    async with Worker(client, task_queue=task_queue, workflows=[Pursue], workflow_runner=runner):
        print("worker started", file=sys.stderr, flush=True)
        if task:
            await client.execute_workflow(Pursue.run, task, id=task_queue, task_queue=task_queue)
        else:
            await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
