"""Run with 0.1.0 on the path. `write` fills a home and then waits to be killed. `read` prints what the home holds."""

import asyncio
import json
import sys
from pathlib import Path

import redraft

RUN_IDS = ("finished", "fork", "parked", "killed")
JUDGE = {"type": "judge", "model": "openai:judge", "criteria": ["Is warm"]}
BATCH_LOOP = {
    "task": "Describe {item}.",
    "generator": {"model": "openai:rows", "max_output_tokens": 100},
    "evaluators": [{"type": "contains", "all": ["good"]}],
}
BATCH_OPTIONS = {"rows": "rows.csv", "out": "out.csv", "max_tokens": 100_000, "concurrency": 1}


def build_loop(model, **fields):
    return {
        "task": f"Write the {model} letter.",
        "generator": {"model": f"openai:{model}"},
        "evaluators": [JUDGE],
        **fields,
    }


async def write_home():
    async with redraft.connect() as client:
        await (await client.start(build_loop("finished"), id="finished")).result()
        await (await client.fork("finished", note="Be brief", new_id="fork")).result()
        parked = await client.start(
            build_loop("parked", review={"when": "before_finish", "timeout": "30d"}), id="parked"
        )
        while (await parked.status()).state != "review":
            await asyncio.sleep(0.1)
        killed = build_loop("killed", optimizer={"instructions": "Revise."}, stop={"max_tokens": 50_000})
        killed["generator"]["fallbacks"] = ["openai:spare"]
        await client.start(killed, id="killed")
        Path("rows.csv").write_text("item\nkettle\nlamp\nchair\ndesk\n")
        await (await client.batch(BATCH_LOOP, **BATCH_OPTIONS)).result()


async def read_home(client):
    runs = {}
    for run_id in RUN_IDS:
        transcript = await client.get(run_id).transcript()
        runs[run_id] = {
            "status": transcript.status().model_dump(mode="json"),
            "drafts": [transcript.draft(round_.number).text for round_ in transcript.status().rounds],
            "result": transcript.result().model_dump(mode="json") if transcript.closed else None,
        }
    listed = {run.id: [run.title, run.state, run.stop_reason, run.rows] for run in await client.list()}
    return {"runs": runs, "listed": listed}


async def print_home():
    async with redraft.connect() as client:
        await client.get("killed").feedback("Mention the price", id="unread")
        print(json.dumps(await read_home(client)))


if __name__ == "__main__":
    assert "allowed_actions" not in redraft.Status.model_fields, "This is not 0.1.0."
    asyncio.run(write_home() if sys.argv[1] == "write" else print_home())
