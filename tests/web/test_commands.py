"""`redraft ui` and `redraft report`."""

import asyncio
import json
import re
import signal
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager

import httpx2
import pytest
from playwright.async_api import expect
from typer.testing import CliRunner

from redraft.cli.app import app
from redraft.http_server import open_listener
from redraft.web.access import load_token
from tests.loops import contains, loop, wait_for_review
from tests.web.helpers import REVIEWED


async def run_cli(*arguments):
    return await asyncio.to_thread(CliRunner().invoke, app, arguments)


@asynccontextmanager
async def start_ui():
    """Yields the process of `redraft ui` and its JSON output."""
    command = [sys.executable, "-m", "redraft", "ui", "--port", "0", "--json"]
    process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE)
    try:
        yield process, json.loads(await process.stdout.readuntil(b"}"))
    finally:
        process.send_signal(signal.SIGINT)
        await process.wait()


async def renew_token(url):
    outcome = await run_cli("ui", "--new-token", "--json", "--port", url.rpartition(":")[2])
    assert outcome.exit_code == 0, outcome.output
    return json.loads(outcome.stdout)


def build_bearer(output):
    return {"authorization": f"Bearer {output['token']}"}


async def test_a_new_token_revokes_the_link_cookie_and_token_on_a_running_server(client, model):
    model.scripts = {"writer": "Dear Ada"}
    run = await client.start(loop(review=REVIEWED))
    await wait_for_review(run)
    async with start_ui() as (_, old), httpx2.AsyncClient(base_url=old["url"], trust_env=False, timeout=60) as http:
        assert (await http.get(old["link"], follow_redirects=True)).status_code == 200
        in_flight = asyncio.create_task(http.get(f"/api/runs/{run.id}/result?wait=60", headers=build_bearer(old)))
        assert (await http.get("/api/runs", headers=build_bearer(old))).status_code == 200

        new = await renew_token(old["url"])
        await run.approve()

        assert (await in_flight).status_code == 401
        for path in old["link"], "/", "/api/runs":
            assert (await http.get(path, headers=build_bearer(old))).status_code == 401
        assert (await http.get(new["link"], follow_redirects=True)).status_code == 200
        assert (await http.get("/api/runs", headers=build_bearer(new))).status_code == 200


@pytest.mark.browser
async def test_an_open_tab_asks_for_a_new_link_after_the_token_is_renewed(server, page):
    async with start_ui() as (_, old):
        await page.goto(old["link"])
        await renew_token(old["url"])
        await expect(page.get_by_text("Ask for a new link")).to_be_visible()


async def test_a_new_token_prints_no_link_to_another_programs_port_but_still_revokes():
    old_token = load_token()
    with open_listener("127.0.0.1", 0) as taken:
        outcome = await run_cli("ui", "--new-token", "--port", str(taken.getsockname()[1]))

    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert load_token() != old_token


async def test_ui_serves_on_loopback_logs_no_token_and_stops_when_interrupted(server):
    async with start_ui() as (process, output), httpx2.AsyncClient(trust_env=False, timeout=60) as http:
        page = await http.get(output["link"], follow_redirects=True)
    rest = b"".join(await process.communicate()).decode()

    assert (page.status_code, page.url.host, page.url.query) == (200, "127.0.0.1", b"")
    assert output["token"] not in rest
    assert (process.returncode, "Traceback" in rest) == (130, False)


async def test_ui_explains_a_bad_address():
    with open_listener("127.0.0.1", 0) as taken:
        for arguments, remedy in [
            (["--port", str(taken.getsockname()[1])], "another --host or --port"),
            (["--host", "0.0.0.0"], "--url"),
            (["--url", "https://example.test/path"], "no path"),
        ]:
            outcome = await run_cli("ui", *arguments)
            assert (outcome.exit_code, remedy in outcome.stderr) == (2, True)


async def test_a_report_is_one_file_with_every_round_and_no_actions(client, model, tmp_path):
    model.scripts = {"writer": ["Première", "Première, yes"]}
    run = await client.start(loop(contains("yes"), review=REVIEWED))
    await wait_for_review(run)
    await run_cli("report", run.id, "--out", str(tmp_path / "report.html"))
    report = (tmp_path / "report.html").read_text("utf-8")

    assert re.findall(r'id="round-(\d)"', report) == ["2", "1"]
    assert "Première<ins>, yes</ins>" in report
    assert not re.search(r'<(form|button|script)|(href|src)="(?!#|data:)|url\(|@import', report)
    assert (await run_cli("report", run.id, "--out", str(tmp_path / "no" / "directory.html"))).exit_code == 2
