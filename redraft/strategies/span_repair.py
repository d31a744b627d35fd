"""Revises only the passages that have findings, in parallel. No reply can change the text outside its passage."""

import re
import unicodedata
from dataclasses import dataclass, field

from redraft.documents.boundaries import TextSpan
from redraft.documents.matcher import TextMatcher
from redraft.documents.omissions import has_placeholder, restrict_changes
from redraft.documents.passages import expand_span, find_neighbors
from redraft.records.base import replace
from redraft.records.evaluation import Evaluation, Finding, Tier
from redraft.spec import Writer
from redraft.strategies import edits
from redraft.strategies.model_client import ModelClient, NoAnswerError, Prompt, gather_calls
from redraft.strategies.remark_classifier import MAX_REMARK_CHARS
from redraft.strategies.reply_parser import parse_reply
from redraft.strategies.rule_checker import CheckedText, RuleChecker
from redraft.text import clip, format_bullets, join_paragraphs, wrap_in_tag

MAX_TARGETS = 20
CALL_OVERHEAD_CHARS = 300
"""The wording of a request, with the chat template around it."""
_LIST_ITEM = re.compile(r"^[ \t]*(?:[-*•]|\d+\.) ", re.MULTILINE)
_MAX_PASSES = 3
_MAX_GROWTH_CHARS = 200
_MAX_INSERTION_CHARS = 2000
_MIN_RETAINED_SHARE = 0.25
_COPIED_TAGS = re.compile(r"</?(?:passage|before|after)>")


@dataclass
class Target:
    """A passage to replace or, if `span` is empty, a position at which to insert."""

    span: TextSpan
    instructions: list[str] = field(default_factory=list)
    rule_labels: list[str] = field(default_factory=list)
    needs_task: bool = False


def locate_findings(findings: list[Finding], text: str) -> list[Finding]:
    """Gives each finding the span of its quote, if that stands once in `text`. Drops a span that is out of range."""
    matcher, located = TextMatcher(text) if any(finding.quote for finding in findings) else None, []
    for finding in findings:
        spans = (
            [finding.span]
            if finding.span
            else matcher.find_quote_spans(finding.quote)
            if matcher and finding.quote
            else []
        )
        is_valid = len(spans) == 1 and 0 <= spans[0][0] <= spans[0][1] <= len(text)
        located.append(replace(finding, span=tuple(spans[0]) if is_valid else None))
    return located


def find_targets(text: str, evaluations: list[Evaluation]) -> list[Target] | None:
    """The passages that the findings concern, in order and without overlaps. None if one of them has no location."""
    targets = []
    for evaluation in evaluations:
        labels = [evaluation.name] * (evaluation.tier == Tier.RULES)
        for finding in evaluation.findings if evaluation.status == "failed" else ():
            located = [(TextSpan(*suggestion.span), suggestion.instruction) for suggestion in finding.suggestions]
            if not located and finding.span:
                hit = clip(text[slice(*finding.span)], 100)
                instruction = finding.message if hit in finding.message else f'{finding.message} (at "{hit}")'
                located = [(expand_span(text, TextSpan(*finding.span)), instruction)]
            if not located:
                return None
            targets += [
                Target(span, [instruction], labels, not labels or span.start == span.end)
                for span, instruction in located
            ]
    return _merge_targets(targets)


def _merge_targets(targets: list[Target]) -> list[Target]:
    merged: list[Target] = []
    for target in sorted(targets, key=lambda target: target.span):
        if merged and (target.span.start < merged[-1].span.end or target.span == merged[-1].span):
            last = merged.pop()
            target = Target(
                TextSpan(last.span.start, max(last.span.end, target.span.end)),
                list(dict.fromkeys(last.instructions + target.instructions)),
                last.rule_labels + target.rule_labels,
                last.needs_task or target.needs_task,
            )
        merged.append(target)
    return merged


def estimate_repair_chars(targets: list[Target], task: str) -> int:
    """The characters that one pass reads and writes."""
    return sum(
        CALL_OVERHEAD_CHARS + 2 * (target.span.end - target.span.start) + len(task) * target.needs_task
        for target in targets
    )


