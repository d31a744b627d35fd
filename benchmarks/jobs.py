"""Times a function, typed data, a long document and a project through each interface: `python -m benchmarks.jobs`.

The model is scripted. A running worker serves the SDK and the API, and the command starts its own. Figures are the
median seconds from start to result.
"""

import argparse
import asyncio
import json
import os
import re
import secrets
import statistics
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

import httpx2
from pypdf import PdfWriter

import redraft
from benchmarks.documents import build_loop, translate_section
from redraft.http_server import serve_on_free_port
from redraft.spec.attachments import read_input_file
from redraft.temporal.connection import open_connection
from redraft.testing import ScriptedModel
from redraft.web.access import Access
from redraft.web.app import create_app
from tests.processes import Process, Server, private_home

type Job = tuple[str, dict[str, Any]]

_CHAPTER = "## Part {0}\n\nRead the [manual](https://example.com/{0}) first. " + "It covers the basics. " * 40 + "\n\n"
_SCHEMA = {"type": "array", "items": {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}}
_CONFIG = """functions = ["agent.py:write"]
allow.commands = ["python -c 'import m0; assert m0.VALUE == 2'"]
workspaces = {small.path = "small", large.path = "large"}
"""


def iter_jobs(home: Path) -> Iterator[Job]:
    for size in 1000, 1_000_000:
        loop = {"task": "Write.", "inputs": {"size": size}, "generator": {"function": "write"}}
        yield f"Function, {size // 1000:,} KB draft", loop | {"evaluators": [{"type": "contains", "all": "word"}]}
    for count, padding in (3, 0), (300, 4_000_000):
        (writer := PdfWriter()).add_blank_page(200, 200)
        writer.add_attachment("padding", secrets.token_bytes(padding))
        writer.write(pdf := home / "scan.pdf")
        loop = {"task": f"List {count} items.", "inputs": {"scan": read_input_file(pdf)}, "output": {"schema": _SCHEMA}}
        yield (
            f"Typed, {count} items from a {pdf.stat().st_size / 1000:,.0f} KB PDF",
            loop | {"generator": {"model": "openai:data"}},
        )
    for count in 20, 500:
        document = "".join(map(_CHAPTER.format, range(count)))
        yield f"Document, {len(document) // 1000} KB", build_loop(document)
    for name, count in ("small", 2), ("large", 500):
        (directory := home / name).mkdir()
        for index in range(count):
            (directory / f"m{index}.py").write_text("VALUE = 1\n" + "# A comment.\n" * 50)
        command = {"type": "command", "run": "python -c 'import m0; assert m0.VALUE == 2'"}
        loop = {"task": "Fix it.", "project": {"path": str(directory), "edit": ["*.py"]}, "evaluators": [command]}
        yield f"Project, {count} files", loop | {"generator": {"model": "openai:coder"}}


async def measure_median(run: Callable[[], Awaitable[bool]], repeats: int) -> str:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        assert await run(), "The run did not pass."
        seconds.append(time.perf_counter() - started)
    return f"{statistics.median(seconds):.2f}"


async def time_job(client: redraft.Client, http: httpx2.AsyncClient, path: Path, repeats: int) -> list[str]:
    async def run_sdk() -> bool:
        return (await (await client.start(redraft.Loop.load(path))).result()).passed

    async def run_command() -> bool:
        quiet = asyncio.subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "redraft", "run", path, stdout=quiet, stderr=quiet
        )
        return await process.wait() == 0

    async def run_api() -> bool:
        loop = json.loads(path.read_text())
        if project := loop.get("project"):
            project["path"] = Path(project["path"]).name
        run_id = (await http.post("/api/runs", json={"loop": loop})).raise_for_status().json()["id"]
        await client.get(run_id).result()
        return bool((await http.get(f"/api/runs/{run_id}/result")).raise_for_status().json()["passed"])

    await run_sdk()  # The worker's first run of each kind imports libraries.
    return [await measure_median(run, repeats) for run in (run_sdk, run_command, run_api)]


async def time_jobs(home: Path, repeats: int) -> None:
    await Server.start()
    jobs, connection, access = list(iter_jobs(home)), await open_connection(), Access(secrets.token_hex(16))
    (home / "agent.py").write_text("def write(context):\n    return 'word ' * (int(context.inputs['size']) // 5)\n")
    (home / "redraft.toml").write_text(_CONFIG)
    client, headers = redraft.Client(connection.temporal), {"authorization": f"Bearer {access.token}"}
    print("| Job | SDK | Command line | API |\n|---|--:|--:|--:|")
    with Process.worker(client.host.get_task_queue("")):
        async with (
            serve_on_free_port(create_app(client, access)) as address,
            httpx2.AsyncClient(base_url=address, headers=headers, timeout=120, trust_env=False) as http,
        ):
            for name, loop in jobs:
                (path := home / "loop.json").write_text(json.dumps(loop))
                print(f"| {name} | {' | '.join(await time_job(client, http, path, repeats))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    scripts = {
        "writer": translate_section,
        "data": lambda request: json.dumps([{"id": 1}] * int(re.findall(r"List (\d+)", request.prompt)[0])),
        "coder": "m0.py\n<edit><old>VALUE = 1</old><new>VALUE = 2</new></edit>",
    }
    with private_home() as home, ScriptedModel(scripts) as model:
        os.environ.update(model.env)
        asyncio.run(time_jobs(home, repeats))


if __name__ == "__main__":
    main()
