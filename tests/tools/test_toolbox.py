import asyncio
import json
import logging
import re
import subprocess
import sys
import traceback
from contextlib import aclosing, suppress

import psutil
import pytest
import pytest_asyncio
from pydantic import ValidationError

from redraft.config import McpServer
from redraft.errors import InputError
from redraft.records.chat import Tool
from redraft.tools import Toolbox, ToolServerError
from redraft.tools.toolbox import assign_unique_names
from tests.tools.server import COMMAND, serve_http

SECRET = "canary-5f2a9c71"
shared_loop = pytest.mark.asyncio(loop_scope="module")


def build_tool(name, server="web"):
    return Tool(name=name, input_schema={}, server=server, server_tool=name)


def open_toolbox(**settings):
    return aclosing(Toolbox({"web": McpServer(**settings)}))


async def wait_for_path(path):
    while not path.exists():
        await asyncio.sleep(0.01)


@pytest.fixture(scope="module")
def url():
    with serve_http(SECRET) as address:
        yield address


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["stdio", "http"])
async def toolbox(request, url):
    stdio, http = {"command": COMMAND}, {"url": url, "headers": {"Authorization": f"Bearer {SECRET}"}}
    async with open_toolbox(**(stdio if request.param == "stdio" else http)) as opened:
        yield opened


@shared_loop
async def test_lists_all_tools_or_one_and_each_only_once(toolbox):
    tools = await toolbox.list_tools(["web.fetch", "web"])
    assert [item.name for item in tools].count("fetch") == 1
    assert "docs_read_all" in [item.name for item in tools]
    (fetch,) = await toolbox.list_tools(["web.fetch"])
    assert (fetch.description, fetch.input_schema["required"]) == ("Read a page.", ["url"])
    with pytest.raises(InputError, match="Did you mean 'fetch'"):
        await toolbox.list_tools(["web.fetsh"])


@shared_loop
@pytest.mark.parametrize(
    ("name", "arguments", "is_error", "expected"),
    [
        ("search", '{"query": "Eiffel"}', False, "1889"),
        ("get_temperature", "", False, '{"celsius": 21}'),
        ("get_image", " ", False, "image/png, 8 bytes"),
        ("docs.read/all", "null", False, "Buy milk\n[Link to more: note://2]"),
        ("fetch", '{"url": "nowhere"}', True, "404: nowhere"),
        ("fetch", '{"url": ', True, "one JSON object"),
        ("fetch", "[1]", True, "one JSON object"),
        ("fetch", "", True, "url"),
        ("invented", "{}", True, "invented"),
    ],
)
async def test_every_kind_of_result_reaches_the_model(toolbox, name, arguments, is_error, expected):
    result = await toolbox.call(build_tool(name), arguments)
    assert result.is_error == is_error
    assert expected in result.text


@shared_loop
async def test_a_3_mb_result_is_clipped_and_says_so(toolbox):
    result = await toolbox.call(build_tool("huge"), "")
    assert len(result.text) < 50_100
    assert result.text.endswith("50,000 of 3,000,000 characters.]")


@shared_loop
async def test_a_cancelled_call_leaves_the_connection_to_the_others(toolbox, tmp_path):
    before = await toolbox.call(build_tool("get_pid"), "")
    call = asyncio.create_task(toolbox.call(build_tool("sleep"), json.dumps({"started": str(tmp_path / "started")})))
    await wait_for_path(tmp_path / "started")
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert await toolbox.call(build_tool("get_pid"), "") == before


async def test_concurrent_calls_share_one_quiet_server_which_closing_terminates(capfd):
    async with open_toolbox(command=COMMAND, timeout=2) as toolbox:
        (pid,) = {
            result.text for result in await asyncio.gather(*(toolbox.call(build_tool("get_pid"), "") for _ in range(5)))
        }
        late = await toolbox.call(build_tool("sleep"), "")
    assert late.is_error
    assert "2 seconds" in late.text
    assert not psutil.pid_exists(int(pid))
    assert capfd.readouterr().err == ""


async def test_closing_terminates_a_server_that_never_answered(tmp_path):
    started = tmp_path / "pid"
    async with open_toolbox(
        command=["sh", "-c", f"echo $$ > {started}.new; mv {started}.new {started}; exec sleep 600"]
    ) as toolbox:
        listing = asyncio.create_task(toolbox.list_tools(["web"]))
        await wait_for_path(started)
    with pytest.raises(ToolServerError):
        await listing
    assert not psutil.pid_exists(int(started.read_text()))


async def test_closing_terminates_what_the_server_started(tmp_path):
    async with open_toolbox(
        command=["sh", "-c", f'sleep 600 & echo $! > {tmp_path}/pid; exec "$@"', "sh", *COMMAND]
    ) as toolbox:
        await toolbox.list_tools(["web"])
        orphan = psutil.Process(int((tmp_path / "pid").read_text()))
    with suppress(psutil.NoSuchProcess):
        async with asyncio.timeout(10):
            while orphan.status() != psutil.STATUS_ZOMBIE:
                await asyncio.sleep(0.01)


