"""Applies evaluators to a project's patch: rules see the editable files, and all others see the patch."""

from bisect import bisect_right
from itertools import accumulate

from redraft.documents.file_sets import apply_patch
from redraft.documents.patches import PatchError
from redraft.evaluators.context import EvaluationContext
from redraft.records.base import replace
from redraft.records.evaluation import Finding, Verdict
from redraft.records.state import StepFailedError
from redraft.spec import Loop
from redraft.spec.evaluator import Evaluator, Rule
from redraft.text import clip, join_paragraphs

_MAX_BASELINE_CHARS = 3000


async def evaluate_patch(evaluator: Evaluator, context: EvaluationContext) -> Verdict:
    project = context.project
    assert project, "Only a project's draft is a patch."
    try:
        changed = apply_patch(project, context.draft)
    except PatchError as error:
        return Verdict(score=0, vetoed=True, findings=[Finding(message=str(error))])
    if not isinstance(evaluator, Rule):
        return await evaluator.evaluate(context)
    files = {path: text for path, text in sorted((project.originals | changed).items()) if project.is_editable(path)}
    verdict = await evaluator.evaluate(replace(context, draft="\n".join(files.values())))
    return replace(verdict, findings=[_locate_in_files(finding, files) for finding in verdict.findings])


def _locate_in_files(finding: Finding, files: dict[str, str]) -> Finding:
    """Replaces a span in the joined `files` with a path and a line number."""
    message = finding.message
    if finding.span and files:
        starts = list(accumulate((len(text) + 1 for text in files.values()), initial=0))[:-1]
        index = bisect_right(starts, finding.span[0]) - 1
        path = list(files)[index]
        message = f"{path}:{files[path].count('\n', 0, finding.span[0] - starts[index]) + 1}: {message}"
    return replace(finding, message=message, span=None, suggestions=[])


async def describe_baseline(loop: Loop, context: EvaluationContext) -> str:
    """What the commands report for the unchanged project. Empty if they all pass."""
    messages = []
    for label, evaluator in loop.get_evaluators_by_label().items():
        if evaluator.get_resources().commands and not evaluator.get_roles():
            verdict = await evaluator.evaluate(context)
            if verdict.score is None and evaluator.required:
                raise StepFailedError("no_verdict", f"{label}: {verdict.feedback}")
            messages += [finding.message for finding in verdict.findings]
    report = clip(join_paragraphs(*messages), _MAX_BASELINE_CHARS)
    return report and f"Before any change, the checks report:\n{report}"
