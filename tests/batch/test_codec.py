"""A batch on a task queue whose workers differ in their codec or their release."""

import json
from dataclasses import replace

from temporalio.client import Client

import redraft
from tests.production.encryption import Encryption


async def test_a_worker_without_the_codec_fails_its_task_and_not_the_batch(client, build_loop, monkeypatch):
    monkeypatch.setenv("PAYLOAD_KEY", "11" * 32)
    converter = replace(client.temporal.data_converter, payload_codec=Encryption())
    temporal = Client(**client.temporal.config() | {"data_converter": converter})
    encrypting = redraft.Client(temporal, host=client.host)
    batch = await encrypting.batch(build_loop(), [{"item": "a"}], id="encrypted")
    handle = temporal.get_workflow_handle(batch.id)
    events = handle.fetch_history_events(wait_new_event=True)
    failed = await anext(event async for event in events if "failed" in event.WhichOneof("attributes"))
    assert "Name the same `codec`" in failed.workflow_task_failed_event_attributes.failure.message
    assert (await batch.status()).ending is None
    await handle.terminate()


async def test_a_stored_loop_has_no_null_key_that_an_older_worker_would_refuse(client, writer, build_loop):
    [row] = [row async for row in client.map(build_loop(), [{"item": "a"}], id="no-nulls")]
    for workflow_id in "no-nulls", row.id:
        started = await anext(client.temporal.get_workflow_handle(workflow_id).fetch_history_events())
        argument = json.loads(started.workflow_execution_started_event_attributes.input.payloads[0].data)
        assert "null" not in json.dumps(argument["loop"])
