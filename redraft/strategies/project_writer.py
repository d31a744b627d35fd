"""The write step of a project loop: shows the files, applies the reply's changes, and returns one patch."""

from collections.abc import Iterable
from itertools import count

from redraft.documents.file_sets import apply_patch
from redraft.documents.patches import PatchError
from redraft.records.base import replace
from redraft.records.calls import Candidate
from redraft.records.round import Move
from redraft.records.state import StepFailedError
from redraft.spec.project import Project
from redraft.strategies.model_client import NoAnswerError, Prompt
from redraft.strategies.planner import Plan, select_writer
from redraft.strategies.prompts import format_notes, format_problems, format_task, render_template
from redraft.strategies.reply_parser import parse_reply
from redraft.strategies.rule_checker import CheckedText
from redraft.strategies.working_copy import Rejection, WorkingCopy
from redraft.strategies.writer import CandidateWriter
from redraft.text import clip, format_one_line, join_paragraphs, wrap_in_tag

_MAX_CALLS_PER_ROUND = 3
_MAX_QUOTED_CHARS = 1500
_REPLY_FORMAT = """\
Reply with one block for each change, in this form:
<edit path="the file's path">
<old>
a few lines, copied exactly, that occur once in that file
</old>
<new>
the lines that replace them
</new>
</edit>
For a new file, write <file path="its path">, all of its contents, and </file>."""


