"""Serving `local:OWNER/NAME` models from Hugging Face, with no key and no account."""

import hashlib
import json
import re
from pathlib import Path
from typing import NamedTuple

from redraft.errors import InputError
from redraft.local.daemon import LOOPBACK
from redraft.local.home import write_atomically
from redraft.local.locks import hold_lock
from redraft.local.ollama.importer import import_model
from redraft.local.ollama.server import Ollama, get_models_directory, install_ollama

REPOSITORY = re.compile(r"(?!.*(--|\.\.|\.git$))\w([\w.-]{0,94}\w)?/\w([\w.-]{0,94}\w)?", re.ASCII)


class LocalModel(NamedTuple):
    base_url: str
    name: str
    context_tokens: int


async def serve_model(repo: str) -> LocalModel:
    """An OpenAI-compatible endpoint for a repository's model. Imports it and starts Ollama if necessary."""
    check_repository(repo)
    name = _build_ollama_name(repo)
    ollama = await install_ollama()
    metadata_path = get_models_directory() / f"{name}.json"
    if not metadata_path.exists():
        await _import_once(ollama, repo, name, metadata_path)
    record = ollama.daemon.get_running_record() or await ollama.ensure()
    context_tokens = json.loads(metadata_path.read_bytes())["context_tokens"]
    return LocalModel(f"http://{LOOPBACK}:{record.ports['http']}/v1", name, context_tokens)


def check_repository(repo: str) -> None:
    if not REPOSITORY.fullmatch(repo):
        raise InputError(
            f"{repo[:200]!r} is not a Hugging Face repository id. "
            "Write it as OWNER/NAME, such as local:HuggingFaceTB/SmolLM2-1.7B-Instruct."
        )


async def _import_once(ollama: Ollama, repo: str, name: str, metadata_path: Path) -> None:
    # One lock for all models, because an import ends by deleting every file that no finished model uses.
    async with hold_lock(get_models_directory() / "import.lock", "Waiting for another model download to finish"):
        if not metadata_path.exists():
            context_tokens = await import_model(ollama, repo, name)
            write_atomically(metadata_path, json.dumps({"repo": repo, "context_tokens": context_tokens}).encode())


def _build_ollama_name(repo: str) -> str:
    """Ollama's names are shorter than Hugging Face's, so a digest keeps them unique. Both ignore case."""
    repo = repo.lower()
    return f"{repo.partition('/')[2][:60]}-{hashlib.sha256(repo.encode()).hexdigest()[:8]}"
