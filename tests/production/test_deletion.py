import asyncio
import subprocess
import uuid
from threading import Event

import pytest
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from typer.testing import CliRunner

import redraft
from redraft.cli.app import app
from redraft.local.home import get_home_directory
from redraft.local.temporal import NAMESPACE_REFRESH_SECONDS
from redraft.records.calls import WORKFLOW
from redraft.testing import Fail, Say
from redraft.text import compute_digest
from tests.loops import contains, loop, run_to_end, wait_for_review

LARGE = "A long letter. " * 20_000


async def test_deleting_removes_every_execution_and_payload_of_one_run_and_frees_its_id(client, model):
    deleted_id = f"""{uuid.uuid4()} it's "é" \\%"""
    kept_id = f"{deleted_id}2"
    model.scripts["writer"] = [Fail(401), "Dear Ada"]
    declared = loop(contains("Dear"), task=LARGE)
    assert (await run_to_end(client, declared, id=deleted_id)).stop_reason == "error"
    first_execution = (await client.get(deleted_id).transcript()).execution
    assert (await run_to_end(client, declared, id=deleted_id)).passed
    await run_to_end(client, declared, id=kept_id)
    assert list((get_home_directory() / "payloads" / compute_digest(deleted_id)).iterdir())

    await client.delete(deleted_id)

    with pytest.raises(redraft.RunNotFoundError):
        await client.get(deleted_id).status()
    with pytest.raises(Exception, match="not found"):
        await client.temporal.get_workflow_handle(deleted_id, run_id=first_execution).describe()
    assert deleted_id not in [run.id for run in await client.list()]
    assert not (get_home_directory() / "payloads" / compute_digest(deleted_id)).exists()
    assert (await client.get(kept_id).transcript()).declared.task == LARGE
    assert (await run_to_end(client, loop(contains("Ada")), id=deleted_id)).passed


async def test_an_open_or_unknown_run_is_refused(client, model):
    model.scripts["writer"] = "Dear Ada"
    run = await client.start(loop(contains("Dear"), review={"when": "before_finish"}))
    await wait_for_review(run)

    with pytest.raises(redraft.InputError, match=f"redraft cancel {run.id}"):
        await client.delete(run.id)
    with pytest.raises(redraft.RunNotFoundError):
        await client.delete("no-such-run")
    await run.approve()
    assert (await run.result()).stop_reason == "approved"


def find_files_containing(marker):
    command = ["grep", "--recursive", "--files-with-matches", "--devices=skip", marker, get_home_directory()]
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


async def test_deleting_leaves_no_text_in_the_home_and_does_not_disturb_other_runs(client, model):
    marker = uuid.uuid4().hex
    model.scripts["writer"] = lambda request: f"Dear {marker}" if marker in request.prompt else "Dear Ada"
    run = await client.start(loop(name=marker, task=f"{marker} {LARGE}", review={"when": "before_finish"}))
    await wait_for_review(run)
    await run.feedback(f"Mention {marker}")
    await wait_for_review(run, round=2)
    await run.approve()
    await run.result()
    (get_home_directory() / "detached.log").write_text(f"ValueError: {marker}")
    assert len(find_files_containing(marker)) >= 3
    others = asyncio.gather(*(run_to_end(client, loop(contains("Ada"))) for _ in range(30)))

    await client.delete(run.id)

    assert find_files_containing(marker) == []
    assert all(result.passed for result in await others)


async def test_the_command_erases_a_batch_and_a_run_that_was_terminated_during_a_call(client, model, tmp_path):
    marker, release = uuid.uuid4().hex, Event()
    model.scripts = {"writer": f"Dear {marker}", "slow": Say(marker, hold=release)}
    (rows := tmp_path / "rows.csv").write_text(f"item\n{marker}a\n{marker}b\n")
    batch = await client.batch(loop(task="Describe {item}. " + LARGE, inputs={"item": "a kettle"}), rows)
    await batch.result()
    run = await client.start(loop(task=marker, generator={"model": "openai:slow"}))
    await model.wait_for_calls("slow", 1)
    await client.temporal.get_workflow_handle(run.id).terminate()
    release.set()
    assert find_files_containing(marker)

    outcome = await asyncio.to_thread(CliRunner().invoke, app, ["delete", batch.id, run.id])

    assert (outcome.exit_code, find_files_containing(marker)) == (0, [])
    assert outcome.stdout == ""


async def test_deleting_erases_the_full_text_index(unserved):
    marker = uuid.uuid4().hex
    attributes = TypedSearchAttributes([SearchAttributePair(SearchAttributeKey.for_keyword_list("Erased"), [marker])])
    request = AddSearchAttributesRequest(
        namespace="default", search_attributes={"Erased": IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD_LIST}
    )
    await unserved.temporal.operator_service.add_search_attributes(request)
    await asyncio.sleep(2 * NAMESPACE_REFRESH_SECONDS)
    handle = await unserved.temporal.start_workflow(
        WORKFLOW, id="indexed", task_queue="none", search_attributes=attributes
    )
    await handle.terminate()

    await unserved.delete("indexed")

    assert find_files_containing(marker[8:]) == []
