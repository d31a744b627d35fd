from benchmarks.engine import workload
from benchmarks.engine.harness import open_harness
from benchmarks.engine.implementations import Redraft
from tests.loops import run_to_end


async def test_the_engine_workload_is_three_judged_drafts():
    async with open_harness() as harness, (redraft := Redraft(harness)).run_worker():
        result = await run_to_end(redraft.client, workload.LOOP)

    assert [round_.passed for round_ in result.rounds] == [False, False, True]
    assert [request.model for request in harness.model.requests] == ["writer", "judge"] * 3
    assert result.text == workload.build_draft(3).strip()
