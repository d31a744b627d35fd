"""Lists of runs, with and without our search attributes."""

import html
import re
from contextlib import suppress
from functools import partial

import pytest
from google.protobuf.duration_pb2 import Duration
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

import redraft
from redraft.client.run_list import RunFilter
from redraft.testing import Fail
from redraft.web import pages
from redraft.worker import create_worker
from tests.loops import loop, run_to_end, wait_for_review, wait_until
from tests.web.helpers import REVIEWED, extract_ids, extract_text, sign_in


@pytest.fixture
async def plain(server, unserved, prefix):
    """A served client in a namespace that lacks our search attributes."""
    request = RegisterNamespaceRequest(
        namespace=f"{prefix}plain", workflow_execution_retention_period=Duration(seconds=86400)
    )
    await unserved.temporal.workflow_service.register_namespace(request)
    temporal = await Client.connect(server.address, namespace=request.namespace)
    await wait_until(partial(is_ready, temporal))
    async with create_worker(temporal, redraft.RedraftPlugin(redraft.Config()), "plain"):
        yield redraft.Client(temporal, task_queue="plain")


async def is_ready(temporal):
    with suppress(RPCError):
        return await temporal.count_workflows() is not None


async def wait_for_ids(editor, expected, **query):
    """Wait until the inbox lists these ids, in this order."""

    async def get_matching_page():
        page = await editor.get("/", params=query)
        return extract_ids(page) == expected and page

    return await wait_until(get_matching_page)


async def follow_link(editor, page, label):
    return await editor.get(html.unescape(re.search(f'href="([^"]*)">{label}', page.text)[1]))


async def check_inbox(client, prefix):
    reviews, done = [f"{prefix}review-{n}" for n in (3, 2, 1)], [f"{prefix}done-{n}" for n in (3, 2, 1)]
    for run_id in reversed(reviews):
        await wait_for_review(await client.start(loop(draft="Mine", review=REVIEWED), id=run_id))
    for run_id in reversed(done):
        await run_to_end(client, loop(draft="Mine"), id=run_id)

    async with sign_in(client) as editor:
        page = await wait_for_ids(editor, reviews[:2] + done[:2], q=prefix)
        older = await follow_link(editor, page, "Older runs")
        assert (extract_ids(older), "Older runs" in older.text) == (done[2:], False)
        assert extract_ids(await follow_link(editor, page, "More to review")) == reviews[2:]

        await client.get(reviews[0]).approve()
        await client.temporal.get_workflow_handle(reviews[1]).terminate()
        await wait_for_ids(editor, reviews[:1], q=prefix, show="approved")
        await wait_for_ids(editor, reviews[1:2], q=prefix, show="cancelled")
        await wait_for_ids(editor, reviews[2:], q=prefix, show="review")
        await wait_for_ids(editor, [], q=prefix, show="working")


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_SIZE", 2)


async def test_reviews_come_first_and_lists_are_paged_and_filtered(client, prefix):
    await check_inbox(client, prefix)


async def test_the_inbox_works_in_a_namespace_without_our_search_attributes(plain, prefix):
    await check_inbox(plain, prefix)

    assert not await plain.host.search_attributes.are_registered(plain.temporal)


async def test_a_search_is_never_a_query(client, editor, prefix):
    ids = [f"{prefix}{name}" for name in ("it's", "a\\b", "50%", "a_c", 'a"b', "abc")]
    for run_id in ids:
        await run_to_end(client, loop(draft="Mine"), id=run_id)

    for run_id in reversed(ids):
        await wait_for_ids(editor, [run_id], q=run_id)
    for search in f"{prefix}%", "x' OR WorkflowId != '", "x\\":
        assert "No run matches" in extract_text(await editor.get("/", params={"q": search}))
    for query in {"show": "' OR 1"}, {"cursor": "nonsense"}, {"cursor": "0.YWJj"}, {"q": "\0"}:
        assert (await editor.get("/", params=query)).status_code == 400


async def test_a_resumed_run_is_listed_once_and_not_as_an_error(client, model, prefix):
    async def list_runs(stop_reason):
        return (await client.list_page(RunFilter(None, stop_reason, prefix))).runs

    model.scripts = {"writer": [Fail(401), "fixed"]}
    await run_to_end(client, loop(), id=prefix)
    await wait_until(partial(list_runs, "error"))
    await (await client.attach(prefix)).result()
    await wait_until(partial(list_runs, "passed"))

    assert await list_runs("error") == []
    assert (await client.list_page(RunFilter(id_prefix=prefix), limit=1)).next is None
