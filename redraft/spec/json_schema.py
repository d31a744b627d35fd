"""The JSON Schema of a loop file, for editors and for clients in other languages."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from redraft.fields import coerce_to_list, coerce_to_text
from redraft.spec.loop import Loop
from redraft.spec.registry import get_entry_points, load_evaluator_class
from redraft.spec.template import INPUT_NAME

_STRING = {"type": "string"}
_FILE = {
    "description": "Only in a loop file: the contents of another, whose path starts at this one's directory.",
    "type": "object",
    "properties": {"file": _STRING},
    "required": ["file"],
    "additionalProperties": False,
}
_NULL = {"type": "null"}
_TEXT = core_schema.any_schema(
    ref="Text", metadata={"pydantic_js_updates": {"anyOf": [{"type": ["string", "number", "boolean"]}, _FILE]}}
)
_MAY_BE_EMPTY = ("inputs", "generator", "evaluators", "strategy", "stop", "review")


class _ShorthandSchemaGenerator(GenerateJsonSchema):
    """Pydantic describes a value as it is after our validators, and users write it as it is before."""

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        described, validator = super().function_before_schema(schema), schema["function"]["function"]
        if validator is coerce_to_text:
            return self.generate_inner(_TEXT)
        return {"anyOf": [described, _STRING]} if validator is coerce_to_list else described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def build_loop_schema() -> JsonSchemaValue:
    """Covers the evaluator plugins that are installed."""
    classes = [load_evaluator_class(name) for name in sorted(get_entry_points())]
    models = [(model, "validation") for model in (Loop, *classes)]
    references, root = models_json_schema(models, schema_generator=_ShorthandSchemaGenerator)  # type: ignore[arg-type]
    definitions = root["$defs"]
    schema = definitions.pop("Loop") | root
    properties = schema["properties"]
    properties["evaluators"]["items"] = {"oneOf": [references[model, "validation"] for model in classes]}
    for model in classes:
        definition = definitions[references[model, "validation"]["$ref"].rpartition("/")[2]]
        definition["required"] = list(dict.fromkeys([*definition.get("required", []), "type"]))
        for name, alternative in model.file_option_schemas.items():
            _add_alternative(definition["properties"], name, alternative)
    _add_alternative(properties["inputs"]["patternProperties"], f"^{INPUT_NAME}$", _NULL)
    _add_alternative(definitions["Output"]["properties"], "schema", _STRING)
    for section in _MAY_BE_EMPTY:
        _add_alternative(properties, section, _NULL)
    properties["$schema"] = _STRING
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema}


def _add_alternative(properties: JsonSchemaValue, name: str, alternative: JsonSchemaValue) -> None:
    """A form that only files have, or that a validator of the whole model accepts."""
    notes = {key: properties[name].pop(key) for key in ("description", "default") if key in properties[name]}
    properties[name] = {"anyOf": [properties[name], alternative], **notes}
