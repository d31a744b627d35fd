"""Answers each request from a recording or from the model, and logs the calls of every run."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from openai import AsyncOpenAI
from pydantic import BaseModel

from benchmarks.tokens.proxy.recordings import Recordings, Reply, compute_digest, derive_seed, extract_content
from benchmarks.tokens.proxy.upstream import Generation, Servers

TEMPERATURE = 0.7
OUTPUT_CAP = 512
REPLAY_SECONDS_PER_CHUNK = 0.03
# Recorded past a cut and charged to nobody, so that a replay, which is cut a little later, needs no model.
EXTRA_CHUNKS = 12


class Call(BaseModel):
    """What one request cost. With no finish reason, the client closed the stream after `output_tokens` chunks."""

    key: str
    input_tokens: int = 0
    output_tokens: int = 0
    finish_reason: str | None = None


class CallLog(BaseModel):
    """A run's calls. `error` is a failure of the benchmark itself, so the run is discarded and repeated."""

    model: str
    calls: list[Call] = []
    error: str | None = None


@dataclass
class Run:
    """One implementation's attempt at one task."""

    task: str
    priority: int
    log: CallLog
    repeats: Counter[str] = field(default_factory=Counter)
    generations: list[asyncio.Task[None]] = field(default_factory=list)
    server: AsyncOpenAI | None = None


class Recorder:
    def __init__(
        self, model: str, servers: Servers, recordings: Recordings, chunk_delay: float = REPLAY_SECONDS_PER_CHUNK
    ):
        self.model = model
        self._servers = servers
        self._recordings = recordings
        self._chunk_delay = chunk_delay
        self._generating: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def start_call(self, run: Run, body: dict[str, Any]) -> tuple[Call, AsyncGenerator[str]]:
        """Returns the call's record, which is updated as its chunks are read, and the chunks."""
        request = {**extract_content(body), "model": self.model, "temperature": TEMPERATURE, "max_tokens": OUTPUT_CAP}
        content = compute_digest(request)
        run.repeats[content] += 1
        call = Call(key=compute_digest(run.task, content, run.repeats[content]))
        run.log.calls.append(call)
        chunk_delay = self._chunk_delay if body.get("stream") else 0
        return call, self._iter_chunks(run, call, {**request, "seed": derive_seed(call.key)}, chunk_delay)

    async def _iter_chunks(
        self, run: Run, call: Call, request: dict[str, Any], chunk_delay: float
    ) -> AsyncGenerator[str]:
        async with self._generating[call.key]:
            reply = self._recordings.load(call.key) or Reply(request=request)
        call.input_tokens = reply.input_tokens
        # A client that does not stream never cuts, so it has no use for the start of a reply.
        replayed = reply.chunks if reply.finish_reason or chunk_delay else []
        for chunk in replayed:
            await asyncio.sleep(chunk_delay)
            call.output_tokens += 1
            yield chunk
        if reply.finish_reason is None:
            reply = Reply(request=request)
            async with aclosing(self._iter_new_chunks(run, call, Generation(reply), replayed)) as chunks:
                async for chunk in chunks:
                    call.output_tokens += 1
                    yield chunk
        call.output_tokens, call.finish_reason = reply.output_tokens, reply.finish_reason

    async def _iter_new_chunks(
        self, run: Run, call: Call, generation: Generation, sent: list[str]
    ) -> AsyncGenerator[str]:
        """Generate from the start with the same seed, and give the chunks that follow those already sent."""
        run.generations.append(asyncio.create_task(self._record(run, call, generation)))
        unmatched = iter(sent)
        try:
            while (chunk := await generation.chunks.get()) is not None:
                if (expected := next(unmatched, None)) is None:
                    yield chunk
                elif chunk != expected:
                    run.log.error = "The same seed gave a reply that differs from its cut recording."
        finally:
            if run.log.error is None:
                generation.stop_at = call.output_tokens + EXTRA_CHUNKS

    async def _record(self, run: Run, call: Call, generation: Generation) -> None:
        try:
            async with self._generating[call.key], self._servers.acquire_slot(run.priority, run.server) as run.server:
                await generation.run(run.server)
                self._recordings.save(call.key, generation.reply)
                call.input_tokens = generation.reply.input_tokens
        except Exception as error:
            run.log.error = f"The model's server failed: {error!r}"
        finally:
            generation.chunks.put_nowait(None)
