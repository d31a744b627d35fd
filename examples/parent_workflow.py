"""A workflow of your own that runs two loops as children: an announcement, then its headline.

python examples/parent_workflow.py [endpoint:model]
"""

import asyncio
import sys
import uuid

from temporalio import workflow
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

import redraft
from redraft.spec import Length, Writer


@workflow.defn
class Announce:
    @workflow.run
    async def run(self, topic: str, model: str | None) -> str:
        body = await self.write(f"Announce this in a few sentences: {topic}", model, max_words=80)
        headline = await self.write(f"Write one headline for this text: {body.text}", model, max_words=12)
        return f"{headline.text}\n\n{body.text}"

    async def write(self, task: str, model: str | None, max_words: int) -> redraft.Result:
        loop = redraft.Loop(task=task, generator=Writer(model=model), evaluators=[Length(max_words=max_words)])
        result = await redraft.refine_as_child(loop)
        if not result.passed:
            raise ApplicationError(f"{result.id} stopped with {result.stop_reason}. {result.error or ''}")
        return result


async def main(model: str | None = None) -> None:
    queue = f"announce-{uuid.uuid4()}"
    plugin = redraft.RedraftPlugin(redraft.Config.model_validate({"allow": {"local_models": ["*"]}}))
    async with (
        redraft.connect() as client,
        Worker(client.temporal, task_queue=queue, workflows=[Announce], plugins=[plugin]),
    ):
        topic = "Our library now opens on Sundays."
        print(await client.temporal.execute_workflow(Announce.run, args=[topic, model], id=queue, task_queue=queue))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
