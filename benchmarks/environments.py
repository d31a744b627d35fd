"""Peers pin versions that conflict, so each is installed on first use into an environment of its own."""

import os
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

_OFFLINE = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "HF_HUB_OFFLINE": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}


def ensure_environment(directory: Path, requirements: Path) -> Path:
    """Create the environment if necessary, with this Python version, and return its interpreter."""
    with FileLock(directory.with_name(f"{directory.name}.lock")):
        if not (directory / "installed").exists():
            subprocess.run(["uv", "venv", "--quiet", "--clear", "--python", sys.executable, directory], check=True)
            install = ["uv", "pip", "sync", "--quiet", "--compile-bytecode", "--python", str(directory)]
            subprocess.run([*install, requirements], check=True)
            (directory / "installed").touch()
    return directory / "bin" / "python"


def build_variables(python: Path) -> dict[str, str]:
    """None of the user's keys or settings, and no telemetry."""
    return {**_OFFLINE, "HOME": str(python.parent.parent), "PATH": os.environ["PATH"]}
