"""A pydantic-ai agent as the generator. After `pip install "pydantic-ai-slim[openai]"`: python agent.py [MODEL]"""

import sys

from pydantic_ai import Agent

import redraft

agent = Agent(sys.argv[1] if sys.argv[1:] else "openai:gpt-6-luna", instructions="You answer customers' questions.")


@agent.tool_plain
def get_delivery_day(order_number: int) -> str:
    """The day on which an order arrives."""
    return "Tuesday"


async def write_reply(context: redraft.Context) -> redraft.Generation:
    # `prompt` joins `task`, `requirements`, `draft`, `findings` and `notes`, which the context also has apart.
    run = await agent.run(context.prompt)
    usage = redraft.Usage(input_tokens=run.usage.input_tokens, output_tokens=run.usage.output_tokens)
    return redraft.Generation(run.output, usage)


result = redraft.refine(
    "Tell the customer when order 4711 arrives.",
    generator=write_reply,
    evaluators=[{"type": "contains", "all": ["4711"]}, {"type": "length", "max_words": 40}],
    stop={"max_tokens": 20_000},
)
print(result.text or result.error)
print(f"{result.stop_reason} after {len(result.rounds)} rounds and {result.usage.total_tokens} tokens")
