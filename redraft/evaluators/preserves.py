"""The `preserves` rule."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, PrivateAttr

from redraft.evaluators.source_rule import SourceRule
from redraft.fields import coerce_to_list
from redraft.records.evaluation import Finding, Verdict
from redraft.text import count_bytes
lazy from redraft.documents.inventory import Element, Inventory, build_inventory, find_link_labels

Kind = Literal["code", "links", "numbers", "placeholders", "headings", "tables", "lists", "html", "paragraphs"]

_MIN_MEASURED_BYTES = 200
_MIN_BYTE_RATIO = 0.2
"""In UTF-8, no two languages differ so much."""
_MAY_BE_ADDED = ("numbers", "inline code")
"""A translation can turn "one" into 1, or repeat a name where the source has a pronoun."""


class Preserves(SourceRule):
    """The draft keeps the code, links, numbers and structure of an input, as a translation must."""

    is_fixed_by_edits = False

    type: Literal["preserves"] = "preserves"
    keep: Annotated[list[Kind], BeforeValidator(coerce_to_list), Field(min_length=1)] = list(get_args(Kind))
    _link_labels: frozenset[str] = PrivateAttr(frozenset())

    def bind_document(self, document: str) -> Self:
        bound = self.model_copy()
        bound._link_labels = find_link_labels(document)
        return bound

    def describe_requirements(self) -> list[str]:
        return [f"Keep the source's Markdown, with all of its {', '.join(self.keep)}."]

    def get_masked_content(self) -> tuple[str, list[str]]:
        return self._source, list(self.keep)

    def check(self, text: str) -> Verdict:
        source, draft = self._build_inventory(self._source), self._build_inventory(text)
        kinds = [*self.keep, "markers", *["inline code"] * ("code" in self.keep)]
        findings = [finding for kind in kinds for finding in _compare_elements(kind, source, draft)]
        if "code" in self.keep and not findings and _is_reordered(source, draft):
            findings.append(Finding(message="The code blocks are not in the source's order. Restore it."))
        if not findings and source.position_count == draft.position_count:
            located = source.with_positions(), draft.with_positions()
            if any(
                True for kind in ("links", "numbers") if kind in self.keep for _ in _compare_elements(kind, *located)
            ):
                findings.append(Finding(message="A link or a number has moved to another paragraph. Move it back."))
        expected, actual = len(source.paragraphs), len(draft.paragraphs)
        if "paragraphs" in self.keep and actual != expected:
            message = f"Write as many paragraphs and list items as the source has: {expected}, not {actual}."
            findings.append(Finding(message=message, requires_removal=actual > expected))
        elif draft.count_repeats() > source.count_repeats() and actual > expected:
            findings.append(Finding(message="A paragraph is repeated. Write it once.", requires_removal=True))
        elif "paragraphs" in self.keep:
            findings += _find_abridged_paragraphs(source, draft)
        element_count = sum(len(source.elements.get(kind, [])) for kind in kinds) + 1
        return Verdict(score=element_count / (element_count + len(findings)), findings=findings)

    def _build_inventory(self, text: str) -> Inventory:
        return build_inventory(text, self._link_labels)


def _compare_elements(kind: str, source: Inventory, draft: Inventory) -> Iterator[Finding]:
    expected, actual = source.count_keys(kind), draft.count_keys(kind)
    missing = expected - actual
    if kind == "numbers":
        actual |= draft.count_keys("spaced numbers") | draft.count_keys("listed numbers")
        kind = min("numbers", "spaced numbers", key=lambda reading: (source.count_keys(reading) - actual).total())
        missing, expected = source.count_keys(kind) - actual, actual
    for element in _select_elements(source, kind, missing):
        yield Finding(message=f"Restore {element.description}, which is missing or changed.")
    for element in _select_elements(draft, kind, actual - expected) if kind not in _MAY_BE_ADDED else ():
        yield Finding(message=f"Remove {element.description}, which is not in the source.", requires_removal=True)


def _select_elements(inventory: Inventory, kind: str, counts: Counter[str]) -> Iterator[Element]:
    for element in reversed(inventory.elements.get(kind, [])):
        if counts[element.key] > 0:
            counts[element.key] -= 1
            yield element


def _find_abridged_paragraphs(source: Inventory, draft: Inventory) -> Iterator[Finding]:
    for original, paragraph in zip(source.paragraphs, draft.paragraphs, strict=True):
        if count_bytes(original) > _MIN_MEASURED_BYTES and count_bytes(paragraph) < _MIN_BYTE_RATIO * count_bytes(
            original
        ):
            yield Finding(message="This paragraph has lost most of its source. Write all of it.", quote=paragraph[:60])


def _is_reordered(source: Inventory, draft: Inventory) -> bool:
    first, second = ([element.key for element in side.elements.get("code", [])] for side in (source, draft))
    return first != second
