"""The `json` rule."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from redraft.records.chat import JsonObject
from redraft.records.evaluation import Verdict
from redraft.spec.evaluator import Rule
from redraft.spec.schemas import check_json, check_schema, describe_schema, resolve_schema_path


class Json(Rule):
    """The draft is one JSON value, which fits `schema` if there is one."""

    file_option_schemas = {"schema": {"type": "string"}}

    type: Literal["json"] = "json"
    json_schema: Annotated[JsonObject, AfterValidator(check_schema)] | None = Field(None, alias="schema")

    def describe_requirements(self) -> list[str]:
        return [describe_schema(self.json_schema)]

    @classmethod
    def resolve_paths(cls, options: dict[str, Any], directory: Path) -> dict[str, Any]:
        return resolve_schema_path(options, directory)

    @property
    def draft_filename(self) -> str:
        return "draft.json"

    def check(self, text: str) -> Verdict:
        return check_json(text, self.json_schema)
