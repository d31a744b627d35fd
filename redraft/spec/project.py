"""The `project` section of a loop: the files that a run may edit and read, and their contents at its start."""

import glob
import re
import sys
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from redraft.fields import AnyText, Name, coerce_to_list
from redraft.records.evaluation import Verdict
from redraft.spec.evaluator import Rule
from redraft.spec.template import Spec
from redraft.validation import validate
lazy from redraft.spec.project_snapshot import read_snapshot

_INVALID_PATH = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]|(?:^|/)(?:\.{0,2}|\.git|[^/]{256,})(?:/|$)", re.IGNORECASE)
_RUNNER_FILENAME = re.compile(
    r"conftest\.py|(?:site|user)customize\.py|.*\.pth|pytest\.(?:ini|toml)|tox\.(?:ini|toml)|noxfile\.py|setup\.cfg"
    r"|pyproject\.toml|ruff\.toml|mypy\.ini|entry_points\.txt|package\.json|(?:gnu)?makefile"
    r"|(?:jest|vitest|vite|eslint|playwright)\.(?:config|setup)\.\w+",
    re.IGNORECASE,
)
_RUNNER_MODULES = sys.stdlib_module_names | {
    "pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py", "coverage", "mypy", "ruff", "nose2",
    "sitecustomize", "usercustomize",
}  # fmt: skip


def _normalize_glob(pattern: str) -> str:
    path = PurePosixPath(pattern)
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"'{pattern}' leads out of the project. Write it relative to `path`, without `..`.")
    return str(path) if path.parts else "**"


Globs = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=500), AfterValidator(_normalize_glob)]],
    BeforeValidator(coerce_to_list),
    Field(max_length=1000),
]


def is_literal(pattern: str) -> bool:
    return not re.search(r"[*?[]", pattern)


@lru_cache(4096)
def _compile_glob(pattern: str) -> re.Pattern[str]:
    subtree = [f"{glob.escape(pattern)}/**", glob.escape(pattern)]
    return re.compile("|".join(glob.translate(form, recursive=True, seps="/") for form in [pattern, *subtree]))


def matches_glob(path: str, pattern: str) -> bool:
    """A directory matches its subtree, and a wildcard matches no hidden name. `app/[id].js` also matches itself."""
    return bool(_compile_glob(pattern).match(path))


class Project(Spec):
    """A directory to change. Each draft is then a unified diff against `files`."""

    path: Annotated[
        str, BeforeValidator(lambda path: str(path) if isinstance(path, Path) else path), Field(min_length=1)
    ] = Field(description="The project's directory. In the HTTP API: the name of a workspace.")
    edit: Globs = Field(min_length=1, description="The files that may be changed or created, such as `shop/*.py`.")
    read: Globs = Field([], description="Files that the writer sees and cannot change, even if `edit` matches them.")
    workspace: Name | None = Field(None, description="The workspace that a shared worker copies. Default: `path`.")
    files: dict[str, AnyText] | None = Field(None, description="Set by the client: the matched files' contents.")
    excluded: list[str] = Field([], description="Set by the client: existing paths that a draft cannot write to.")

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        if invalid := [path for path in self.files or () if _INVALID_PATH.search(path)]:
            raise ValueError(f"{invalid[0]!r} is not a valid path in a project. Rename it, or narrow the globs.")
        return self

    def with_snapshot(self, *, is_trusted: bool = True) -> Self:
        """Reads the matched files, unless that has been done. Untrusted globs reach no hidden or ignored file."""
        if self.files is not None:
            return self
        return validate(type(self), dict(self) | read_snapshot(self, is_trusted=is_trusted))

    @property
    def originals(self) -> dict[str, str]:
        return self.files or {}

    @property
    def workspace_name(self) -> str:
        return self.workspace or self.path

    def list_new_paths(self) -> list[str]:
        """The files that `edit` names and that do not exist yet."""
        missing = [name for name in self.edit if not any(matches_glob(path, name) for path in self.originals)]
        return [path for path in missing if is_literal(path) and self.is_editable(path)]

    def is_editable(self, path: str) -> bool:
        return self.describe_write_error(path) is None

    def describe_write_error(self, path: str) -> str | None:
        """Why a draft cannot change or create `path`, or None if it can."""
        if _INVALID_PATH.search(path):
            return f"{path!r} is not a relative path inside the project."
        if any(matches_glob(path, pattern) for pattern in self.read):
            return f"{path} is read-only."
        if not (patterns := [pattern for pattern in self.edit if matches_glob(path, pattern)]):
            return f"{path} is outside the editable files ({', '.join(self.edit)})."
        name, is_new = PurePosixPath(path).name, path not in self.originals
        is_named = any(PurePosixPath(pattern).name == name for pattern in patterns)
        if not is_named and (_RUNNER_FILENAME.fullmatch(name) or (is_new and self._shadows_module(path))):
            return f"{path} could change how the checks run, and `edit` does not name it."
        if is_new and any(paths_collide(path, other) for other in [*self.originals, *self.excluded]):
            return f"{path} collides with an existing path that cannot be edited."
        return None

    def _shadows_module(self, path: str) -> bool:
        """Whether `path` adds a top-level Python module that a test runner would import in place of its own."""
        top = re.match(r"(?:src/)?(\w+)(?:\.py$|/(?=.*\.py$))", path)
        return bool(top and top[1] in _RUNNER_MODULES and not any(other.startswith(top[0]) for other in self.originals))


def paths_collide(first: str, second: str) -> bool:
    """Whether they are equal or nested, on a case-insensitive file system too."""
    first, second = f"{first.casefold()}/", f"{second.casefold()}/"
    return first.startswith(second) or second.startswith(first)


class PatchRule(Rule):
    """The rule that every project loop has: its draft applies to the snapshot, and stays inside `edit`."""

    type: Literal["patch"] = "patch"

    def check(self, text: str) -> Verdict:
        # `evaluate_patch` fails an invalid patch before any evaluator sees it.
        return Verdict(score=1)
