"""Reads a project run's change, and writes it into the project. No other code writes to a user's project."""

import os
import secrets
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from redraft.documents.file_sets import apply_patch
from redraft.documents.patches import PatchError, format_patch
from redraft.errors import InputError, RedraftError
from redraft.history.transcript import Transcript
from redraft.records.base import Record, replace
from redraft.spec.project import Project
from redraft.spec.project_snapshot import find_repository


class ProjectChange(Record):
    """What `Run.diff` and `Run.apply` return."""

    id: str
    round: int
    passed: bool
    accepted: bool
    """The round passed or a person approved it, and nobody rejected the run."""
    path: str
    """The project's directory."""
    patch: str
    """Inside a git repository, its paths start at the repository's root, as `git apply` expects."""
    files: dict[str, str]
    """The new contents of each changed file, by its path in the project."""
    written: list[str] = []
    """After `apply`: the files that did not have their new contents yet."""


def build_change(transcript: Transcript, round_number: int | None, path: str | Path | None) -> ProjectChange:
    """`round_number` defaults to the best round, and `path` to the directory that the run started from."""
    project, status = _get_project(transcript), transcript.status()
    number = (status.best_round or 1) if round_number is None else round_number
    try:
        files = apply_patch(project, transcript.draft(number).text)
    except PatchError as error:
        raise InputError(f"Round {number} is not a valid patch: {error} Choose another round.") from None
    root = Path(path or project.path).expanduser().resolve()
    prefix = root.relative_to(find_repository(root) or root)
    originals, changed = (
        {(prefix / name).as_posix(): text for name, text in contents.items()} for contents in (project.originals, files)
    )
    passed = transcript.state.rounds[number - 1].passed
    is_approved = status.stop_reason == "approved" and number == status.best_round
    return ProjectChange(
        id=transcript.id,
        round=number,
        passed=passed,
        accepted=is_approved or (passed and status.stop_reason != "rejected"),
        path=str(root),
        patch=format_patch(originals, changed),
        files=files,
    )


def apply_change(transcript: Transcript, round_number: int | None, path: str | Path | None) -> ProjectChange:
    change = build_change(transcript, round_number, path)
    return replace(change, written=write_files(Path(change.path), _get_project(transcript).originals, change.files))


def write_files(root: Path, originals: Mapping[str, str], files: Mapping[str, str]) -> list[str]:
    """Writes all of `files` or none, and returns those that it wrote. Each must still be as in `originals`."""
    if not root.is_dir():
        raise InputError(f"The project's directory {root} does not exist. Give its new location with --path.")
    try:
        current = {name: _read_current(root, name) for name in files}
        outdated = {name: text.encode() for name, text in files.items() if current[name] != text.encode()}
        expected = {name: originals[name].encode() for name in outdated if name in originals}
        if conflicts := [name for name in outdated if current[name] != expected.get(name)]:
            raise InputError(
                f"Nothing was written, because these files have changed since the run started: {', '.join(conflicts)}. "
                "Restore them, or merge the output of `redraft diff` yourself."
            )
        _replace_files({root / name: data for name, data in outdated.items()})
    except OSError as error:
        raise RedraftError(f"Nothing was written: {error}. Fix that, and apply it again.") from None
    return list(outdated)


def _get_project(transcript: Transcript) -> Project:
    if transcript.declared.project is None:
        raise InputError(f"The run '{transcript.id}' has no `project`. Use `redraft result` for its draft.")
    return transcript.declared.project


def _read_current(root: Path, name: str) -> bytes | None:
    path = root / name
    if Path(os.path.realpath(path)) != path:
        raise InputError(f"Nothing was written, because {name} is now a symbolic link, or is behind one. Restore it.")
    if (path.exists() and not path.is_file()) or any(parent.is_file() for parent in path.parents):
        raise InputError(f"Nothing was written, because something else is now in the way of the file {name}. Move it.")
    return path.read_bytes() if path.exists() else None


def _replace_files(contents: Mapping[Path, bytes]) -> None:
    """Stages every file and its backup first, so that both the commit and a rollback consist of renames alone."""
    with ExitStack() as rollback, ExitStack() as cleanup:

        def stage_file(path: Path, data: bytes) -> Path:
            staged = path.with_name(f".redraft-{secrets.token_hex(8)}")
            cleanup.callback(staged.unlink, missing_ok=True)
            staged.touch(0o600 if path.exists() else 0o666, exist_ok=False)
            staged.write_bytes(data)
            if path.exists():
                with suppress(PermissionError):
                    os.chown(staged, path.stat().st_uid, path.stat().st_gid)
                shutil.copymode(path, staged)
            return staged

        for directory in sorted({parent for path in contents for parent in path.parents if not parent.exists()}):
            directory.mkdir()
            rollback.callback(directory.rmdir)
        backups = {path: stage_file(path, path.read_bytes()) for path in contents if path.exists()}
        staged_files = {path: stage_file(path, data) for path, data in contents.items()}
        with ExitStack() as undo:
            for path, staged in staged_files.items():
                staged.replace(path)
                undo.callback(backups[path].replace, path) if path in backups else undo.callback(path.unlink)
            undo.pop_all()
        rollback.pop_all()
