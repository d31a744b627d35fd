import asyncio
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from redraft.errors import InputError
from redraft.local.daemon import Daemon, ProcessRecord
from redraft.local.home import get_cache_directory
from redraft.local.ollama.chat_template import translate_chat_format
from redraft.local.ollama.hub import select_files
from redraft.local.ollama.models import LocalModel, serve_model
from redraft.local.ollama.server import get_models_directory, install_ollama
from redraft.local.server import stop_all_servers

pytestmark = pytest.mark.usefixtures("own_home")

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Say hello."},
    {"role": "assistant", "content": "Hello."},
    {"role": "user", "content": "Say it again."},
]
UNUSUAL_FORMAT = {
    "chat_template": "{% for m in messages %}[{{ m.role }} {{ '{{' }}\"]\n{{ m.content }}<eot>{% endfor %}[go]",
    "eos_token": {"content": "<eos>"},
}
SERVE = """
import asyncio, json
from redraft.local.ollama.models import serve_model
print(json.dumps(asyncio.run(serve_model("some/model"))))
"""


class FakeHubHandler(BaseHTTPRequestHandler):
    """Serves one repository with the server's `files`, and answers every request with its `status`."""

    def do_HEAD(self):
        hub, name = self.server, self.path.rpartition("/")[2]
        siblings = [{"rfilename": filename} for filename in hub.files]
        listing = {"id": "some/model", "sha": "0" * 40, "siblings": siblings, "gguf": UNUSUAL_FORMAT}
        body = json.dumps(listing).encode() if self.path.startswith("/api/") else hub.files.get(name, b"")
        hub.requested_names.add(name)
        if hub.status is None:
            return b""
        self.send_response(hub.status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", listing["sha"])
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeHubHandler) as server:
        server.status, server.url = 200, f"http://127.0.0.1:{server.server_port}"
        server.files, server.requested_names = {}, set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
async def empty_cache(tmp_path, monkeypatch):
    """A cache with the installed programs and no models."""
    await install_ollama()
    (directory := tmp_path / "cache").mkdir()
    (directory / "programs").symlink_to(get_cache_directory() / "programs")
    monkeypatch.setenv("REDRAFT_CACHE", str(directory))
    return directory


async def call_ollama(route, model, **body):
    ollama = await install_ollama()
    return await ollama.post(ollama.daemon.read_record().ports, route, {"model": model.name, "stream": False, **body})


async def render_prompt(model, messages, **more):
    reply = await call_ollama("chat", model, messages=messages, _debug_render_only=True, **more)
    return reply["_debug_info"]["rendered_template"]


@pytest.mark.real_model
async def test_a_model_chats_in_its_own_format_and_survives_a_killed_server(wait_until):
    model, same = await asyncio.gather(serve_model(SMALL), serve_model(SMALL))
    assert model == same
    assert (await render_prompt(model, CHAT)).startswith("<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n")
    assert f"num_ctx {model.context_tokens}" in " ".join((await call_ollama("show", model))["parameters"].split())

    server = psutil.Process(Daemon("ollama").read_record().pid)
    runners = [ProcessRecord.from_pid(child.pid, {}) for child in server.children(recursive=True)]
    server.kill()
    await wait_until(lambda: not Daemon("ollama").get_running_record())

    assert await serve_model(SMALL) == model
    assert len(runners) > 1
    assert not any(runner.get_process() for runner in runners)
    question = [CHAT[0], {"role": "user", "content": "What is the capital of France?"}]
    reply = await call_ollama("chat", model, messages=question, options={"temperature": 0, "num_predict": 100})
    assert reply["done_reason"] == "stop"
    assert "Paris" in reply["message"]["content"]
    assert stop_all_servers() == ["Ollama server"]


@pytest.mark.real_model
async def test_a_gguf_whose_template_ollama_does_not_know_gets_a_translation(hub, start_python, tmp_path, monkeypatch):
    modelfile = (await call_ollama("show", await serve_model(SMALL)))["modelfile"]
    weights = get_models_directory() / "blobs" / modelfile.partition("/blobs/")[2].split()[0]
    hub.files["m.gguf"] = weights.read_bytes().replace(b"tokenizer.chat_template", b"tokenizer.hidden_format")
    stop_all_servers()
    (tmp_path / "programs").symlink_to(get_cache_directory() / "programs")
    monkeypatch.setenv("REDRAFT_CACHE", str(tmp_path))

    processes = [await start_python(SERVE, HF_ENDPOINT=hub.url) for _ in range(2)]
    outputs = [await process.communicate() for process in processes]

    assert sum(errors.count(b"Importing") for _, errors in outputs) == 1
    model = LocalModel(*json.loads(outputs[0][0]))
    expected = "".join(f'[{message["role"]} {{{{"]\n{message["content"]}<eot>' for message in CHAT) + "[go]"
    assert await render_prompt(model, CHAT) == expected
    assert await render_prompt(model, CHAT[1:2]) == '[user {{"]\nSay hello.<eot>[go]'
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "add", "arguments": {"n": 1}}}]}
    results = [{"role": "tool", "content": result} for result in "23"]
    prompt = await render_prompt(model, [*CHAT[:2], call, *results], tools=[{"function": {"name": "add"}}])
    assert 'You have these tools:\n{"name":"add"' in prompt
    assert '<tool_call>{"name": "add", "arguments": {"n":1}}</tool_call><eot>' in prompt
    assert prompt.endswith("returned:\n2\nThe tool returned:\n3\n\nNow go on with the task.<eot>[go]")
    assert '"<eot>"' in (await call_ollama("show", model))["parameters"]
    assert not list((tmp_path / "downloads").iterdir())


