"""Puts the proxy in front of a model, on loopback."""

import asyncio
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import uvicorn
from openai import AsyncOpenAI

from benchmarks.tokens.proxy.app import create_app
from benchmarks.tokens.proxy.recorder import Recorder
from benchmarks.tokens.proxy.recordings import Recordings
from benchmarks.tokens.proxy.upstream import Servers


class Model(NamedTuple):
    name: str
    base_urls: list[str]
    api_key: str


def find_model(name: str, base_urls: list[str] | None) -> Model:
    """The model at the given servers or, with none, that Hugging Face repository served on this machine."""
    if base_urls:
        return Model(name, base_urls, os.environ.get("BENCHMARK_API_KEY", "none"))
    from redraft.local.ollama.models import serve_model

    local = asyncio.run(serve_model(name))
    return Model(local.name, [local.base_url], "none")


def create_recorder(model: Model, work: Path, slots: int) -> Recorder:
    clients = [AsyncOpenAI(base_url=url, api_key=model.api_key, timeout=None) for url in model.base_urls]
    return Recorder(model.name, Servers(clients, slots), Recordings(work / "recordings"))


@contextmanager
def serve_proxy(recorder: Recorder, port: int = 0) -> Iterator[str]:
    """The URL of a proxy that runs in a thread until the block ends."""
    server = uvicorn.Server(uvicorn.Config(create_app(recorder), log_level="warning", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
