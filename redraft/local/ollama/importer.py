"""Turning a Hugging Face repository into an Ollama model, once."""

import asyncio
import json
import re
import shutil
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory
from typing import Any

lazy from anyio import to_thread
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from redraft.errors import InputError, RedraftError
from redraft.local.home import get_cache_directory
from redraft.local.ollama.chat_template import translate_chat_format
from redraft.local.ollama.hub import Download, download_model, download_model_config, fetch_listing
from redraft.local.ollama.server import Ollama, get_models_directory

MAX_CONTEXT_TOKENS = 8192
NO_TEMPLATE = "{{ .Prompt }}"
_EMPTY_SAFETENSORS = (2).to_bytes(8, "little") + b"{}"
SAMPLING = {"min_p": 0.1, "repeat_penalty": 1.0}
"""With Ollama's defaults a small model samples unlikely tokens and avoids repeated names, which breaks its code."""


async def import_model(ollama: Ollama, repo: str, name: str) -> int:
    """Download and import a model, and return its context length. The caller holds the cache's import lock."""
    directory = get_cache_directory() / "downloads" / name
    # Threads are abandoned on cancellation, so that Ctrl-C does not wait for a download.
    listing = await to_thread.run_sync(fetch_listing, repo, abandon_on_cancel=True)
    async with _clean_up_import(directory.parent):
        if not listing.is_gguf:
            config = await to_thread.run_sync(download_model_config, listing, directory, abandon_on_cancel=True)
            await _check_config(ollama, repo, name, config)
        source = await to_thread.run_sync(download_model, listing, directory, abandon_on_cancel=True)
        ports = (await ollama.ensure()).ports
        with _show_progress(f"Importing {repo} (first use only; about a minute for each billion parameters)"):
            await _create_model(ollama, ports, repo, name, source)
            try:
                return await _configure_model(ollama, ports, repo, name, source)
            except RedraftError:
                with suppress(CalledProcessError):
                    await ollama.run(ports, "rm", name)
                raise


@asynccontextmanager
async def _clean_up_import(downloads_directory: Path) -> AsyncIterator[None]:
    """A cancelled import keeps its downloads, so that the next can reuse them. Every other outcome deletes them."""
    is_cancelled = False
    try:
        yield
    except asyncio.CancelledError:
        is_cancelled = True
        raise
    finally:
        await asyncio.to_thread(_remove_unused_blobs)
        for directory in () if is_cancelled else list(downloads_directory.glob("*")):
            await asyncio.to_thread(shutil.rmtree, directory, ignore_errors=True)


async def _check_config(ollama: Ollama, repo: str, name: str, config: dict[str, Any]) -> None:
    """Imports `config` with no weights, because Ollama checks the architecture first and publishes no list of them."""
    match config:
        case {"quantization_config": {"quant_method": "awq" | "gptq" | "bitsandbytes" as method}}:
            raise _build_import_error(repo, f"its weights are quantized with {method}")
    with TemporaryDirectory() as directory:
        Path(directory, "config.json").write_text(json.dumps(config), encoding="utf-8")
        Path(directory, "model.safetensors").write_bytes(_EMPTY_SAFETENSORS)
        try:
            await _run_create(ollama, (await ollama.ensure()).ports, name, Path(directory))
        except CalledProcessError as error:
            if "architecture" in (reason := _get_reason(error)).lower():
                raise _build_import_error(repo, reason) from error


async def _create_model(ollama: Ollama, ports: Mapping[str, int], repo: str, name: str, source: Download) -> None:
    if not source.is_gguf:
        with suppress(CalledProcessError):  # Not every kind of weights can be quantized.
            await _run_create(ollama, ports, name, source.directory, "--quantize=q4_K_M")
            return
    try:
        await _run_create(ollama, ports, name, source.directory)
    except CalledProcessError as error:
        if not ollama.daemon.get_running_record():
            raise ollama.build_error(f"stopped while importing {repo}") from error
        raise _build_import_error(repo, _get_reason(error)) from error


async def _run_create(ollama: Ollama, ports: Mapping[str, int], name: str, directory: Path, *options: str) -> None:
    (modelfile := directory / "Modelfile").write_text("FROM .\n", encoding="utf-8")
    await ollama.run(ports, "create", name, f"--file={modelfile}", *options)


def _get_reason(error: CalledProcessError) -> str:
    return str(error.output).rpartition("Error:")[2].strip()[-300:]


def _build_import_error(repo: str, reason: str) -> InputError:
    return InputError(f"Ollama cannot import {repo}: {reason}. Try a GGUF repository of a chat model.")


async def _configure_model(ollama: Ollama, ports: Mapping[str, int], repo: str, name: str, source: Download) -> int:
    """Fix the context length, which Ollama would pick by the machine's memory, and ensure a chat template."""
    details = await ollama.post(ports, "show", {"model": name})
    model_info = details["model_info"]
    model_context_tokens = model_info.get(f"{model_info['general.architecture']}.context_length", MAX_CONTEXT_TOKENS)
    context_tokens: int = min(model_context_tokens, MAX_CONTEXT_TOKENS)
    changes: dict[str, Any] = {"parameters": {"num_ctx": context_tokens, **SAMPLING}}
    if "tools" not in details["capabilities"] and "\nRENDERER " not in details["modelfile"]:
        if chat := await asyncio.to_thread(translate_chat_format, source.tokenizer):
            changes["template"] = chat.template
            changes["parameters"]["stop"] = chat.stop
        elif details.get("template", NO_TEMPLATE) == NO_TEMPLATE:
            raise InputError(f"{repo} has no usable chat template. Name an instruction-tuned (Instruct or Chat) model.")
    await ollama.post(ports, "create", {"model": name, "from": name, "stream": False, **changes})
    return context_tokens


def _remove_unused_blobs() -> None:
    """An import leaves copies of the unquantized weights behind, several times the size of the model."""
    manifests = (path for path in (get_models_directory() / "manifests").rglob("*") if path.is_file())
    used = {digest for path in manifests for digest in _read_digests(path)}
    for blob in (get_models_directory() / "blobs").glob("sha256-*"):
        if blob.name not in used:
            blob.unlink(missing_ok=True)


def _read_digests(manifest: Path) -> list[str]:
    return [f"sha256-{digest}" for digest in re.findall(r"sha256:(\w+)", manifest.read_text(encoding="latin-1"))]


@contextmanager
def _show_progress(description: str) -> Iterator[None]:
    """Show a progress bar and the elapsed time if stderr is a terminal, and otherwise one line."""
    if not sys.stderr.isatty():
        print(description, file=sys.stderr)
        yield
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        task = progress.add_task(description, total=None)
        yield
        progress.update(task, total=1, completed=1)
