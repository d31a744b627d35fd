"""pydantic-ai's Goal: the checks are its verifier, and their findings go back to the model."""

from job import TIMEOUT_SECONDS, Job, serve
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.ollama import OllamaProvider
from pydantic_ai_harness import Goal


def solve_task(job: Job) -> str:
    async def verify(ctx: RunContext[None], output: object) -> str | None:
        return "\n".join(job.check(str(output))) or None

    agent = Agent(
        OpenAIChatModel("model", provider=OllamaProvider(base_url=job.base_url)),
        model_settings={"timeout": TIMEOUT_SECONDS},
        retries={"output": job.max_drafts - 1},
        capabilities=[Goal(goal=f"Answer the request. {'. '.join(job.requirements)}.", verify=verify)],
    )
    return str(agent.run_sync(job.prompt).output)


if __name__ == "__main__":
    serve(solve_task)
