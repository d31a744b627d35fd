import pytest

from redraft.config import Endpoint
from redraft.local.ollama.models import serve_model
from redraft.local.server import stop_all_servers
from redraft.providers import Models, ProviderError
from redraft.records.chat import Request, Turn

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]


@pytest.fixture(autouse=True)
def isolated_ollama(tmp_path, monkeypatch):
    monkeypatch.setenv("REDRAFT_HOME", str(tmp_path))
    yield
    stop_all_servers()


def request(text, max_output_tokens=12):
    return Request(turns=[Turn(role="user", text=text)], max_output_tokens=max_output_tokens)


async def test_every_protocol_works_against_ollama_and_no_prompt_is_silently_cut():
    served_model = await serve_model(REPO)
    urls = {
        "responses": served_model.base_url,
        "chat": served_model.base_url,
        "anthropic": served_model.base_url.removesuffix("/v1"),
    }
    models = Models({f"via-{name}": Endpoint(protocol=name, base_url=url) for name, url in urls.items()})
    for model in (f"local:{REPO}", *(f"via-{name}:{served_model.name}" for name in urls)):
        reply = await models.complete(model, request("Write a long story about a lighthouse."))
        assert reply.finish in ("length", "complete"), reply
        assert reply.text.strip()
        assert 0 < reply.usage.output_tokens <= 12
        assert not reply.usage.estimated
    with pytest.raises(ProviderError, match="does not fit"):
        await models.complete(f"local:{REPO}", request("word " * served_model.context_tokens))
    await models.aclose()
