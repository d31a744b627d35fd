"""`output` makes the draft typed data, and PDFs and images are attachments."""

import json
from datetime import datetime
from decimal import Decimal

import pytest
from PIL import Image
from pydantic import BaseModel, create_model, field_validator
from pypdf import PdfWriter

import redraft
from redraft import InputError, Loop
from redraft.spec import output as output_module
from redraft.testing import verdict
from redraft.validation import validate
from tests.loops import judge, loop, run_to_end, wait_for_review


class Line(BaseModel):
    item: str
    price: Decimal

    @field_validator("price")
    @classmethod
    def check_price(cls, price):
        if price <= 0:
            raise ValueError("must be above zero")
        return price


class Invoice(BaseModel):
    issued: datetime
    lines: list[Line]


def format_invoice(price):
    return json.dumps({"issued": "2027-01-05T09:00:00", "lines": [{"item": "tea", "price": price}]})


def test_the_types_own_validators_decide_and_their_errors_name_the_field(server, model):
    model.scripts["writer"] = [format_invoice(0), f"Here it is:\n```json\n{format_invoice('19.90')}\n```"]

    result = redraft.refine("Extract the invoice.", model="openai:writer", output=Invoice)

    assert result.output == Invoice(issued="2027-01-05T09:00:00", lines=[Line(item="tea", price=Decimal("19.90"))])
    assert [finding.message for finding in result.rounds[0].findings] == [
        "At /lines/0/price: Value error, must be above zero"
    ]
    assert "/lines/0/price" in model.requests[1].prompt
    assert "issued" in json.dumps(model.requests[0].output_schema)


async def test_invalid_data_is_never_the_output(client, model):
    model.scripts["writer"] = format_invoice(-1)
    result = await run_to_end(client, loop(output=Invoice, stop={"max_rounds": 1}))
    assert (result.passed, result.output, result.text) == (False, None, format_invoice(-1))


async def test_a_generic_type_and_an_edit_are_validated_too(client, model):
    model.scripts["writer"] = '[{"item": "tea", "price": 2}]'
    run = await client.start(loop(output=list[Line], review={"when": "before_finish"}))
    await wait_for_review(run, 1)
    await run.edit('[{"item": "tea", "price": 3}]')
    await wait_for_review(run, 2)
    await run.approve()
    assert (await run.result()).output == [Line(item="tea", price=3)]


async def test_a_worker_without_the_types_validators_refuses_before_any_call(serving, model, monkeypatch):
    model.scripts["writer"] = [format_invoice(0), format_invoice(1)]
    spec = loop(output=Invoice)
    monkeypatch.setattr(output_module, "_adapters", {})
    async with serving() as client:
        refused = await run_to_end(client, spec)
    assert ("no function 'Invoice'" in refused.error, model.requests) == (True, [])

    async with serving(functions=[Invoice]) as client:
        assert (await run_to_end(client, spec)).output.lines[0].price == 1


async def test_a_schema_file_gives_plain_data(client, model, tmp_path):
    (tmp_path / "total.json").write_text(
        '{"type": "object", "properties": {"total": {"minimum": 1}}, "required": ["total"]}'
    )
    (tmp_path / "loop.yaml").write_text(
        "task: Add up.\ngenerator: {model: 'openai:writer'}\noutput: {schema: total.json}"
    )
    model.scripts["writer"] = ['{"total": 0}', '{"total": 5}']

    result = await run_to_end(client, Loop.load(tmp_path / "loop.yaml"))

    assert (result.output, result.rounds[0].findings[0].message[:10]) == ({"total": 5}, "At /total:")


def require(schema):
    return {"type": "object", "properties": {"a": schema}, "required": ["a"]}


@pytest.mark.parametrize(
    "schema",
    [
        {"not": {}},
        require({"type": "integer", "exclusiveMinimum": 1, "exclusiveMaximum": 2}),
        require({"type": "number", "minimum": 5, "maximum": 1}),
        require({"type": "string", "minLength": 5, "maxLength": 1}),
        require({"type": "string", "enum": [1, 2]}),
        require({"allOf": [{"type": "string"}, {"type": "integer"}]}),
        require({"type": "array", "minItems": 1, "items": False}),
        require({"$ref": "#"}),
        {"type": "object", "required": ["a"], "additionalProperties": False},
    ],
)
def test_a_schema_that_cannot_be_met_is_refused(schema):
    with pytest.raises(InputError, match=r"output\.schema: cannot be met"):
        validate(Loop, {"task": "T", "output": {"schema": schema}})


