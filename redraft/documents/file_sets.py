"""Converts a project's draft, which is a patch, to the files that it changes."""

from redraft.documents.patches import PatchError, apply_hunks, parse_patch
from redraft.records.base import replace
from redraft.records.result import Result
from redraft.spec.project import Project, paths_collide


def apply_patch(project: Project, patch: str) -> dict[str, str]:
    """The changed files by path. Raises PatchError unless `patch` applies and changes only editable files."""
    files: dict[str, str] = {}
    for path, hunks in parse_patch(patch).items():
        if error := project.describe_write_error(path):
            raise PatchError(error)
        if path not in project.originals and any(paths_collide(path, other) for other in files):
            raise PatchError(f"{path} collides with another new file.")
        files[path] = apply_hunks(path, project.originals.get(path, ""), hunks)
    return {path: text for path, text in files.items() if text != project.originals.get(path)}


def get_changed_files(project: Project, patch: str) -> dict[str, str]:
    """Like `apply_patch`, but an invalid patch changes nothing."""
    try:
        return apply_patch(project, patch)
    except PatchError:
        return {}


def may_be_patch(text: str | None) -> bool:
    return bool(text and ("\n+++ " in text or text.startswith("diff --git ")))


def add_result_files(result: Result, project: Project | None) -> Result:
    """`Result.files` is derived by the reader, so that history holds no second copy of the files."""
    return replace(result, files=get_changed_files(project, result.text or "")) if project else result
