"""Runs one command from start to finish, in the strongest sandbox that works on this machine."""

import asyncio
import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from redraft.config import Workspace
from redraft.errors import InputError, UnavailableError
from redraft.sandbox import bubblewrap, seatbelt
from redraft.sandbox.interpreter import find_interpreter
from redraft.sandbox.job import STARTED, Job, Launch
from redraft.sandbox.limits import MAX_COLLECTED_BYTES, MAX_COMMAND_BYTES, Limits
from redraft.sandbox.missing_programs import find_missing_program
from redraft.sandbox.probe import Probe
from redraft.sandbox.process import ProcessResult, supervise_process
from redraft.sandbox.workspace_copy import parse_relative_path, stage_files

Backend = Callable[[Job], Launch]
_REMEDY = (
    "On Linux, install bubblewrap 0.8 or later (`apt install bubblewrap`, `dnf install bubblewrap`, or conda-forge's) "
    "and util-linux, and allow it user namespaces: docs/sandbox.md covers containers and Ubuntu. On Windows, use WSL."
)


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    output: str
    """Standard output and error, interleaved. A last line says so if a limit stopped the command."""
    timed_out: bool = False
    collected: str | None = None
    missing_program: str | None = None
    events: str = ""
    """The probe's events."""
    files: dict[str, str] = field(default_factory=dict)
    """Those of `read_back` that are still UTF-8 text files."""

    @property
    def succeeded(self) -> bool:
        return self.exit_code == 0 and not self.timed_out


def check_available() -> None:
    """Raises UnavailableError unless a command really runs in a sandbox here. Success is remembered."""
    _select_backend()


async def run_in_sandbox(
    command: str,
    *,
    files: Mapping[str, str],
    workspace: Workspace | None = None,
    limits: Limits,
    collect: str | None = None,
    read_back: Sequence[str] = (),
    probe: Probe | None = None,
) -> Outcome:
    """Runs a shell line in a scratch copy of `workspace` overlaid with `files`, and reads back the file `collect`."""
    backend = await asyncio.to_thread(_select_backend)
    directory = TemporaryDirectory(prefix="redraft-", ignore_cleanup_errors=True)
    preparing = asyncio.create_task(
        asyncio.to_thread(_prepare_job, directory.name, command, files, workspace, limits, collect, probe)
    )
    try:
        job = replace(await asyncio.shield(preparing), read_back=read_back)
        launch = await asyncio.to_thread(backend, job)
        return await asyncio.to_thread(_build_outcome, job, launch, await supervise_process(launch, limits))
    finally:
        await asyncio.shield(_clean_up(directory, preparing))


async def _clean_up(directory: TemporaryDirectory[str], preparing: asyncio.Task[Job]) -> None:
    await asyncio.gather(preparing, return_exceptions=True)  # A cancel cannot stop the thread that is still copying.
    await asyncio.to_thread(directory.cleanup)


def _prepare_job(
    directory: str,
    command: str,
    files: Mapping[str, str],
    workspace: Workspace | None,
    limits: Limits,
    collect: str | None,
    probe: Probe | None,
) -> Job:
    if "\0" in command or len(command.encode()) > MAX_COMMAND_BYTES:
        raise InputError(
            f"A command takes at most {MAX_COMMAND_BYTES:,} bytes and no NUL. Put a long script in `files`."
        )
    collect = str(parse_relative_path(collect)) if collect else ""
    project = workspace.path.expanduser().resolve() if workspace else None
    interpreter = find_interpreter(workspace)
    for name in files:
        if project and any((project / name).is_relative_to(part) for part in interpreter.parts):
            raise InputError(f"{name!r} is inside the Python environment, which is read-only. Choose another path.")
    staged = Path(directory).resolve() / "staged"
    staged.mkdir()
    job = Job(command, collect, limits, interpreter, project, staged, stage_files(staged, project, files), probe)
    if probe:
        probe.install(job.probe_directory, job.search_path)
    return job


def _build_outcome(job: Job, launch: Launch, result: ProcessResult) -> Outcome:
    error_output, started, collected = result.stderr.partition(STARTED)
    if not started and not result.exceeded_limit:
        raise UnavailableError(f"The sandbox did not start: {error_output.decode(errors='replace').strip()}")
    output = _decode_output(result.stdout, launch.scratch)
    if result.exceeded_limit:
        return Outcome(
            result.code,
            f"{output}\n{_describe_exceeded_limit(result, job.limits)}".lstrip(),
            result.exceeded_limit == "time",
        )
    events, *parts = collected.split(b"\0")
    report, files = None, {}
    for index, (name, data) in enumerate(zip([job.collect, *job.read_back], parts, strict=False)):
        if not 0 < len(data) <= MAX_COLLECTED_BYTES + 1:  # The launcher adds a newline, so that an empty file shows.
            continue
        if index == 0:
            report = _decode_output(data[:-1], launch.scratch)
        else:
            with suppress(UnicodeDecodeError):
                files[name] = data[:-1].decode()
    return Outcome(
        result.code,
        output,
        False,
        report,
        find_missing_program(job, result.code, output),
        _decode_output(events, launch.scratch),
        files,
    )


def _decode_output(data: bytes, scratch: Path) -> str:
    """Decodes `data`, and makes paths relative to the `scratch` directory."""
    return re.sub(rf"(?<![\w./-]){re.escape(str(scratch))}/", "", data.decode(errors="replace"))


def _describe_exceeded_limit(result: ProcessResult, limits: Limits) -> str:
    if result.exceeded_limit == "time":
        return f"Stopped: the command did not finish within {limits.seconds:g} seconds."
    if result.exceeded_limit == "memory":
        return f"Stopped: the command used more than {limits.memory_mb} MB of memory."
    return f"Stopped: the command started more than {limits.processes} processes."


@cache
def _select_backend() -> Backend:
    error_message: str | None = f"there is none for {sys.platform}"
    for backend in _list_backends(sys.platform):
        if (error_message := _test_backend(backend)) is None:
            return backend
    raise UnavailableError(f"Commands run only in a sandbox, and none works here ({error_message}). {_REMEDY}")


def _list_backends(platform: str) -> list[Backend]:
    if platform == "linux":
        return (
            [bubblewrap.launch_as_nobody, bubblewrap.launch_as_worker]
            if os.geteuid() == 0
            else [bubblewrap.launch_as_worker]
        )
    return [seatbelt.launch] if platform == "darwin" else []


def _test_backend(backend: Backend) -> str | None:
    """Returns the error that prevents `backend` from running a command, or None."""
    with TemporaryDirectory(prefix="redraft-") as directory:
        launch = backend(_prepare_job(directory, "true", {}, None, Limits(), None, None))
        try:
            trial = subprocess.run(
                launch.argv, env=launch.env, stdin=subprocess.DEVNULL, capture_output=True, timeout=30
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"{launch.argv[0]}: {error.strerror if isinstance(error, OSError) else 'timed out'}"
    return trial.stderr.decode(errors="replace").strip() if trial.returncode else None
