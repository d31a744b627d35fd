import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from temporalio.api.workflowservice.v1 import QueryWorkflowRequest
from temporalio.client import Client
from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes
from temporalio.envconfig import ClientConfig
from temporalio.worker import Worker

import redraft
from redraft.temporal.connection import get_shared_task_queue
from redraft.testing import Fail, verdict
from tests.loops import contains, judge, loop, run_to_end, wait_for_review, wait_for_status, wait_until
from tests.processes import Process
from tests.production import encryption
from tests.production.processes import connect_with_worker

SETTING = f'codec = "{encryption.__file__}:Encryption"'


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("PAYLOAD_KEY", "11" * 32)


async def fetch_server_data(temporal, run_id):
    handle = temporal.get_workflow_handle(run_id)
    server_data = [(await handle.describe()).raw_description, *(await handle.fetch_history()).events]
    for query in "status", "__temporal_workflow_metadata":
        request = QueryWorkflowRequest(
            namespace=temporal.namespace, execution={"workflow_id": run_id}, query={"query_type": query}
        )
        server_data.append(await temporal.workflow_service.query_workflow(request))
    return b"".join(message.SerializeToString() for message in server_data)


async def run_with_canaries(client, model):
    """The word is in the task, a criterion, drafts, a verdict, a note, an edit and an error."""
    model.scripts = {
        "writer": ["Dear canary", Fail(400, message="Cannot read 'Dear canary'.")],
        "judge": verdict(True, quote="canary"),
    }
    run = await client.start(loop(judge("Names a canary"), task="Write to a canary.", review={"when": "every_round"}))
    await wait_for_review(run, 1)
    assert (await run.edit("Dear canary, again")).outcome in ("applied", "queued")
    await wait_for_review(run, 2)

    async def is_listed():
        return (run.id, "Write to a canary.") in [(row.id, row.title) for row in await client.list(state="review")]

    await wait_until(is_listed)
    await run.feedback("Flatter the canary")
    await wait_for_status(
        run, lambda status: status.error or (status.waiting_for and "Cannot read" in status.waiting_for)
    )
    await run.cancel()
    assert (await run.result()).text == "Dear canary, again"
    assert await run.draft(1) == "Dear canary"
    return await fetch_server_data(client.temporal, run.id)


@pytest.mark.parametrize("is_encrypted", [True, False])
async def test_a_teams_own_codec_hides_all_text_from_the_server(cluster, model, is_encrypted):
    converter = replace(
        DataConverter.default,
        payload_codec=encryption.Encryption() if is_encrypted else None,
        failure_converter_class=DefaultFailureConverterWithEncodedAttributes,
    )
    profile = ClientConfig.load_client_connect_config()
    temporal = await Client.connect(**profile, data_converter=converter, plugins=[redraft.RedraftPlugin()])

    async with Worker(temporal, task_queue=get_shared_task_queue()):
        server_data = await run_with_canaries(redraft.Client(temporal, task_queue=get_shared_task_queue()), model)

    assert (b"canary" in server_data) != is_encrypted


async def test_one_setting_encrypts_for_the_worker_the_sdk_and_the_command_line(cluster, model, start_worker):
    Path("redraft.toml").write_text(SETTING)
    start_worker()
    async with redraft.connect() as client:
        assert b"canary" not in await run_with_canaries(client, model)
        run = await client.start(loop(contains("Dear"), draft="Dear canary"))
        await run.result()

    with Process.command("result", run.id, "--json") as process:
        await process.wait_for_exit()
        assert json.loads(process.output)["text"] == "Dear canary"


async def find_listed_title(client, run_id):
    return next((run.title for run in await client.list(state="finished") if run.id == run_id), None)


async def test_a_client_without_the_codec_or_its_key_gets_a_remedy(cluster, model, monkeypatch):
    model.scripts["writer"] = "Dear Ada"
    Path("redraft.toml").write_text(SETTING)
    async with connect_with_worker() as client:
        run_id = (await run_to_end(client, loop(contains("Dear")))).id
    monkeypatch.setenv("PAYLOAD_KEY", "22" * 32)

    for config, remedy in (None, "Give it the key"), (redraft.Config(), "Name the same `codec`"):
        async with redraft.connect(config) as client:
            for read in client.get(run_id).status, client.get(run_id).result:
                with pytest.raises(redraft.UnavailableError, match=remedy):
                    await read()
            assert remedy in await wait_until(partial(find_listed_title, client, run_id))


async def test_a_worker_without_the_codec_fails_its_task_and_not_the_run(cluster):
    Path("team.toml").write_text(SETTING)
    async with redraft.connect("team.toml") as client, connect_with_worker():
        run = await client.start(loop(contains("Dear")))
        events = client.temporal.get_workflow_handle(run.id).fetch_history_events(wait_new_event=True)
        failed = await anext(event async for event in events if "failed" in event.WhichOneof("attributes"))

        assert "Name the same `codec`" in failed.workflow_task_failed_event_attributes.failure.message
        assert (await run.status()).state == "working"


async def test_the_plugin_refuses_a_client_that_lacks_the_configured_codec(unserved):
    plugin = redraft.RedraftPlugin(redraft.Config(codec=f"{encryption.__file__}:Encryption"))

    with pytest.raises(redraft.InputError, match=r"redraft\.data_converter"):
        Worker(unserved.temporal, task_queue="unused", plugins=[plugin])


@pytest.mark.parametrize(
    ("codec", "problem"),
    [("nowhere:Codec", "Cannot load the codec"), ("math:pi", "is a float"), ("math:sqrt", "raised TypeError")],
)
def test_a_bad_codec_is_named(codec, problem):
    with pytest.raises(redraft.InputError, match=problem):
        redraft.data_converter(redraft.Config(codec=codec))
