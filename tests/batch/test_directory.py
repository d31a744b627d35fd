"""A directory of files as rows."""

import pytest

from redraft import InputError
from tests.batch.helpers import read_csv, run_batch


@pytest.fixture
def directory(tmp_path):
    (path := tmp_path / "inbox" / "archive").mkdir(parents=True)
    return path.parent


async def test_each_visible_file_is_a_row_and_no_output_is(client, writer, build_loop, directory):
    files = {"b.txt": b"mug", "a.md": b"kettle", "c.bin": b"\xff\0", ".DS_Store": b"x", "archive/d.txt": b"x"}
    for name, content in files.items():
        (directory / name).write_bytes(content)
    for name in "out.csv", "out.csv", "other.csv":
        await run_batch(client, build_loop(), directory, out=directory / name)
        rows = read_csv(directory / name)
        assert [(row["file"], row["draft"]) for row in rows] == [
            ("a.md", "good kettle 1"),
            ("b.txt", "good mug 1"),
            ("c.bin", ""),
        ]
    assert ("not UTF-8" in rows[2]["problem"], len(writer.items)) == (True, 2)


def test_an_empty_directory_and_an_ambiguous_input_are_errors(load_rows, directory):
    with pytest.raises(InputError, match="has no files"):
        load_rows(directory)
    (directory / "a.txt").write_text(" kettle\n")
    inputs = {"item": "x", "tone": "warm"}
    with pytest.raises(InputError, match=r"has 2: item, tone.*--set"):
        load_rows(directory, inputs=inputs)
    [page] = load_rows(directory, inputs=inputs, shared_inputs=["tone"]).iter_pages()
    assert page.rows[0].inputs == {"item": " kettle\n"}
