"""The embedded Temporal server: one for each home. Every command imports this module, so keep it light."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from redraft.errors import UnavailableError
from redraft.local.daemon import Daemon, ProcessRecord
lazy from redraft.local.erasure import compact_database
lazy from redraft.local.gateway import SOCKET_NAME
lazy from redraft.local.temporal import install_and_start_temporal

DAEMONS = {"temporal": "Temporal server", "ollama": "Ollama server"}
_MAX_SOCKET_PATH_BYTES = 107


class Server(NamedTuple):
    address: str
    ui_url: str
    pid: int
    """The gateway's pid. The Temporal process is its only child, and dies with it."""


async def ensure_server() -> Server:
    """This home's server, installed and started if necessary."""
    return get_running_server() or _build_server_from_record(await install_and_start_temporal())


async def restart_killed_server() -> None:
    """Restart the server if it was killed, but not if `redraft down` stopped it."""
    if (record := Daemon("temporal").read_record()) and not record.stopped:
        await ensure_server()


def get_running_server() -> Server | None:
    record = Daemon("temporal").get_running_record()
    return _build_server_from_record(record) if record else None


def get_socket_path() -> str | None:
    """The gateway's Unix socket, if it has one. Unlike a port, no other user can take it while the server is down."""
    path = Daemon("temporal").directory / SOCKET_NAME
    if not path.is_socket():
        return None
    if len(bytes(path)) <= _MAX_SOCKET_PATH_BYTES:
        return str(path)
    return f"/proc/self/fd/{_open_directory_descriptor(path.parent, path.parent.stat().st_ino)}/{path.name}"


@cache
def _open_directory_descriptor(directory: Path, inode: int) -> int:
    """A descriptor that stays open, because clients reconnect. `inode` keeps a recreated directory out of the cache."""
    return os.open(directory, os.O_RDONLY)


def stop_all_servers() -> list[str]:
    """Stop this home's servers, and return the names of those that were running. Stored runs and models stay."""
    stopped = [title for name, title in DAEMONS.items() if Daemon(name).stop()]
    try:
        compact_database()
    except UnavailableError as error:
        print(f"Warning: {error}", file=sys.stderr)
    return stopped


def _build_server_from_record(record: ProcessRecord) -> Server:
    return Server(f"127.0.0.1:{record.ports['grpc']}", f"http://127.0.0.1:{record.ports['ui']}", record.pid)
