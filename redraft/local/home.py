"""The home and cache directories, and writing to them."""

import os
import stat
from pathlib import Path
lazy import tempfile

lazy from platformdirs import PlatformDirs

from redraft.errors import InputError

_MIN_FREE_BYTES = 4_000_000


def get_home_directory() -> Path:
    """The directory that stores runs. It holds every task and draft, so only its owner may access it."""
    home = _create_configured_directory("REDRAFT_HOME", "user_data_dir")
    status = home.stat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        # Another user keeps access through an entry that they own. A sticky directory, such as /tmp, is shared.
        paths = [home, *home.glob("*")] if status.st_mode & 0o022 else [home]
        if status.st_mode & stat.S_ISVTX or any(
            path.stat(follow_symlinks=path == home).st_uid != os.geteuid() for path in paths
        ):
            raise InputError(f"{home} is shared with another user. Set REDRAFT_HOME to a directory that only you use.")
        home.chmod(0o700)
    return home


def get_cache_directory() -> Path:
    """The directory that stores programs and models for all homes. Its contents can be downloaded again."""
    return _create_configured_directory("REDRAFT_CACHE", "user_cache_dir")


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with a complete, synced file in one step, so that readers need no lock."""
    descriptor, partial = tempfile.mkstemp(".partial", path.name, path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)


def describe_full_disk() -> str | None:
    """An error message if the home's file system has almost no free blocks or no free inodes."""
    usage = os.statvfs(home := get_home_directory())
    free_bytes = (usage.f_bavail if os.geteuid() else usage.f_bfree) * usage.f_frsize
    if (usage.f_blocks and free_bytes < _MIN_FREE_BYTES) or (usage.f_files and not usage.f_favail):
        return f"The disk that holds {home} is full. Free some space on it."
    return None


def _create_configured_directory(variable: str, platform_default: str) -> Path:
    path = os.environ.get(variable) or getattr(PlatformDirs("redraft", appauthor=False), platform_default)
    directory = Path(path).expanduser().absolute()
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot create {directory}: {error.strerror}. Set {variable} to a writable directory."
        ) from error
    return directory
