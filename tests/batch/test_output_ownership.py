"""A batch replaces only an output file that it wrote and that nobody has changed."""

import asyncio
import errno
from threading import Event

import pytest

import redraft
from redraft.batch.output_file import OutputFile
from redraft.testing import Fail, Say
from tests.batch.helpers import run_batch


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.csv"


async def test_an_unrelated_file_is_replaced_only_with_force(client, writer, build_loop, write_rows, out):
    out.write_text("my accounts\n")
    with pytest.raises(redraft.InputError, match=r"not this batch's output.*--force"):
        await client.batch(build_loop(), write_rows("a"), out=out)
    assert (out.read_text(), writer.items) == ("my accounts\n", [])
    await run_batch(client, build_loop(), write_rows("a"), out=out, force=True)
    assert "good a 1" in out.read_text()


async def test_a_finished_output_survives_another_model_a_sample_and_a_rerun_after_an_edit(
    client, writer, build_loop, write_rows, out
):
    rows = write_rows("a", "b")
    await run_batch(client, build_loop(), rows, out=out, sample=1)
    await run_batch(client, build_loop(), rows, out=out)
    finished = out.read_bytes()
    with pytest.raises(redraft.InputError, match=r"holds the drafts of the batch.*--force"):
        await client.batch(build_loop(generator={"model": "openai:writter"}), rows, out=out)
    with pytest.raises(redraft.InputError, match=r"sample of 1.*--force"):
        await client.batch(build_loop(), rows, out=out, sample=1)
    assert out.read_bytes() == finished
    out.write_bytes(edited := finished.replace(b"good a 1", b"best a 1"))
    with pytest.raises(redraft.InputError, match=r"has been changed.*--force"):
        await client.batch(build_loop(), rows, out=out)
    assert (out.read_bytes(), sorted(writer.items)) == (edited, ["a", "b"])


async def test_an_output_without_drafts_gives_way_to_the_corrected_command(client, writer, build_loop, write_rows, out):
    writer.replies["a"] = Fail(404)
    await run_batch(client, build_loop(), write_rows("a"), out=out)
    writer.replies.clear()
    assert (await run_batch(client, build_loop(generator={"max_output_tokens": 99}), write_rows("a"), out=out))[
        0
    ].succeeded


async def test_a_running_batch_keeps_its_output_and_never_overwrites_an_edit(
    client, writer, model, build_loop, write_rows, out
):
    writer.replies["slow"] = Say("good slow", hold=(release := Event()))
    batch = await client.batch(build_loop(), write_rows("slow"), out=out)
    result = asyncio.create_task(batch.result())
    await model.wait_for_calls("writer", 1)
    with pytest.raises(redraft.InputError, match=f"'{batch.id}', which has not ended"):
        await client.batch(build_loop(generator={"max_output_tokens": 99}), write_rows("slow"), out=out)
    out.write_text("my edit\n")
    (taken := out.with_name("out.2.csv")).write_text("mine too\n")
    release.set()
    assert (await result).output == str(out.with_name("out.3.csv"))
    assert (out.read_text(), taken.read_text()) == ("my edit\n", "mine too\n")
    assert "good slow" in out.with_name("out.3.csv").read_text()


async def test_an_output_without_a_claim_is_recognised_by_its_content(client, writer, build_loop, write_rows, out):
    await run_batch(client, build_loop(), write_rows("a", "hard"), out=out)
    (copy := out.with_name("copy.csv")).write_bytes(out.read_bytes())
    assert (await run_batch(client, build_loop(), write_rows("a", "hard"), out=copy))[0].succeeded
    for index, (old, new) in enumerate([("good a", "best a"), ("passed", "ok"), ("item", "Item"), ("\na,", "\nb,")]):
        (edited := out.with_name(f"edited{index}.csv")).write_text(out.read_text().replace(old, new, 1))
        with pytest.raises(redraft.InputError, match="--force"):
            await client.batch(build_loop(), write_rows("a", "hard"), out=edited)


def test_a_failed_write_keeps_the_file_and_no_partial_file_survives_a_rerun(out):
    def fill_disk(path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    for name in ".out.csv.partial", ".out.csv.4242.partial":
        out.with_name(name).write_text("left by a kill")
    (output := OutputFile(out, "batch", None)).claim()
    output.write(lambda path: path.write_text("first\n"), has_drafts=True)
    with pytest.raises(redraft.UnavailableError, match="No space left"):
        output.write(fill_disk, has_drafts=True)
    assert ([path.name for path in out.parent.glob("*out.csv*")], out.read_text()) == (["out.csv"], "first\n")
    assert OutputFile(out, "batch", None).find_conflict() is None
