"""A loop that is sent to a shared worker as plain JSON, past the client's checks, gets only what is granted."""

import uuid

from temporalio.client import WorkflowFailureError

from tests.loops import loop, run_to_end


async def get_run_error(client, **fields):
    spec = {"task": "Write.", "generator": {"model": "openai:writer"}, **fields}
    queue = client.host.get_task_queue("")
    try:
        result = await client.temporal.execute_workflow("redraft.Refine", spec, id=str(uuid.uuid4()), task_queue=queue)
    except WorkflowFailureError as failure:
        return failure.cause.message
    return result["error"]


async def test_nothing_that_was_not_granted_is_reached(serving, model, tmp_path):
    (schema := tmp_path / "schema.json").write_text("{}")
    allowed = {"type": "command", "run": "true"}
    attempts = [
        ({"evaluators": [{"type": "command", "run": "true; ls"}]}, "may not run"),
        ({"evaluators": [allowed | {"workspace": str(tmp_path)}]}, "has no workspace"),
        ({"evaluators": [allowed | {"files": {"../x": "y"}}]}, "inside the command's working directory"),
        ({"evaluators": [{"type": "python", "name": "os:getcwd"}]}, "has no function"),
        ({"initialize": {"function": "print"}}, "has no function"),
        ({"evaluators": [{"type": "json", "schema": {"$ref": f"{model.url}/schema"}}]}, "fetches nothing"),
        ({"evaluators": [{"type": "json", "schema": {"$ref": schema.as_uri()}}]}, "fetches nothing"),
        ({"draft": {"file": str(schema)}}, "draft"),
        ({"generator": {"model": "local:example/absent"}}, "may not download"),
        ({"generator": {"model": "openai:writer", "fallbacks": ["local:example/absent"]}}, "may not download"),
        ({"generator": {"model": f"{model.url}/v1:writer"}}, "generator"),
        ({"generator": {"model": "openai:writer", "base_url": model.url}}, "base_url"),
        ({"generator": {"model": "openai:writer", "tools": ["web"]}}, "web"),
        ({"review": {"when": "before_finish", "notify": model.url}}, "no webhook or function"),
    ]
    async with serving(allow={"commands": ["true"]}) as client:
        for fields, reason in attempts:
            assert reason in await get_run_error(client, **fields)

    assert model.requests == []


async def test_a_template_evaluates_nothing_and_openai_is_told_not_to_store(client, model):
    model.scripts = {"writer": ["Hello"]}
    template = "{task.__class__} {{ 7 * 7 }} ${OPENAI_API_KEY} {task!r}"
    await run_to_end(client, loop(generator={"model": "responses:writer", "prompt": template + " {task}"}))

    assert template + " Write a letter." in model.requests[0].prompt
    assert model.requests[0].body["store"] is False
