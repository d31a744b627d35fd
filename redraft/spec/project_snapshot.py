"""Reads the files that a project's globs match. It runs on the client only."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from redraft import limits
from redraft.errors import InputError
from redraft.spec.project import Project, is_literal, matches_glob

MAX_SNAPSHOT_BYTES = limits.EXTERNAL.draft
_MAX_SNAPSHOT_FILES = 2000
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_IGNORED_BY_DEFAULT = (
    "node_modules __pycache__ *.pyc *.egg-info *.env secrets.toml credentials.json id_rsa id_ecdsa id_ed25519 *.pem "
    "*.key *.p12 *.tfstate redraft.toml"
)

type _IgnoreRules = list[tuple[Path, GitIgnoreSpec]]
"""Each ignore file's directory and patterns, outermost first."""


def read_snapshot(project: Project, *, is_trusted: bool) -> dict[str, Any]:
    """The values of `path`, `files` and `excluded`. Raises InputError if a glob or a matched file is unusable."""
    root = Path(project.path).expanduser().resolve()
    if not root.is_dir():
        raise InputError(f"project.path: {root} is not a directory. Check the path.")
    try:
        entries = dict(_walk_directory(root, root, [*project.edit, *project.read], _read_outer_rules(root), is_trusted))
        paths = sorted(path for path, is_included in entries.items() if is_included)
        _check_globs(project, root, paths)
        _check_size(root, paths)
        files = {path: _read_file(root, path) for path in paths}
    except OSError as error:
        raise InputError(f"project: cannot read {error.filename}: {error.strerror}. Check its permissions.") from None
    return {"path": str(root), "files": files, "excluded": sorted(entries.keys() - files.keys())}


def find_repository(directory: Path) -> Path | None:
    """The root of the git repository that contains `directory`."""
    return next((parent for parent in [directory, *directory.parents] if (parent / ".git").exists()), None)


def _walk_directory(
    root: Path, directory: Path, patterns: list[str], rules: _IgnoreRules, is_trusted: bool
) -> Iterator[tuple[str, bool]]:
    """Yields each path that `patterns` reach, and whether it is a file to include."""
    rules = [*rules, *_read_rules(directory, directory / ".gitignore")]
    for entry in sorted(directory.iterdir()):
        path, is_directory = entry.relative_to(root).as_posix(), entry.is_dir()
        reaching = [pattern for pattern in patterns if (_can_contain if is_directory else matches_glob)(path, pattern)]
        if not reaching or entry.name == ".git":
            continue
        is_named = is_trusted and any(f"{pattern}/".startswith(f"{path}/") for pattern in reaching)
        if (not is_named and _is_ignored(entry, rules)) or (entry.name.startswith(".") and not is_trusted):
            yield path, False
        elif entry.is_symlink():
            if not Path(os.path.realpath(entry)).is_relative_to(root) and (is_named or not is_directory):
                raise InputError(f"project: {path} is a symbolic link that leads out of {root}. Narrow the globs.")
            yield path, False
        elif is_directory:
            # The patterns that ignore a directory would also ignore every file in it.
            inner_rules = [_get_default_rules(entry)] if is_named and _is_ignored(entry, rules) else rules
            yield from _walk_directory(root, entry, reaching, inner_rules, is_trusted)
        else:
            yield path, entry.is_file()


def _can_contain(directory: str, pattern: str) -> bool:
    """Whether `pattern` can match a path below `directory`."""
    parts = pattern.split("/")
    for index, name in enumerate(directory.split("/")):
        if index == len(parts) or parts[index] == "**":
            hidden = [part for part in directory.split("/")[index:] if part.startswith(".")]
            return (index < len(parts) or is_literal(pattern)) and set(hidden) <= set(parts)
        if name != parts[index] and not (fnmatchcase(name, parts[index]) and matches_glob(name, parts[index])):
            return False
    return True


def _get_default_rules(directory: Path) -> tuple[Path, GitIgnoreSpec]:
    return directory, GitIgnoreSpec.from_lines(_IGNORED_BY_DEFAULT.split())


def _read_rules(directory: Path, file: Path) -> _IgnoreRules:
    if not file.is_file():
        return []
    try:
        return [(directory, GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", "replace").splitlines()))]
    except ValueError as error:
        raise InputError(f"project: {file} has an invalid pattern ({error}). Fix or remove it.") from None


def _read_outer_rules(root: Path) -> _IgnoreRules:
    """The default rules, and those of the enclosing repository unless it ignores `root` itself."""
    ancestors, rules = [root, *root.parents], []
    if repository := find_repository(root):
        rules = _read_rules(repository, repository / ".git/info/exclude")
        for directory in reversed(ancestors[1 : ancestors.index(repository) + 1]):
            rules += _read_rules(directory, directory / ".gitignore")
    return [_get_default_rules(root), *([] if _is_ignored(root, rules) else rules)]


def _is_ignored(entry: Path, rules: _IgnoreRules) -> bool:
    suffix = "/" * entry.is_dir()
    if suffix and any(os.path.lexists(entry / marker) for marker in _ENVIRONMENT_MARKERS):
        return True
    matches = (
        spec.check_file(entry.relative_to(directory).as_posix() + suffix).include
        for directory, spec in reversed(rules)
        if directory != entry
    )
    return next((is_ignored for is_ignored in matches if is_ignored is not None), False)


def _check_globs(project: Project, root: Path, paths: list[str]) -> None:
    for key, patterns in ("edit", project.edit), ("read", project.read):
        for pattern in patterns:
            # A file name in `edit` may be that of a file to create.
            is_new_file = key == "edit" and is_literal(pattern) and not os.path.lexists(root / pattern)
            if not any(matches_glob(path, pattern) for path in paths) and not (is_new_file and paths):
                raise InputError(
                    f"project.{key}: '{pattern}' matches no file in {root}. Globs are relative to that directory, "
                    "and skip symbolic links and hidden or git-ignored files."
                )
    if not any(map(project.is_editable, [*paths, *filter(is_literal, project.edit)])):
        raise InputError(f"project.edit: no matched file is editable: {project.describe_write_error(paths[0])}")


def _check_size(root: Path, paths: list[str]) -> None:
    sizes = {path: (root / path).stat().st_size for path in paths}
    if (total := sum(sizes.values())) > MAX_SNAPSHOT_BYTES or len(paths) > _MAX_SNAPSHOT_FILES:
        raise InputError(
            f"project: too large for a model's context. The globs match {len(paths):,} files of {total:,} bytes, and "
            f"the limits are {_MAX_SNAPSHOT_FILES:,} and {MAX_SNAPSHOT_BYTES:,}. The largest is "
            f"{max(sizes, key=sizes.__getitem__)}. Narrow `edit` and `read`: commands still run on the whole project."
        )


def _read_file(root: Path, path: str) -> str:
    """Keeps line endings and a byte order mark."""
    data = (root / path).read_bytes()
    try:
        if b"\0" not in data:
            return data.decode()
    except UnicodeDecodeError:
        pass
    raise InputError(f"project: {path} is binary or not UTF-8 text. Narrow the globs, or convert it to UTF-8.")
