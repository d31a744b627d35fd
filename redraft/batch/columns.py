"""Maps a loop's inputs to the columns of a rows file."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from redraft.errors import InputError
from redraft.spec import Loop
from redraft.spec.document import Document
from redraft.spec.loader import load_loop
from redraft.spec.registry import STORED
from redraft.spec.template import PLACEHOLDER
from redraft.text import clip
from redraft.validation import validate


def load_batch_loop(path: Path, shared_inputs: Mapping[str, str], **overrides: Any) -> Loop:
    """Loads a loop whose inputs may have no values, since the rows supply them."""
    valueless = fill_valueless_inputs(Document.read(path).data.get("inputs"))
    return load_loop(path, {"inputs": valueless | dict(shared_inputs)}, **overrides)


def fill_valueless_inputs(declared: object) -> dict[str, str]:
    """A placeholder for each input that is declared without a value."""
    inputs = declared if isinstance(declared, dict) else {}
    return {str(name): f"{{{name}}}" for name, value in inputs.items() if value is None}


def build_template(loop: Loop, shared_inputs: Mapping[str, str | Path]) -> Loop:
    """Drops the example values that rows replace, so that changing one changes no batch id."""
    inputs = dict.fromkeys(loop.inputs, "") | dict(shared_inputs)
    return validate(Loop, loop.with_snapshot().model_dump(exclude_none=True) | {"inputs": inputs}, context=STORED)


@dataclass(frozen=True)
class InputColumns:
    required: Sequence[str]
    optional: Sequence[str]
    """Placeholders that the loop does not declare. They are filled if there is such a column."""
    may_be_empty: Sequence[str] = ()
    """Inputs to which the loop itself gives an empty value."""

    @classmethod
    def from_loop(cls, loop: Loop, shared_inputs: Iterable[str]) -> Self:
        placeholders = PLACEHOLDER.findall(f"{loop.task} {loop.draft or ''}")
        undeclared = [name for name in dict.fromkeys(placeholders) if name not in loop.inputs]
        required = [name for name in loop.inputs if name not in set(shared_inputs)]
        required = required or [name for name in undeclared if re.fullmatch(r"\w[\w -]*", name)]
        if not required:
            raise InputError("The loop has no input for the rows to fill. Put a {column} in its task.")
        optional = [name for name in undeclared if name not in required]
        return cls(required, optional, [name for name, value in loop.inputs.items() if not value])

    def find_empty_inputs(self, inputs: Mapping[str, str]) -> list[str]:
        """The required inputs that are empty, as in a row of totals or units."""
        filled = [name for name, value in inputs.items() if value.strip()]
        return [name for name in self.required if not (name in filled or (filled and name in self.may_be_empty))]

    def count_matches(self, columns: Iterable[str]) -> int:
        return len(set(map(normalize_name, self.required)) & set(map(normalize_name, columns)))

    def check_required(self, columns: Sequence[str]) -> None:
        if missing := [name for name in self.required if not _find_indexes(name, columns)]:
            listed = clip(", ".join(map(repr, columns)), 300)
            raise InputError(
                f"has no column {' or '.join(map(repr, missing))}, only {listed}. "
                f"Add or rename one, or give all rows the same value with --set {missing[0]}=VALUE."
            )

    def match_columns(self, columns: Sequence[str]) -> dict[str, int]:
        """The index of each input's column. Raises InputError for one that is missing or ambiguous."""
        self.check_required(columns)
        indexes = {name: _find_indexes(name, columns) for name in [*self.required, *self.optional]}
        for name, found in indexes.items():
            if len(found) > 1:
                raise InputError(f"has {len(found)} columns named '{name}'. Rename all but one.")
        return {name: found[0] for name, found in indexes.items() if found}


def normalize_name(name: str) -> str:
    """Makes `Product name` equal to `product_name`."""
    return re.sub(r"[\s_\ufeff-]+", "", name).casefold()


def _find_indexes(name: str, columns: Sequence[str]) -> list[int]:
    exact = [index for index, column in enumerate(columns) if column == name]
    return exact or [index for index, column in enumerate(columns) if normalize_name(column) == normalize_name(name)]
