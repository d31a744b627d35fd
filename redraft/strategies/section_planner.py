"""Plans a round of a sectioned draft: which sections to write again, and with which findings and notes."""

import asyncio
import re
from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from redraft.documents.blocks import find_blocks
from redraft.documents.json_objects import parse_reply_object
from redraft.documents.matcher import TextMatcher
from redraft.documents.sections import summarize_section
from redraft.policy.parts import get_part_texts, get_spans, shift_finding, split_margins
from redraft.records.base import Record, replace
from redraft.records.calls import SectionInput, Snapshot, StepOutput
from redraft.records.chat import JsonObject
from redraft.records.config import RunConfig
from redraft.records.evaluation import Evaluation, Finding, Tier
from redraft.records.round import Draft
from redraft.spec import Loop
from redraft.strategies.model_client import ModelClient, NoAnswerError, Prompt, gather_calls
from redraft.strategies.section_divider import create_unwritten_draft
from redraft.text import join_paragraphs, wrap_in_tag

_QUOTED = re.compile(r'"([^"\n]{2,200})"|“([^”\n]{2,200})”|«([^»\n]{2,200})»|`([^`\n]{2,200})`')
_MAX_PHRASES = 20
_ROUTING_REQUEST = (
    "Which sections of the document must change to satisfy the request? Reply with one JSON object: "
    '{"sections": [their numbers], "phrases": [words that the request is about wherever they stand], '
    '"everywhere": true only if it concerns the whole text, as tone or style does}.'
)
_ROUTING_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {
        "sections": {"type": "array", "items": {"type": "integer"}},
        "phrases": {"type": "array", "items": {"type": "string"}},
        "everywhere": {"type": "boolean"},
    },
    "required": ["sections", "phrases", "everywhere"],
    "additionalProperties": False,
}


class _Routing(Record):
    sections: list[int] = []
    phrases: list[str] = []
    everywhere: bool = False


