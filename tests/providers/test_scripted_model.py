import anthropic
import openai
import pytest

from redraft.testing import RecordedAttachment, Say, ScriptedModel, ToolCall

SAY = Say("hello", thoughts="hm", chunks=3, tool_calls=[ToolCall(id="1", name="search", arguments='{"q": 1}')])
MESSAGES = [{"role": "user", "content": "Hi"}]


@pytest.fixture
def served_model(server, monkeypatch):
    server.scripts["writer"] = SAY
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)


@pytest.mark.usefixtures("served_model")
def test_the_openai_sdk_reads_it_whole_and_streamed():
    with openai.OpenAI() as client:
        assert client.responses.create(model="writer", input="Hi").output_text == "hello"
        with client.responses.stream(model="writer", input="Hi") as stream:
            assert stream.get_final_response().output_text == "hello"
        assert client.chat.completions.create(model="writer", messages=MESSAGES).choices[0].message.content == "hello"
        with client.chat.completions.stream(model="writer", messages=MESSAGES) as stream:
            assert stream.get_final_completion().choices[0].message.tool_calls[0].function.arguments == '{"q": 1}'


@pytest.mark.usefixtures("served_model")
def test_the_anthropic_sdk_reads_it_whole_and_streamed():
    request = {"model": "writer", "messages": MESSAGES, "max_tokens": 99}
    with anthropic.Anthropic() as client, client.messages.stream(**request) as stream:
        for message in (client.messages.create(**request), stream.get_final_message()):
            thinking, text, call = message.content
            assert (thinking.thinking, text.text, call.input) == ("hm", "hello", {"q": 1})


async def test_a_script_runs_in_order_and_its_last_entry_repeats(caller):
    async def echo(request):
        return f"{request.prompt} {request.number}"

    caller.script("first", echo)
    assert [(await caller.complete("call")).text for _ in range(3)] == ["first", "call 2", "call 3"]


def test_a_script_that_raises_fails_the_test():
    def call_broken_script():
        with (
            ScriptedModel({"writer": lambda request: 1 / 0}) as model,
            openai.OpenAI(base_url=model.url, api_key="key") as client,
            pytest.raises(openai.BadRequestError),
        ):
            client.responses.create(model="writer", input="Hi")

    with pytest.raises(ZeroDivisionError):
        call_broken_script()


IMAGE_URL, PDF_URL = "data:image/png;base64,cG5n", "data:application/pdf;base64,cGRm"
SCHEMA = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}


def send_chat_attachments():
    content = [
        {"type": "image_url", "image_url": {"url": IMAGE_URL}},
        {"type": "file", "file": {"filename": "scan.pdf", "file_data": PDF_URL}},
        {"type": "text", "text": "Hi"},
    ]
    with openai.OpenAI() as client:
        return client.chat.completions.create(
            model="writer",
            messages=[{"role": "user", "content": content}],
            response_format={"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMA}},
            service_tier="flex",
        ).service_tier


def send_responses_attachments():
    content = [
        {"type": "input_image", "image_url": IMAGE_URL, "detail": "auto"},
        {"type": "input_file", "filename": "scan.pdf", "file_data": PDF_URL},
        {"type": "input_text", "text": "Hi"},
    ]
    with openai.OpenAI() as client:
        return client.responses.create(
            model="writer",
            input=[{"role": "user", "content": content}],
            text={"format": {"type": "json_schema", "name": "reply", "schema": SCHEMA}},
            service_tier="flex",
        ).service_tier


def send_anthropic_attachments():
    pdf_source = {"type": "base64", "media_type": "application/pdf", "data": "cGRm"}
    content = [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"}},
        {"type": "document", "title": "scan.pdf", "source": pdf_source},
        {"type": "text", "text": "Hi"},
    ]
    with anthropic.Anthropic() as client:
        return client.messages.create(
            model="writer",
            max_tokens=100,
            messages=[{"role": "user", "content": content}],
            output_config={"format": {"type": "json_schema", "schema": SCHEMA}},
        ).usage.service_tier


@pytest.mark.parametrize(
    ("send_request", "expected_tier"),
    [(send_chat_attachments, "flex"), (send_responses_attachments, "flex"), (send_anthropic_attachments, None)],
)
def test_request_exposes_attachments_schema_and_service_tier(served_model, server, send_request, expected_tier):
    reported_tier = send_request()

    [request] = server.requests
    assert request.attachments == [
        RecordedAttachment(None, "image/png", b"png"),
        RecordedAttachment("scan.pdf", "application/pdf", b"pdf"),
    ]
    assert (request.prompt, request.output_schema) == ("Hi", SCHEMA)
    assert request.service_tier == reported_tier == expected_tier


@pytest.mark.usefixtures("served_model")
def test_a_reply_that_an_sdk_accumulated_can_be_sent_back(server):
    request = {"model": "writer", "max_tokens": 99}
    with openai.OpenAI() as client:
        with client.chat.completions.stream(**request, messages=MESSAGES) as stream:
            message = stream.get_final_completion().choices[0].message
        client.chat.completions.create(**request, messages=[*MESSAGES, message])
        with client.responses.stream(model="writer", input=MESSAGES) as stream:
            items = stream.get_final_response().output
        client.responses.create(model="writer", input=[*MESSAGES, *items])
    with anthropic.Anthropic() as client:
        with client.messages.stream(**request, messages=MESSAGES) as stream:
            blocks = stream.get_final_message().content
        client.messages.create(**request, messages=[*MESSAGES, {"role": "assistant", "content": blocks}])

    assert len(server.calls("writer")) == 6
