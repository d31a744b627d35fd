"""The Linux sandbox: fresh namespaces around a file system that holds only what is listed here."""

import os
import shutil
from functools import cache
from pathlib import Path

from redraft.sandbox.job import Job, Launch
from redraft.sandbox.limits import MB

_STAGED = Path("/.staged")
_PROBE = Path("/.probe")
_TEMPORARY = Path("/tmp")
_NOBODY = "65534"
_OWN_USER = ["--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
# Not all of /usr or /etc: images keep applications in /usr/src, and their keys beside them.
_PROGRAM_DIRECTORIES = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "go")
_ETC_PATTERNS = (
    "alternatives",
    "ld.so.*",
    "passwd",
    "group",
    "localtime",
    "mime.types",
    "java-*",
    "python3*",
    "ssl/certs",
)


def launch_as_worker(job: Job) -> Launch:
    return _build_launch(job, _OWN_USER, [])


def launch_as_nobody(job: Job) -> Launch:
    """For a worker that is root, whom the kernel exempts from the process limit even in a user namespace."""
    if not all(part.stat().st_mode & 0o004 for part in job.interpreter.parts):
        return launch_as_worker(job)
    privileges = ["--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    drop_privileges = [
        _find_program("setpriv"),
        "--reuid",
        _NOBODY,
        "--regid",
        _NOBODY,
        "--clear-groups",
        "--inh-caps=-all",
    ]
    # A user namespace of its own gives each command its own count of processes.
    return _build_launch(
        job, privileges, [*drop_privileges, _find_program("bwrap"), *_OWN_USER, "--dev-bind", "/", "/"]
    )


def _build_launch(job: Job, user: list[str], drop_privileges: list[str]) -> Launch:
    # The copy takes the project's own path, so an editable install of any kind leads to it.
    scratch = job.project or Path("/scratch")
    isolation = ["--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    bwrap = [_find_program("bwrap"), *user, *isolation, "--hostname", "localhost", "--die-with-parent"]
    argv = [
        *bwrap,
        *_build_mount_arguments(job, scratch),
        *drop_privileges,
        *_build_rlimit_arguments(job),
        *job.build_launcher(_STAGED),
    ]
    return Launch(argv, job.build_environment(scratch, _TEMPORARY, _PROBE), scratch)


def _build_rlimit_arguments(job: Job) -> list[str]:
    # Data, not address space: the JVM, Go and V8 reserve far more than they use.
    limits = job.limits
    file_size = max(limits.disk_mb * MB, job.staged_bytes)
    sizes = [f"--data={limits.memory_mb * MB}", f"--fsize={file_size}", "--core=0"]
    return [_find_program("prlimit"), f"--nproc={limits.processes}", *sizes]


def _build_mount_arguments(job: Job, scratch: Path) -> list[str]:
    disk = job.limits.disk_mb * MB
    mounts = {path: ["--ro-bind", str(path)] for path in [*_list_system_paths(), *job.interpreter.parts]}
    for link in job.interpreter.links:
        if not any(link.is_relative_to(path) for path in mounts):
            mounts[link] = ["--symlink", str(link.resolve())]
    for path in list(mounts):
        if path.is_relative_to(scratch):  # bubblewrap would make the parents of a venv private to root.
            mounts |= {parent: ["--perms", "0777", "--dir"] for parent in path.parents if scratch in parent.parents}
    mounts |= {
        Path("/proc"): ["--proc"],
        Path("/dev"): ["--dev"],
        Path("/dev/shm"): _build_tmpfs_arguments(disk),
        Path("/etc/hosts"): ["--ro-bind", str(_write_hosts(job))],
        _STAGED: ["--ro-bind", str(job.staged)],
        _PROBE: ["--ro-bind-try", str(job.probe_directory)],
        _TEMPORARY: _build_tmpfs_arguments(disk),
        scratch: _build_tmpfs_arguments(job.staged_bytes + disk),
    }
    outermost_first = [
        argument
        for path in sorted(mounts)
        for argument in (*_build_parent_arguments(path, mounts), *mounts[path], str(path))
    ]
    return [*outermost_first, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(scratch)]


def _build_parent_arguments(path: Path, mounts: dict[Path, list[str]]) -> list[str]:
    """bubblewrap creates the missing parents of a bind mount as private, which would exclude the user `nobody`."""
    return [] if path.parent in mounts or path.parent == path.parent.parent else ["--dir", str(path.parent)]


def _build_tmpfs_arguments(size: int) -> list[str]:
    return ["--perms", "0777", "--size", str(size), "--tmpfs"]


def _write_hosts(job: Job) -> Path:
    """Tests often serve on localhost, which here is the sandbox's own."""
    hosts = job.staged.with_name("hosts")
    hosts.write_text("127.0.0.1 localhost\n")
    hosts.chmod(0o644)
    return hosts


@cache
def _list_system_paths() -> list[Path]:
    programs = [Path(root, directory) for root in ("/", "/usr", "/usr/local") for directory in _PROGRAM_DIRECTORIES]
    settings = [path for pattern in _ETC_PATTERNS for path in Path("/etc").glob(pattern)]
    return [path for path in [*programs, *settings] if path.exists() and path not in (Path("/share"), Path("/go"))]


def _find_program(name: str) -> str:
    """By full path, because the command's PATH starts with the project's own programs."""
    return shutil.which(name, path=os.defpath) or shutil.which(name) or name
