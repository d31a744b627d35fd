"""The model's servers: slot scheduling, and one generation in progress."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from openai import AsyncOpenAI

from benchmarks.tokens.proxy.recordings import Reply


class Servers:
    """Allocates slots by priority, then in arrival order."""

    def __init__(self, clients: list[AsyncOpenAI], slots_per_server: int) -> None:
        self._free = dict.fromkeys(clients, slots_per_server)
        self._waiting: set[tuple[int, int]] = set()
        self._arrivals = itertools.count()
        self._changed = asyncio.Condition()

    @asynccontextmanager
    async def acquire_slot(self, priority: int, preferred: AsyncOpenAI | None) -> AsyncIterator[AsyncOpenAI]:
        """A slot, if possible on the preferred server, which may still hold the prompt's prefix."""
        queue_key = (-priority, next(self._arrivals))
        async with self._changed:
            self._waiting.add(queue_key)
            await self._changed.wait_for(lambda: queue_key == min(self._waiting) and any(self._free.values()))
            self._waiting.remove(queue_key)
            client = preferred if preferred and self._free[preferred] else max(self._free, key=self._free.__getitem__)
            self._free[client] -= 1
            self._changed.notify_all()
        try:
            yield client
        finally:
            async with self._changed:
                self._free[client] += 1
                self._changed.notify_all()


class Generation:
    """A reply as it is generated. It outlives its reader, so that what was produced can be counted and kept."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.stop_at: int | None = None
        self.chunks: asyncio.Queue[str | None] = asyncio.Queue()

    async def run(self, client: AsyncOpenAI) -> None:
        await self._stream(client)
        if self.reply.finish_reason is None:
            self.reply.output_tokens = len(self.reply.chunks)
            self.reply.input_tokens = await self._count_prompt(client)

    async def _stream(self, client: AsyncOpenAI) -> None:
        reply = self.reply
        stream = await client.chat.completions.create(
            **reply.request, stream=True, stream_options={"include_usage": True}
        )
        async with stream:
            async for chunk in stream:
                if chunk.usage:
                    reply.input_tokens, reply.output_tokens = chunk.usage.prompt_tokens, chunk.usage.completion_tokens
                for choice in chunk.choices:
                    reply.finish_reason = choice.finish_reason or reply.finish_reason
                    if choice.delta.content:
                        reply.chunks.append(choice.delta.content)
                        self.chunks.put_nowait(choice.delta.content)
                if reply.finish_reason is None and self.stop_at is not None and len(reply.chunks) >= self.stop_at:
                    return
        if reply.finish_reason is None and reply.chunks:
            # Ollama ends a reply that repeats one token this way. It is cut off, and its usage is never sent.
            reply.finish_reason, reply.output_tokens = "length", len(reply.chunks)
            reply.input_tokens = await self._count_prompt(client)
        if not reply.input_tokens:
            raise ConnectionError("The model's server ended its stream without reporting usage.")

    async def _count_prompt(self, client: AsyncOpenAI) -> int:
        """A stream that is cut reports no usage, so ask again for a single token."""
        answer = await client.chat.completions.create(**{**self.reply.request, "max_tokens": 1})
        return int(answer.usage.prompt_tokens)
