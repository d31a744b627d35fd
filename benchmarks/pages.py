"""Times the review page, the report and the JSON API over HTTP: `python -m benchmarks.pages --runs 5000`.

It starts a Temporal server of its own, and fills it with real runs of a scripted model. The worker, the web server and
the HTTP client share this process.
"""

import argparse
import asyncio
import random
import re
import secrets
import statistics
import time
from collections.abc import Awaitable, Callable
from functools import partial
from html import unescape
from typing import Any

import httpx2

import redraft
from redraft.client.run_list import RunFilter
from redraft.http_server import serve_on_free_port
from redraft.temporal.connection import open_connection
from redraft.testing import RecordedRequest, ScriptedModel, verdict
from redraft.web.access import Access
from redraft.web.app import create_app
from redraft.worker import create_worker
from tests.processes import Server, private_home

Request = Callable[[], Awaitable[httpx2.Response]]

FINAL_REVIEW = {"when": "before_finish"}
CRITERIA = [f"Criterion {number}" for number in range(1, 7)]
VOCABULARY = [f"word{number}" for number in range(2000)]
RUNS_AT_ONCE = 20


def build_text(size: int, revision: int) -> str:
    """Every revision has the same sentences, with a different twentieth of their words replaced."""
    words, changes = random.Random(0).choices(VOCABULARY, k=size // 9), random.Random(revision)
    words = [changes.choice(VOCABULARY) if changes.random() < 0.05 else word for word in words]
    return " ".join(" ".join(words[start : start + 15]) + "." for start in range(0, len(words), 15))


def write_draft(request: RecordedRequest) -> str:
    return build_text(4000, request.number)


def judge_draft(request: RecordedRequest) -> str:
    """It fails one criterion, and answers on the benchmark's notes too."""
    answers = ["NO", *["YES"] * (len(CRITERIA) - 1 + len(set(re.findall(r"Remark \d+", request.prompt))))]
    return verdict(*answers, quote=" ".join(build_text(4000, 0).split()[20:23]))


def build_judged_loop(rounds: int) -> dict[str, Any]:
    return {
        "task": "Write an essay.",
        "generator": {"model": "chat:writer"},
        "evaluators": [{"type": "judge", "model": "chat:judge", "criteria": CRITERIA}],
        "strategy": {"revise": "repair"},
        "stop": {"max_rounds": rounds},
        "review": FINAL_REVIEW,
    }


def build_loop_with_draft(draft: str, review: dict[str, str]) -> dict[str, Any]:
    return {"task": "Write an essay.", "generator": {"model": "chat:writer"}, "draft": draft, "review": review}


async def wait_for_review(run: redraft.Run, rounds: int) -> None:
    while (status := await run.status()).state != "review" or status.round < rounds:
        if status.state == "finished":
            raise RuntimeError(f"{run.id} ended early: {status.stop_reason}. {status.error}")
        await asyncio.sleep(0.2)


async def fill_inbox(client: redraft.Client, count: int) -> None:
    """A fifth of the runs wait for review, and the rest have finished."""
    numbers = iter(range(count))

    async def start_runs() -> None:
        for number in numbers:
            review = {} if number % 5 else FINAL_REVIEW
            run = await client.start(build_loop_with_draft("An essay.", review), id=f"essay-{number}")
            await (wait_for_review(run, 1) if review else run.result())

    await asyncio.gather(*(start_runs() for _ in range(RUNS_AT_ONCE)))
    while not (await client.list_page(RunFilter(id_prefix=f"essay-{count - 1}"))).runs:
        await asyncio.sleep(0.2)


class RequestTimer:
    def __init__(self, client: redraft.Client, http: httpx2.AsyncClient, repeats: int) -> None:
        self._client, self._http, self._repeats = client, http, repeats

    async def time_request(self, label: str, case: str, request: Request, repeats: int | None = None) -> None:
        times = []
        for _ in range(repeats or self._repeats):
            started = time.perf_counter()
            response = (await request()).raise_for_status()
            times.append((time.perf_counter() - started) * 1000)
        figures = f"{statistics.median(times):,.0f} | {max(times):,.0f} | {len(response.content) / 1000:,.1f}"
        print(f"| {label} | {case} | {len(times)} | {figures} |", flush=True)

    async def time_get(self, label: str, case: str, path: str, **query: str | int) -> None:
        await self.time_request(label, case, partial(self._http.get, path, params=query or None))

    async def time_run_requests(self, rounds: int) -> None:
        run_id, case = f"rounds-{rounds}", f"{rounds} rounds of 4 KB"
        path, post = f"/api/runs/{run_id}", self._http.post
        run = await self._client.start(build_judged_loop(rounds), id=run_id)
        await wait_for_review(run, rounds)
        await self.time_get("Run page", case, "/run", id=run_id)
        await self.time_get("Report", case, "/run/report", id=run_id)
        await self.time_get("`GET /api/runs/ID`", case, path)
        await self.time_get("`GET /api/runs/ID/rounds/1`", case, f"{path}/rounds/1")
        await self.time_request("`POST /api/runs/ID/attach`", case, partial(post, f"{path}/attach"))
        await self.time_request("`POST /api/runs/ID/pause`", case, partial(post, f"{path}/pause"))
        notes = ({"text": f"Remark {number}"} for number in range(self._repeats))
        await self.time_request(
            "`POST /api/runs/ID/feedback`", case, lambda: post(f"{path}/feedback", json=next(notes))
        )
        await self.time_request("`POST /api/runs/ID/approve`", case, partial(post, f"{path}/approve"), repeats=1)
        await run.result()
        await self.time_get("`GET /api/runs/ID/result`", case, f"{path}/result")
        fork_body = {"changes": {"stop": {"threshold": 0.5}, "review": {"when": "never"}}}
        await self.time_request("`POST /api/runs/ID/fork`", case, partial(post, f"{path}/fork", json=fork_body))

    async def time_long_drafts(self, size: int) -> None:
        case = f"2 drafts of {size // 1000:,} KB"
        run = await self._client.start(build_loop_with_draft(build_text(size, 1), FINAL_REVIEW))
        await wait_for_review(run, 1)
        await run.edit(build_text(size, 2))
        await wait_for_review(run, 2)
        await self.time_get("Run page", case, "/run", id=run.id)
        await self.time_get("Report", case, "/run/report", id=run.id)

    async def time_start_request(self, size: int) -> None:
        body = {"loop": build_loop_with_draft(build_text(size, 1), {})}
        request = partial(self._http.post, "/api/runs", json=body)
        await self.time_request("`POST /api/runs`", f"a draft of {size // 1000:,} KB", request)

    async def time_inbox(self, count: int) -> None:
        await fill_inbox(self._client, count)
        case = f"{count:,} runs"
        await self.time_get("Inbox", case, "/")
        if next_link := re.search(r'rel="next" href="(.*?)"', (await self._http.get("/")).text):
            await self.time_get("Inbox, second page", case, unescape(next_link[1]))
        await self.time_get("Inbox, an outcome that no run has", case, "/", show="budget")
        await self.time_get("Inbox, search by id", case, "/", q="essay-1")
        await self.time_get("`GET /api/runs`", case, "/api/runs")


async def measure(options: argparse.Namespace, model: ScriptedModel) -> None:
    await Server.start()
    temporal, access = (await open_connection()).temporal, Access(secrets.token_hex(16))
    client, plugin = redraft.Client(temporal), redraft.RedraftPlugin(redraft.Config(endpoints=model.endpoints))
    headers = {"authorization": f"Bearer {access.token}"}
    async with (
        create_worker(temporal, plugin, client.host.get_task_queue("")),
        serve_on_free_port(create_app(client, access)) as address,
        httpx2.AsyncClient(base_url=address, headers=headers, timeout=120, trust_env=False) as http,
    ):
        await http.get("/", params={"token": access.token})
        timer = RequestTimer(client, http, options.repeats)
        print("| Request | On | Times | Median, ms | Slowest, ms | Response, KB |\n|---|---|--:|--:|--:|--:|")
        await timer.time_inbox(options.runs)
        for rounds in sorted({3, options.rounds}):
            await timer.time_run_requests(rounds)
        await timer.time_long_drafts(options.draft_bytes)
        for size in 4000, options.draft_bytes:
            await timer.time_start_request(size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="Runs in the inbox.")
    parser.add_argument("--rounds", type=int, default=50, help="Rounds of the large run.")
    parser.add_argument("--draft-bytes", type=int, default=1_000_000, help="The size of the long drafts.")
    parser.add_argument("--repeats", type=int, default=15)
    options = parser.parse_args()
    with private_home(), ScriptedModel({"writer": write_draft, "judge": judge_draft}) as model:
        asyncio.run(measure(options, model))


if __name__ == "__main__":
    main()
