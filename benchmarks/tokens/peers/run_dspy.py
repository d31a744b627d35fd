"""dspy's BestOfN and Refine: the reward is the share of the checks that a draft passes."""

import runpy
from pathlib import Path
from typing import Any

import dspy
from job import TIMEOUT_SECONDS, Job, serve

_REWARD = """def reward(args, pred):
    requirements = {requirements!r}
    return 1 - len(broken_requirements(pred.answer)) / len(requirements)
"""


class SchemaLM(dspy.LM):
    """dspy's catalogue lacks the proxy's model, so it must be told that its JSON fallback can have a schema."""

    supports_response_schema = True
    supported_params = frozenset({"response_format"})


# The cheapest module for dspy: no reasoning field, and little source for Refine to show its adviser.
class Answerer(dspy.Module):
    def __init__(self) -> None:
        super().__init__()
        self.predict = dspy.Predict("question -> answer")

    def forward(self, question: str) -> dspy.Prediction:
        return self.predict(question=question)


def solve_task(job: Job) -> str | None:
    lm = SchemaLM(
        "openai/model", model_type="chat", api_base=job.base_url, api_key="none", cache=False, timeout=TIMEOUT_SECONDS
    )
    dspy.configure(lm=lm)
    strategy = getattr(dspy, job.variant)
    program = strategy(module=Answerer(), N=job.max_drafts, reward_fn=_build_reward(job), threshold=1)
    best = program(question=job.prompt)
    return None if best is None else str(best.answer)


def _build_reward(job: Job) -> Any:
    """Refine shows the reward's source to its adviser, so the source spells out this task's requirements."""
    source = Path("reward.py").resolve()
    source.write_text(_REWARD.format(requirements=job.requirements), encoding="utf-8")
    return runpy.run_path(str(source), {"broken_requirements": job.check})["reward"]


if __name__ == "__main__":
    serve(solve_task)
