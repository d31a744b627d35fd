"""Finds the common ways in which a JSON Schema admits no value, so that no model is paid to try."""

import math
from typing import Any

lazy import jsonschema_rs

_BOUNDS = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}
_MAX_STEPS = 10_000


def find_contradiction(schema: dict[str, Any]) -> str | None:
    """None does not prove that a value exists."""
    return _ContradictionFinder(schema).check_schema(schema, "/", ())


class _ContradictionFinder:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root, self._remaining_steps = root, _MAX_STEPS

    def check_schema(self, schema: Any, path: str, references: tuple[str, ...]) -> str | None:
        """Follows only what every value must have: required properties, and the items of a non-empty array."""
        self._remaining_steps -= 1
        if schema is False or (isinstance(schema, dict) and schema.get("not") in ({}, True)):
            return f"{path} allows no value"
        if not isinstance(schema, dict) or self._remaining_steps < 0 or len(references) > 50:
            return None
        if (reference := schema.get("$ref")) in references:
            return f"{path} must contain itself without end"
        if (
            isinstance(reference, str)
            and reference.startswith("#")
            and (found := self.check_schema(self._resolve_reference(reference), path, (*references, reference)))
        ):
            return found
        for branches in filter(None, map(schema.get, ("anyOf", "oneOf"))):
            if all(found_by_branch := [self.check_schema(branch, path, references) for branch in branches]):
                return found_by_branch[0]
        parts = [part for part in [schema, *schema.get("allOf", [])] if isinstance(part, dict)]
        if found := next(filter(None, (self.check_schema(part, path, references) for part in parts[1:])), None):
            return found
        # Bounds hold together, whereas `additionalProperties` refers only to the `properties` beside it.
        merged = {
            key: value for part in parts for key, value in part.items() if key.lower().endswith(("mum", "length"))
        } | schema
        types = [_list_types(part["type"]) for part in parts if "type" in part]
        if types and not (allowed := set.intersection(*types)):
            return f"{path} must have two different types"
        problems = [self._check_type(merged, name, path, references) for name in sorted(allowed)] if types else [None]
        return _check_constants(merged, path) or (problems[0] if all(problems) else None)

    def _check_type(self, schema: dict[str, Any], name: str, path: str, references: tuple[str, ...]) -> str | None:
        if name in ("number", "integer"):
            return (
                None if _has_number(schema, is_integer=name == "integer") else f"the bounds of {path} leave no {name}"
            )
        low, high = _BOUNDS.get(name, ("", ""))
        if schema.get(low, 0) > schema.get(high, math.inf):
            return f"{path} has a `{low}` above its `{high}`"
        if name == "array" and schema.get("minItems") and "prefixItems" not in schema:
            return self.check_schema(schema.get("items"), f"{path.rstrip('/')}/0", references)
        others = True if "patternProperties" in schema else schema.get("additionalProperties")
        for key in schema.get("required", []) if name == "object" else ():
            if found := self.check_schema(
                schema.get("properties", {}).get(key, others), f"{path.rstrip('/')}/{key}", references
            ):
                return found
        return None

    def _resolve_reference(self, reference: str) -> Any:
        target: Any = self._root
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return target if reference == "#" or "/" in reference else None


def _list_types(declared: str | list[str]) -> set[str]:
    types = {declared} if isinstance(declared, str) else set(declared)
    return types | {"integer"} if "number" in types else types


def _has_number(schema: dict[str, Any], *, is_integer: bool) -> bool:
    low, high = schema.get("minimum", -math.inf), schema.get("maximum", math.inf)
    above, below = schema.get("exclusiveMinimum", -math.inf), schema.get("exclusiveMaximum", math.inf)
    if isinstance(above, bool) or isinstance(below, bool):  # Draft 4's form.
        return bool(low <= high)
    if is_integer and math.isfinite(lowest := max(low, above)):
        low = math.ceil(lowest) + (math.ceil(lowest) == above)
    return bool(low <= high and low < below and above < high and above < below)


def _check_constants(schema: dict[str, Any], path: str) -> str | None:
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    if values is None:
        return None
    validator = jsonschema_rs.validator_for({"type": schema["type"]} if "type" in schema else {})
    return None if any(map(validator.is_valid, values)) else f"no listed value of {path} has its type"
