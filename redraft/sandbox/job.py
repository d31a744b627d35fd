"""One command, ready to start, and the script that starts it inside any kind of sandbox."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from redraft.sandbox.interpreter import Interpreter
from redraft.sandbox.limits import MAX_COLLECTED_BYTES, MAX_EVENT_BYTES, Limits
from redraft.sandbox.probe import EVENTS_FILENAME, Probe

STARTED = b"started\n"

# Standard output carries all that the command prints. Standard error carries the sandbox's own errors, or else STARTED,
# the probe's events, and a NUL before each collected file. All are read from inside, so the worker opens no file of a
# draft.
_LAUNCHER = f"""
cp -RP "$1/." . || exit
[ -z "$3" ] || rm -f "./$3"
exec 3>&2 2>&1
echo started >&3
/bin/sh -c "$2" sh 3>&-
status=$?
[ -f "$TMPDIR/{EVENTS_FILENAME}" ] && head -c {MAX_EVENT_BYTES} "$TMPDIR/{EVENTS_FILENAME}" | tr -d '\\000' >&3
shift 2
for name; do
    printf '\\000' >&3
    if [ -f "./$name" ] && [ "$(realpath "./$name")" = "$(pwd -P)/$name" ]; then
        head -c {MAX_COLLECTED_BYTES + 1} "./$name" | tr '\\000' '\\377' >&3 && echo >&3
    fi
done 2>/dev/null
exit $status
"""
_SYSTEM_PATH = ("/usr/local/bin", "/usr/local/go/bin", "/opt/homebrew/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")
_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS", "GOMAXPROCS")


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    env: dict[str, str]
    scratch: Path
    """The command's working directory, as the command sees it."""


@dataclass(frozen=True)
class Job:
    command: str
    collect: str
    limits: Limits
    interpreter: Interpreter
    project: Path | None
    staged: Path
    """The initial files. Its parent directory is private to the job."""
    staged_bytes: int
    probe: Probe | None
    read_back: Sequence[str] = ()
    """Input files to read afterwards. The file `collect` is deleted first, so that a stale report is not read."""

    @property
    def probe_directory(self) -> Path:
        return self.staged.with_name("probe")

    @property
    def search_path(self) -> str:
        return os.pathsep.join([str(self.interpreter.executable.parent), *_SYSTEM_PATH])

    def build_launcher(self, staged: Path) -> list[str]:
        return ["/bin/sh", "-c", _LAUNCHER, "sh", str(staged), self.command, self.collect, *self.read_back]

    def build_environment(self, scratch: Path, temporary: Path, probe_directory: Path) -> dict[str, str]:
        # The copy comes before site-packages, or tests would pass on an installed original without seeing the draft.
        has_src_layout = (self.staged / "src").is_dir() and not (self.staged / "src/__init__.py").exists()
        environment = {
            "PATH": self.search_path,
            "PYTHONPATH": os.pathsep.join(map(str, [scratch / "src", scratch] if has_src_layout else [scratch])),
            "HOME": str(temporary),
            "TMPDIR": str(temporary),
            "LANG": "C.UTF-8",
            "NO_COLOR": "1",
            "COLUMNS": "200",
            "PYTHONHASHSEED": "0",  # The same failure prints the same sets.
            "PYTHONUNBUFFERED": "1",  # What was printed before a timeout is kept.
            **dict.fromkeys(_THREAD_POOLS, "4"),  # One thread per core would exceed the process limit on a large host.
        }
        return self.probe.extend_environment(environment, probe_directory, scratch) if self.probe else environment
