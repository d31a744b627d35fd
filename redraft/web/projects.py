"""A posted loop names its project, and the server grants it: only a declared workspace is ever read."""

import asyncio
from collections.abc import Mapping

from redraft.config import Config
from redraft.errors import InputError
from redraft.records.base import replace
from redraft.spec import Loop


async def resolve_posted_project(loop: Loop) -> Loop:
    """Returns `loop` with a snapshot of the workspace that `project.path` names. Posted `files` are replaced."""
    if loop.project is None:
        return loop
    for name, workspace in Config.load().workspaces.items():
        if loop.project.path in (name, path := str(workspace.path.resolve())):
            project = replace(loop.project, path=path, workspace=name, files=None)
            return replace(loop, project=await asyncio.to_thread(project.with_snapshot, is_trusted=False))
    raise InputError(
        f"project.path: a posted loop cannot name the directory '{loop.project.path}'. "
        "Declare it as [workspaces.NAME] in the server's redraft.toml, and use that name."
    )


def reject_project_changes(changes: Mapping[str, object] | None) -> None:
    if "project" in (changes or {}):
        raise InputError("A posted fork cannot change `project`. Start a new run with the round's patch as `draft`.")