@dataclass
class SpanRepairer:
    client: ModelClient
    writer: Writer
    rules: RuleChecker
    task: str
    notes: str
    max_chars: int
    """In characters. After the first pass, another starts only if the round then stays within it."""
    may_cut: bool
    model: str = ""
    remarks: list[str] = field(default_factory=list)
    _rejections: dict[str, str] = field(default_factory=dict)
    """By passage: why its last replacement was not kept."""

    async def repair(self, checked: CheckedText, targets: list[Target]) -> CheckedText:
        cost, base_text = 0, checked.text
        for pass_number in range(1, _MAX_PASSES + 1):
            targets = targets[:MAX_TARGETS]
            cost += estimate_repair_chars(targets, self.task)
            is_stalled = pass_number > 2 and checked.text == base_text
            if not targets or is_stalled or (pass_number > 1 and cost > self.max_chars):
                break
            replies = await gather_calls(
                self._request_replacement(checked.text, target, f"optimizer, passage {number}")
                for number, target in enumerate(targets, 1)
            )
            # From the end, so that the spans of earlier passages stay valid.
            for target, replacement in reversed(list(zip(targets, replies, strict=True))):
                checked = await self._apply_replacement(checked, target, replacement) if replacement else checked
            targets = find_targets(checked.text, list(checked.evaluations.values())) or []
        return checked

    async def _request_replacement(self, text: str, target: Target, label: str) -> str | None:
        passage, (before, after) = text[slice(*target.span)], find_neighbors(text, target.span)
        request = (
            "Rewrite this passage of a longer text, and keep its meaning."
            if passage
            else "Write only the text to insert between these sentences."
        )
        is_context_shown = target.needs_task or not passage
        prompt = Prompt.from_text(
            self.writer.instructions or "",
            join_paragraphs(
                wrap_in_tag("task", self.task) if target.needs_task else "",
                self.notes,
                wrap_in_tag("before", before) if before and is_context_shown else "",
                wrap_in_tag("passage", passage) if passage else "",
                wrap_in_tag("after", after) if after and is_context_shown else "",
                f"{request}\n{format_bullets(target.instructions)}",
                self._rejections.get(passage),
                f"Reply with the new {'passage' if passage else 'text'} alone.",
            ),
        )
        # A reply may repeat its context and add a remark. Beyond that it cannot be a replacement.
        max_reply_chars = _get_max_chars(passage) + len(before) + len(after) + MAX_REMARK_CHARS
        should_cut = (lambda streamed: len(streamed) > max_reply_chars) if self.may_cut else None
        try:
            reply = (await self.client.ask(self.writer, prompt, label, should_cut)).reply
        except NoAnswerError:
            return None
        self.model = reply.model
        parsed = parse_reply(reply.text, task=join_paragraphs(self.task, *target.instructions), base=passage)
        if reply.finish != "complete" or parsed.is_refusal or _repeats_instruction(parsed.text, target, text):
            return None
        if edits.has_edit_markup(reply.text, text):
            return edits.apply_edits(passage, edits.parse_edits(reply.text)).text
        replacement = _extract_replacement(parsed.text, text, target.span)
        self.remarks += [parsed.remarks] * bool(replacement and parsed.remarks)
        return replacement

    async def _apply_replacement(self, checked: CheckedText, target: Target, replacement: str) -> CheckedText:
        (start, end), text = target.span, checked.text
        passage = text[start:end]
        separator = "" if passage else _choose_separator(replacement)
        changed = await self.rules.check_text(text[:start] + separator + replacement + text[end:])
        if checked.is_acceptable_change(changed, target.rule_labels):
            return changed
        broken = [changed.evaluations[label] for label in changed.failed_labels if label not in checked.failed_labels]
        reasons = " ".join(finding.message for evaluation in broken for finding in evaluation.findings[:1])
        self._rejections[passage] = (
            f"An earlier attempt broke another rule: {reasons}"
            if reasons
            else "An earlier attempt did not fix this. Reword it more freely."
        )
        return checked


def _choose_separator(insertion: str) -> str:
    """A space, unless `insertion` starts with a Chinese or Japanese character."""
    is_wide = unicodedata.east_asian_width(insertion[0]) in ("W", "F")
    return "" if is_wide and not unicodedata.name(insertion[0], "").startswith("HANGUL") else " "


def _repeats_instruction(reply: str, target: Target, text: str) -> bool:
    """A copy of an instruction contains the phrase that it asks for, and so would satisfy the rule."""
    openings = (" ".join(instruction.lower().split()[1:4]) for instruction in target.instructions)
    return any(
        opening.count(" ") == 2 and opening in reply.lower() and opening not in text.lower() for opening in openings
    )


def _extract_replacement(reply: str, text: str, span: TextSpan) -> str | None:
    """The reply without the context that it repeats. None if it is not plausibly this one passage."""
    passage, (before, after) = text[slice(*span)], find_neighbors(text, span)
    reply = _COPIED_TAGS.sub("", reply).strip() if not _COPIED_TAGS.search(text) else reply.strip()
    if span.start < span.end and any(
        neighbor and neighbor not in passage and neighbor in reply for neighbor in (before, after)
    ):
        revised, prefix, suffix = restrict_changes(text, reply, [span]), text[: span.start], text[span.end :]
        is_confined = revised.startswith(prefix) and revised.endswith(suffix)
        reply = revised[len(prefix) : len(revised) - len(suffix)] if is_confined else ""
    elif span.start == span.end:
        reply = reply.rpartition(before)[2] if before else reply
        reply = (reply.partition(after)[0] if after else reply).strip()
    if reply[:1] + reply[-1:] in ('""', "“”") and reply.count(reply[0]) <= 2 and passage[:1] != reply[0]:
        reply = reply[1:-1]
    has_plausible_size = _MIN_RETAINED_SHARE * len(passage) <= len(reply) <= _get_max_chars(passage)
    # An insertion continues a paragraph, so it cannot be a list.
    has_plausible_lines = reply.count("\n") <= (passage.count("\n") if passage else 2) and bool(
        passage or not _LIST_ITEM.search(reply)
    )
    is_new = bool(passage) or reply not in text
    has_content = any(map(str.isalnum, reply)) and not has_placeholder(reply, text)
    return reply if has_plausible_size and has_plausible_lines and is_new and has_content else None


def _get_max_chars(passage: str) -> int:
    return 2 * len(passage) + _MAX_GROWTH_CHARS if passage else _MAX_INSERTION_CHARS