async def test_a_server_inherits_the_certificates_that_its_user_trusts(monkeypatch):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", "company.pem")
    async with open_toolbox(command=COMMAND) as toolbox:
        assert (await toolbox.call(build_tool("get_variable"), '{"name": "NODE_EXTRA_CA_CERTS"}')).text == "company.pem"


async def test_a_crash_is_retryable_reconnects_and_leaks_no_secret(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("WEB_TOKEN", SECRET + "\n")
    async with open_toolbox(command=COMMAND, env={"TOKEN": "${WEB_TOKEN}"}) as toolbox:
        with pytest.raises(ToolServerError, match="'web' closed") as caught:
            await toolbox.call(build_tool("crash"), "")
        assert (await toolbox.call(build_tool("get_variable"), '{"name": "TOKEN"}')).text == "[secret]"
        assert (await toolbox.call(build_tool("get_variable"), '{"name": "WEB_TOKEN"}')).text == "unset"
    assert caught.value.retryable
    assert "crashing [secret]" in str(caught.value)
    assert caught.value.__context__ is None
    assert SECRET not in caplog.text


async def test_an_http_server_that_dies_is_retryable():
    with serve_http() as address:
        async with open_toolbox(url=address) as toolbox:
            for expected in ("closed the connection", "cannot be reached"):
                with pytest.raises(ToolServerError, match=expected) as caught:
                    await toolbox.call(build_tool("crash"), "")
                assert caught.value.retryable


async def test_secrets_in_a_url_or_an_answer_stay_out_of_the_log(url, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("WEB_TOKEN", SECRET)
    async with open_toolbox(url=url + "?k=${WEB_TOKEN}", headers={"Authorization": "Bearer ${WEB_TOKEN}"}) as toolbox:
        assert (await toolbox.call(build_tool("get_variable"), '{"name": "TOKEN"}')).text == "[secret]"
    assert "k=[secret]" in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize(("token", "expected"), [(f"not-{SECRET}", "HTTP 401"), (f"{SECRET}\nx", "`headers`")])
async def test_a_bad_token_is_not_retryable_and_is_not_quoted(url, token, expected, caplog):
    caplog.set_level(logging.DEBUG)
    async with open_toolbox(url=url, headers={"Authorization": f"Bearer {token}"}) as toolbox:
        with pytest.raises(ToolServerError, match=expected) as caught:
            await toolbox.list_tools(["web"])
    assert not caught.value.retryable
    assert SECRET not in "".join(traceback.format_exception(caught.value)) + caplog.text


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["no-such-server"], "cannot start: no-such-server"),
        (["${REDRAFT_TEST_UNSET}"], "REDRAFT_TEST_UNSET"),
        (["sh", "-c", "echo bad flag >&2"], "bad flag"),
    ],
)
async def test_a_server_that_cannot_start_is_named_and_not_retryable(command, expected):
    async with open_toolbox(command=command) as toolbox:
        with pytest.raises(ToolServerError, match=f"'web'.*{expected}") as caught:
            await toolbox.list_tools(["web"])
    assert not caught.value.retryable


async def test_the_allow_list_restricts_names_listing_and_calls():
    async with open_toolbox(command=COMMAND, tools=["search"]) as toolbox:
        with pytest.raises(InputError, match=re.escape("`tools` under [mcp.web]")):
            toolbox.check(["web.crash"])
        assert [item.name for item in await toolbox.list_tools(["web"])] == ["search"]
        assert (await toolbox.call(build_tool("crash"), "")).is_error
        assert (await toolbox.call(build_tool("search", server="other"), "")).is_error


def test_an_undeclared_server_is_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"\[mcp.wep\].*Did you mean 'web'"):
        Toolbox({"web": McpServer(command=["unused"])}).check(["wep.search"])


def test_colliding_and_invalid_names_become_unique_and_valid():
    names = ["search", "a.b", "a/b", "9lives", "é", "x" * 70 + "1", "x" * 70 + "2", "web_search"]
    named = [item.name for item in assign_unique_names([*map(build_tool, names), build_tool("search", "wiki")])]
    assert len(set(named)) == len(named)
    assert named[-1] == "wiki_search"
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in named)


@pytest.mark.parametrize("extra", [{}, {"command": ["a"]}, {"command": ["a"], "url": "http://a"}, {"url": "ftp://a"}])
def test_settings_need_exactly_one_transport(extra):
    with pytest.raises(ValidationError) as caught:
        McpServer(headers={"Authorization": SECRET}, **extra)
    assert SECRET not in str(caught.value)


def test_the_sdk_is_not_imported_until_needed():
    code = "import sys, redraft.tools; print('mcp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
