"""Builds a loop from a file and command-line options, and rejects an option that would have no effect."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from redraft.cli.options import parse_inputs
from redraft.errors import InputError, suggest_name
from redraft.spec import Loop
from redraft.spec.attachments import is_attachment
from redraft.spec.loader import apply_shorthand, load_loop, merge_dicts
from redraft.spec.run_config import get_required_resources
from redraft.spec.template import PLACEHOLDER
from redraft.validation import validate


def build_loop(
    source: Path | Loop | None, inputs: Iterable[str] | None, fields: dict[str, Any] | None = None, **shorthand: Any
) -> Loop:
    """`inputs` are values of `--set`. `fields` override the loop's unless None. `apply_shorthand` takes the rest."""
    values = parse_inputs(inputs)
    changes = {name: value for name, value in {**(fields or {}), "inputs": values or None}.items() if value is not None}
    if isinstance(source, Loop):
        loop = validate(Loop, apply_shorthand(merge_dicts(source.model_dump(exclude_none=True), changes), **shorthand))
    # Unlike Path.exists, os.access does not raise for a sentence that is too long to be a file name.
    elif source and " " in str(source) and not source.suffix[1:].isalnum() and not os.access(source, os.F_OK):
        raise InputError("There is no such loop file. To give the task itself, put --task before it.")
    else:
        loop = load_loop(source, changes, **shorthand)
    if shorthand["judge_model"] and not any(evaluator.get_roles() for evaluator in loop.evaluators):
        raise InputError("--judge-model has nothing to judge. Add a --criterion, or a judge to the loop.")
    # A function receives every input, so an unused input can be detected only in a loop without functions.
    if not get_required_resources(loop).functions:
        placeholders = _find_placeholders(loop.model_dump(exclude={"inputs"}))
        placeholders |= {name for evaluator in loop.evaluators for name in evaluator.get_source_input_names()}
        placeholders |= {loop.sections.input} if loop.sections else set()
        for name, value in values.items():
            if name not in placeholders and not is_attachment(value):
                hint = suggest_name(name, placeholders) or f"Write {{{name}}} where its value belongs."
                raise InputError(f"--set {name}: the loop has no {{{name}}}. {hint}")
    return loop


def _find_placeholders(value: object) -> set[str]:
    if isinstance(value, dict | list):
        return set().union(*map(_find_placeholders, value.values() if isinstance(value, dict) else value))
    return set(PLACEHOLDER.findall(value)) if isinstance(value, str) else set()
