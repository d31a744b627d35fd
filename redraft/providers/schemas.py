"""Converts the JSON Schemas of outputs and tools to the subsets that vendors accept."""

import json
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

Json = dict[str, Any]

_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"}
_IGNORED = {"$schema", "$id", "$comment", "$defs", "definitions", "title", "discriminator"}
# Without one of these, a schema would describe data of another shape.
_UNSUPPORTED = {"allOf", "prefixItems", "patternProperties", "if", "dependentSchemas", "$dynamicRef"}
_ROOT_COMBINATORS = {"oneOf", "anyOf", "allOf", "not", "enum", "$ref"}
_MAX_DEPTH = 10


class _InexpressibleError(Exception):
    pass


def build_openai_schema(schema: Json) -> Json | None:
    """The schema for OpenAI's strict mode, or None if that would exclude data which `schema` allows."""
    strict = _SchemaConverter(schema, is_openai=True).convert_root()
    return strict if strict and strict.get("type") == "object" else None


def build_anthropic_schema(schema: Json) -> Json | None:
    """Unlike `anthropic.transform_schema`, returns None for an open dictionary instead of requiring it to be empty."""
    return _SchemaConverter(schema, is_openai=False).convert_root()


def inline_root_reference(schema: Json) -> Json:
    """pydantic writes a recursive model as a root `$ref`, and vendors require a root `type`."""
    target = _resolve_reference(schema, schema)
    return (
        {key: value for key, value in (target | schema).items() if key != "$ref"}
        if isinstance(target, dict)
        else schema
    )


def flatten_tool_schema(schema: Json) -> Json:
    """Merges a root `oneOf`, `anyOf` or `allOf` into one object, because vendors reject a tool that has one.

    The result accepts more than `schema` does. The tool's server validates the arguments.
    """
    if not _ROOT_COMBINATORS & schema.keys():
        return schema
    variants_by_name: dict[str, list[Json]] = {}

    def collect_properties(part: Any, depth: int) -> set[str]:
        """Returns the names that every valid value has."""
        if not isinstance(part, dict) or depth > _MAX_DEPTH:
            return set()
        required = set(part.get("required", ()))
        for name, value in part.get("properties", {}).items():
            variants = variants_by_name.setdefault(name, [])
            variants += [value] if value not in variants else []
        for member in [_resolve_reference(part, schema), *part.get("allOf", ())]:
            required |= collect_properties(member, depth + 1)
        for key in ("anyOf", "oneOf"):
            if alternatives := [collect_properties(member, depth + 1) for member in part.get(key, ())]:
                required |= set.intersection(*alternatives)
        return required

    required = collect_properties(schema, 0)
    removed = json.dumps({key: value for key, value in schema.items() if key in _ROOT_COMBINATORS}, ensure_ascii=False)
    return {key: value for key, value in schema.items() if key not in _ROOT_COMBINATORS} | {
        "type": "object",
        "description": f"{schema.get('description', '')} The arguments must also match {removed}".strip(),
        "properties": {name: {"anyOf": found} if found[1:] else found[0] for name, found in variants_by_name.items()},
        "required": sorted(required & variants_by_name.keys()),
    }


def _resolve_reference(schema: Json, root: Json) -> Any:
    """The definition that the `$ref` of `schema` names, or None."""
    path = str(schema.get("$ref")).split("/")
    return (root.get(path[1]) or {}).get(path[2]) if len(path) == 3 and path[0] == "#" else None


@dataclass
class _SchemaConverter:
    """Closes every object, and moves each constraint that the vendor rejects into the description."""

    root: Json
    is_openai: bool
    """OpenAI accepts bounds and recursion, and requires every property. Anthropic does the opposite."""
    definitions: Json = field(default_factory=dict)
    references: dict[str, set[str]] = field(default_factory=dict)
    """By definition: the definitions that it refers to."""

    def convert_root(self) -> Json | None:
        try:
            schema = self._convert_subschema(inline_root_reference(self.root), "#", 0)
            if not self.is_openai:
                TopologicalSorter(self.references).prepare()
        except _InexpressibleError, CycleError, RecursionError:
            return None
        return schema | ({"$defs": self.definitions} if self.definitions else {})

    def _convert_subschema(self, schema: Any, owner: str, depth: int) -> Json:
        if not isinstance(schema, dict) or _UNSUPPORTED & schema.keys() or depth > _MAX_DEPTH:
            raise _InexpressibleError
        rest = {key: value for key, value in schema.items() if key not in _IGNORED}
        if "$ref" in rest:
            if rest.keys() & {"properties", "items", "anyOf", "oneOf"}:
                raise _InexpressibleError
            return {"$ref": self._convert_reference(rest["$ref"], owner)}  # OpenAI rejects a sibling of `$ref`.
        if variants := rest.pop("anyOf", None) or rest.pop("oneOf", None):
            if rest.keys() & {"properties", "items"}:
                raise _InexpressibleError
            result: Json = {"anyOf": [self._convert_subschema(variant, owner, depth) for variant in variants]}
        else:
            result = self._convert_type(rest, owner, depth)
        if rest.get("format") in _FORMATS:
            result["format"] = rest.pop("format")
        result |= {key: rest.pop(key) for key in list(rest) if self.is_openai and key in _BOUNDS}
        description = f"{rest.pop('description', '')} {json.dumps(rest, ensure_ascii=False) if rest else ''}".strip()
        return result | ({"description": description} if description else {})

    def _convert_type(self, rest: Json, owner: str, depth: int) -> Json:
        """Removes from `rest` the keywords that it converts."""
        result: Json = {key: rest.pop(key) for key in ("type", "enum", "const") if key in rest}
        literals = result.get("enum", [result.get("const")])
        if "type" not in result and result and all(isinstance(literal, str) for literal in literals):
            result["type"] = "string"
        if "type" not in result or any(isinstance(literal, dict | list) for literal in literals):
            raise _InexpressibleError
        if "array" in result["type"]:
            result["items"] = self._convert_subschema(rest.pop("items", None), owner, depth + 1)
        if "object" in result["type"]:
            properties, required = rest.pop("properties", {}), rest.pop("required", [])
            if rest.pop("additionalProperties", not properties) is not False or set(required) - properties.keys():
                raise _InexpressibleError
            result["properties"] = {
                name: self._convert_subschema(value, owner, depth + 1) for name, value in properties.items()
            }
            if self.is_openai and not all(
                name in required or _has_default(value) for name, value in properties.items()
            ):
                raise _InexpressibleError  # The model would have to invent a value for an optional property.
            result |= {"required": list(properties) if self.is_openai else required, "additionalProperties": False}
        return result

    def _convert_reference(self, reference: str, owner: str) -> str:
        section, _, name = reference.removeprefix("#/").partition("/")
        if reference != "#" and (section not in ("$defs", "definitions") or name not in self.root.get(section, {})):
            raise _InexpressibleError
        self.references.setdefault(owner, set()).add(name or "#")
        if name and name not in self.definitions:
            self.definitions[name] = {}  # Ends the recursion.
            self.definitions[name] = self._convert_subschema(self.root[section][name], name, 1)
        return f"#/$defs/{name}" if name else "#"


def _has_default(schema: Json) -> bool:
    """Whether some value, null included, means the same as omitting the property."""
    variants = [schema, *schema.get("anyOf", ()), *schema.get("oneOf", ())]
    return "default" in schema or any("null" in variant.get("type", ()) for variant in variants)
