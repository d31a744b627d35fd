"""A canary in every secret, then every kind of failure, then a search of everything that Redraft wrote."""

import asyncio
import json
import logging
import os
from itertools import cycle

from redraft.testing import Fail, Raw, Say, ToolCall
from redraft.web.renderer import render_report
from tests.loops import judge, loop
from tests.processes import fetch_histories
from tests.tools.server import COMMAND

CANARY = "canary-7f3a9c1e"
KEY = f"sk-{CANARY}-key"
ECHO = f"Incorrect key: {KEY}"
VENDORS = "anthropic", "openai", "responses"
FAILURES = {
    "denied": Fail(401, message=ECHO),
    "no_credit": Fail(402, message=ECHO),
    "bad_request": Fail(400, message=ECHO),
    "filtered": Fail(400, code="content_filter", message=ECHO),
    "down": [Fail(500, message=ECHO), Raw(f"<html>{ECHO}</html>", status=502), "Hello"],
    "inside": [Fail(529, message=ECHO, inside="stream"), Fail(401, message=ECHO, inside="body", code="api_key"), "Hi"],
    "garbled": [Raw(f"data: {ECHO}\n\n", content_type="text/event-stream"), "Hello"],
    "dropped": [Say("Dear", breaks="drop"), "Hello"],
}


def leak_secrets(*arguments):
    raise RuntimeError(ECHO, os.environ["SERVICE_AUTH"], os.environ["HOOK_URL"])


async def test_no_secret_reaches_history_a_log_a_result_or_a_report(
    serving, model, monkeypatch, caplog, capfd, tmp_path
):
    caplog.set_level(logging.DEBUG, "redraft")
    caplog.set_level(logging.DEBUG, "temporalio")
    secrets = {
        "OPENAI_API_KEY": f"{KEY}\n",
        "ANTHROPIC_API_KEY": f" {KEY}",
        "SPLIT_KEY": f"sk-{CANARY}\nrest",
        "SERVICE_AUTH": f"Basic {CANARY}",
        "MCP_TOKEN": f"mcp-{CANARY}",
        "HOOK_URL": f"{model.url}/{CANARY}",
    }
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    crash = Say(tool_calls=[ToolCall(id="call", name="crash", arguments=json.dumps({"once": f"{tmp_path}/once"}))])
    model.scripts = FAILURES | {"writer": "Hello", "user": [crash, "Hello"]}
    config = {
        "endpoints": {
            name: model.endpoints[protocol].model_copy(update={"api_key_env": variable})
            for name, protocol, variable in [
                ("responses", "responses", "OPENAI_API_KEY"),
                ("anthropic", "anthropic", "ANTHROPIC_API_KEY"),
                ("split", "chat", "SPLIT_KEY"),
            ]
        },
        "mcp": {
            "crashing": {"command": COMMAND, "env": {"TOKEN": "${MCP_TOKEN}"}, "tools": ["crash"]},
            "absent": {"url": f"{model.url}/mcp?token=${{MCP_TOKEN}}", "headers": {"Authorization": "${MCP_TOKEN}"}},
        },
        "webhooks": {"hook": {"url_env": "HOOK_URL"}},
    }
    loops = [
        *(loop(generator={"model": f"{vendor}:{name}"}) for name, vendor in zip(FAILURES, cycle(VENDORS))),
        loop(generator={"model": "split:writer"}),
        loop(judge(model="openai:denied")),
        loop(generator={"model": "openai:user", "tools": ["crashing"]}),
        loop(generator={"tools": ["absent"]}),
        loop({"type": "python", "name": "leak_secrets"}, finalize={"function": "leak_secrets"}),
        loop(review={"when": "before_finish", "notify": "hook", "timeout": 2}),
    ]
    async with serving(functions=[leak_secrets], **config) as client:
        outputs = await asyncio.gather(*(collect_outputs(client, loop_spec) for loop_spec in loops))
    everything = "\n".join([*outputs, caplog.text, *capfd.readouterr()])

    assert sum(KEY in str(request.headers) for request in model.requests) > len(FAILURES)
    assert "Incorrect key" in everything
    assert [before[-200:] for before in everything.split(CANARY)[:-1]] == []


async def collect_outputs(client, loop_spec):
    run = await client.start(loop_spec)
    parts = [event.model_dump_json() async for event in run.watch()]
    parts += [(await run.result()).model_dump_json(), render_report(await run.transcript())]
    async for history in fetch_histories(client.temporal, run.id):
        parts += [event.SerializeToString().decode("latin-1") for event in history.events]
    return "\n".join(parts)
