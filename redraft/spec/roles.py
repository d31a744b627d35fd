"""The model settings that writers and judges share."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from redraft.fields import ModelName, ModelNames, Name, Text, coerce_to_list
from redraft.records.chat import Effort, ServiceTier
from redraft.spec.template import Spec


class Role(Spec):
    """A model and how to call it."""

    templated = ["instructions"]

    model: ModelName | None = Field(None, description="endpoint:model. Default: the generator's.")
    fallbacks: ModelNames = Field([], description="Models to try, in order, when this one cannot answer.")
    instructions: Text | None = Field(None, description="The system prompt.")
    effort: Effort | None = Field(None, description="Reasoning effort. The model gets the nearest one that it has.")
    temperature: float | None = Field(None, ge=0, le=2, description="Sent only when set.")
    service_tier: ServiceTier | None = Field(None, description="flex: half the price at OpenAI, with longer waits.")
    max_output_tokens: int | None = Field(None, ge=1, description="Default: 8,192, raised once to 32,768.")
    tools: Annotated[list[Name], BeforeValidator(coerce_to_list)] = Field(
        [], max_length=100, description="MCP servers of the worker: `server`, or `server.tool` for one tool."
    )
    max_turns: int = Field(8, ge=1, le=50, description="Model turns for one answer, when it calls tools.")

    @model_validator(mode="after")
    def _check_service_tier(self) -> Self:
        if self.service_tier and (self.model or "").startswith(("anthropic:", "bedrock:", "vertex:")):
            raise ValueError(f"{self.model} has no flex tier. Remove `service_tier`, or use an OpenAI model.")
        return self
