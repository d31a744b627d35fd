"""A loop as one of its sections sees it, so that the writer and the evaluators need not know about sections."""

from typing import Any

from redraft.documents.boundaries import TextSpan
from redraft.documents.sections import SectionContext, get_section_context
from redraft.policy.parts import split_margins
from redraft.records.base import replace
from redraft.spec import Loop
from redraft.spec.evaluator import Evaluator
from redraft.text import join_paragraphs, wrap_in_tag


class SectionLoop(Loop):
    """Its evaluators are those that run on each section, under the labels that they have in the whole loop."""

    labels: list[str]

    def get_evaluators_by_label(self) -> dict[str, Evaluator]:
        return dict(zip(self.labels, self.evaluators, strict=True))


def build_section_loop(loop: Loop, source_span: tuple[int, int]) -> SectionLoop:
    assert loop.sections
    name, source = loop.sections.input, split_margins(loop.source_text[slice(*source_span)])[1]
    view = loop.with_inputs({name: source})
    evaluators = {
        label: evaluator.bind_document(loop.source_text)
        for label, evaluator in view.get_evaluators_by_label().items()
        if evaluator.is_per_section
    }
    context = _format_context(get_section_context(loop.source_text, TextSpan(*source_span)))
    writers = {
        key: replace(writer, instructions=join_paragraphs(writer.instructions, context))
        for key, writer in (("generator", view.generator), ("optimizer", view.optimizer))
        if writer and context and (key == "generator" or writer.instructions)
    }
    task = view.task if loop.mentions_input(name) else join_paragraphs(view.task, wrap_in_tag("section", source))
    fields: dict[str, Any] = dict(view) | writers | {"task": task, "evaluators": list(evaluators.values())}
    return SectionLoop.model_construct(**fields, labels=list(evaluators))


def _format_context(context: SectionContext) -> str:
    lines = [
        f"{label}: {value}"
        for label, value in (
            ("Headings above it", " > ".join(context.heading_path)),
            ("Text before it", context.text_before),
            ("Text after it", context.text_after),
        )
        if value
    ]
    introduction = "You have one section of a longer document. Its surroundings are not part of the deliverable."
    return f"{introduction}\n{wrap_in_tag('surroundings', '\n'.join(lines))}" if lines else ""
