"""Downloading a model from Hugging Face: weights and tokenizer only, never pickles or code."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

lazy import httpx2
lazy from huggingface_hub import hf_hub_download, model_info

from redraft.errors import InputError, RedraftError, UnavailableError

PREFERRED_QUANTIZATIONS = ("q4_k_m", "q4_k_s", "q4_0", "q5_k_m", "q6_k", "q8_0")
UNUSABLE_GGUF = re.compile(r"mmproj|imatrix|-\d{5}-of-\d{5}\.gguf$", re.IGNORECASE)
SAFETENSORS = re.compile(r"model[\w.-]*\.safetensors")
METADATA_FILES = {
    "added_tokens.json",
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "model.safetensors.index.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
}


class Listing(NamedTuple):
    """The files to download from one revision of a repository."""

    repo: str
    revision: str | None
    files: list[str]
    gguf_metadata: dict[str, Any]

    @property
    def is_gguf(self) -> bool:
        return self.files[0].endswith(".gguf")


class Download(NamedTuple):
    directory: Path
    is_gguf: bool
    tokenizer: dict[str, Any]
    """`chat_template`, `bos_token` and `eos_token`, where the repository has them."""


def fetch_listing(repo: str) -> Listing:
    with _translate_errors(repo):
        info = model_info(repo, timeout=30)
    return Listing(
        repo, info.sha, select_files(repo, [file.rfilename for file in info.siblings or []]), info.gguf or {}
    )


def download_model_config(listing: Listing, directory: Path) -> dict[str, Any]:
    """The `config.json` of a safetensors repository."""
    with suppress(ValueError):
        if "config.json" in listing.files:
            config = json.loads(_download_file(listing, "config.json", directory).read_bytes())
            if isinstance(config, dict):
                return config
    raise InputError(f"{listing.repo} has no valid config.json. Name a GGUF repository of the model instead.")


def download_model(listing: Listing, directory: Path) -> Download:
    print(f"Downloading {listing.repo} (first use only)", file=sys.stderr)
    paths = [_download_file(listing, name, directory) for name in listing.files]
    if listing.is_gguf:
        return Download(paths[0].parent, True, listing.gguf_metadata)
    return Download(directory, False, _read_tokenizer(directory))


def _download_file(listing: Listing, name: str, directory: Path) -> Path:
    with _translate_errors(listing.repo):
        return Path(hf_hub_download(listing.repo, name, revision=listing.revision, local_dir=directory))


def select_files(repo: str, files: list[str]) -> list[str]:
    """One GGUF file where there are any, and otherwise the safetensors with their metadata files."""
    if ggufs := [name for name in files if name.endswith(".gguf") and not UNUSABLE_GGUF.search(name)]:
        return [min(ggufs, key=_rank_quantization)]
    if weights := [name for name in files if SAFETENSORS.fullmatch(name)]:
        return sorted(METADATA_FILES.intersection(files)) + weights
    raise InputError(f"{repo} has neither a single-file GGUF nor safetensors weights. Name a repository that has one.")


def _rank_quantization(name: str) -> tuple[list[bool], str]:
    return [quantization not in name.lower() for quantization in PREFERRED_QUANTIZATIONS], name


def _read_tokenizer(directory: Path) -> dict[str, Any]:
    settings, template = directory / "tokenizer_config.json", directory / "chat_template.jinja"
    tokenizer: dict[str, Any] = json.loads(settings.read_bytes()) if settings.exists() else {}
    if template.exists():
        tokenizer["chat_template"] = template.read_text(encoding="utf-8")
    return tokenizer


@contextmanager
def _translate_errors(repo: str) -> Iterator[None]:
    try:
        yield
    except (OSError, httpx2.HTTPError) as error:
        raise _build_error(repo, error) from None  # The cause can hold the request's token.


def _build_error(repo: str, error: Exception) -> RedraftError:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        return InputError(
            f"Hugging Face has no model {repo} that you may download (HTTP {status}). Check the name. "
            "If the model is gated or private, get access on its page and set HF_TOKEN."
        )
    cause = f"HTTP {status}" if status else getattr(error, "strerror", None) or type(error).__name__
    return UnavailableError(
        f"Could not download {repo} from Hugging Face ({cause}). Check the network and the disk, then try again."
    )