class ProjectWriter(CandidateWriter):
    async def write(self) -> Candidate:
        snapshot, base = self.snapshot, self.snapshot.base
        has_user_input = bool(snapshot.notes or snapshot.has_user_draft)
        is_restart = self.loop.strategy.revise in ("restart", "resample") and not has_user_input
        move: Move = "first" if not snapshot.rounds else "patch" if base and not is_restart else "restart"
        patch, invalid_patch = snapshot.base_text if move == "patch" else "", ""
        try:
            changed = apply_patch(self._project, patch)
        except PatchError:
            changed, invalid_patch = {}, patch
        if changed and self._needs_fix_only():
            fixed, fixes = await self._run_fixers(patch)
            if fixes:
                return self._build_candidate("fix", None, CheckedText(fixed, {}), fixes)
        plan = Plan(move, select_writer(self.loop, snapshot.next_round))
        return await self._write_changes(plan, WorkingCopy(self._project, changed), invalid_patch)

    @property
    def _project(self) -> Project:
        assert self.loop.project, "Only a project loop has this writer."
        return self.loop.project

    def _needs_fix_only(self) -> bool:
        """Whether the base is a user's failed draft, which has not had the `fix` commands, and no note is waiting."""
        snapshot, base = self.snapshot, self.snapshot.base
        if not base or base.passed or snapshot.has_queued_note or base.notes < len(snapshot.notes):
            return False
        return base.move in ("supplied", "edit") and base.number == snapshot.next_round - 1

    async def _write_changes(self, plan: Plan, copy: WorkingCopy, invalid_patch: str) -> Candidate:
        initial, rejections, retry = copy.build_patch(), list[Rejection](), ""
        for _ in range(_MAX_CALLS_PER_ROUND):
            reply = await self._ask_writer(plan, self._build_prompt(plan, copy, invalid_patch, retry))
            if reply.finish != "complete":
                if copy.build_patch() == initial:
                    return self._build_incomplete_candidate(plan, reply)
                break
            previous = dict(copy.sources)
            latest, patch = copy.apply_reply(reply.text), copy.build_patch()
            # A rejected change is reported unless a retry has changed its file or, if it named none, any file.
            changed = {path for path, source in copy.sources.items() if source != previous.get(path)}
            rejections = [item for item in rejections if not changed & ({item.path} if item.path else changed)] + latest
            if patch != initial and not latest:
                break
            if retry and not (latest or changed) and parse_reply(reply.text, task=self._given_text).is_refusal:
                raise StepFailedError(
                    "refused", f"The {self._role_label} ({reply.model}) refused. {format_one_line(reply.text, 300)}"
                )
            retry = _format_retry_request(latest, has_applied=patch != initial)
        unapplied = [f"Not applied{_format_location(item)}: {item.reason}" for item in rejections]
        if (patch := copy.build_patch()) == initial and not initial:
            raise NoAnswerError(
                f"The {self._role_label} changed no file in {_MAX_CALLS_PER_ROUND} replies. "
                f"{format_one_line(' '.join(unapplied or copy.remarks[-1:]), 300)} "
                "Check `project.edit` and the task, or try another model."
            )
        patch, fixes = await self._run_fixers(patch)
        remarks = join_paragraphs(*dict.fromkeys([*unapplied, *copy.remarks]))
        return self._build_candidate(plan.move, reply.model, CheckedText(patch, {}), fixes, remarks, reply.thoughts)

    async def _run_fixers(self, patch: str) -> tuple[str, list[str]]:
        fixes = []
        for label, evaluator in self.loop.get_evaluators_by_label().items():
            if self.loop.strategy.auto_fix and (fixed := await self.run_fixer(evaluator, patch)):
                patch = fixed
                fixes.append(f"Applied the `fix` of '{label}'.")
        return patch, fixes

    def _build_prompt(self, plan: Plan, copy: WorkingCopy, invalid_patch: str, retry: str) -> Prompt:
        """The task and the read-only files come first, since they are the same in every round."""
        loop, project, snapshot, base = self.loop, self._project, self.snapshot, self.snapshot.base
        # Without an `initialize` hook the briefing is the commands' first output, which later findings replace.
        baseline = None if loop.initialize else snapshot.briefing
        snapshot = snapshot if loop.initialize else replace(snapshot, briefing=None)
        template, is_revision = plan.writer.prompt, plan.move == "patch"
        editable = [path for path in copy.sources if project.is_editable(path)]
        prefix = join_paragraphs(
            render_template(template, loop, snapshot) if template else format_task(loop, snapshot),
            _format_files("Read-only files:", copy, sorted(copy.sources.keys() - editable)),
        )
        suffix = join_paragraphs(
            _format_files(f"Files that you may edit{', with the changes so far' * is_revision}:", copy, editable),
            f"A new file must match: {', '.join(project.edit)}",
            invalid_patch
            and f"This patch is not applied. Make those of its changes that are allowed:\n"
            f"{wrap_in_tag('patch', invalid_patch)}",
            format_problems(snapshot, base) if base and is_revision else baseline,
            format_notes(snapshot.notes),
            loop.refinement_instruction if is_revision else None,
            retry,
            _REPLY_FORMAT,
        )
        return Prompt.from_text(plan.writer.instructions or "", prefix, suffix)


def _format_files(heading: str, copy: WorkingCopy, paths: Iterable[str]) -> str:
    blocks = []
    for path in paths:
        source = copy.sources[path].removesuffix("\n")
        tag = next(tag for number in count() if f"</{(tag := f'file-{number}' if number else 'file')}>" not in source)
        blocks.append(f'<{tag} path="{path}">\n{source}\n</{tag}>')
    return "\n".join([heading, *blocks]) if blocks else ""


def _format_location(rejection: Rejection) -> str:
    return f" to {rejection.path}" if rejection.path else ""


def _format_retry_request(rejections: list[Rejection], *, has_applied: bool) -> str:
    if not rejections:
        return "Your last reply changed no file. Make a real change."
    parts = ["Your other changes are already in the files above. " * has_applied + "These could not be applied:"]
    for rejection in rejections:
        old, new = (clip(text or "", _MAX_QUOTED_CHARS) for text in (rejection.change.old, rejection.change.new))
        quoted = f"\n<old>\n{old}\n</old>\n<new>\n{new}\n</new>" if old else ""
        parts.append(f"The change{_format_location(rejection)}: {rejection.reason}{quoted}")
    return join_paragraphs(*parts, "Send only these again, corrected.")
