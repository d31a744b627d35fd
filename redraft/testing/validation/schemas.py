"""The subsets of JSON Schema that OpenAI's strict mode and Anthropic's structured output accept."""

from collections.abc import Iterator
from typing import Any

from redraft.testing.script import Json

_OPENAI_MAX_PROPERTIES = 5000
_OPENAI_MAX_DEPTH = 10
_OPENAI_MAX_ENUM_VALUES = 1000
_OPENAI_UNSUPPORTED = ("oneOf", "allOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas")
_ANTHROPIC_MAX_PROPERTIES = 79
"""The real limit is on the compiled size, and unpublished. One user's schemas passed at 68 and failed at 80."""
_ANTHROPIC_UNSUPPORTED = (
    *("oneOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems"),
)
GRAMMAR_TOO_LARGE = (
    "The compiled grammar is too large, which would cause performance issues. "
    "Simplify your tool schemas or reduce the number of strict tools."
)


def find_openai_errors(schema: Json) -> Iterator[str]:
    if schema.get("type") != "object" or "anyOf" in schema:
        yield "the root must be a JSON Schema of 'type: \"object\"', without 'anyOf'"
    nodes = list(_walk_schema(schema))
    for node, depth in nodes:
        yield from _check_node(node, _OPENAI_UNSUPPORTED)
        if missing := [name for name in node.get("properties", ()) if name not in node.get("required", ())]:
            yield f"'required' must include every key in properties. Missing '{missing[0]}'"
        if _is_object(node) and depth >= _OPENAI_MAX_DEPTH:
            yield f"objects are nested more than {_OPENAI_MAX_DEPTH} levels deep"
    for keyword, limit in (("properties", _OPENAI_MAX_PROPERTIES), ("enum", _OPENAI_MAX_ENUM_VALUES)):
        if (count := sum(len(node.get(keyword, ())) for node, _ in nodes)) > limit:
            yield f"'{keyword}' has {count} entries in total, and the limit is {limit}"


def find_anthropic_errors(schema: Json) -> Iterator[str]:
    nodes = [node for node, _ in _walk_schema(schema)]
    for node in nodes:
        yield from _check_node(node, _ANTHROPIC_UNSUPPORTED)
        if node.get("minItems", 0) > 1:
            yield "'minItems' values other than 0 or 1 are not supported"
    if _is_recursive(schema, schema, ("#",)):
        yield "Circular reference detected. Self-referencing definitions are not supported"
    if sum(len(node.get("properties", ())) for node in nodes) > _ANTHROPIC_MAX_PROPERTIES:
        yield GRAMMAR_TOO_LARGE


def _check_node(node: Json, unsupported_keywords: tuple[str, ...]) -> Iterator[str]:
    yield from (f"'{keyword}' is not supported" for keyword in unsupported_keywords if keyword in node)
    if _is_object(node) and node.get("additionalProperties") is not False:
        yield "for 'object' type, 'additionalProperties' must be explicitly set to false"


def _is_object(node: Json) -> bool:
    types = node.get("type")
    return "object" in (types if isinstance(types, list) else [types])


def _is_recursive(node: Any, root: Json, ancestors: tuple[str, ...]) -> bool:
    definitions = root.get("$defs", {}) | root.get("definitions", {})
    return any(
        reference in ancestors
        or _is_recursive(definitions.get(reference.rpartition("/")[2]), root, (*ancestors, reference))
        for reference in {child["$ref"] for child, _ in _walk_schema(node) if "$ref" in child}
    )


def _walk_schema(node: Any, depth: int = 0) -> Iterator[tuple[Json, int]]:
    """Each subschema, with the number of objects that enclose it."""
    if isinstance(node, list):
        for item in node:
            yield from _walk_schema(item, depth)
    elif isinstance(node, dict):
        yield node, depth
        for keyword, value in node.items():
            if keyword in ("items", "prefixItems", "anyOf", "oneOf", "allOf"):
                yield from _walk_schema(value, depth)
            elif keyword in ("properties", "$defs", "definitions"):
                yield from _walk_schema(list(value.values()), depth + (keyword == "properties"))
