"""pydantic-ai's Goal on Temporal: a judging agent is its verifier."""

import os

from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai import Agent, NativeOutput, RunContext
from pydantic_ai.durable_exec.temporal import PydanticAIWorkflow, TemporalDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai_harness import Goal
from temporalio import workflow

GOAL = os.environ["GOAL"]
# A model that is named by a string gets a new HTTP client for each run, and loading its certificates is slow.
PROVIDER = OpenAIProvider(openai_client=AsyncOpenAI())


class Verdict(BaseModel):
    passed: bool
    feedback: str


judge = Agent(
    OpenAIChatModel("peer-judge", provider=PROVIDER),
    instructions=f"Judge the draft. {GOAL}",
    output_type=NativeOutput(Verdict),
)


async def verify(ctx: RunContext[None], output: object) -> str | None:
    verdict = (await judge.run(str(output))).output
    return None if verdict.passed else verdict.feedback


writer = Agent(
    OpenAIChatModel("writer", provider=PROVIDER),
    name="writer",
    retries={"output": 3},
    capabilities=[Goal(goal=GOAL, verify=verify), TemporalDurability()],
)


@workflow.defn
class Pursue(PydanticAIWorkflow):
    __pydantic_ai_agents__ = [writer]

    @workflow.run
    async def run(self, task: str) -> str:
        return (await writer.run(task)).output
