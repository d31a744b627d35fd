"""Calls a generator function where a step would otherwise call a model."""

from pydantic import BaseModel
from pydantic_core import to_json

from redraft.errors import InputError
from redraft.records.calls import FUNCTION_MODEL_PREFIX, Context, Generation
from redraft.records.chat import Reply
from redraft.records.usage import Price, Usage
from redraft.resources import WorkerResources
from redraft.strategies.model_client import ModelCall

_TIMEOUT_SECONDS = 3600
_NOMINAL_PRICE = Price(input=0, output=1)
"""With it, a call starts only while part of a dollar limit is left."""


class FunctionCaller:
    """Has the interface of `ModelCaller`."""

    def __init__(self, resources: WorkerResources) -> None:
        self._resources = resources

    async def measure_input(self, call: ModelCall, *, is_budgeted: bool) -> tuple[int, list[Price | None]]:
        return 0, [_NOMINAL_PRICE]

    async def complete(self, call: ModelCall) -> Reply:
        name, context = (
            call.models[0].removeprefix(FUNCTION_MODEL_PREFIX),
            Context.model_validate_json(call.request.turns[0].text),
        )
        self._resources.check_function(name)
        returned = await self._resources.functions.call(name, context, seconds=_TIMEOUT_SECONDS)
        if isinstance(returned, BaseModel | dict | list | tuple | int | float):
            returned = to_json(returned, by_alias=True, fallback=str).decode()
        if not isinstance(returned, str | Generation):
            raise InputError(
                f"The function '{name}' returned {type(returned).__name__}. Return text, or a redraft.Generation."
            )
        generation = Generation(returned) if isinstance(returned, str) else returned
        # The function's own count is all that there is, so a budget must not replace it with the reservation.
        usage = generation.usage.model_copy(update={"estimated": False})
        return Reply(model=call.models[0], finish="complete", text=generation.text, usage=usage)

    def build_lost_reply(self, call: ModelCall) -> Reply:
        return Reply(
            model=call.models[0], finish="lost", usage=Usage(estimated=True), detail="Its worker stopped in mid-call."
        )
