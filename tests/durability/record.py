"""`python -m tests.durability.record` records this version's histories again. Those of other versions stay."""

import asyncio
import gzip
import json
import os
import shutil
import socket
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import temporalio.client
from google.protobuf.message import Message

import redraft
from redraft.local.server import ensure_server
from redraft.telemetry.runtime import get_quiet_runtime
from redraft.testing import ScriptedModel
from redraft.worker import create_worker
from tests.durability import scenarios
from tests.processes import Server, private_home

HISTORIES = Path(__file__).with_name("histories")


async def record():
    await Server.start(continue_after=100)
    temporal = await temporalio.client.Client.connect(
        (await ensure_server()).address, identity="recorder", runtime=get_quiet_runtime()
    )
    for scenario in scenarios.ALL:
        print(scenario.__name__, flush=True)
        await asyncio.wait_for(run_scenario(scenario, redraft.Client(temporal, task_queue=scenario.__name__)), 60)
    await asyncio.sleep(1)  # Visibility is eventually consistent.
    executions = sorted([run async for run in temporal.list_workflows()], key=lambda run: run.start_time)
    return [await temporal.get_workflow_handle(run.id, run_id=run.run_id).fetch_history() for run in executions]


async def run_scenario(scenario, client):
    with ScriptedModel({}) as model:
        os.environ.update(model.env)
        plugin = redraft.RedraftPlugin(redraft.Config(**scenarios.GRANTS), functions=scenarios.FUNCTIONS)
        async with create_worker(client.temporal, plugin, scenario.__name__):
            await scenario(client, model, scenario.__name__)


def drop_stack_traces(message):
    for field, value in message.ListFields():
        if field.name == "stack_trace":
            message.ClearField(field.name)
        elif field.message_type:
            is_map = field.message_type.GetOptions().map_entry
            for part in value.values() if is_map else [value] if isinstance(value, Message) else value:
                if isinstance(part, Message):
                    drop_stack_traces(part)


def pack_history(history):
    for event in history.events:
        drop_stack_traces(event)
        for private in f"@{socket.gethostname()}", f"{Path.home()}/", f"{Path.cwd()}/", os.environ["REDRAFT_HOME"]:
            assert private.encode() not in event.SerializeToString(), f"{history.workflow_id} holds {private}."
    return gzip.compress(json.dumps({"id": history.workflow_id, **history.to_json_dict()}).encode(), mtime=0)


def main():
    release, is_unreleased, _ = version("redraft").partition(".dev")
    if not is_unreleased:
        sys.exit(f"The histories of {release} must stay as they were released. Record under a .dev version.")
    with private_home():
        files, seen = {}, Counter()
        for history in asyncio.run(record()):
            seen[name := "".join(char if char.isalnum() else "_" for char in history.workflow_id)] += 1
            files[f"{name}.{seen[name]}.json.gz"] = pack_history(history)
    shutil.rmtree(directory := HISTORIES / release, ignore_errors=True)
    directory.mkdir(parents=True)
    for name, content in files.items():
        (directory / name).write_bytes(content)
    print(f"Recorded {len(files)} histories, {sum(map(len, files.values())):,} bytes.")


if __name__ == "__main__":
    main()
