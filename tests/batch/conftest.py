import csv
import re

import pytest

from redraft import limits
from redraft.batch.columns import InputColumns
from redraft.batch.reader import open_source
from redraft.batch.row_store import RowStore
from redraft.batch.writer import OutputTable
from tests.loops import contains, loop


@pytest.fixture
def build_loop():
    """A loop whose draft passes if it says "good"."""

    def declare(*evaluators, **fields):
        fields = {"task": "Describe <{item}>.", "inputs": {"item": "a kettle"}, **fields}
        generator = {"max_output_tokens": 200, **fields.pop("generator", {})}
        return loop(*(evaluators or [contains("good")]), generator=generator, **fields)

    return declare


@pytest.fixture
def load_rows(tmp_path, build_loop):
    """`rows` is a file's content, a path or a list of dicts."""

    def load(rows, name="rows.csv", shared_inputs=(), sheet="", encoding="", **fields):
        if isinstance(content := rows, str | bytes):
            (rows := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        columns = InputColumns.from_loop(declared := build_loop(**fields), shared_inputs)
        store = RowStore(open_source(rows, columns, sheet=sheet, encoding=encoding), declared, limits.INLINE)
        store.assign_ids("b")
        return store

    return load


@pytest.fixture
def write_output(tmp_path, build_loop):
    def write(store, name, **fields):
        OutputTable(store, build_loop(**fields), (path := tmp_path / name).suffix).write_file(path)
        return path

    return write


@pytest.fixture
def write_rows(tmp_path):
    def write(*names):
        with (path := tmp_path / "items.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["item"], *([name] for name in names)])
        return path

    return write


@pytest.fixture
def writer(model):
    """Writes "good ITEM". An item named `hard...` takes two rounds, and `never...` never passes."""

    class Writer:
        def __init__(self):
            self.items, self.replies, self.build_reply = [], {}, lambda text: text

        def __call__(self, request):
            self.items.append(item := re.search(r"Describe <([\w-]+)", request.prompt)[1])
            fails = item.startswith("never") or (item.startswith("hard") and self.items.count(item) == 1)
            return self.replies.get(item) or self.build_reply(
                f"{'poor' if fails else 'good'} {item} {self.items.count(item)}"
            )

    model.scripts["writer"] = Writer()
    return model.scripts["writer"]
