"""A draft as a sequence of parts: taking it apart, joining it, and merging the verdicts on its parts."""

import re
from collections.abc import Iterable
from itertools import accumulate, pairwise
from statistics import fmean

from redraft.records.base import replace
from redraft.records.calls import Candidate
from redraft.records.evaluation import CriterionResult, Evaluation, Finding, Verdict
from redraft.records.round import Draft, Part
from redraft.text import clip, join_paragraphs

_MAX_REMARK_CHARS = 4000
_LEADING_MARGIN = re.compile(r"\ufeff?(?:\s*\n)?")


def get_spans(lengths: Iterable[int]) -> list[tuple[int, int]]:
    return list(pairwise(accumulate(lengths, initial=0)))


def get_part_texts(text: str, parts: list[Part]) -> list[str]:
    return [text[start:end] for start, end in get_spans(part.length for part in parts)]


def split_margins(text: str) -> tuple[str, str, str]:
    """The blank lines before a part's body, the body, and the white space after it. Models see only the body."""
    margin = _LEADING_MARGIN.match(text)
    start = margin.end() if margin else 0
    end = max(start, len(text.rstrip()))
    return text[:start], text[start:end], text[end:]


def replace_parts(draft: Draft, candidates: dict[int, Candidate]) -> Draft:
    """Puts each candidate in place of the part with its index."""
    texts, parts, remarks = get_part_texts(draft.text, draft.parts), list(draft.parts), []
    for index, candidate in sorted(candidates.items()):
        part, text = parts[index], candidate.draft.text
        if not texts[index] and (preceding := "".join(texts[:index])):  # A user's text may end in mid-line.
            text = "\n" * (2 - min(preceding[len(preceding.rstrip()) :].count("\n"), 2)) + text
        parts[index] = replace(
            part,
            length=len(text),
            state="copied"
            if candidate.move == "supplied"
            else "edited"
            if part.state in ("edited", "outdated")
            else "written",
            applied_note_count=len(part.notes),
            evaluations=part.evaluations if text == texts[index] and not part.is_pending else candidate.evaluations,
        )
        texts[index] = text
        remarks += [f"Section {index + 1}: {candidate.draft.remarks}"] * bool(candidate.draft.remarks)
    return Draft(text="".join(texts), parts=parts, remarks=merge_remarks(draft.remarks, *remarks))


def merge_remarks(*remarks: str) -> str:
    return clip(join_paragraphs(*dict.fromkeys(remarks)), _MAX_REMARK_CHARS)


def check_parts_written(parts: list[Part]) -> Verdict:
    reasons = {"unwritten": "has not been written, and holds the source's text", "outdated": "predates its source"}
    findings = [
        Finding(message=f"Section {number} {reasons.get(part.state, 'has not had a note applied')}.")
        for number, part in enumerate(parts, 1)
        if part.is_pending
    ]
    return Verdict(score=1 - len(findings) / max(len(parts), 1), findings=findings)


def merge_evaluations(draft: Draft, evaluations: dict[int, Evaluation]) -> Verdict:
    """One evaluator's verdict on a draft, from those on its parts by index. Every part must pass."""
    failed = {index: evaluation for index, evaluation in evaluations.items() if evaluation.status == "failed"}
    missing = next((index for index, evaluation in evaluations.items() if evaluation.score is None), None)
    if missing is not None and not failed:
        return Verdict.none(f"Section {missing + 1}: {evaluations[missing].feedback}")
    spans, findings = get_spans(part.length for part in draft.parts), []
    for index, evaluation in failed.items():
        offset = spans[index][0] + len(split_margins(draft.text[slice(*spans[index])])[0])
        findings += [
            replace(shift_finding(finding, offset), message=f"Section {index + 1}: {finding.message}")
            for finding in evaluation.findings
        ]
    opinions = {evaluation.needs_improvement for evaluation in evaluations.values()}
    return Verdict(
        score=fmean([evaluation.score for evaluation in evaluations.values() if evaluation.score is not None] or [1]),
        vetoed=bool(failed),
        criteria=_merge_criteria(result for evaluation in evaluations.values() for result in evaluation.criteria),
        findings=findings,
        feedback=f"{len(evaluations) - len(failed):,} of {len(evaluations):,} sections pass.",
        needs_improvement=None if None in opinions else any(opinions),
    )


def shift_finding(finding: Finding, offset: int) -> Finding:
    def shift_span(span: tuple[int, int]) -> tuple[int, int]:
        return span[0] + offset, span[1] + offset

    suggestions = [replace(suggestion, span=shift_span(suggestion.span)) for suggestion in finding.suggestions]
    return replace(finding, span=finding.span and shift_span(finding.span), suggestions=suggestions)


def _merge_criteria(results: Iterable[CriterionResult], max_count: int = 100) -> list[CriterionResult]:
    """Each criterion's worst result, failures first."""
    worst: dict[str, CriterionResult] = {}
    for result in results:
        worst[result.name] = min(
            worst.get(result.name, result), result, key=lambda result: (result.passed, result.score)
        )
    return sorted(worst.values(), key=lambda result: result.passed)[:max_count]
