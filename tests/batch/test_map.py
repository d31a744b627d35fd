"""`client.map`, and rows from an iterable."""

import asyncio
import datetime
from decimal import Decimal
from threading import Event

import pytest

import redraft
from redraft.testing import Fail, Say
from tests.batch.helpers import list_runnable_rows
from tests.loops import wait_until


def build_rows(*items):
    return [{"item": item} for item in items]


async def collect_results(client, *arguments, **options):
    return [row async for row in client.map(*arguments, **options)]


async def test_rows_come_back_in_order_and_are_paid_for_once(client, writer, build_loop):
    rows = [{"item": "hard", "sku": 7}, {"item": None}, {"item": "never"}, {"item": "a"}]

    async def generate_rows():
        for row in [*rows, {"item": "added"}]:
            yield row

    declared = build_loop(stop={"max_rounds": 2})
    results = await collect_results(client, declared, iter(rows))
    assert [(row.index, row.inputs) for row in results] == list(enumerate(rows))
    assert [(row.text, row.passed) for row in results[::3]] == [("good hard 2", True), ("good a 1", True)]
    assert (results[1].error[:32], results[2].stop_reason) == ("`rows[1]` has nothing under item", "max_rounds")
    assert await collect_results(client, declared, rows) == results
    assert (await collect_results(client, declared, generate_rows()))[:4] == results
    assert (await collect_results(client, declared, rows[:1])) == results[:1]
    assert sorted(writer.items) == ["a", "added", "hard", "hard", "never", "never"]


async def test_a_file_does_not_take_over_the_batch_of_an_iterable(client, writer, build_loop, write_rows):
    declared = build_loop(task="Describe <{item}>, twice.")
    [row] = await collect_results(client, declared, build_rows("a"))
    [other] = await collect_results(client, declared, write_rows("a"))
    assert (row.text, other.text, other.inputs) == ("good a 1", "good a 2", {"item": "a"})


async def test_a_break_keeps_the_call_in_flight_and_starts_no_other(embedded, writer, model, build_loop):
    writer.replies["slow"] = Say("good slow", hold=(release := Event()))
    arguments = build_loop(task="Describe <{item}>, briefly."), build_rows("a", "slow", "c")
    async for row in embedded.map(*arguments, concurrency=1):
        await model.wait_for_calls("writer", 2)
        batch = embedded.get_batch(row.id.partition("/")[0])
        break

    async def is_draining():
        return (await (await batch.describe()).memo_value("redraft-batch"))["ending"]

    async def has_ended():
        return (await batch.status()).ending

    await wait_until(is_draining)
    release.set()
    assert (await wait_until(has_ended), writer.items) == ("cancelled", ["a", "slow"])
    results = await collect_results(embedded, *arguments, concurrency=1)
    assert ([row.passed for row in results], writer.items) == ([True] * 3, ["a", "slow", "c"])


async def test_the_same_call_right_after_a_break_finishes_all_rows(client, writer, build_loop):
    arguments = build_loop(task="Describe <{item}>, again."), build_rows(*"abcdefgh")
    async for _ in client.map(*arguments, concurrency=1):
        break
    assert [row.text for row in await collect_results(client, *arguments)] == [f"good {item} 1" for item in "abcdefgh"]


async def test_closing_the_client_stops_a_map_that_is_still_referenced(server, writer, build_loop):
    declared = build_loop(task="Describe <{item}>, then close.", review={"when": "if_failed"}, stop={"max_rounds": 1})
    async with redraft.connect() as client:
        results = client.map(declared, build_rows("a", "never"), id="closed")
        assert (await anext(results)).passed
    assert (await client.get_batch("closed").status()).ending == "cancelled"
    await results.aclose()


async def test_two_calls_with_one_id_never_get_each_other_s_rows(client, writer, build_loop):
    writer.build_reply = lambda text: Say(text, hold=Event())
    starts = (client.batch(build_loop(), build_rows(item), id="shared") for item in "ab")
    outcomes = await asyncio.gather(*starts, return_exceptions=True)
    await client.get_batch("shared").signal_and_wait("cancel")
    assert {type(outcome) for outcome in outcomes} == {redraft.Batch, redraft.RunConflictError}


async def test_cancelling_the_task_cancels_the_batch(client, writer, model, build_loop):
    writer.replies["slow"] = Say("good slow", hold=Event())
    task = asyncio.create_task(collect_results(client, build_loop(), build_rows("slow", "b"), concurrency=1, id="cut"))
    await model.wait_for_calls("writer", 1)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task

    async def has_ended():
        return (await client.get_batch("cut").status()).ending

    assert (await wait_until(has_ended), writer.items) == ("cancelled", ["slow"])


async def test_a_row_that_the_batch_did_not_finish_says_why(client, writer, build_loop):
    arguments = build_loop(task="Describe <{item}>, cheaply."), build_rows("a")
    [row] = await collect_results(client, *arguments, max_tokens=10)
    assert (row.passed, "budget ran out" in row.error) == (False, True)
    writer.replies["a"] = Fail(401)
    [row] = await collect_results(client, *arguments)
    assert (row.status, bool(row.error)) == ("error", True)
    writer.replies.clear()
    [row] = await collect_results(client, *arguments)
    assert (row.succeeded, row.error) == (True, None)


async def test_no_rows_yield_nothing_and_other_items_are_refused(unserved, build_loop):
    assert await collect_results(unserved, build_loop(), []) == []
    for rows, message in (["a"], "type str"), (5, "type int"), ([{"thing": "a"}], "no column 'item'"):
        with pytest.raises(redraft.InputError, match=message):
            await collect_results(unserved, build_loop(), rows)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (" as is\r\n", " as is\r\n"),
        (0, "0"),
        (False, "false"),
        (Decimal("19.90"), "19.90"),
        (datetime.date(2026, 3, 4), "2026-03-04"),
        ({"sizes": (1, None), "name": "é"}, '{"sizes":[1,null],"name":"é"}'),
        ({"b", "a"}, '["a","b"]'),
    ],
)
def test_a_value_becomes_text(load_rows, value, expected):
    assert list_runnable_rows(load_rows([{"item": value, 1: object()}]))[0].inputs == {"item": expected}


def test_a_path_is_read_and_an_unusable_value_fails_only_its_row(load_rows, tmp_path):
    (path := tmp_path / "a.txt").write_text("a kettle")
    store = load_rows(build_rows(path, tmp_path / "missing", float("nan"), object(), b"\xff", "\ud800"))
    assert [row.inputs for row in list_runnable_rows(store)] == [{"item": "a kettle"}]
    expected = ["", "Cannot read", "has nothing", "type object", "type bytes", "not valid Unicode"]
    assert all(text in result.problem for text, (_, result) in zip(expected, store.iter_rows(), strict=True))
