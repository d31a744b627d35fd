"""Loads a loop from a file, with the contents of the files that it names."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from redraft.errors import InputError, suggest_name
from redraft.spec.document import Document
from redraft.spec.evaluator import Evaluator
from redraft.spec.loop import Loop
from redraft.spec.registry import find_evaluator_class
from redraft.spec.schemas import resolve_schema_path
from redraft.spec.template import PLACEHOLDER
from redraft.validation import Strict, validate

_NAMED_TEXTS = ("inputs", "files")
"""Their keys are the user's own names, so one that is called `file` or `type` means nothing special."""
_VERBATIM = ("schema",)


def load_loop(path: Path | None, changes: Mapping[str, Any], **short: Any) -> Loop:
    """The loop of a file, if there is one, with `changes` merged in and `apply_shorthand` applied to `short`."""
    if path is None:
        return validate(Loop, apply_shorthand(changes, **short)).with_snapshot()
    document = Document.read(path)
    _check_inputs_are_used(document, changes)
    # Editors use `$schema` for completion.
    written = {key: value for key, value in document.data.items() if key != "$schema"}
    if isinstance(project := written.get("project"), dict) and isinstance(project.get("path"), str):
        written["project"] = project | {"path": path.parent / Path(project["path"]).expanduser()}
    data = apply_shorthand(merge_dicts(_resolve_paths(written, path.parent), changes), **short)
    return validate(Loop, data, document.locate_key).with_snapshot()


def apply_shorthand(
    data: Mapping[str, Any],
    *,
    model: str | None = None,
    judge_model: str | None = None,
    criteria: Iterable[object] = (),
    max_rounds: int | None = None,
) -> dict[str, Any]:
    """Applies the short arguments of `refine` and the command line. `criteria` get a judge of their own."""
    changes: dict[str, Any] = {}
    if model:
        changes["generator"] = {"model": model}
    if max_rounds is not None:
        changes["stop"] = {"max_rounds": max_rounds}
    if listed := [criteria] if isinstance(criteria, str) else list(criteria):
        changes["evaluators"] = [{"type": "judge", "criteria": listed}]
    result = merge_dicts(data, changes)
    if judge_model and isinstance(result.get("evaluators"), list):
        result["evaluators"] = [_override_judge_model(evaluator, judge_model) for evaluator in result["evaluators"]]
    return result


def pin_judge_models(loop: Loop, model: str) -> Loop:
    """Gives `model` to each judge that names none."""

    def pin_model(evaluator: Evaluator) -> dict[str, Any]:
        options = evaluator.model_dump(exclude_none=True)
        return (
            evaluator.override_model(options, model)
            if any(role.model is None for role in evaluator.get_roles())
            else options
        )

    return validate(Loop, loop.model_dump(exclude_none=True) | {"evaluators": list(map(pin_model, loop.evaluators))})


def _override_judge_model(options: Any, model: str) -> Any:
    evaluator_class = find_evaluator_class(options)
    return evaluator_class.override_model(options, model) if evaluator_class else options


def merge_dicts(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings are merged key by key, evaluators are added, and any other value is replaced."""
    result = dict(base)
    for key, value in changes.items():
        old, value = _dump_specs(result.get(key)), _dump_specs(value)
        if isinstance(old, dict) and isinstance(value, Mapping):
            # A change to `project` invalidates its snapshot.
            result[key] = merge_dicts(old | {"files": None} if key == "project" else old, value)
        else:
            is_added = key == "evaluators" and isinstance(old, list) and isinstance(value, list | tuple)
            result[key] = [*old, *value] if is_added else value
    return result


def _dump_specs(value: Any) -> Any:
    """A section keeps only the keys that are set, so that merging it resets no other key."""
    if isinstance(value, list | tuple):
        return [_dump_specs(item) for item in value]
    if not isinstance(value, Strict):
        return value
    return value.model_dump(exclude_none=True) if isinstance(value, Evaluator) else value.model_dump(exclude_unset=True)


def _check_inputs_are_used(document: Document, changes: Mapping[str, Any]) -> None:
    """Beside declared inputs, one that nothing reads is a typo, and the run would go ahead with the wrong value."""
    if not isinstance(declared := document.data.get("inputs"), dict):
        return
    placeholders = PLACEHOLDER.findall(f"{document.text} {changes.get('task')}")
    for name in changes.get("inputs", {}):
        if name not in declared and name not in placeholders and f"input: {name}" not in document.text:
            raise InputError(f"{document.path} has no input '{name}'. {suggest_name(name, map(str, declared))}")


def _resolve_paths(value: Any, directory: Path) -> Any:
    """Replaces each `{file: NAME}` with a Path, which validation then reads."""
    if isinstance(value, list):
        return [_resolve_paths(item, directory) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"file"} and isinstance(value["file"], str):
        return directory / Path(value["file"]).expanduser()
    evaluator_class = find_evaluator_class(value)
    resolved = evaluator_class.resolve_paths(value, directory) if evaluator_class else value
    return {key: _resolve_field(key, item, directory) for key, item in resolved.items()}


def _resolve_field(key: str, value: Any, directory: Path) -> Any:
    if key in _NAMED_TEXTS and isinstance(value, dict):
        return {name: _resolve_paths(item, directory) for name, item in value.items()}
    if key == "output" and isinstance(value, dict):
        return resolve_schema_path(value, directory)
    return value if key in _VERBATIM else _resolve_paths(value, directory)
