"""The token benchmark's proxy, between the real SDK and a scripted model on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

import pytest
from openai import OpenAI

from benchmarks.tokens.proxy.recorder import OUTPUT_CAP, TEMPERATURE
from benchmarks.tokens.proxy.server import Model, create_recorder, serve_proxy

CHUNK_COUNT = 40
PROMPT_TOKENS = 17
REQUEST = {"model": "any", "messages": [{"role": "user", "content": "Count."}]}


class ScriptedModel(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": CHUNK_COUNT}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if body.get("stream") else "application/json")
        self.end_headers()
        if not body.get("stream"):
            self.wfile.write(json.dumps({"usage": usage}).encode())
            return
        self.server.requests.append(body)
        chunks = [{"choices": [{"delta": {"content": f"{body['seed']}{self.server.drift} "}}]}] * CHUNK_COUNT
        for chunk in [*chunks, {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}]:
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            time.sleep(self.server.pause)


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel) as server:
        server.requests, server.drift, server.pause = [], "", 0
        server.handle_error = lambda *_: None  # A cut stream breaks the pipe.
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(model, tmp_path):
    """Calls an implementation with a client, and gives what it returned and the run's call log."""
    upstream = Model("scripted", [f"http://127.0.0.1:{model.server_port}/v1"], "none")
    with serve_proxy(create_recorder(upstream, tmp_path, slots=1)) as url:

        def run(implementation, task="task"):
            run_id = json.load(urlopen(Request(f"{url}/runs?task={task}", method="POST")))
            with OpenAI(base_url=f"{url}/runs/{run_id}/v1", api_key="none") as client:
                returned = implementation(client.chat.completions)
            return returned, json.load(urlopen(Request(f"{url}/runs/{run_id}", method="DELETE")))

        yield run


def read_reply(chat, **settings):
    return chat.create(**REQUEST, **settings).choices[0].message.content


def read_stream(chat):
    return "".join(
        choice.delta.content or "" for chunk in chat.create(**REQUEST, stream=True) for choice in chunk.choices
    )


def cut_stream(chat):
    with chat.create(**REQUEST, stream=True) as stream:
        for _ in range(4):  # The first chunk holds only the role.
            next(stream)


def test_implementations_share_a_reply_and_each_pays_for_it(run, model):
    first, first_log = run(lambda chat: read_reply(chat, temperature=1, max_tokens=9000))
    second, second_log = run(read_stream)

    assert first == second
    assert [(request["temperature"], request["max_tokens"]) for request in model.requests] == [
        (TEMPERATURE, OUTPUT_CAP)
    ]
    assert first_log == second_log
    assert [(call["input_tokens"], call["output_tokens"]) for call in first_log["calls"]] == [
        (PROMPT_TOKENS, CHUNK_COUNT)
    ]


def test_a_repeated_request_and_another_task_get_fresh_samples(run):
    repeats, _ = run(lambda chat: [read_reply(chat), read_reply(chat)])
    other, _ = run(read_reply, task="other")

    assert len({*repeats, other}) == 3


def test_a_cut_stream_pays_for_its_prompt_and_what_was_produced(run, model):
    model.pause = 0.03
    _, log = run(cut_stream)

    [call] = log["calls"]
    assert call["finish_reason"] is None
    assert call["input_tokens"] == PROMPT_TOKENS
    assert 3 <= call["output_tokens"] < CHUNK_COUNT


@pytest.mark.parametrize("drift", ["", "x"])
def test_a_cut_recording_is_regenerated_and_a_mismatch_discards_the_run(run, model, drift):
    model.pause = 0.03
    run(cut_stream)
    model.pause, model.drift = 0, drift

    text, log = run(read_stream)

    assert len(text.split()) == CHUNK_COUNT
    assert model.requests[0]["seed"] == model.requests[1]["seed"]
    assert bool(log["error"]) == bool(drift)
