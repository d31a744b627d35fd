import os

import pytest

from redraft.providers import Models, ProviderError
from redraft.records.chat import Request, Turn
from redraft.testing import ScriptedModel

VENDOR_PREFIXES = (
    "OPENAI_",
    "ANTHROPIC_",
    "OLLAMA_HOST",
    "AWS_",
    "AZURE_",
    "GOOGLE_",
    "CLOUD_ML_",
    "GEMINI_",
    "GROQ_",
    "OPENROUTER_",
    "DEEPSEEK_",
)


class ModelCaller:
    """Calls one scripted model over one protocol."""

    def __init__(self, server, protocol):
        self.server = server
        self.protocol = protocol
        self.configure()

    def configure(self, **settings):
        self.models = Models({"acme": self.server.endpoints[self.protocol].model_copy(update=settings)})

    def script(self, *entries, model="writer"):
        self.server.scripts[model] = entries

    async def complete(self, text="Write.", *, model="writer", should_cut=None, urgent=True, **fields):
        request = Request(**{"turns": [Turn(role="user", text=text)], "max_output_tokens": 1000, **fields})
        return await self.models.complete(f"acme:{model}", request, should_cut=should_cut, urgent=urgent)

    async def get_reply(self, entry, **fields):
        self.script(entry)
        return await self.complete(**fields)

    async def get_error(self, entry, **fields):
        with pytest.raises(ProviderError) as caught:
            await self.get_reply(entry, **fields)
        return caught.value


@pytest.fixture(autouse=True)
def clear_vendor_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(VENDOR_PREFIXES):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with ScriptedModel({}) as server:
        yield server


@pytest.fixture(params=["responses", "chat", "anthropic"])
async def caller(request, server):
    caller = ModelCaller(server, request.param)
    yield caller
    await caller.models.aclose()
