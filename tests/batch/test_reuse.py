"""What a later start of a batch reuses, and what it checks again."""

import asyncio

import pytest

from redraft.testing import verdict
from tests.batch.helpers import read_csv, run_batch
from tests.loops import judge, wait_for_review, wait_until

CHECK = {"type": "python", "name": "check"}


async def test_a_renamed_file_and_a_raised_limit_pay_for_no_passed_row(
    client, writer, build_loop, write_rows, tmp_path
):
    rows, out = write_rows("a", "hard", "never"), tmp_path / "out.csv"
    first, _ = await run_batch(client, build_loop(name=tmp_path.name, stop={"max_rounds": 1}), rows, out=out)
    assert (first.statuses, first.reused) == ({"passed": 1, "failed": 2}, 0)
    renamed = rows.rename(tmp_path / "renamed.csv")
    renamed.write_text(renamed.read_text() + "new\n")
    for _ in range(2):
        second, _ = await run_batch(client, build_loop(name=tmp_path.name, stop={"max_rounds": 3}), renamed, out=out)
        assert (second.id, sorted(writer.items[3:])) == (first.id, ["hard", "never", "never", "new"])
    assert second.reused == 4
    assert [(row["status"], row["rounds"]) for row in read_csv(out)][:3] == [
        ("passed", "1"),
        ("passed", "2"),
        ("failed", "3"),
    ]
    # A new file under the old name is another batch.
    assert (await run_batch(client, build_loop(name=tmp_path.name), write_rows("z")))[0].id != first.id


async def test_two_files_run_side_by_side_with_their_own_budgets(client, writer, build_loop, write_rows, tmp_path):
    first = write_rows("a", "b").rename(tmp_path / "first.csv")
    (poor, _), (rich, _) = await asyncio.gather(
        run_batch(client, build_loop(), first, max_tokens=1),
        run_batch(client, build_loop(), write_rows("a", "b", "c"), max_tokens=100_000),
    )
    assert (poor.ending, poor.usage.total_tokens, rich.statuses) == ("budget", 0, {"passed": 3})


async def test_fresh_reuses_nothing_and_its_rows_are_then_the_ones_to_reuse(client, writer, build_loop, write_rows):
    await run_batch(client, build_loop(), write_rows("a"))
    fresh, _ = await run_batch(client, build_loop(), write_rows("a"), fresh=True)
    again, [row] = await run_batch(client, build_loop(), write_rows("a"))
    assert (fresh.reused, again.reused, row.text, writer.items) == (0, 1, "good a 2", ["a", "a"])


@pytest.mark.parametrize("budget", [None, 100_000])
async def test_a_changed_check_is_applied_to_the_reused_drafts(serving, writer, model, build_loop, write_rows, budget):
    rejected, finalized = set(), []

    def check(draft):
        return draft not in rejected

    def publish(context):
        finalized.append((context.draft, context.stop_reason))
        return context.stop_reason

    model.scripts["judge"] = lambda request: verdict(True)
    arguments = (
        build_loop(CHECK, judge(), stop={"max_rounds": 1}, finalize={"function": "publish"}),
        write_rows("a", "b"),
    )
    async with serving(functions=[check, publish]) as client:
        assert (await run_batch(client, *arguments, max_tokens=budget))[0].statuses == {"passed": 2}
        rejected.add("good b 1")
        summary, rows = await run_batch(client, *arguments, max_tokens=budget)
    assert (summary.succeeded, summary.reused, len(model.requests)) == (False, 2, 4)
    assert [(row.status, row.finalized) for row in rows] == [("passed", "passed"), ("failed", "max_rounds")]
    assert finalized[2:] == [("good b 1", "max_rounds")]


async def test_a_changed_workspace_is_applied_to_the_reused_drafts(embedded, writer, build_loop, write_rows, tmp_path):
    (workspace := tmp_path / "project").mkdir()
    (patterns := workspace / "patterns.txt").write_text("good")
    check = {"type": "command", "run": "grep -qf patterns.txt draft.txt", "workspace": str(workspace)}
    arguments = build_loop(check, stop={"max_rounds": 1}), write_rows("a", "b")
    assert (await run_batch(embedded, *arguments))[0].statuses == {"passed": 2}
    patterns.write_text("good a")
    summary, rows = await run_batch(embedded, *arguments)
    assert ([row.status for row in rows], summary.succeeded, len(writer.items)) == (["passed", "failed"], False, 2)


async def test_a_reviewers_decision_survives_a_changed_check(serving, writer, build_loop, write_rows):
    verdicts = [True]

    def check(draft):
        return verdicts[-1]

    arguments = build_loop(CHECK, review={"when": "before_finish"}), write_rows("a", "b")
    async with serving(functions=[check]) as client:
        batch = await client.batch(*arguments)
        first, second = (client.get(row.id) for _, row in batch.rows())

        async def is_collecting():
            return (await batch.status()).stage == "collect"

        await wait_until(is_collecting)
        await wait_for_review(first)
        await first.approve()
        await second.reject()
        await batch.result()
        verdicts.append(False)
        summary, _ = await run_batch(client, *arguments, retry_failed=True)
    assert (summary.statuses, len(writer.items)) == ({"approved": 1, "rejected": 1}, 2)
