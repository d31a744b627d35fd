"""Runs a judged loop with an MCP tool through LiteLLM's proxy, on each of the three protocols.

python -m benchmarks.gateway --base-url http://127.0.0.1:11434/v1 --model NAME

The upstream is a Chat Completions server, or without --base-url the scripted model. The exit status is 1 unless every
run made a tool call and got a verdict from the judge. Whether a draft passes depends on the model.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated

import httpx2
import typer

import redraft
from benchmarks import environments
from redraft.local.home import get_cache_directory
from redraft.testing import RecordedRequest, Say, ScriptedModel, ToolCall, verdict
from redraft.text import compute_digest
from tests.processes import private_home

_REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_TOOL_SERVER = Path(__file__).with_name("tool_server.py")
_PROTOCOL_PATHS = {"chat": "/v1", "responses": "/v1", "anthropic": ""}
_KEY_VARIABLE = "GATEWAY_KEY"
_START_TIMEOUT_SECONDS = 300
_DOWNLOADS = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
_OFFLINE = {"LITELLM_TELEMETRY_DISABLED": "true"} | {f"LITELLM_LOCAL_{name}": "True" for name in _DOWNLOADS}
_TASK = "When does the shop Corner Books close today? Call get_closing_time to find out, then answer in one sentence."


@contextmanager
def serve_gateway(base_url: str, model: str, api_key: str, directory: Path) -> Iterator[str]:
    """Yields the URL of a proxy that serves the upstream's `model` as "upstream", and requires $GATEWAY_KEY."""
    digest = compute_digest(sys.version + _REQUIREMENTS.read_text())
    python = environments.ensure_environment(get_cache_directory() / "peers" / digest, _REQUIREMENTS)
    # With `openai/`, the proxy would forward Responses requests instead of translating them.
    upstream = {"model": f"custom_openai/{model}", "api_base": base_url, "api_key": "os.environ/UPSTREAM_KEY"}
    settings = {
        "model_list": [{"model_name": "upstream", "litellm_params": upstream}],
        "litellm_settings": {"num_retries": 0},
    }
    (config_path := directory / "litellm.yaml").write_text(json.dumps(settings))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [python.with_name("litellm"), f"--config={config_path}", "--host=127.0.0.1", f"--port={port}"]
    keys = {"LITELLM_MASTER_KEY": os.environ[_KEY_VARIABLE], "UPSTREAM_KEY": api_key}
    variables = environments.build_variables(python) | _OFFLINE | keys
    log_path, url = directory / "litellm.log", f"http://127.0.0.1:{port}"
    with (
        log_path.open("w") as log,
        subprocess.Popen(command, cwd=directory, env=variables, stdout=log, stderr=log) as process,
    ):
        try:
            if not _wait_until_ready(url, process):
                raise SystemExit(f"LiteLLM's proxy did not start:\n{log_path.read_text()[-3000:]}")
            yield url
        finally:
            process.terminate()


def _wait_until_ready(url: str, process: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    with httpx2.Client(trust_env=False) as http:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx2.HTTPError):
                if http.get(f"{url}/health/liveliness").is_success:
                    return True
            time.sleep(0.5)
    return False


def run_loop(protocol: str, url: str, directory: Path, max_rounds: int) -> bool:
    """Prints a row of the table, and returns whether a tool was called and the judge gave a verdict."""
    (call_log := directory / f"{protocol}-calls.log").touch()
    endpoint = {"protocol": protocol, "base_url": url + _PROTOCOL_PATHS[protocol], "api_key_env": _KEY_VARIABLE}
    tool_server = {"command": [sys.executable, str(_TOOL_SERVER), str(call_log)]}
    result = redraft.refine(
        _TASK,
        generator={"model": "gateway:upstream", "tools": ["shop"], "max_output_tokens": 300},
        evaluators=[{"type": "judge", "criteria": ["States a closing time"], "max_output_tokens": 300}],
        max_rounds=max_rounds,
        config=redraft.Config.model_validate({"endpoints": {"gateway": endpoint}, "mcp": {"shop": tool_server}}),
    )
    call_count, usage = len(call_log.read_text().splitlines()), result.usage
    cells = [protocol, result.stop_reason, result.score, len(result.rounds), call_count]
    cells += [usage.input_tokens, usage.output_tokens, usage.estimated, json.dumps(result.error or result.text)]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return call_count > 0 and result.score is not None and not result.error


def build_scripted_reply(request: RecordedRequest) -> Say | str:
    if request.protocol != "chat":
        raise ValueError(f"The gateway forwarded a {request.protocol} request instead of translating it.")
    if not request.body.get("tools"):
        return verdict("YES" if "7:45" in request.prompt else "NO")
    if "7:45" in request.prompt:
        return Say("Corner Books closes at 7:45 pm today.", chunks=4)
    return Say(tool_calls=[ToolCall(id="call_1", name="get_closing_time", arguments='{"shop": "Corner Books"}')])


def main(
    base_url: Annotated[str | None, typer.Option(help="The upstream's URL, usually ending in /v1.")] = None,
    model: Annotated[str, typer.Option(help="The upstream's name for the model.")] = "scripted",
    api_key: Annotated[str, typer.Option(envvar="UPSTREAM_API_KEY", help="The upstream's key.")] = "unused",
    max_rounds: int = 2,
) -> None:
    with ExitStack() as stack:
        directory = stack.enter_context(private_home())
        os.environ[_KEY_VARIABLE] = f"sk-{secrets.token_hex(16)}"
        scripted = None if base_url else stack.enter_context(ScriptedModel({model: build_scripted_reply}))
        url = stack.enter_context(serve_gateway(base_url or f"{scripted.url}/v1", model, api_key, directory))
        print("| Protocol | Outcome | Score | Rounds | Tool calls | Input tokens | Output tokens | Estimated | Text |")
        print("|---|---|--:|--:|--:|--:|--:|---|---|")
        successes = [run_loop(protocol, url, directory, max_rounds) for protocol in _PROTOCOL_PATHS]
        if scripted:
            bill = scripted.get_bill()
            print(f"\nThe scripted model billed {bill.input_tokens} input and {bill.output_tokens} output tokens.")
    raise typer.Exit(not all(successes))


if __name__ == "__main__":
    typer.run(main)
