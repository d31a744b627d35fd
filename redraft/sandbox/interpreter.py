"""Finds the Python environment that a command gets, and the files that make it up."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from redraft.config import Workspace
from redraft.errors import InputError

# A prefix can be as wide as ~/.local, so only these parts of it are mounted.
_PARTS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg", "Python")
_PRINT_PREFIXES = "import json, sys; print(json.dumps([sys.executable, sys.prefix, sys.base_prefix]))"
_FIND_MODULE = "import importlib.util, sys; sys.exit(importlib.util.find_spec(sys.argv[1]) is None)"


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    prefixes: tuple[Path, ...]

    @property
    def parts(self) -> list[Path]:
        """The paths to mount, both as Python reports them and resolved, since uv uses symbolic links."""
        prefixes = {form for prefix in self.prefixes for form in (prefix, prefix.resolve())}
        return sorted(prefix / part for prefix in prefixes for part in _PARTS if (prefix / part).exists())

    @property
    def links(self) -> list[Path]:
        """The symbolic links that lead from the executable to the real program."""
        links, path = [], self.executable
        while path.is_symlink():
            links.append(path)
            path = path.parent / path.readlink()
        return links

    def has_module(self, name: str) -> bool:
        """Looks for the top-level package alone, which imports nothing."""
        return _run_python(self.executable, _FIND_MODULE, name.partition(".")[0]).returncode == 0


def find_interpreter(workspace: Workspace | None) -> Interpreter:
    if workspace:
        project = workspace.path.expanduser().resolve()
        if workspace.python:
            return _inspect_interpreter(project / workspace.python.expanduser())
        for name in (".venv", "venv"):
            if (project / name / "pyvenv.cfg").exists():
                return _inspect_interpreter(project / name / "bin/python")
    return Interpreter(Path(sys.executable), (Path(sys.prefix), Path(sys.base_prefix)))


@cache
def _inspect_interpreter(python: Path) -> Interpreter:
    try:
        executable, *prefixes = map(Path, json.loads(_run_python(python, _PRINT_PREFIXES).stdout))
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise InputError(
            f"The workspace's interpreter {python} does not run. Fix it, or set `python` in the workspace's table."
        ) from error
    return Interpreter(executable, tuple(prefixes))


def _run_python(python: Path, code: str, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([python, "-I", "-c", code, *arguments], capture_output=True, timeout=30, cwd="/")
