"""Revising a draft by edits to quoted spans, which leaves all other text untouched."""

import re
from collections.abc import Sequence
from typing import NamedTuple

lazy from rapidfuzz import fuzz

from redraft.documents.boundaries import TextSpan
from redraft.documents.matcher import TextMatcher
from redraft.text import join_paragraphs, wrap_in_tag

_EDIT_FORMAT = (
    "<edit><old>a short passage, copied exactly, that stands once in the draft</old><new>its replacement</new></edit>"
)
EDIT_REQUEST = (
    "Revise the draft accordingly, but do not write it out again. "
    f"Reply only with one block for each change:\n{_EDIT_FORMAT}"
)

_PAIR = re.compile(
    r"<old>((?:(?!</?old>).)*)</old>\s*<new>((?:(?!</?(?:old|new|edit)>).)*)</new>"
    r"|^<{5,9} SEARCH\n((?:(?!^<{5}).)*?)^={5,9}\n((?:(?!^<{5}).)*?)^>{5,9} REPLACE",
    re.DOTALL | re.MULTILINE,
)
_DIFF_HUNK = re.compile(r"^@@[^\n]*@@[^\n]*\n((?:(?!--- )[-+ ][^\n]*\n|\n)+)", re.MULTILINE)
_MARKUP = re.compile(r"</?(?:edit|old|new)>|^<{5,9} SEARCH$|^@@ [^\n]*@@", re.MULTILINE)
_EXCERPT_MARGIN_CHARS = 80
_MAX_EXCERPTS = 3


class Edit(NamedTuple):
    old: str
    new: str


class EditResult(NamedTuple):
    text: str
    missed: list[Edit]


def has_edit_markup(reply: str, given: str) -> bool:
    """Whether `reply` has markup of a kind that is not content, because the `given` task and draft lack it."""
    return any(match[0][:3] not in given for match in _MARKUP.finditer(reply))


def parse_edits(reply: str) -> list[Edit]:
    """Besides the requested form, reads search-and-replace blocks and unified diffs, which models also produce."""
    pairs = [(match[1], match[2]) if match[1] is not None else (match[3], match[4]) for match in _PAIR.finditer(reply)]
    for hunk in [] if pairs else _DIFF_HUNK.findall(f"{reply}\n"):
        old, new = ("\n".join(line[1:] for line in hunk.split("\n") if not line.startswith(sign)) for sign in "+-")
        pairs.append((old, new))
    return list(dict.fromkeys(Edit(old.strip("\n"), new.strip("\n")) for old, new in pairs))


def apply_edits(draft: str, edits: list[Edit], finding_spans: Sequence[TextSpan] = ()) -> EditResult:
    """Applies each edit that matches one span of its own. Of several matches, the one with a finding is meant."""
    replacements: dict[TextSpan, str] = {}
    missed = []
    for edit in edits:
        spans, new = _find_matches(draft, edit)
        if len(spans) > 1:
            spans = [span for span in spans if any(span.overlaps(other) for other in finding_spans)]
        if len(spans) == 1 and not any(spans[0].overlaps(other) for other in replacements):
            replacements[spans[0]] = new
        else:
            missed.append(edit)
    parts, previous_start, newline = list[str](), len(draft), "\r\n" if "\r\n" in draft else "\n"
    for (start, end), new in sorted(replacements.items(), reverse=True):
        parts += [draft[end:previous_start], re.sub(r"\r?\n", newline, new)]
        previous_start = start
    return EditResult(draft[:previous_start] + "".join(reversed(parts)), missed)


def format_retry_request(draft: str, missed: list[Edit]) -> str:
    """Shows only the passages that are nearest to each missed edit, and not the whole draft."""
    parts = [
        join_paragraphs(
            f"<edit><old>{edit.old}</old><new>{edit.new}</new></edit>",
            *(wrap_in_tag("excerpt", excerpt) for excerpt in _find_excerpts(draft, edit)),
        )
        for edit in missed
    ]
    introduction = (
        "The old text of these edits does not stand exactly once in the draft. The nearest excerpts follow each."
    )
    return join_paragraphs(introduction, *parts, f"Reply only with the corrected edits:\n{_EDIT_FORMAT}")


def _find_matches(draft: str, edit: Edit) -> tuple[list[TextSpan], str]:
    """The exact matches, or else those that differ in white space or typography, with the text to put there."""
    if not (words := edit.old.split()):
        return [], edit.new
    for pattern, new in (re.escape(edit.old), edit.new), (r"\s+".join(map(re.escape, words)), edit.new.strip()):
        if spans := [TextSpan(*match.span()) for match in re.finditer(pattern, draft)]:
            return spans, new
    # A match that cuts through emphasis would leave half of it behind.
    spans = TextMatcher(draft, case_sensitive=True, whole_words=False).find_spans(edit.old)
    return [span for span in spans if draft.count("*", *span) == edit.old.count("*")], edit.new.strip()


def _find_excerpts(draft: str, edit: Edit) -> list[str]:
    spans = _find_matches(draft, edit)[0][:_MAX_EXCERPTS]
    if not spans and (nearest := fuzz.partial_ratio_alignment(edit.old[:500], draft)):
        spans = [TextSpan(nearest.dest_start, nearest.dest_start + len(edit.old))]
    return [draft[max(start - _EXCERPT_MARGIN_CHARS, 0) : end + _EXCERPT_MARGIN_CHARS] for start, end in spans]
