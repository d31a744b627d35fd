"""Formats runs, rounds and messages for the terminal."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise

lazy from rich.console import Group, RenderableType
lazy from rich.padding import Padding
lazy from rich.table import Column, Table
lazy from rich.text import Text

from redraft.cli.output import format_command, style_text
from redraft.labels import EVALUATION_STATUSES, INTERRUPTED, MOVES, ROUND_OUTCOMES, get_state_label
from redraft.records.evaluation import Evaluation
from redraft.records.message import Message
from redraft.records.result import Status, Summary
from redraft.records.round import Draft, Round
from redraft.text import clip, format_count, format_one_line
lazy from redraft.client.run_list import ListedRun
lazy from redraft.history.transcript import Transcript

_MAX_ROUNDS = 12
_MAX_MESSAGES = 10
_MAX_DRAFT_LINES = 20
_MAX_DRAFT_CHARS = 1500
_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "ask": "magenta", "busy": "cyan", "plain": "dim"}


def format_score(score: float | None) -> str:
    return "-" if score is None else f"{score:.2f}"


def render_round_line(round_: Round) -> Text:
    label = ROUND_OUTCOMES[round_.outcome]
    score = "" if round_.score is None else f", score {format_score(round_.score)}"
    failing = f". Failing: {_format_failures(round_)}" if round_.failing else ""
    return style_text(f"Round {round_.number}: {label.text.lower()}{score}{failing}", _STYLES[label.tone])


def render_message(message: Message) -> Text:
    sender = f" from {message.sender}" if message.sender else ""
    text = f' "{format_one_line(message.text, 80)}"' if message.text and message.kind != "edit" else ""
    return style_text(f"{message.kind.capitalize()}{sender}{text}: {message.outcome}. {message.detail}".strip(), "cyan")


def render_run_table(runs: Sequence[ListedRun]) -> Table:
    table = _create_table("ID", "STATE", "ROUNDS", "SCORE", "STARTED", "TITLE")
    for run in runs:
        state = style_text("interrupted", _STYLES[INTERRUPTED.tone]) if run.interrupted else _render_run_state(run)
        # The memo is rewritten only when a run waits or ends.
        has_figures = run.state != "working" and run.rows is None
        rounds, score = (str(run.round), format_score(run.score)) if has_figures else ("-", "-")
        title = style_text(run.title if run.rows is None else f"Batch of {format_count(run.rows, 'row')}: {run.title}")
        title.no_wrap, title.overflow = True, "ellipsis"
        table.add_row(style_text(run.id), state, rounds, score, _format_local_time(run.started_at), title)
    return table


def render_run_details(transcript: Transcript, url: str | None) -> Group:
    status = transcript.status()
    parts: list[RenderableType] = [*_render_run_heading(status, transcript.state.forked_from, url)]
    if status.rounds:
        parts += ["", _render_round_table(status)]
    if status.messages:
        parts += ["", *map(render_message, status.messages[-_MAX_MESSAGES:])]
    if number := status.best_round:
        text = transcript.draft(number).text
        excerpt = clip("\n".join(text.split("\n")[:_MAX_DRAFT_LINES]), _MAX_DRAFT_CHARS)
        parts.append(render_judged_draft(status.rounds[number - 1], excerpt))
        if excerpt != text:
            parts.append(style_text(f"The full draft: {format_command(f'show --round {number}', status.id)}", "dim"))
    return Group(*parts)


def render_one_round(round_: Round, draft: Draft) -> Group:
    facts = [render_round_line(round_).plain, MOVES[round_.move], round_.model, round_.usage.describe()]
    heading = style_text(" · ".join(filter(None, facts)), "bold")
    thoughts = [_render_divider("Thoughts"), style_text(draft.thoughts, "dim")] if draft.thoughts else []
    remarks = [_render_divider("Remarks"), style_text(draft.remarks)] if draft.remarks else []
    return Group(heading, *thoughts, *remarks, render_judged_draft(round_, draft.text, verbose=True))


def render_judged_draft(round_: Round, text: str, *, verbose: bool = False) -> Group:
    """The draft and its evaluations. With `verbose`, every criterion and finding is shown in full."""
    lines = [line for evaluation in round_.evaluations for line in _render_evaluation(evaluation, verbose=verbose)]
    fixes = (style_text(fix, "dim") for fix in round_.fixes)
    return Group("", _render_divider(f"Round {round_.number}"), style_text(text), _render_divider(), *fixes, *lines)


def _render_run_state(run: Summary) -> Text:
    """The value that `--state` or `--stop-reason` takes."""
    return style_text(run.stop_reason or run.state, _STYLES[get_state_label(run.state, run.stop_reason).tone])


def _render_run_heading(status: Status, forked_from: str | None, url: str | None) -> Iterator[RenderableType]:
    yield style_text(status.title, "bold")
    facts = [status.id, status.step, status.usage.describe(), f"started {_format_local_time(status.started_at)}"]
    facts.append(f"forked from {forked_from}" if forked_from else "")
    yield Text.assemble(_render_run_state(status), *(style_text(f" · {fact}") for fact in facts if fact))
    if url:
        yield style_text(url, "dim")
    if status.waiting_for:
        deadline = f" The review ends {_format_local_time(status.review_deadline)}." if status.review_deadline else ""
        yield style_text(f"Waiting: {status.waiting_for}{deadline}", "magenta")
    if status.error:
        yield style_text(status.error, "red")


def _render_round_table(status: Status) -> Table:
    table = _create_table("ROUND", "MOVE", "RESULT", "SCORE", "TOKENS", "FAILING")
    numbers = {0, 1, status.best_round or 1, *(round_.number for round_ in status.rounds[-_MAX_ROUNDS:])}
    for previous, number in pairwise(sorted(numbers)):
        if number > previous + 1:
            table.add_row("…")
        label = ROUND_OUTCOMES[(round_ := status.rounds[number - 1]).outcome]
        table.add_row(
            f"{number} best" if number == status.best_round else str(number),
            MOVES[round_.move],
            style_text(label.text, _STYLES[label.tone]),
            format_score(round_.score),
            f"{round_.usage.total_tokens:,}",
            style_text(_format_failures(round_)),
        )
    return table


def _render_evaluation(evaluation: Evaluation, *, verbose: bool) -> Iterator[RenderableType]:
    name = evaluation.name if evaluation.required else f"{evaluation.name} (advisory)"
    score = "" if evaluation.score is None else f", {format_score(evaluation.score)}"
    style = _STYLES[EVALUATION_STATUSES[evaluation.status].tone]
    yield style_text(f"{name}: {evaluation.status.replace('_', ' ')}{score}", style)
    lines = [f"{'✓' if criterion.passed else '✗'} {criterion.name}" for criterion in evaluation.criteria if verbose]
    for finding in evaluation.findings:
        prefix = "" if (finding.criterion or "") in finding.message else f"{finding.criterion}: "
        lines.append(f"- {prefix}{finding.message}" + (f' ("{finding.quote}")' if finding.quote else ""))
    if evaluation.feedback and (verbose or evaluation.status == "no_verdict"):
        lines.append(evaluation.feedback)
    for line in lines:
        yield Padding(style_text(line if verbose else format_one_line(line, 240)), (0, 0, 0, 2), expand=False)


def _render_divider(title: str = "") -> Text:
    return style_text((f"── {title} " if title else "").ljust(60, "─"), "dim")


def _create_table(*headers: str) -> Table:
    """Only the last column wraps on a narrow terminal."""
    columns = [Column(header, no_wrap=True) for header in headers[:-1]]
    return Table(*columns, Column(headers[-1], overflow="fold"), box=None, pad_edge=False, header_style="dim")


def _format_failures(round_: Round) -> str:
    return format_one_line("; ".join(round_.failing), 160)


def _format_local_time(timestamp: datetime | None) -> str:
    return f"{timestamp.astimezone():%b %d %H:%M}" if timestamp else "-"
