"""Stages the initial files of a command: a filtered copy of the workspace, with the loop's files on top."""

import fnmatch
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from redraft.errors import InputError
from redraft.sandbox.limits import MAX_WORKSPACE_BYTES, MAX_WORKSPACE_FILES, MB

_BULK = ".git .hg .svn .jj .venv node_modules __pycache__ .*_cache .cache .tox .nox .hypothesis .gradle .terraform"
_SECRETS = (
    ".env .env.* *.env .envrc .netrc .npmrc .pypirc .pgpass .git-credentials .ssh .aws .azure .gnupg .kube .docker "
    ".secrets secrets.toml credentials.json id_rsa id_ecdsa id_ed25519 *.pem *.key *.p12 *.tfstate redraft.toml"
)
_EXCLUDED = re.compile("|".join(map(fnmatch.translate, f"{_BULK} {_SECRETS}".split())), re.IGNORECASE)
_MARKER_FILENAMES = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
"""Files that identify an environment or a cache, whatever its name."""


def stage_files(directory: Path, project: Path | None, files: Mapping[str, str]) -> int:
    """Fills `directory`, readably for any user since the command may run as nobody, and returns the bytes it takes."""
    size = _copy_project(project, directory) if project else 0
    for name, text in files.items():
        size += _estimate_disk_usage(_write_file(directory, name, text))
    for subdirectory, _, _ in os.walk(directory):
        Path(subdirectory).chmod(0o755)
    return size


def parse_relative_path(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
        raise InputError(f"{name!r} is not a file inside the scratch directory. Give a relative path without '..'.")
    return path


def _copy_project(project: Path, directory: Path) -> int:
    try:
        entries, size = _list_entries(project)
        for entry in entries:
            _copy_entry(entry, project, directory / Path(entry).relative_to(project))
    except OSError as error:
        raise InputError(
            f"The workspace cannot be copied: {error.filename}: {error.strerror}. Check its `path` and permissions."
        ) from error
    return size


def _list_entries(project: Path) -> tuple[list[os.DirEntry[str]], int]:
    entries, size, padded = [], 0, 0
    for entry in _walk_directory(project):
        entries.append(entry)
        length = entry.stat(follow_symlinks=False).st_size
        size, padded = size + length, padded + _estimate_disk_usage(length)
        if size > MAX_WORKSPACE_BYTES or len(entries) > MAX_WORKSPACE_FILES:
            raise InputError(
                f"The workspace {project} holds more than {MAX_WORKSPACE_BYTES // MB} MB or {MAX_WORKSPACE_FILES:,} "
                "files. Point `path` at a smaller directory, or put a CACHEDIR.TAG file in each directory to exclude."
            )
    return entries, padded


def _walk_directory(directory: Path) -> Iterator[os.DirEntry[str]]:
    for entry in list(os.scandir(directory)):
        if _EXCLUDED.match(entry.name):
            continue
        if not entry.is_dir(follow_symlinks=False):
            yield entry
        elif not any(Path(entry, marker).exists() for marker in _MARKER_FILENAMES):
            yield entry
            yield from _walk_directory(Path(entry))


def _copy_entry(entry: os.DirEntry[str], project: Path, copy: Path) -> None:
    """Sockets, pipes and devices are not copied."""
    if entry.is_symlink():
        # A link to an outside path is kept, not followed, so that `_write_file` rejects a path through it.
        target = Path(os.path.realpath(entry))
        copy.symlink_to(os.path.relpath(target, Path(entry).parent) if target.is_relative_to(project) else target)
    elif entry.is_dir():
        copy.mkdir()
    elif entry.is_file():
        shutil.copyfile(entry, copy, follow_symlinks=False)
        copy.chmod(0o755 if entry.stat().st_mode & 0o100 else 0o644)


def _write_file(directory: Path, name: str, text: str) -> int:
    path = Path(os.path.realpath(directory / parse_relative_path(name)))
    if not path.is_relative_to(directory):
        raise InputError(f"{name!r} leads out of the workspace through a symbolic link. Choose another path.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        is_executable = text.startswith("#!") or (path.exists() and path.stat().st_mode & 0o100)
        size = path.write_bytes(text.encode(errors="replace"))
    except OSError as error:
        raise InputError(f"{name!r} cannot be written: {error.strerror}. Choose another path.") from error
    path.chmod(0o755 if is_executable else 0o644)
    return size


def _estimate_disk_usage(size: int) -> int:
    return size + os.sysconf("SC_PAGE_SIZE")
