"""The model's speed, measured once, which turns token counts into seconds that a busy machine does not distort."""

import time
import uuid

from openai import OpenAI
from openai.types import CompletionUsage
from pydantic import BaseModel


class Rates(BaseModel):
    input_per_second: float
    output_per_second: float

    def estimate_seconds(self, input_tokens: int, output_tokens: int) -> float:
        return input_tokens / self.input_per_second + output_tokens / self.output_per_second


def measure_rates(client: OpenAI, model: str) -> Rates:
    prompt = "Write a very long story about a dragon."
    _time_request(client, model, prompt, 1)  # Loads the model, and leaves the story's prompt in its cache.
    written, writing_seconds = _time_request(client, model, prompt, 200)
    read, reading_seconds = _time_request(client, model, f"{uuid.uuid4()} {prompt * 50}", 1)
    return Rates(
        input_per_second=read.prompt_tokens / reading_seconds,
        output_per_second=written.completion_tokens / writing_seconds,
    )


def _time_request(client: OpenAI, model: str, prompt: str, max_tokens: int) -> tuple[CompletionUsage, float]:
    started = time.monotonic()
    reply = client.chat.completions.create(
        model=model, messages=[{"role": "user", "content": prompt}], max_tokens=max_tokens
    )
    assert reply.usage is not None
    return reply.usage, time.monotonic() - started
