"""Finds evaluator classes in the entry point group `redraft.evaluators`, where the built-in ones are too."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Annotated, Any

from pydantic import ConfigDict, GetCoreSchemaHandler, ValidationInfo, model_validator
from pydantic_core import CoreSchema, core_schema

from redraft.errors import InputError, suggest_name
from redraft.records.evaluation import Tier
from redraft.spec.evaluator import Evaluator

STORED = "stored"
"""The validation context of a loop that was accepted once, and must stay readable whatever is installed now."""


class UnavailableEvaluator(Evaluator):
    """Stands in for a stored evaluator whose plugin is missing or rejects its options, and keeps those options."""

    model_config = ConfigDict(extra="allow")
    tier = Tier.JUDGES

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: object) -> object:
        return data


@cache
def get_entry_points() -> dict[str, EntryPoint]:
    return {entry_point.name: entry_point for entry_point in entry_points(group="redraft.evaluators")}


@cache
def load_evaluator_class(type_name: str) -> type[Evaluator]:
    """Raises ValueError, which validation reports with the evaluator's location."""
    if (entry_point := get_entry_points().get(type_name)) is None:
        hint = suggest_name(type_name, get_entry_points())
        raise ValueError(
            f"unknown type '{type_name}'. {hint} If it is a plugin's, install that here and on the worker."
        )
    try:
        loaded = entry_point.load()
    except Exception as error:
        raise ValueError(f"the plugin {entry_point.value} cannot be loaded ({error!r}). Reinstall it.") from None
    if not (isinstance(loaded, type) and issubclass(loaded, Evaluator) and hasattr(loaded, "tier")):
        raise ValueError(f"the plugin {entry_point.value} is not a subclass of Evaluator with a `tier`. Report it.")
    return loaded


def find_evaluator_class(options: object) -> type[Evaluator] | None:
    """For options that are not validated yet."""
    type_name = options.get("type") if isinstance(options, dict) else None
    try:
        return load_evaluator_class(type_name) if isinstance(type_name, str) else None
    except ValueError:
        return None


def _parse_evaluator(options: Any, info: ValidationInfo) -> Evaluator:
    if isinstance(options, Evaluator):
        load_evaluator_class(options.type)
        return options
    if not isinstance(options, dict):
        raise ValueError("should be a mapping of keys to values.")
    if not isinstance(options.get("type"), str):
        raise ValueError("needs a `type`, such as `type: judge`.")
    try:
        return load_evaluator_class(options["type"]).model_validate(options)
    except ValueError, InputError:
        if info.context != STORED:
            raise
        return UnavailableEvaluator.model_validate(options)


class _RegisteredEvaluatorSchema:
    def __get_pydantic_core_schema__(self, source: type, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(
            _parse_evaluator,
            json_schema_input_schema=core_schema.dict_schema(),
            serialization=core_schema.simple_ser_schema("any"),
        )


AnyEvaluator = Annotated[Evaluator, _RegisteredEvaluatorSchema()]
