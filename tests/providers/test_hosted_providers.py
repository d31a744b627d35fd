"""Built-in hosted providers, against loopback servers. Each credential chain is given static or fake credentials."""

import json
import struct
import time
from base64 import b64decode, b64encode
from contextlib import aclosing
from types import SimpleNamespace
from zlib import crc32

import pytest
from pydantic import ValidationError

from redraft.config import Endpoint, add_built_in_endpoints
from redraft.errors import InputError
from redraft.providers import Models, ProviderError
from redraft.providers.platforms import create_entra_token_provider
from redraft.records.chat import Request, Turn
from tests.providers.helpers import build_stream, serve_http

REQUEST = Request(turns=[Turn(role="user", text="Write.")], max_output_tokens=99)
BEDROCK_MODEL = "bedrock:us.anthropic.claude-sonnet-5-6"
EVENTS = [
    {"type": "message_start", "message": {"usage": {"input_tokens": 9}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Héllo"}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
]


async def complete(model, call_count=1, **endpoints):
    async with aclosing(Models(endpoints)) as models:
        return [await models.complete(model, REQUEST) for _ in range(call_count)][-1]


def encode_aws_frame(payload, message_type="event", name="chunk"):
    fields = {":message-type": message_type, f":{message_type}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH", len(key), key.encode(), 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + struct.pack(">I", crc32(prelude)) + headers + body
    return frame + struct.pack(">I", crc32(frame))


AWS_STREAM = b"".join(encode_aws_frame({"bytes": b64encode(json.dumps(event).encode()).decode()}) for event in EVENTS)


@pytest.fixture
def bedrock(monkeypatch, tmp_path):
    server = SimpleNamespace(response=(200, AWS_STREAM))
    with serve_http(lambda request: server.response) as (url, server.requests):
        variables = {
            "ANTHROPIC_BEDROCK_BASE_URL": url,
            "ANTHROPIC_API_KEY": "canary",
            "AWS_REGION": "eu-west-1",
            "AWS_ACCESS_KEY_ID": "test-id",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(tmp_path / "missing"),
            "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "missing"),
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.mark.parametrize(("key", "expected"), [("", "AWS4-HMAC-SHA256 Credential=test-id/"), ("key", "Bearer key")])
async def test_bedrock_requests_are_authenticated_and_its_stream_is_decoded(bedrock, monkeypatch, key, expected):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", key)
    reply = await complete(BEDROCK_MODEL)
    [request] = bedrock.requests
    assert (reply.finish, reply.text, reply.usage.total_tokens) == ("complete", "Héllo", 11)
    assert reply.usage.cost_usd > 0
    assert request.path == "/model/us.anthropic.claude-sonnet-5-6/invoke-with-response-stream"
    assert set(request.json) == {"anthropic_version", "messages", "max_tokens"}
    assert request.headers["authorization"].startswith(expected)
    assert "canary" not in str(request.headers)


async def test_bedrocks_token_counter_is_used(bedrock):
    bedrock.response = 200, {"inputTokens": 5000}
    async with aclosing(Models({})) as models:
        assert 5000 < await models.get_input_token_bound(BEDROCK_MODEL, REQUEST) < 5200
    assert b"Write." in b64decode(bedrock.requests[0].json["input"]["invokeModel"]["body"])


@pytest.mark.parametrize(
    ("response", "kind", "message"),
    [
        ((403, {"message": "The security token is invalid."}), "auth", "AWS credentials"),
        ((200, encode_aws_frame({"message": "Slow"}, "exception", "throttlingException")), "rate_limit", "Slow"),
        ((200, encode_aws_frame({"message": "Bad"}, "exception", "validationException")), "bad_request", "Bad"),
    ],
    ids=["denied", "throttled", "invalid"],
)
async def test_bedrock_errors_are_classified(bedrock, response, kind, message):
    bedrock.response = response
    with pytest.raises(ProviderError, match=message) as caught:
        await complete(BEDROCK_MODEL)
    assert caught.value.kind == kind


async def test_a_corrupt_bedrock_stream_is_a_lost_reply(bedrock):
    bedrock.response = 200, AWS_STREAM[:-1] + bytes([AWS_STREAM[-1] ^ 1])
    assert (await complete(BEDROCK_MODEL)).finish == "lost"


async def test_vertex_renews_an_expired_token(monkeypatch):
    from google.oauth2.credentials import Credentials

    def respond(request):
        if request.path == "/token":
            return 200, {"access_token": f"token-{len(requests)}", "expires_in": 1}
        return 200, build_stream(*EVENTS).body.encode()

    with serve_http(respond) as (url, requests):
        credentials = Credentials(None, "refresh", token_uri=f"{url}/token", client_id="id", client_secret="secret")
        monkeypatch.setattr("google.auth.default", lambda **_: (credentials, None))
        endpoint = Endpoint(platform="vertex", base_url=f"{url}/v1", project="shop", region="europe-west1")
        reply = await complete("cloud:claude-sonnet-5-6", 2, cloud=endpoint)
    first, second = (request for request in requests if request.path != "/token")
    assert (reply.text, reply.usage.total_tokens) == ("Héllo", 11)
    assert first.path == (
        "/v1/projects/shop/locations/europe-west1/publishers/anthropic/models/claude-sonnet-5-6:streamRawPredict"
    )
    assert first.headers["authorization"].startswith("Bearer token-")
    assert first.headers["authorization"] != second.headers["authorization"]


@pytest.mark.parametrize(("error_name", "kind"), [("DefaultCredentialsError", "auth"), ("TransportError", "outage")])
async def test_a_failure_to_get_credentials_is_classified(monkeypatch, server, error_name, kind):
    from google.auth import exceptions

    def raise_error(**_):
        raise getattr(exceptions, error_name)("The reason.")

    monkeypatch.setattr("google.auth.default", raise_error)
    with pytest.raises(ProviderError, match="The reason") as caught:
        await complete("cloud:claude", cloud=Endpoint(platform="vertex", base_url=server.url, project="shop"))
    assert caught.value.kind == kind


async def test_azure_renews_an_expired_entra_token(monkeypatch, server):
    from azure.core.credentials import AccessToken

    class ExpiringCredential:
        def get_token(self, *scopes, **_):
            return AccessToken(f"token-{len(server.requests)}", int(time.time()))

    monkeypatch.setattr("azure.identity.DefaultAzureCredential", ExpiringCredential)
    monkeypatch.setattr(
        "redraft.providers.platforms.create_entra_token_provider", create_entra_token_provider.__wrapped__
    )
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{server.url}/")
    server.scripts["writer"] = "ok"
    await complete("azure:writer", 2)
    assert [request.headers["authorization"] for request in server.requests] == ["Bearer token-0", "Bearer token-1"]


@pytest.mark.parametrize(
    ("name", "key_variable", "url_variable", "path"),
    [
        ("azure", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", "/openai/v1/responses"),
        ("deepseek", "DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL", "/v1/chat/completions"),
        ("gemini", "GEMINI_API_KEY", "GEMINI_BASE_URL", "/v1beta/openai/chat/completions"),
        ("gemini", "GOOGLE_API_KEY", "GEMINI_BASE_URL", "/v1beta/openai/chat/completions"),
        ("groq", "GROQ_API_KEY", "GROQ_BASE_URL", "/openai/v1/chat/completions"),
        ("openrouter", "OPENROUTER_API_KEY", "OPENROUTER_BASE_URL", "/api/v1/chat/completions"),
    ],
)
async def test_a_provider_works_by_name(monkeypatch, server, name, key_variable, url_variable, path):
    monkeypatch.setenv(key_variable, "own")
    monkeypatch.setenv(url_variable, server.url)
    server.scripts["writer"] = "ok"
    assert (await complete(f"{name}:writer")).text == "ok"
    assert (server.requests[0].path, server.requests[0].headers["authorization"]) == (path, "Bearer own")


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("gemini", "GEMINI_API_KEY"),
        ("azure", "AZURE_OPENAI_ENDPOINT"),
        ("bedrock", "AWS_REGION"),
        ("vertex", "ANTHROPIC_VERTEX_PROJECT_ID"),
    ],
)
def test_an_unconfigured_provider_is_unlisted_and_names_its_variable(name, variable):
    assert name not in add_built_in_endpoints({})
    with pytest.raises(InputError, match=variable):
        Models({}).check(f"{name}:model")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("redraft.providers.endpoint.find_spec", lambda module: None)
    with pytest.raises(InputError, match=r"redraft\[bedrock\]"):
        Models({"bedrock": Endpoint(region="us-east-1")}).check(BEDROCK_MODEL)


@pytest.mark.parametrize("name", ["azure", "groq"])
def test_a_table_with_its_own_url_inherits_no_credentials(monkeypatch, name):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "canary")
    table = Endpoint(base_url="http://127.0.0.1:1/v1")
    assert add_built_in_endpoints({name: table})[name] == table


def test_a_platform_rejects_a_protocol_that_it_lacks():
    with pytest.raises(ValidationError, match="anthropic"):
        Endpoint(platform="bedrock", protocol="chat")


def test_a_model_on_openrouter_has_its_vendors_price():
    models = Models({})
    assert models.get_max_price("openrouter:openai/gpt-6.2-sol") == models.get_max_price("openai:gpt-6.2-sol")
