"""The HTML pages. A run's id is in the query string, because a browser would normalize a path such as `..`."""

import asyncio
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse, Response

from redraft.client.run_list import RunFilter, RunPage
from redraft.records.result import Phase
from redraft.web.renderer import render_page, render_report
from redraft.web.run_service import ClientDependency, compute_page_version
from redraft.web.views.run import RunView

PAGE_SIZE = 25

router = APIRouter(include_in_schema=False)


@router.get("/")
async def show_inbox(
    client: ClientDependency, show: str = "", q: Annotated[str, Query(max_length=200)] = "", cursor: str = ""
) -> Response:
    """`show` is a state or a stop reason. Without it, the runs that wait for review come first."""
    prefix, reviews = q.strip(), RunPage(runs=[])
    filters: dict[str, Any] = {"state" if show in get_args(Phase) else "stop_reason": show or None}
    page_request = client.list_page(
        RunFilter(**filters, id_prefix=prefix, skip_reviews=not show), limit=PAGE_SIZE, cursor=cursor
    )
    if show or cursor:
        page = await page_request
    else:
        page, reviews = await asyncio.gather(
            page_request, client.list_page(RunFilter("review", None, prefix), limit=PAGE_SIZE)
        )
    return HTMLResponse(render_page("inbox.html", reviews=reviews, page=page, show=show, q=prefix, cursor=cursor))


@router.get("/run")
async def show_run(
    client: ClientDependency,
    id: str,
    round: int | None = None,
    against: int | None = None,
    sent: str = "",
    since: str = "",
) -> Response:
    """`sent` is the message whose receipt to show. `since` is the version that the browser already has."""
    if (version := await compute_page_version(client, id)) == since:
        return Response(status_code=204)
    run = client.get(id)
    view = RunView(await run.transcript(), round, against)
    context = {"run": view, "version": version, "temporal_url": run.url, "receipt": sent and view.build_receipt(sent)}
    # In a thread, because this process may also be a worker with heartbeats to send.
    return HTMLResponse(await asyncio.to_thread(render_page, "run.html", **context))


@router.get("/run/draft")
async def download_draft(client: ClientDependency, id: str, round: int) -> Response:
    text = await client.get(id).draft(round)
    return Response(text, media_type="text/plain", headers=_build_download_headers(f"round-{round}.txt"))


@router.get("/run/report")
async def download_report(client: ClientDependency, id: str) -> Response:
    report = await asyncio.to_thread(render_report, await client.get(id).transcript())
    return HTMLResponse(report, headers=_build_download_headers("report.html"))


def _build_download_headers(name: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="{name}"'}
