import subprocess
import sys

import pytest
from pydantic import ValidationError

from redraft.config import Endpoint, add_built_in_endpoints
from redraft.errors import InputError
from redraft.providers import Models, get_default_model
from redraft.records.chat import Request, Turn
from redraft.records.usage import Price


@pytest.mark.parametrize("key", ["", "ACME_KEY"])
async def test_a_declared_endpoint_gets_only_its_own_secrets(caller, monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "canary")
        monkeypatch.setenv(f"ANTHROPIC_{name}", "canary")
    for vendor in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", "X-Proxy: canary\nauthorization: canary")
    monkeypatch.setenv("ACME_KEY", "own")
    caller.configure(api_key_env=key, headers_env={"api-key": "ACME_KEY"}, query={"api-version": "7"})
    await caller.get_reply("ok")
    [request] = caller.server.requests
    assert "canary" not in str(request.headers)
    assert (request.headers.get("authorization"), request.headers["api-key"]) == ("Bearer own" if key else None, "own")
    assert request.path.endswith("?api-version=7")


async def test_openai_at_another_url_uses_chat_needs_no_key_and_is_priced(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.env["OPENAI_BASE_URL"])
    server.scripts["gpt-6-luna"] = "ok"
    models = Models({})
    reply = await models.complete(
        "openai:gpt-6-luna", Request(turns=[Turn(role="user", text="Hi")], max_output_tokens=9)
    )
    await models.aclose()
    assert server.requests[0].protocol == "chat"
    assert reply.usage.cost_usd > 0


def test_a_table_overrides_only_the_keys_that_it_sets():
    openai = add_built_in_endpoints({"openai": Endpoint(max_concurrency=3)})["openai"]
    assert (openai.max_concurrency, openai.protocol, openai.api_key_env) == (3, "responses", "OPENAI_API_KEY")


@pytest.mark.parametrize(
    ("host", "url"), [("box", "http://box:11434/v1"), ("box:1", "http://box:1/v1"), ("https://box/", "https://box/v1")]
)
def test_ollama_host_is_honoured(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert add_built_in_endpoints({})["ollama"].base_url == url


@pytest.mark.parametrize("table", [{"api_key_env": "sk-canary"}, {"base_url": "canary"}, {"api_key": "canary"}])
def test_a_bad_table_is_refused_without_echoing_it(table):
    with pytest.raises(ValidationError) as caught:
        Endpoint.model_validate(table)
    assert "canary" not in str(caught.value)


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        ("gpt-6-luna", "endpoint:model"),
        ("opnai:gpt-6-luna", "Did you mean 'openai'"),
        ("openai:gpt-6-luna", "OPENAI_API_KEY"),
        ("anthropic:claude-sonnet-5-6", "temperature"),
        ("nowhere:model", "base_url"),
        ("local:no-owner", "OWNER/NAME"),
    ],
)
def test_check_names_the_remedy(monkeypatch, model, remedy):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    with pytest.raises(InputError, match=remedy):
        Models({"nowhere": Endpoint()}).check(model, temperature=0.5)


def test_own_hardware_is_free_and_an_unknown_model_has_no_price():
    models = Models({})
    assert models.get_max_price("local:a/b") == models.get_max_price("ollama:gpt-oss") == Price(input=0, output=0)
    assert models.get_max_price("openai:unheard-of") is None


@pytest.mark.parametrize("vendor", ["openai", "anthropic"])
def test_the_default_model_is_a_priced_one_of_the_vendor_with_a_key(monkeypatch, vendor):
    with pytest.raises(InputError, match=r"(?s)OPENAI_API_KEY.*local:.*ollama:"):
        get_default_model()
    monkeypatch.setenv(f"{vendor.upper()}_API_KEY", "key")
    assert get_default_model().startswith(f"{vendor}:")
    assert Models({}).get_max_price(get_default_model()).output > 0


def test_checking_a_model_imports_no_sdk():
    code = "import sys, redraft.providers as p; p.Models({}).check('ollama:m', temperature=1); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"openai", "anthropic", "genai_prices", "httpx2"} & set(modules)
