"""fast-agent's evaluator-optimizer, with the checks as a custom evaluator agent, or with the model as judge."""

import asyncio
import os
from typing import Any

from fast_agent import FastAgent, Prompt, RequestParams
from fast_agent.agents import McpAgent
from job import TIMEOUT_SECONDS, Job, serve

_JUDGE = """Evaluate the response against these criteria:
{criteria}
Rate it EXCELLENT only if it meets every one, and otherwise GOOD, FAIR or POOR, with specific feedback."""


def solve_task(job: Job) -> str:
    os.environ["GENERIC_BASE_URL"] = job.base_url
    fast = FastAgent("benchmark", parse_cli_args=False, quiet=True, no_home=True)
    # Its prompts repeat the request and the last draft, so history would only add tokens.
    params = RequestParams(streaming_timeout=TIMEOUT_SECONDS, use_history=False)
    settings = {"model": "generic.model", "request_params": params, "use_history": False}
    if job.variant == "judge":
        criteria = "\n".join(f"- {requirement}" for requirement in job.requirements)
        evaluator = fast.agent(name="evaluator", instruction=_JUDGE.format(criteria=criteria), **settings)
    else:
        evaluator = fast.custom(_build_checking_agent(job), name="evaluator", **settings)

    @fast.agent(name="generator", instruction="You are a helpful assistant.", **settings)
    @evaluator
    @fast.evaluator_optimizer(
        name="loop",
        generator="generator",
        evaluator="evaluator",
        min_rating="EXCELLENT",
        max_refinements=job.max_drafts - 1,
    )
    async def main() -> str:
        async with fast.run() as agents:
            return str(await agents.loop.send(job.prompt))

    return str(asyncio.run(main()))


def _build_checking_agent(job: Job) -> type:
    class CheckingAgent(McpAgent):
        async def structured(self, messages: list[Any], model: Any, request_params: Any = None) -> tuple[Any, Any]:
            quoted = messages[-1].all_text().partition("<fastagent:response>\n")[2]
            findings = job.check(quoted.rpartition("\n    </fastagent:response>")[0])
            rating = "EXCELLENT" if not findings else "FAIR" if len(findings) < len(job.requirements) else "POOR"
            verdict = model(rating=rating, feedback="\n".join(findings), needs_improvement=bool(findings))
            return verdict, Prompt.assistant(verdict.model_dump_json())

    return CheckingAgent


if __name__ == "__main__":
    serve(solve_task)
