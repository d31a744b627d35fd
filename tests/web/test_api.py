"""The JSON API."""

from urllib.parse import quote

import jsonschema

from tests.loops import loop, run_to_end, wait_for_review, wait_until
from tests.web.helpers import BEARER, REVIEWED, create_http_client

LOOP = {"task": "Write a letter.", "generator": {"model": "openai:writer"}, "review": REVIEWED}


async def test_a_run_is_started_listed_read_signalled_and_forked(client, api, model, prefix):
    model.scripts = {"writer": ["first", "second"]}
    run = client.get(f"{prefix}a b/%2F é/result")
    path, schema = f"/api/runs/{quote(run.id, safe='')}", (await api.get("/api/openapi.json")).json()

    def validate_response(response, name):
        jsonschema.validate(response.json(), {**schema, "$ref": f"#/components/schemas/{name}"})
        return response.json()

    assert validate_response(await api.post("/api/runs", json={"loop": LOOP, "id": run.id}), "Status")["id"] == run.id
    await wait_for_review(run)
    assert (await api.get(f"{path}/result", params={"wait": 0.05})).status_code == 409
    for _ in range(2):
        validate_response(await api.post(f"{path}/feedback", json={"text": "Shorter", "id": "once"}), "Message")
    await wait_for_review(run, 2)
    assert len(validate_response(await api.get(path), "Status")["messages"]) == 1
    assert validate_response(await api.get(f"{path}/rounds/1"), "RoundWithDraft")["text"] == "first"

    async def list_reviews():
        response = await api.get("/api/runs", params={"state": "review", "id_prefix": prefix})
        return validate_response(response, "RunPage")["runs"]

    assert (await wait_until(list_reviews))[0]["id"] == run.id

    assert (await api.post(f"{path}/approve")).json()["outcome"] == "applied"
    assert validate_response(await api.get(f"{path}/result", params={"wait": 60}), "Result")["text"] == "second"
    assert (await api.get(f"{path}/result")).json()["stop_reason"] == "approved"
    fork = await api.post(f"{path}/fork", json={"round": 1, "changes": {"review": {"when": "never"}}})
    assert (await client.get(fork.json()["id"]).result()).text == "first"


async def test_the_schema_describes_the_loop_and_the_token(unserved):
    async with create_http_client(unserved, headers=BEARER) as api:
        schema = (await api.get("/api/openapi.json")).json()
    body = schema["paths"]["/api/runs"]["post"]["requestBody"]["content"]["application/json"]["schema"]

    assert all(path.startswith("/api/runs") for path in schema["paths"])
    assert all(item["security"] for path in schema["paths"].values() for item in path.values())
    operation_ids = {operation["operationId"] for path in schema["paths"].values() for operation in path.values()}
    assert operation_ids == {"start", "list_runs", "status", "result", "read_round", "fork", "attach", "steer"}
    validator = jsonschema.Draft202012Validator({**schema, **body})
    assert validator.is_valid({"loop": LOOP})
    assert not validator.is_valid({"loop": {"tsak": "Write"}})


async def test_bad_requests_say_what_is_wrong(client, api):
    taken = (await run_to_end(client, loop(draft="Mine"))).id
    for path, body, status, detail in [
        ("", '{"loop": {"tsak": "Write"}}', 400, "loop.tsak: unknown key. Did you mean 'task'?"),
        ("", '{"loop": ', 400, "JSON"),
        ("", "[]", 400, "mapping"),
        ("", f'{{"loop": {{"task": "Other"}}, "id": "{taken}"}}', 409, "another loop"),
        ("/no-such-run/pause", "{}", 404, "no run"),
        (f"/{taken}/aprove", "{}", 400, "'approve'"),
        (f"/{taken}/feedback", "{}", 400, "empty"),
        (f"/{taken}/feedback", '{"text": "\\ud800"}', 400, "surrogate"),
        (f"/{taken}/fork", '{"changes": {"evaluators": 3}}', 400, "evaluators"),
        (f"/{taken}/fork", '{"round": 5}', 400, "no draft in round 5"),
    ]:
        response = await api.post(f"/api/runs{path}", content=body, headers={"content-type": "application/json"})
        assert (response.status_code, detail in response.json()["detail"]) == (status, True), (body, response.text)
    assert "Content-Type" in (await api.post("/api/runs", data={"loop": "x"})).json()["detail"]


async def test_a_posted_loop_cannot_name_the_servers_files(embedded, model, tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("SECRET")
    command = {"type": "command", "run": "cat secret.txt; false"}
    source = (await run_to_end(embedded, loop(draft="Mine"))).id

    async with create_http_client(embedded, headers=BEARER) as api:
        for changes in [
            {"task": {"file": str(secret)}},
            {"inputs": {"job": {"file": str(secret)}}},
            {"evaluators": [{**command, "files": [str(secret)]}]},
            {"evaluators": [{**command, "workspace": str(tmp_path)}]},
            {"evaluators": [{"type": "json", "schema": str(secret)}]},
            {"evaluators": [{"type": "json", "schema": {"$ref": secret.as_uri()}}]},
        ]:
            assert (await api.post("/api/runs", json={"loop": LOOP | changes})).status_code == 400
            assert (await api.post(f"/api/runs/{source}/fork", json={"changes": changes})).status_code == 400
    assert model.requests == []
