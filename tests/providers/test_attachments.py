import json
import logging
from base64 import b64encode
from random import Random

import pytest

from redraft.errors import InputError
from redraft.providers import Models
from redraft.records.chat import Attachment, Request, Turn
from redraft.testing import Fail, Say
from tests.providers.helpers import only_chat


def encode_file(signature, size):
    return b64encode(signature + Random(size).randbytes(size)).decode()


PDF = Attachment(name="scan.pdf", media_type="application/pdf", data=encode_file(b"%PDF-1.7\n", 300_000), page_count=2)
PNG = Attachment(name="a.png", media_type="image/png", data=encode_file(b"\x89PNG\r\n\x1a\n", 900), pixel_size=(64, 64))


def build_request(*attachments, text="Extract. Draft", stable_chars=8):
    turn = Turn(role="user", text=text, stable_chars=stable_chars, attachments=list(attachments))
    return Request(turns=[turn], max_output_tokens=1000)


def get_blocks(request):
    return (request.body.get("input") or request.body["messages"])[0]["content"]


async def test_attachments_precede_the_text(caller):
    await caller.get_reply("ok", turns=build_request(PDF, PNG).turns)
    pdf, image, *texts = get_blocks(caller.server.requests[0])
    expected = {"responses": "input_file input_image", "chat": "file image_url", "anthropic": "document image"}
    assert f"{pdf['type']} {image['type']}" == expected[caller.protocol]
    assert PDF.data in json.dumps(pdf)
    assert PNG.data in json.dumps(image)
    assert "".join(block["text"] for block in texts) == "Extract. Draft"


@pytest.mark.parametrize("caller", ["responses", "anthropic"], indirect=True)
@pytest.mark.parametrize(("stable_chars", "expected"), [(8, [False, True, False]), (0, [True, False])])
async def test_the_cached_prefix_includes_attachments(caller, stable_chars, expected):
    await caller.get_reply("ok", turns=build_request(PDF, stable_chars=stable_chars).turns)
    blocks = get_blocks(caller.server.requests[0])
    assert [bool({"cache_control", "prompt_cache_breakpoint"} & set(block)) for block in blocks] == expected


@only_chat
async def test_token_counts_follow_pages_and_pixels_and_not_file_size(caller):
    large_image = PNG.model_copy(update={"pixel_size": (4000, 3000)})
    pdf_bound, small_bound, large_bound = [
        await caller.models.get_input_token_bound("acme:writer", build_request(attachment))
        for attachment in (PDF, PNG, large_image)
    ]
    assert 1600 < small_bound < large_bound < pdf_bound < 21_000
    usage = (await caller.get_reply(Say("ok", report_usage=False), turns=build_request(PDF).turns)).usage
    assert 3000 < usage.input_tokens < 6000


@only_chat
async def test_a_reported_count_applies_only_to_the_same_attachments(caller):
    await caller.get_reply(Say("ok", input_tokens=300), turns=build_request(PNG).turns)
    assert await caller.models.get_input_token_bound("acme:writer", build_request(PNG)) < 500
    assert await caller.models.get_input_token_bound("acme:writer", build_request(PDF)) > 20_000


@pytest.mark.parametrize(
    "fail",
    [
        Fail(400, message="Invalid content type. image_url is only supported by certain models."),
        Fail(400, message="messages[1].content must be a string"),
        Fail(400, message=f"Input should be a valid string: 'data:image/png;base64,{PNG.data}'"),
        Fail(404, message="No endpoints found that support image input"),
        Fail(413, message="Request exceeds the maximum size"),
        Fail(500, message="image input is not supported - hint: you may need to provide the mmproj"),
    ],
)
async def test_a_rejected_attachment_is_named_and_not_retried(caller, fail, caplog):
    caplog.set_level(logging.DEBUG)
    error = await caller.get_error(fail, turns=build_request(PNG).turns)
    assert (error.retryable, len(caller.server.requests)) == (False, 1)
    assert all(text in str(error) for text in ("'a.png'", "acme:writer", "Use a model that accepts images"))
    assert PNG.data[20:40] not in str(error) + caplog.text + repr(PNG)


async def test_an_unknown_model_is_not_mistaken_for_a_rejected_feature(caller):
    fail = Fail(400, message="The model `thinking-vision` does not exist.")
    error = await caller.get_error(fail, turns=build_request(PNG).turns, effort="high")
    assert ("Check the model's name" in str(error), len(caller.server.requests)) == (True, 1)


@pytest.mark.parametrize(("model", "attachment"), [("ollama:gemma", PDF), ("local:a/b", PNG)])
def test_an_unsupported_attachment_is_refused_without_a_request(model, attachment):
    with pytest.raises(InputError, match=f"{model} cannot read '{attachment.name}'"):
        Models({}).check(model, attachments=[attachment])