@pytest.mark.parametrize(
    "schema",
    [
        require({"type": ["string", "null"], "minLength": 5, "maxLength": 1}),
        require({"anyOf": [{"$ref": "#"}, {"type": "null"}]}),
        require({"type": "array", "items": {"$ref": "#"}}),
        require({"type": "integer", "minimum": 1, "maximum": 1}),
        {"type": "object", "properties": {"a": False}},
        require({}) | {"additionalProperties": False, "allOf": [{"properties": {"b": {}}}]},
    ],
)
def test_a_schema_with_one_possible_value_is_accepted(schema):
    assert validate(Loop, {"task": "T", "output": {"schema": schema}}).output.json_schema == schema


def write_pdf(path, password=None):
    writer = PdfWriter()
    writer.add_blank_page(200, 200)
    writer.add_metadata({"/Title": "x" * 3000})
    if password:
        writer.encrypt(password)
    writer.write(path)
    return path


@pytest.mark.parametrize("endpoint", ["responses", "chat", "anthropic"])
async def test_the_writer_and_the_judge_get_attachments_that_history_stores_once(client, model, tmp_path, endpoint):
    pdf, photo = write_pdf(tmp_path / "scan.pdf"), tmp_path / "photo.png"
    Image.new("RGB", (8, 8)).save(photo, "JPEG")
    model.scripts["writer"], model.scripts["judge"] = ["First", "Second"], [verdict(False), verdict(True)]
    spec = loop(
        judge(model=f"{endpoint}:judge"),
        task="Describe {scan}.",
        inputs={"scan": pdf, "photo": photo},
        generator={"model": f"{endpoint}:writer"},
        stop={"max_tokens": 100_000},
    )

    result = await run_to_end(client, spec)

    assert (result.passed, len(model.requests)) == (True, 4)
    for request in model.requests:
        sent = [(attachment.media_type, attachment.data) for attachment in request.attachments]
        assert sent == [("application/pdf", pdf.read_bytes()), ("image/jpeg", photo.read_bytes())]
        assert "Describe [attached file: scan.pdf]." in request.prompt
    history = await client.temporal.get_workflow_handle(result.id).fetch_history()
    stored = b"".join(event.SerializeToString() for event in history.events)
    assert stored.count(spec.inputs["scan"][-3000:].encode()) == 1


@pytest.mark.parametrize(
    ("name", "create", "expected"),
    [
        ("cut.pdf", lambda path: path.write_bytes(write_pdf(path).read_bytes()[:200]), "not a readable PDF"),
        ("page.pdf", lambda path: path.write_text("<html>Sign in</html>"), "not a readable PDF"),
        ("locked.pdf", lambda path: write_pdf(path, "secret"), "needs a password"),
        ("scan.tiff", lambda path: Image.new("RGB", (8, 8)).save(path), "Save it again in one of those formats"),
        ("large.png", lambda path: path.write_bytes(bytes(5_000_001)), "the limit is 5,000,000"),
        ("missing.png", lambda path: None, "Cannot read"),
    ],
)
def test_an_unusable_attachment_is_refused_by_name(tmp_path, name, create, expected):
    create(tmp_path / name)
    with pytest.raises(InputError, match=f"(?=.*{name}).*{expected}"):
        validate(Loop, {"task": "T", "inputs": {"scan": tmp_path / name}})


async def test_a_judge_that_cannot_read_a_pdf_is_refused_before_the_writer_is_paid(client, model, tmp_path):
    result = await run_to_end(
        client, loop(judge(model="ollama:small"), inputs={"scan": write_pdf(tmp_path / "scan.pdf")})
    )
    assert ("scan.pdf" in result.error, model.requests) == (True, [])


async def test_two_types_with_one_name_stay_apart(client, model):
    model.scripts["writer"] = '{"a": 1}'
    first, _ = (loop(output=create_model("Row", **fields)) for fields in ({"a": (int, ...)}, {"b": (str, "x")}))
    assert (await run_to_end(client, first)).output.a == 1
