"""The roles that produce text: the generator, the optimizer and the hooks."""

from typing import Self

from pydantic import Field, model_validator

from redraft.fields import Name, Text
from redraft.spec.roles import Role


class Writer(Role):
    """The generator or the optimizer."""

    prompt: Text | None = Field(None, description="A template that replaces Redraft's own prompt.")
    function: Name | None = Field(None, description="A function of the worker that writes in place of a model.")

    @model_validator(mode="before")
    @classmethod
    def _name_function(cls, data: object) -> object:
        return {"function": getattr(data, "__name__", repr(data))} if callable(data) else data


class Hook(Writer):
    """The step before the first round or after the last: a prompt, or a function of the worker."""

    @model_validator(mode="after")
    def _check_prompt_or_function(self) -> Self:
        if (self.prompt is None) == (self.function is None):
            raise ValueError("needs either `prompt` or `function`.")
        return self
