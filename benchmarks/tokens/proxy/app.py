"""The proxy's HTTP API: Chat Completions under /runs/ID/v1, and the opening and closing of runs."""

import asyncio
import json
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import JSONResponse, StreamingResponse

from benchmarks.tokens.proxy.recorder import Call, CallLog, Recorder, Run


def create_app(recorder: Recorder) -> FastAPI:
    app = FastAPI()
    runs: dict[str, Run] = {}

    @app.post("/runs")
    async def open_run(task: str, priority: int = 0) -> str:
        run_id = uuid.uuid4().hex
        runs[run_id] = Run(task, priority, CallLog(model=recorder.model))
        return run_id

    @app.delete("/runs/{run_id}")
    async def close_run(run_id: str) -> CallLog:
        run = runs.pop(run_id)
        await asyncio.gather(*run.generations)
        return run.log

    @app.post("/runs/{run_id}/v1/chat/completions")
    async def complete(run_id: str, body: dict[str, Any]) -> Response:
        if body.get("tools"):
            runs[run_id].log.error = "The proxy records text only, and a request offered tools."
            raise HTTPException(400, runs[run_id].log.error)
        call, chunks = recorder.start_call(runs[run_id], body)
        head = {"id": call.key, "created": 1, "model": body["model"]}
        if body.get("stream"):
            return StreamingResponse(_stream_events(head, call, chunks), media_type="text/event-stream")
        message = {"role": "assistant", "content": "".join([chunk async for chunk in chunks])}
        choice = {"index": 0, "message": message, "finish_reason": call.finish_reason}
        return JSONResponse({**head, "object": "chat.completion", "choices": [choice], "usage": _build_usage(call)})

    return app


async def _stream_events(head: dict[str, Any], call: Call, chunks: AsyncGenerator[str]) -> AsyncGenerator[str]:
    def encode_event(**fields: Any) -> str:
        return f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', **fields})}\n\n"

    yield encode_event(choices=[{"index": 0, "delta": {"role": "assistant"}, "finish_reason": None}])
    async with aclosing(chunks):
        async for chunk in chunks:
            yield encode_event(choices=[{"index": 0, "delta": {"content": chunk}, "finish_reason": None}])
    yield encode_event(choices=[{"index": 0, "delta": {}, "finish_reason": call.finish_reason}])
    yield encode_event(choices=[], usage=_build_usage(call))
    yield "data: [DONE]\n\n"


def _build_usage(call: Call) -> dict[str, int]:
    total = call.input_tokens + call.output_tokens
    return {"prompt_tokens": call.input_tokens, "completion_tokens": call.output_tokens, "total_tokens": total}