@dataclass
class SectionPlanner:
    loop: Loop
    config: RunConfig
    snapshot: Snapshot
    client: ModelClient

    async def plan(self) -> StepOutput:
        """The output's `draft` has no text if that is the base round's."""
        snapshot, base = self.snapshot, self.snapshot.base
        assert self.loop.sections
        if base is None:
            draft = await asyncio.to_thread(create_unwritten_draft, self.loop.source_text, self.loop.sections.max_words)
            all_notes = list(range(len(snapshot.notes)))
            draft = replace(draft, parts=[replace(part, notes=all_notes) for part in draft.parts])
            return StepOutput(draft=draft, sections=self._build_inputs(draft, {}))
        new_notes = list(enumerate(snapshot.notes))[base.notes :]
        failures = [
            (evaluation, finding)
            for evaluation in base.evaluations
            if evaluation.status == "failed" and not self.config.get_evaluator(evaluation.name).is_per_section
            for finding in evaluation.findings or [Finding(message=f"It falls short on: {evaluation.name}")]
        ]
        unlocated = [finding.message for _, finding in failures if not (finding.span or finding.suggestions)]
        requests = list(dict.fromkeys([*(note for _, note in new_notes), *unlocated]))
        routes = dict(zip(requests, await gather_calls(map(self._route_request, requests)), strict=True))
        parts = [
            replace(part, notes=part.notes + [number for number, note in new_notes if index in routes[note]])
            for index, part in enumerate(snapshot.base_parts)
        ]
        assigned = self._assign_findings(failures, routes)
        sections = self._build_inputs(Draft(text=snapshot.base_text, parts=parts), assigned)
        return StepOutput(draft=Draft(text="", parts=parts), sections=sections)

    @cached_property
    def _texts(self) -> list[str]:
        return get_part_texts(self.snapshot.base_text, self.snapshot.base_parts)

    @cached_property
    def _sources(self) -> list[str]:
        spans = get_spans(part.source_length for part in self.snapshot.base_parts)
        return [self.loop.source_text[start:end] for start, end in spans]

    def _build_inputs(self, draft: Draft, assigned: dict[int, list[Evaluation]]) -> list[SectionInput]:
        failed = [
            [evaluation for evaluation in part.evaluations if evaluation.status == "failed"] + assigned.get(index, [])
            for index, part in enumerate(draft.parts)
        ]
        has_required = [
            part.is_pending or any(evaluation.required for evaluation in evaluations)
            for part, evaluations in zip(draft.parts, failed, strict=True)
        ]
        # An advisory evaluator reopens a section only if nothing else keeps the draft from passing.
        is_reopened = has_required if any(has_required) else list(map(bool, failed))
        spans, texts = get_spans(part.source_length for part in draft.parts), get_part_texts(draft.text, draft.parts)
        return [
            SectionInput(
                kind="section",
                index=index,
                source_span=spans[index],
                state=part.state,
                text="" if part.state == "unwritten" else split_margins(texts[index])[1],
                evaluations=failed[index],
                notes=[self.snapshot.notes[number] for number in part.notes],
                applied_note_count=part.applied_note_count,
                briefing=self.snapshot.briefing,
            )
            for index, part in enumerate(draft.parts)
            if is_reopened[index]
        ]

    def _assign_findings(
        self, failures: list[tuple[Evaluation, Finding]], routes: dict[str, set[int]]
    ) -> dict[int, list[Evaluation]]:
        """The findings on the whole draft, by section, with their spans relative to its body."""
        starts = [start for start, _ in get_spans(map(len, self._texts))]
        assigned: dict[int, list[Evaluation]] = defaultdict(list)
        for evaluation, finding in failures:
            located = [replace(finding, span=None, suggestions=[suggestion]) for suggestion in finding.suggestions]
            targets = [(index, finding) for index in routes.get(finding.message, ())]
            for piece in located or [finding] * bool(finding.span):
                start, end = piece.span or piece.suggestions[0].span
                index = bisect_right(starts, start) - 1
                leading, body, _ = split_margins(self._texts[index])
                offset = starts[index] + len(leading)
                is_inside = offset <= start and end <= offset + len(body)
                # A limit on the whole draft would be misread as one on the section.
                message = (
                    piece.suggestions[0].instruction if piece.suggestions and piece.requires_removal else piece.message
                )
                piece = shift_finding(piece, -offset) if is_inside else replace(piece, span=None, suggestions=[])
                targets.append((index, replace(piece, message=message)))
            for index, piece in targets:
                # Not the tier of rules, since the section's writer cannot run this evaluator on its own change.
                assigned[index].append(replace(evaluation, tier=Tier.PROGRAMS, findings=[piece], criteria=[]))
        return assigned

    async def _route_request(self, request: str) -> set[int]:
        """The indexes of the sections that a note or a finding concerns. When in doubt, all of them."""
        everywhere = {index for index, part in enumerate(self.snapshot.base_parts) if part.state != "copied"}
        can_ask = len(everywhere) > 1 and not self.loop.reviser.function
        routing = await self._ask_routing(request) if can_ask else _Routing()
        if routing.everywhere:
            return everywhere
        chosen = await asyncio.to_thread(self._find_phrases, routing.phrases)
        chosen |= {number - 1 for number in routing.sections}
        return chosen & everywhere or await asyncio.to_thread(self._find_mentions, request) or everywhere

    async def _ask_routing(self, request: str) -> _Routing:
        outline = await asyncio.to_thread(lambda: [summarize_section(text) for text in self._texts])
        prompt = Prompt.from_text(
            "",
            wrap_in_tag("outline", "\n".join(f"{number}. {line}" for number, line in enumerate(outline, 1))),
            join_paragraphs(wrap_in_tag("request", request), _ROUTING_REQUEST),
            _ROUTING_SCHEMA,
        )
        with suppress(NoAnswerError, ValueError):
            answer = await self.client.ask(replace(self.loop.reviser, tools=[]), prompt, "choice of sections")
            return parse_reply_object(answer.reply.text, _Routing.model_validate, untrusted=[request])
        return _Routing()

    def _find_phrases(self, phrases: list[str]) -> set[int]:
        return {
            index
            for index, pair in enumerate(zip(self._texts, self._sources, strict=True))
            if phrases and any(map(TextMatcher("\n".join(pair)).has_phrase, phrases[:_MAX_PHRASES]))
        }

    def _find_mentions(self, request: str) -> set[int]:
        """The sections that hold what `request` quotes, or whose heading it names."""
        matcher = TextMatcher(request)
        titled = {
            index
            for index, pair in enumerate(zip(self._texts, self._sources, strict=True))
            if any(block.title and matcher.has_phrase(block.title) for text in pair for block in find_blocks(text))
        }
        return titled | self._find_phrases(["".join(groups) for groups in _QUOTED.findall(request)])