@pytest.mark.parametrize(("status", "error"), [(404, "InputError"), (403, "InputError"), (None, "UnavailableError")])
async def test_a_failed_download_distinguishes_bad_input_from_an_outage(hub, start_python, status, error):
    hub.status = status

    _, errors = await (await start_python(SERVE, HF_ENDPOINT=hub.url)).communicate()

    assert errors.decode().splitlines()[-1].startswith(f"redraft.errors.{error}: ")
    assert Daemon("ollama").read_record() is None


@pytest.mark.parametrize(
    ("config", "expected_error", "downloads_weights"),
    [
        (b'{"architectures": ["SmolLM3ForCausalLM"]}', 'unsupported architecture "SmolLM3ForCausalLM"', False),
        (b'{"architectures": ["LlamaForCausalLM"], "quantization_config": {"quant_method": "awq"}}', "awq", False),
        (b"<html>", "no valid config.json", False),
        (b'{"architectures": ["LlamaForCausalLM"]}', "Ollama cannot import some/model", True),
    ],
)
async def test_an_unusable_model_is_rejected_early_and_leaves_no_files(
    hub, start_python, empty_cache, config, expected_error, downloads_weights
):
    hub.files = {"config.json": config, "model.safetensors": b"corrupt weights"}

    _, errors = await (await start_python(SERVE, HF_ENDPOINT=hub.url)).communicate()

    last_line = errors.decode().splitlines()[-1]
    assert last_line.startswith("redraft.errors.InputError: ")
    assert expected_error in last_line
    assert ("model.safetensors" in hub.requested_names) == downloads_weights
    assert [*empty_cache.glob("downloads/*"), *empty_cache.glob("models/blobs/*")] == []


@pytest.mark.parametrize("tokenizer_config", [UNUSUAL_FORMAT, {}])
async def test_an_import_keeps_its_files_only_if_it_succeeds(hub, start_python, empty_cache, tokenizer_config):
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1, "max_position_embeddings": 512}
    documents = {
        "config.json": {"architectures": ["LlamaForCausalLM"], **sizes},
        "tokenizer.json": {"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}},
        "tokenizer_config.json": tokenizer_config,
    }
    hub.files = {name: json.dumps(document).encode() for name, document in documents.items()}
    header = json.dumps({"model.norm.weight": {"dtype": "F32", "shape": [8], "data_offsets": [0, 32]}}).encode()
    hub.files["model.safetensors"] = len(header).to_bytes(8, "little") + header + bytes(32)

    output, errors = await (await start_python(SERVE, HF_ENDPOINT=hub.url)).communicate()

    if tokenizer_config:
        assert output, errors.decode()
        assert LocalModel(*json.loads(output)).context_tokens == 512
    else:
        assert b"no usable chat template" in errors
    assert bool(list(empty_cache.glob("models/blobs/*"))) == bool(tokenizer_config)
    assert not list(empty_cache.glob("downloads/*"))


@pytest.mark.parametrize("repo", ["", "name", "a/b/c", "../b", "a/..", "a/b\n", "a/-b", "a/b c", "a/" + "b" * 97])
async def test_a_malformed_repository_id_is_refused(repo):
    with pytest.raises(InputError, match="OWNER/NAME"):
        await serve_model(repo)


def test_only_one_gguf_is_downloaded():
    files = ["m-F16.gguf", "m-Q4_K_M.gguf", "a-mmproj-Q4_K_M.gguf", "a-Q4_K_M-00001-of-00002.gguf", "model.safetensors"]
    assert select_files("a/b", files) == ["m-Q4_K_M.gguf"]


def test_pickles_and_code_are_never_downloaded():
    files = ["config.json", "modeling.py", "pytorch_model.bin", "onnx/model.safetensors"]
    assert select_files("a/b", [*files, "model.safetensors"]) == ["config.json", "model.safetensors"]
    with pytest.raises(InputError, match="safetensors"):
        select_files("a/b", files)


@pytest.mark.parametrize("tokenizer", [{}, {"chat_template": "{% if"}, {"chat_template": "{{ ''.__class__.mro() }}"}])
def test_a_missing_or_unusable_template_gives_no_format(tokenizer):
    assert translate_chat_format(tokenizer) is None
