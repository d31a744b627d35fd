"""Helpers that declare loops and wait for runs."""

import asyncio
import inspect

from redraft import Loop


def loop(*evaluators, **fields):
    """A loop on the scripted model `writer`."""
    generator = {"model": "openai:writer", **fields.pop("generator", {})}
    return Loop.model_validate({"task": "Write a letter.", "generator": generator, "evaluators": evaluators, **fields})


def judge(*criteria, **fields):
    """A judge on the scripted model `judge`."""
    return {"type": "judge", "model": "openai:judge", "criteria": criteria or ["Is warm"], **fields}


def contains(*phrases, **fields):
    return {"type": "contains", "all": phrases, **fields}


async def run_to_end(client, spec, **options):
    return await (await client.start(spec, **options)).result()


async def wait_until(condition, seconds=60):
    """Poll `condition`, sync or async, and return its first truthy value. Raises `TimeoutError` after `seconds`."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.02)


async def wait_for_status(run, condition, seconds=60):
    """The run's status, once it meets the condition."""
    async with asyncio.timeout(seconds):
        while not condition(status := await run.status()):
            await asyncio.sleep(0.03)
    return status


async def wait_for_review(run, round=None):
    return await wait_for_status(run, lambda status: status.state == "review" and round in (None, status.round))
