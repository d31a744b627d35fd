"""Installing, configuring and calling the Ollama server that runs local models."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

lazy import httpx2

from redraft.local.daemon import LOOPBACK, Daemon
from redraft.local.home import get_cache_directory
from redraft.local.launcher import START_TIMEOUT_SECONDS, Launcher
from redraft.local.programs import install_program

VERSION = "0.24.0"


def get_models_directory() -> Path:
    return get_cache_directory() / "models"


async def install_ollama() -> Ollama:
    # Not Ollama's usual port, which belongs to the user's own server and the `ollama:` endpoint.
    return Ollama(Daemon("ollama"), await install_program("ollama", VERSION, build="cpu*"), {"http": 0})


class Ollama(Launcher):
    def build_arguments(self, ports: Mapping[str, int]) -> list[str]:
        return ["serve"]

    def build_settings(self, ports: Mapping[str, int]) -> dict[str, str]:
        return {
            "OLLAMA_HOST": f"{LOOPBACK}:{ports['http']}",
            "OLLAMA_MODELS": str(get_models_directory()),
            "OLLAMA_NO_CLOUD": "1",
            # Homes share the models directory: pruning at start-up would delete what another home is importing.
            "OLLAMA_NOPRUNE": "1",
        }

    async def prepare(self, ports: Mapping[str, int]) -> None:
        await self.run(ports, "ps")

    async def post(self, ports: Mapping[str, int], route: str, body: Mapping[str, object]) -> Any:
        url = f"http://{LOOPBACK}:{ports['http']}/api/{route}"
        try:
            async with httpx2.AsyncClient(timeout=START_TIMEOUT_SECONDS, trust_env=False) as http:
                response = await http.post(url, json=body)
        except httpx2.HTTPError as error:
            raise self.build_error(f"failed to {route} a model ({error!r})") from error
        if response.is_error:
            raise self.build_error(f"failed to {route} a model ({response.text})")
        return response.json()
