"""What the implementations share: one private server, one scripted model, and this process as their client."""

import os
import uuid
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import psutil
from temporalio.client import Client

from benchmarks.engine import workload
from redraft.local.server import ensure_server
from redraft.temporal.connection import open_connection
from redraft.testing import ScriptedModel
from tests.processes import Server, private_home


@dataclass(frozen=True)
class Harness:
    temporal: Client
    address: str
    server_pid: int
    """The gateway's. `get_cpu_seconds` and `get_rss_megabytes` include its child, Temporal."""
    model: ScriptedModel


@asynccontextmanager
async def open_harness() -> AsyncIterator[Harness]:
    with private_home(), ScriptedModel(workload.SCRIPTS) as model:
        os.environ.update(model.env)
        await Server.start()
        server = await ensure_server()
        yield Harness((await open_connection()).temporal, server.address, server.pid, model)


def generate_id() -> str:
    return uuid.uuid4().hex


def get_cpu_seconds(pid: int) -> float:
    return sum(times.user + times.system for times in map(psutil.Process.cpu_times, _get_process_tree(pid)))


def get_rss_megabytes(pid: int) -> float:
    return sum(process.memory_info().rss for process in _get_process_tree(pid)) / 1e6


def _get_process_tree(pid: int) -> list[psutil.Process]:
    """The embedded server is two processes: the gateway, and Temporal as its child. Our own children are workers."""
    process = psutil.Process(pid)
    return [process] if pid == os.getpid() else [process, *process.children(recursive=True)]


def format_table(columns: dict[str, dict[str, str]]) -> str:
    """Markdown, with a column for each implementation and a row for each figure."""
    figures = dict.fromkeys(figure for column in columns.values() for figure in column)
    rows = [[figure, *(column.get(figure, "") for column in columns.values())] for figure in figures]
    return "\n".join(map(_format_row, [["", *columns], ["---"] * (len(columns) + 1), *rows]))


def _format_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
