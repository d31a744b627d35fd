"""Keeps a revision from dropping text that no finding or note concerns."""

import re
from collections.abc import Awaitable, Callable

from redraft.documents.boundaries import TextSpan
from redraft.documents.omissions import compare_revision, has_placeholder, restrict_changes
from redraft.documents.passages import expand_span
from redraft.records.evaluation import MAX_FINDINGS, Tier
from redraft.records.round import Round
from redraft.text import format_one_line, join_paragraphs

type Ask = Callable[[str], Awaitable[str]]
"""Sends the writer a follow-up question."""

_MIN_GUARDED_CHARS = 300
_MAX_LISTED_OMISSIONS = 200
_NUMBER_LIST = re.compile(r"\d+(?:\s*-\s*\d+)?(?:[\s,]+\d+(?:\s*-\s*\d+)?)*\.?")


async def guard_revision(
    revised: str, base_text: str, base: Round, *, is_code: bool, has_instruction: bool, ask: Ask
) -> str:
    """Returns `base_text` if `revised` is a fragment that resembles no part of it.

    `has_instruction`: a note or a prompt of the user's applies, which may concern any part of the draft.
    """
    findings = [
        finding for evaluation in base.evaluations if evaluation.status == "failed" for finding in evaluation.findings
    ]
    spans = [expand_span(base_text, TextSpan(*finding.span)) for finding in findings if finding.span]
    is_guarded, is_abridged = len(base_text) >= _MIN_GUARDED_CHARS, has_placeholder(revised, base_text)
    # A judge's quote may be only an example of its fault, whereas a rule's spans are all of them.
    is_scope_known = base.tier == Tier.RULES and 0 < len(spans) == len(findings) < MAX_FINDINGS
    if is_guarded and is_scope_known and not (has_instruction or is_code):
        return restrict_changes(base_text, revised, spans)
    # A finding with suggestions is a near miss, which does not justify the loss of half the draft.
    is_halved = 2 * len(revised) < len(base_text)
    may_shrink = not is_guarded or any(
        finding.requires_removal and not (finding.suggestions and is_halved) for finding in findings
    )
    if may_shrink and not is_abridged:
        return revised
    revision = compare_revision(base_text, revised, is_code=is_code)
    omissions = revision.silent_omissions
    removed = {omitted for omitted in omissions if may_shrink or any(map(omitted.overlaps, spans))}
    unexplained = {span: text for span, text in omissions.items() if span not in removed}
    if unexplained and (has_instruction or base.tier != Tier.RULES):
        removed |= await _ask_which_removals_are_meant(unexplained, ask)
    if removed == omissions.keys() and not is_abridged:
        return revised
    return revision.restore_text(removed) if revision.is_related else base_text


async def _ask_which_removals_are_meant(omissions: dict[TextSpan, str], ask: Ask) -> set[TextSpan]:
    """A note or a finding can ask for a removal in any words and any language, so the writer says which it meant."""
    spans = list(omissions)
    listed = (
        f"{number}. {format_one_line(omissions[span], 60)}"
        for number, span in enumerate(spans[:_MAX_LISTED_OMISSIONS], 1)
    )
    question = join_paragraphs(
        "Your revision left out these parts of the draft:",
        "\n".join(listed),
        "Which of them must go, because a note or a problem asks for it? The others will be put back. "
        'Reply only with "all", "none", or numbers such as "2, 5-7".',
    )
    reply = (await ask(question)).strip(' \n"*`')
    reply = re.sub(r"\band\b|[;\uff0c\u3001]", ",", reply.lower()).replace("\u2013", "-")
    if reply.rstrip(".") in ("all", "all of them"):
        return set(spans)
    ranges = re.findall(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", reply) if _NUMBER_LIST.fullmatch(reply) else []
    return {span for first, last in ranges for span in spans[max(int(first), 1) - 1 : int(last or first)]}
