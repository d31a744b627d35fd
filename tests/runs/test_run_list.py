"""Run summaries in lists, and signal receipts."""

import uuid
from threading import Event

import pytest

import redraft
from redraft.client.run_list import RunFilter
from redraft.testing import Say
from tests.loops import loop, run_to_end, wait_until


async def wait_for_summary(client, run_id):
    async def list_runs():
        return (await client.list_page(RunFilter(id_prefix=run_id))).runs

    return (await wait_until(list_runs))[0]


async def test_an_embedded_run_is_interrupted_once_its_process_has_left_it(embedded, model):
    model.scripts["writer"] = Say("Dear Ada", hold=Event())
    run_id = f"""{uuid.uuid4()} "quoted" \\ it's"""
    async with redraft.connect() as owner:
        await owner.start(loop(), id=run_id)
        await model.wait_for_calls("writer", 1)
        assert not (await wait_for_summary(embedded, run_id)).interrupted
    assert (await wait_for_summary(embedded, run_id)).interrupted


async def test_half_a_surrogate_pair_is_bad_input(client, model):
    model.scripts["writer"] = "Dear Ada"
    run = client.get((await run_to_end(client, loop())).id)
    for send in run.feedback, run.edit, run.cancel, lambda text: client.fork(run.id, note=text):
        with pytest.raises(redraft.InputError, match="not valid Unicode, at character 3"):
            await send("Hi\ud800")
    with pytest.raises(redraft.InputError, match="task: is not valid Unicode"):
        await client.start({"task": "Hi\ud800"})


@pytest.mark.parametrize(("cost", "shown"), [(0.000032, "$0.00003"), (0.0123, "$0.0123"), (1200, "$1,200.0000")])
def test_a_cost_never_reads_as_nothing(cost, shown):
    assert redraft.Usage(output_tokens=5, cost_usd=cost).describe() == f"5 tokens, {shown}"
