"""Typed output, attachments, sections, projects and generator functions as batch rows."""

import json
import re

import pytest
from openpyxl import load_workbook
from PIL import Image
from pydantic import BaseModel, field_validator

from redraft.batch.summary import RowResult
from redraft.spec.attachments import read_input_file
from redraft.workflows import batch as batch_workflow
from tests.batch.helpers import list_runnable_rows, read_csv, run_batch
from tests.loops import contains, loop, run_to_end


class Product(BaseModel):
    item: str
    price: float
    status: bool = True
    tags: list[str] = []

    @field_validator("price")
    @classmethod
    def check_price(cls, price):
        assert price > 0, "must be positive"
        return price


async def test_map_yields_instances_that_passed_their_validators(embedded, model, build_loop):
    model.scripts["writer"] = [f'{{"item": "good", "price": {price}}}' for price in (-1, 2, 3)]
    [row] = [row async for row in embedded.map(build_loop(), [{"item": "typed"}], output=Product)]
    assert (row.output, row.rounds) == (Product(item="good", price=2), 2)
    assert (await run_to_end(embedded, build_loop(), output=Product)).output == Product(item="good", price=3)


def test_typed_fields_are_columns_or_one_object(load_rows, write_output):
    store, text = load_rows("item\na\nb\n"), '{"item": "=a", "price": 19.90, "status": false, "tags": ["x"]}'
    store.put_result(RowResult(id=list_runnable_rows(store)[0].id, status="passed", text=text, output=json.loads(text)))
    filled, empty = read_csv(write_output(store, "out.csv", output=Product))
    expected = {"item": "a", "output_item": "'=a", "price": "19.90", "output_status": "false", "tags": '["x"]'}
    assert (dict(list(filled.items())[:5]), filled["status"], empty["price"]) == (expected, "passed", "")
    sheet = load_workbook(write_output(store, "out.xlsx", output=Product)).active
    assert [cell.value for cell in sheet[2][:5]] == ["a", "=a", 19.9, False, '["x"]']
    lines = write_output(store, "out.jsonl", output=Product).read_text().splitlines()
    assert [json.loads(line)["output"] for line in lines] == [json.loads(text), None]
    assert read_csv(write_output(store, "out.csv", output=list[Product]))[0]["output"].startswith('{"item"')


async def test_images_in_a_directory_are_attached_across_continue_as_new(embedded, model, tmp_path, monkeypatch):
    monkeypatch.setattr(batch_workflow, "_MAX_PAGE_BYTES_PER_EXECUTION", 1)
    monkeypatch.setattr("redraft.batch.row_store._MAX_PAGE_BYTES", 1)
    (directory := tmp_path / "scans").mkdir()
    for color in "red", "blue":
        Image.new("RGB", (8, 8), color).save(directory / f"{color}.png")
    (directory / "torn.pdf").write_bytes(b"%PDF-1.7")
    model.scripts["writer"] = "good"
    declared = loop(contains("good"), task="Describe {scan}.")
    summary, rows = await run_batch(embedded, declared, directory, out=tmp_path / "out.csv")
    assert ([row.status for row in rows], "not a readable PDF" in rows[2].problem) == (["passed"] * 2 + ["error"], True)
    assert [len(request.attachments) for request in model.requests] == [1, 1]
    latest = await embedded.get_batch(summary.id).describe()
    assert (latest.run_id != latest.raw_info.first_run_id, summary.ending) == (True, "finished")


def test_the_output_has_a_label_in_place_of_a_data_url(load_rows, write_output, tmp_path):
    Image.new("RGB", (8, 8)).save(path := tmp_path / "a.png")
    store = load_rows([{"item": read_input_file(path)}])
    assert read_csv(write_output(store, "out.csv"))[0]["item"] == "[attached file: a.png]"


@pytest.mark.parametrize("budget", [None, 1_000_000])
async def test_each_row_is_a_document_in_sections_by_a_generator_function(serving, budget):
    def shout(context):
        return context.inputs["document"].upper()

    declared = {
        "task": f"Shout it, within {budget}.",
        "inputs": {"document": None},
        "sections": {"input": "document", "max_words": 50},
        "generator": {"function": "shout"},
        "evaluators": [{"type": "preserves", "input": "document", "keep": ["numbers"]}],
    }
    documents = [f"# one\n\n{word * 40}1\n\n# two\n\n{word * 40}2\n" for word in ("tea ", "jam ")]
    async with serving(functions=[shout]) as client:
        results = client.map(declared, ({"document": text} for text in documents), max_tokens=budget)
        assert [(row.text, row.error) async for row in results] == [(text.upper(), None) for text in documents]


async def test_each_row_changes_its_own_copy_of_a_project(client, model, tmp_path):
    def rename(request):
        name = re.search(r"to <(\w+)", request.prompt)[1]
        return f"name.txt\n<<<<<<< SEARCH\nold\n=======\n{name}\n>>>>>>> REPLACE\n"

    (tmp_path / "name.txt").write_text("old\n")
    model.scripts["writer"] = rename
    declared = loop(task="Set it to <{name}>.", project={"path": tmp_path, "edit": ["name.txt"]})
    results = [row.files async for row in client.map(declared, [{"name": "ada"}, {"name": "bob"}])]
    assert (results, (tmp_path / "name.txt").read_text()) == ([{"name.txt": "ada\n"}, {"name.txt": "bob\n"}], "old\n")
