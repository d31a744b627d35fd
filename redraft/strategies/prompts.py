"""The writer's prompts. They stay flat: a stable prefix, then one draft, the open findings and the notes."""

from redraft import limits
from redraft.records.base import replace
from redraft.records.calls import Snapshot
from redraft.records.chat import Turn
from redraft.records.evaluation import Finding
from redraft.records.round import Round
from redraft.spec import Loop
from redraft.spec.schemas import describe_schema
from redraft.spec.template import TemplateRenderer
from redraft.strategies import edits
from redraft.strategies.model_client import Prompt
from redraft.strategies.planner import Plan
from redraft.text import format_bullets, join_paragraphs, wrap_in_tag

_REPLY_FORMAT = "Reply with the deliverable alone. If you have a caveat, add it in <remarks> tags."
_OMIT_DOCSTRINGS = "Leave out the docstrings that the task gives. They are added to your code afterwards."
_MAX_FINDINGS_PER_PROMPT = 20
_RESTART_HISTORY_ROUNDS = 3
_REVISION_REQUESTS = {
    "repair": "Revise the draft accordingly, and keep what is already right. Reply with the whole new text alone.",
    "rewrite": "The draft is far off. Rewrite it from the ground up. Reply with the whole new text alone.",
    "patch": edits.EDIT_REQUEST,
}


def build_writer_prompt(loop: Loop, snapshot: Snapshot, plan: Plan, *, omit_docstrings: bool = False) -> Prompt:
    prompt = _build_text_prompt(loop, snapshot, plan, omit_docstrings)
    return replace(prompt, output_schema=loop.output.json_schema) if loop.output and plan.move != "patch" else prompt


def _build_text_prompt(loop: Loop, snapshot: Snapshot, plan: Plan, omit_docstrings: bool) -> Prompt:
    # In the instructions, a schema is a prefix that all rows of a batch share, and so can be cached.
    reply_format = describe_schema(loop.output.json_schema) if loop.output else _REPLY_FORMAT
    instructions = join_paragraphs(plan.writer.instructions, reply_format, _OMIT_DOCSTRINGS * omit_docstrings)
    notes = format_notes(snapshot.notes)
    base, is_revision = snapshot.base, plan.move in _REVISION_REQUESTS
    template = plan.writer.prompt if is_revision else loop.generator.prompt
    prefix = render_template(template, loop, snapshot) if template else format_task(loop, snapshot)
    if template and is_revision:
        suffix = join_paragraphs("" if "{notes}" in template else notes, loop.refinement_instruction)
        return Prompt.from_text(instructions, prefix, suffix)
    if base is None or not is_revision:
        failures = _format_recent_failures(snapshot) if plan.move == "restart" else ""
        if loop.source_text and not template:
            # Whatever follows a source text can be taken for more of it, and be translated too.
            guidance = join_paragraphs(prefix.removeprefix(loop.task).lstrip(), failures, notes)
            return Prompt.from_text(join_paragraphs(instructions, guidance), loop.task)
        return Prompt.from_text(instructions, prefix, join_paragraphs(failures, notes))
    problems = format_problems(snapshot, base)
    request = join_paragraphs(problems, notes, loop.refinement_instruction, _REVISION_REQUESTS[plan.move])
    attempts = [round_ for round_ in snapshot.rounds if round_.number in snapshot.drafts and round_ is not base]
    if loop.strategy.memory == "conversation":
        return Prompt(instructions, _build_conversation(snapshot, attempts, prefix, request))
    history = (
        f"{wrap_in_tag('attempt', snapshot.drafts[round_.number])}\nIts problems:\n{_format_round_findings(round_)}"
        for round_ in attempts
    )
    return Prompt.from_text(
        instructions, prefix, join_paragraphs(*history, wrap_in_tag("draft", snapshot.base_text), request)
    )


def render_template(template: str, loop: Loop, snapshot: Snapshot, **extra_values: str) -> str:
    """Fills a user's own `prompt` with the loop's inputs and the state of the run."""
    base = snapshot.base
    values = {
        "task": loop.task,
        "requirements": format_bullets(list_requirements(loop)),
        "briefing": snapshot.briefing or "",
        "round": str(snapshot.next_round),
        "draft": snapshot.base_text,
        "findings": _format_round_findings(base) if base else "",
        "score": f"{base.score:.2f}" if base and base.score is not None else "none",
        "notes": format_bullets(snapshot.notes),
    }
    return TemplateRenderer(loop.template_values | values | extra_values, limits.EXTERNAL.payload)(template)


def format_task(loop: Loop, snapshot: Snapshot) -> str:
    stated = loop.task + (describe_schema(loop.output.json_schema) if loop.output else "")
    requirements = [requirement for requirement in list_requirements(loop) if requirement not in stated]
    return join_paragraphs(
        loop.task,
        snapshot.briefing and wrap_in_tag("briefing", snapshot.briefing),
        f"Requirements:\n{format_bullets(requirements)}" if requirements else None,
    )


def list_requirements(loop: Loop) -> list[str]:
    return list(dict.fromkeys(line for evaluator in loop.evaluators for line in evaluator.get_requirements()))


def format_notes(notes: list[str]) -> str:
    return (
        f"Notes from the person who will use it. They come before all else:\n{format_bullets(notes)}" if notes else ""
    )


def format_problems(snapshot: Snapshot, base: Round) -> str:
    findings, last = _format_round_findings(base), snapshot.rounds[-1]
    problems = f"Problems with the draft:\n{findings}" if findings else ""
    if snapshot.has_repeated_draft:
        return join_paragraphs(problems, "The last revision only repeated an earlier draft. Make a real change.")
    if regressions := _format_findings([finding for finding in last.findings if finding not in base.findings]):
        return join_paragraphs(
            problems, f"The last revision was dropped for these problems. Avoid them:\n{regressions}"
        )
    return problems


def _format_round_findings(round_: Round) -> str:
    if round_.findings or round_.passed:
        return _format_findings(round_.findings)
    return format_bullets(f"It falls short on: {name}" for name in round_.failing)


def _format_recent_failures(snapshot: Snapshot) -> str:
    """The latest failure of each check. Older ones repeat it, or refer to code that is gone."""
    recent = [
        (round_.number, (evaluation.name, finding.criterion), finding)
        for round_ in snapshot.rounds[-_RESTART_HISTORY_ROUNDS:]
        for evaluation in round_.evaluations
        for finding in evaluation.findings
    ]
    last_failed = {check: number for number, check, _ in recent}
    findings = [Finding(message=finding.message) for number, check, finding in recent if number == last_failed[check]]
    return f"Take care, as earlier attempts failed on this:\n{_format_findings(findings)}" if findings else ""


def _format_findings(findings: list[Finding]) -> str:
    lines = [f'{finding.message} (at "{finding.quote}")' if finding.quote else finding.message for finding in findings]
    return format_bullets(list(dict.fromkeys(lines))[:_MAX_FINDINGS_PER_PROMPT])


def _build_conversation(snapshot: Snapshot, attempts: list[Round], prefix: str, request: str) -> list[Turn]:
    turns = [Turn(role="user", text=prefix, stable_chars=len(prefix))]
    for round_ in attempts:
        turns.append(Turn(role="assistant", text=snapshot.drafts[round_.number]))
        turns.append(Turn(role="user", text=f"Try again.\n{_format_round_findings(round_)}"))
    return [*turns, Turn(role="assistant", text=snapshot.base_text), Turn(role="user", text=request)]
