"""A project's files during one round, to which a reply's changes are applied one by one."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rapidfuzz import fuzz

from redraft.documents.patches import format_patch
from redraft.documents.source_edits import (
    EditError,
    apply_edit,
    count_matches,
    normalize_source,
    replace_file,
    restore_encoding,
)
from redraft.spec.project import Project, paths_collide
from redraft.strategies.project_reply import Change, parse_changes, strip_path_comment
from redraft.text import wrap_in_fence

_MIN_SIMILARITY = 70


class Rejection(NamedTuple):
    change: Change
    path: str | None
    reason: str


class WorkingCopy:
    def __init__(self, project: Project, changed: Mapping[str, str]) -> None:
        self._project, self._base = project, project.originals | dict(changed)
        self.sources = {path: normalize_source(text) for path, text in self._base.items()}
        self.remarks: list[str] = []
        self._applied: set[Change] = set()

    def build_patch(self) -> str:
        files = {path: restore_encoding(self._base.get(path, ""), source) for path, source in self.sources.items()}
        return format_patch(self._project.originals, files)

    def apply_reply(self, reply: str) -> list[Rejection]:
        """Applies the changes that it can, and returns the others."""
        names = [*self.sources, *self._project.list_new_paths()]
        parsed = parse_changes(reply, {*names, *(name.rpartition("/")[2] for name in names)})
        self.remarks += parsed.remarks
        rejections, has_other_changes = [], any(change.path or change.old for change in parsed.changes)
        # In a retry, models often repeat the changes that were applied.
        for change in [change for change in parsed.changes if change not in self._applied]:
            path = None
            try:
                if change.error:
                    raise EditError(change.error)
                path = self._resolve_path(change) if change.path else self._infer_path(change)
                if path:
                    self._apply_change(path, change)
                    self._applied.add(change)
                elif has_other_changes and not change.old:
                    self.remarks.append(wrap_in_fence(change.new.rstrip("\n")))  # An illustration.
                else:
                    raise EditError("It names no file, and does not match exactly one.")
            except EditError as error:
                rejections.append(Rejection(change, path or change.path, str(error)))
        return rejections

    def _apply_change(self, path: str, change: Change) -> None:
        source = self.sources.get(path)
        if source is not None and change.new.strip("\n") == (change.old or source).strip("\n"):
            return
        if error := self._project.describe_write_error(path):
            raise EditError(error)
        if source is None and any(paths_collide(path, other) for other in self.sources):
            raise EditError(f"{path} collides with another file.")
        if "\0" in change.new:
            raise EditError("The new text has a NUL character.")
        if change.old and change.old.strip():
            if source is None:
                raise EditError("The file does not exist. Send a new file whole.")
            self.sources[path] = apply_edit(path, source, change.old, change.new)
        elif change.old is not None and source and source.strip():
            raise EditError("The old text is empty. Quote the line next to the insertion.")
        else:
            self.sources[path] = replace_file(path, source, strip_path_comment(change.new, path, source or ""))

    def _resolve_path(self, change: Change) -> str:
        """Accepts git's `b/` prefix, the project's own directory, and the end of a path if only one file has it."""
        name = (change.path or "").replace("\\", "/").removeprefix("./")
        directory = self._project.path.rpartition("/")[2]
        forms = [name, *(name.removeprefix(f"{prefix}/") for prefix in ("a", "b", self._project.path, directory))]
        if known := next((form for form in forms if form in self.sources), None):
            return known
        endings = [path for path in self.sources if path.endswith(f"/{name}")]
        is_git_style = change.old is not None and name.startswith("b/")
        creatable = [form for form in forms[2 * is_git_style :] if self._project.is_editable(form)]
        # A whole file under a name that may be created is a new file, unless it resembles its namesake.
        if len(endings) == 1 and (change.old or not creatable or self._list_similar(change.new, endings)):
            return endings[0]
        return creatable[0] if creatable else name

    def _infer_path(self, change: Change) -> str | None:
        if change.old:
            paths = [path for path, source in self.sources.items() if count_matches(source, change.old)]
        else:
            paths = self._list_similar(change.new, self.sources)
        # A read-only file is a candidate only so that its rejection can say why.
        paths = list(filter(self._project.is_editable, paths)) or paths
        if (
            not (paths or change.old)
            and len(writable := self._list_writable()) == 1
            and writable[0] not in self.sources
        ):
            return writable[0]
        return paths[0] if len(paths) == 1 else None

    def _list_writable(self) -> list[str]:
        return [*filter(self._project.is_editable, self.sources), *self._project.list_new_paths()]

    def _list_similar(self, text: str, paths: Iterable[str]) -> list[str]:
        """The files that resemble `text` as a whole, or else those that have its first line, such as a signature."""
        first_line, paths = text.strip().partition("\n")[0], list(paths)
        similar = [path for path in paths if fuzz.ratio(text, self.sources[path], score_cutoff=_MIN_SIMILARITY)]
        is_signature = first_line.startswith(("def ", "async def "))
        return similar or [path for path in paths if is_signature and count_matches(self.sources[path], first_line)]
