"""The `command` evaluator: tests, linters and other programs, run on the draft in a sandbox."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from redraft.fields import AnyText, Seconds, Text
from redraft.records import calls
from redraft.records.evaluation import Tier, Verdict
from redraft.records.resources import CommandRequirement, RequiredResources
from redraft.spec.evaluator import Evaluator
from redraft.spec.patterns import MATCH_SECONDS, Pattern, compile_pattern
from redraft.spec.project import Project
lazy from redraft.config import Workspace
lazy from redraft.documents.file_sets import apply_patch
lazy from redraft.documents.patches import format_patch
lazy from redraft.evaluators.context import EvaluationContext
lazy from redraft.sandbox.checks import add_final_newline, run_checks
lazy from redraft.sandbox.limits import Limits
lazy from redraft.sandbox.runner import Outcome, run_in_sandbox
lazy from redraft.sandbox.verdicts import build_verdict

_TEST_PATH = re.compile(r"(?:^|[/_.])(?:tests?|checks?|spec|conftest)[/_.]")


def _validate_relative_path(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError("should be a path inside the command's working directory, with no leading / and no `..`.")
    return name


def _key_by_filename(files: object) -> object:
    if isinstance(files, list) and all(isinstance(file, Path) for file in files):
        return {file.name: file for file in files}
    return files


RelativePath = Annotated[str, Field(max_length=500), AfterValidator(_validate_relative_path)]


class Command(Evaluator):
    """A shell command that is run on the draft in a sandbox. Exit status 0 passes."""

    tier = Tier.PROGRAMS
    activity = calls.COMMAND
    file_option_schemas = {"files": {"type": ["array", "string"], "items": {"type": "string"}}}

    type: Literal["command"] = "command"
    run: Text = Field(description="The command line. Inputs are never filled in here.")
    fix: Text | None = Field(None, description="A command line that fixes the draft's files in place.")
    draft_as: RelativePath = Field("draft.txt", description="The file to which the draft is written.")
    files: Annotated[dict[RelativePath, AnyText], BeforeValidator(_key_by_filename)] = Field(
        {}, description="More files, such as tests: a list of paths, or names with their contents."
    )
    workspace: str | None = Field(None, description="A project to copy: a workspace of the worker, or a directory.")
    junit: RelativePath | None = Field(
        None, description="A JUnit XML file that the command writes, for partial credit."
    )
    score_pattern: Pattern | None = Field(None, description="A regular expression whose group is a printed score.")
    score_max: float = Field(1, gt=0, description="The printed score that counts as full marks.")
    timeout: Seconds = Field(60, le=3600)

    @property
    def is_graded(self) -> bool:
        return self.score_pattern is not None

    @classmethod
    def resolve_paths(cls, options: dict[str, Any], directory: Path) -> dict[str, Any]:
        resolved, files, workspace = dict(options), options.get("files"), options.get("workspace")
        if isinstance(files, list | str):
            names = map(str, [files] if isinstance(files, str) else files)
            resolved["files"] = {_get_sandbox_path(name): directory / name for name in names}
        if isinstance(workspace, str) and (workspace.startswith((".", "~")) or "/" in workspace):
            resolved["workspace"] = str((directory / Path(workspace).expanduser()).resolve())
        return resolved

    def get_resources(self) -> RequiredResources:
        lines = filter(None, [self.run, self.fix])
        return RequiredResources(commands=[CommandRequirement(run=line, workspace=self.workspace) for line in lines])

    @property
    def draft_filename(self) -> str:
        return self.draft_as

    async def evaluate(self, context: EvaluationContext) -> Verdict:
        project, drafts, missing_paths = context.project, self._get_drafts(context), None
        if project:
            # A test may be skipped for a function that the draft has not yet added to an unchanged file.
            sources = {path: text for path, text in project.originals.items() if _is_source(project, path)}
            drafts = {path: text for path, text in (sources | drafts).items() if path not in self.files}
            missing_paths = [path for path in project.list_new_paths() if path not in drafts]
        result = await run_checks(
            self.run,
            drafts=drafts,
            files=self._get_files(context),
            workspace=self._resolve_workspace(self.run, context),
            timeout=self.timeout,
            junit=self.junit,
            missing_paths=missing_paths,
        )
        return build_verdict(
            result,
            description=self.description,
            printed_score=_parse_score(self.score_pattern, result.outcome.output) if self.score_pattern else None,
            score_max=self.score_max if self.score_pattern else None,
        )

    async def run_fix(self, context: EvaluationContext) -> Outcome | None:
        """Returns None if there is no `fix`. The outcome's `files` are the draft's files afterwards."""
        if self.fix is None:
            return None
        drafts = self._get_drafts(context)
        return await run_in_sandbox(
            self.fix,
            files=self._get_files(context) | drafts,
            workspace=self._resolve_workspace(self.fix, context),
            limits=Limits(seconds=self.timeout),
            read_back=list(drafts),
        )

    async def fix_draft(self, context: EvaluationContext) -> str | None:
        # The exit status is ignored: a linter exits with 1 when faults remain that it cannot fix.
        outcome, draft = await self.run_fix(context), context.draft
        if not outcome or outcome.missing_program:
            return None
        files = {path: text for path, text in outcome.files.items() if text.strip()}
        if project := context.project:
            changed = apply_patch(project, draft)
            return None if changed | files == changed else format_patch(project.originals, changed | files) or None
        if not (fixed := next(iter(files.values()), "")) or add_final_newline(fixed) == add_final_newline(draft):
            return None
        fixed = add_final_newline(fixed) if draft.endswith("\n") else re.sub(r"\r?\n\Z", "", fixed)
        return None if fixed == draft else fixed

    def _get_drafts(self, context: EvaluationContext) -> dict[str, str]:
        if not context.project:
            return {str(PurePosixPath(self.draft_as)): add_final_newline(context.draft)}
        changed = apply_patch(context.project, context.draft)
        return {path: text for path, text in changed.items() if path not in self.files}

    def _get_files(self, context: EvaluationContext) -> dict[str, str]:
        """A project's snapshot is written over its copy, since the directory may have changed during the run."""
        return (context.project.originals if context.project else {}) | self.files

    def _resolve_workspace(self, line: str, context: EvaluationContext) -> Workspace | None:
        name = self.workspace or (context.project.workspace_name if context.project else None)
        return context.resources.resolve_workspace(CommandRequirement(run=line, workspace=name))


def _is_source(project: Project, path: str) -> bool:
    return project.is_editable(path) and not _TEST_PATH.search(path)


def _get_sandbox_path(name: str) -> str:
    path = PurePosixPath(name)
    return path.name if path.is_absolute() or ".." in path.parts else str(path)


def _parse_score(pattern: str, output: str) -> float | None:
    """Uses the last match, since a program's summary follows whatever the draft printed."""
    matches = list(compile_pattern(pattern).finditer(output, timeout=MATCH_SECONDS))
    try:
        return float(matches[-1][matches[-1].lastindex or 0]) if matches else None
    except ValueError:
        return None
