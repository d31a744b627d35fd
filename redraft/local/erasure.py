"""Erasing what deleted runs leave in the home: SQLite's free pages, write-ahead log and search index, and the logs."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from redraft.errors import UnavailableError
from redraft.local.home import describe_full_disk, get_home_directory
from redraft.retry import wait_until

_BUSY_TIMEOUT_SECONDS = 30
_HISTORY_TIMEOUT_SECONDS = 3
_ORPHANED_HISTORY = "SELECT 1 FROM history_tree WHERE tree_id NOT IN (SELECT run_id FROM executions)"
_CHECKPOINT = "PRAGMA wal_checkpoint(TRUNCATE)"
_FULL_TEXT_INDEXES = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL TABLE % USING fts5%'"


def get_database_path() -> Path:
    return get_home_directory() / "temporal" / "temporal.db"


def erase_deleted_runs() -> None:
    """Call after Temporal has deleted the executions. The server may be running."""
    home = get_home_directory()
    # An error message in a log can quote a task or a draft.
    for log_path in *home.glob("detached.log"), *home.glob("*/server.log"), *home.glob("*/server.previous.log"):
        os.truncate(log_path, 0)
    compact_database(wait_for_server=True)


def compact_database(*, wait_for_server: bool = False) -> None:
    """Rewrite the database from its live rows. `secure_delete` would miss the copies that earlier writes left."""
    if not (path := get_database_path()).exists():
        return
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS, autocommit=True)) as database:
            if wait_for_server:
                # The server deletes a history just after its execution. A reset run keeps its base's for ever.
                wait_until(lambda: not database.execute(_ORPHANED_HISTORY).fetchall(), timeout=_HISTORY_TIMEOUT_SECONDS)
            for (index,) in database.execute(_FULL_TEXT_INDEXES).fetchall():
                database.execute(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")
            database.execute("VACUUM")
            # SQLite does not wait for a checkpoint that the server is running, and returns 1 instead.
            if not wait_until(
                lambda: not database.execute(_CHECKPOINT).fetchall()[0][0], timeout=_BUSY_TIMEOUT_SECONDS
            ):
                raise sqlite3.OperationalError("the database is busy")
    except sqlite3.Error as error:
        cause = describe_full_disk() or f"SQLite reports: {error}."
        raise UnavailableError(
            f"Cannot compact {path}, so it may hold the text of deleted runs until the next `redraft down`. {cause}"
        ) from None
