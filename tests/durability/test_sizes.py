"""Large runs work or are refused clearly, and no check can stall a worker. benchmarks/sizes.py goes further."""

import pytest
import temporalio.client

import redraft
from redraft import InputError
from redraft.testing import Say
from redraft.worker import create_worker
from tests.loops import contains, loop, run_to_end
from tests.processes import fetch_histories


def build_text(size, number=0):
    return f"Draft {number}. ".ljust(size, "x")


def build_writer_script(size):
    return lambda request: Say(build_text(size, request.number), output_tokens=100)


@pytest.fixture
async def inline(server, model, request):
    """A served client with no external storage, as on a cluster that has none set up."""
    temporal = await temporalio.client.Client.connect(server.address)
    async with create_worker(temporal, redraft.RedraftPlugin(redraft.Config()), request.node.name):
        yield redraft.Client(temporal, task_queue=request.node.name)


async def test_a_4_mb_task_with_1_mb_drafts_continues_as_new(client, model):
    model.scripts = {"writer": build_writer_script(1_200_000)}
    strategy, stop = {"revise": "repair"}, {"max_rounds": 12}
    run = await client.start(loop(contains("yes"), task=build_text(4_000_000), strategy=strategy, stop=stop))
    result = await run.result()

    assert (result.stop_reason, result.text) == ("max_rounds", build_text(1_200_000, 12))
    assert await run.draft(1) == build_text(1_200_000, 1)
    assert len([history async for history in fetch_histories(client.temporal, run.id)]) > 1


async def test_a_large_edit_that_arrives_before_the_worker_is_taken(unserved, serving):
    run = await unserved.start(loop())
    await unserved.temporal.get_workflow_handle(run.id).signal("edit", build_text(1_000_000))
    async with serving():
        assert (await run.result()).text == build_text(1_000_000)


async def test_what_is_too_large_is_refused_before_anything_is_paid_for(inline, model):
    with pytest.raises(InputError, match="limit is 8,000,000"):
        await inline.start({"task": build_text(9_000_000)})
    with pytest.raises(InputError, match=r"limit is 500,000.*\[storage]"):
        await inline.start({"task": build_text(1_200_000)})
    assert model.requests == []


async def test_a_reply_that_is_too_large_is_paid_for_once_and_loses_no_draft(inline, model):
    model.scripts = {"writer": build_writer_script(3_000_000)}
    result = await run_to_end(inline, loop(contains("yes"), draft="Mine"))

    assert (result.stop_reason, result.text, len(model.requests)) == ("error", "Mine", 1)
    assert "limit is 300,000" in result.error


@pytest.mark.parametrize(
    ("briefing_filler", "draft_filler", "reason"),
    [("x", "x", "max_rounds"), ('"', '"', "error"), ("x", "\x01", "error")],
    ids=["plain", "escaped-as-2-bytes", "escaped-as-6-bytes"],
)
async def test_without_storage_a_run_at_every_limit_is_never_terminated(
    inline, model, briefing_filler, draft_filler, reason
):
    def write_reply(request):
        # Request 1 is the briefing. The first draft stays the best, so the state holds both it and the latest.
        start = f"{'a' * (request.number == 2)} {request.number} "
        return Say(start.ljust(295_000, briefing_filler if request.number == 1 else draft_filler), output_tokens=100)

    model.scripts = {"writer": write_reply}
    spec = loop(
        contains("a", "b"),
        task="Write {nothing}.",
        inputs={"nothing": "it", "unused": build_text(490_000)},
        initialize={"prompt": "Brief me."},
        strategy={"revise": "resample"},
        stop={"max_rounds": 8},
    )
    result = await run_to_end(inline, spec)

    assert result.stop_reason == reason, result.error
    assert len(result.text) == 295_000


def build_exponential_schema(depth):
    definitions = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(depth)}
    return {"$defs": definitions | {f"d{depth}": {"type": "array"}}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize(
    ("rule", "draft"),
    [
        ({"type": "regex", "pattern": r"^(a|aa)+(?<!b)\1$"}, "a" * 80 + "!"),
        ({"type": "json", "schema": build_exponential_schema(60)}, "[]"),
    ],
    ids=["regex", "schema"],
)
async def test_a_rule_that_would_take_too_long_is_no_verdict(client, rule, draft):
    result = await run_to_end(client, loop(rule, draft=draft))

    assert (result.stop_reason, result.text) == ("no_verdict", draft)
    assert "too long" in result.error


def test_a_schema_with_too_many_references_is_refused():
    with pytest.raises(ValueError, match="40,001 references"):
        loop({"type": "json", "schema": build_exponential_schema(20_000)})
