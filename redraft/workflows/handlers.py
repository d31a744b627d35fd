"""Argument decoding and cancellation handling that all workflows share."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Iterable
from functools import wraps
from typing import Any, cast

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from redraft.errors import InputError
from redraft.temporal.memo import is_outdated
from redraft.temporal.payloads import pack_json, parse_untrusted, require_decoded


def accept_any_payloads[Handler: Callable[..., Any]](handler: Handler) -> Handler:
    """Lets a handler that declares one payload receive none or several, which would otherwise block the workflow."""

    # The SDK reads the declared signature through `wraps`, and so passes a single payload undecoded.
    @wraps(handler)
    def call_with_one_payload(self: object, *payloads: Any) -> Any:
        # A list is invalid for every handler, which then reports the expected form.
        return handler(self, payloads[0] if len(payloads) == 1 else pack_json("[]" if payloads else "null"))

    @wraps(handler)
    async def await_with_one_payload(self: object, *payloads: Any) -> Any:
        return await call_with_one_payload(self, *payloads)

    return cast(Handler, await_with_one_payload if inspect.iscoroutinefunction(handler) else call_with_one_payload)


def parse_argument[T](argument: RawValue, parse: Callable[[object], T]) -> T:
    """An invalid argument fails the workflow. A missing codec or an outdated format fails only the workflow task."""
    if is_outdated(workflow.info().raw_memo):
        raise RuntimeError("This workflow has an earlier stored format. `redraft attach` or a new worker migrates it.")
    try:
        return parse(parse_untrusted(require_decoded(argument)))
    except InputError as error:
        raise ApplicationError(str(error), type="InputError", non_retryable=True) from None


async def run_with_graceful_cancel[T](coroutine: Coroutine[Any, Any, T], on_cancel: Callable[[], None]) -> T:
    """Runs `coroutine` to its end. Temporal's own cancellation calls `on_cancel` instead of interrupting it."""
    task = asyncio.create_task(coroutine)
    while not task.done():
        try:
            await workflow.wait([task])
        except asyncio.CancelledError:
            on_cancel()
    return task.result()


async def wait_until(condition: Callable[[], object]) -> None:
    """Unlike `workflow.wait_condition`, checks again on waking, since another task may have run in between."""
    while not condition():
        await workflow.wait_condition(lambda: bool(condition()))


async def gather_all[T](coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like `asyncio.gather`, but raises only once all have finished, since their calls are paid for anyway."""
    outcomes = await asyncio.gather(*coroutines, return_exceptions=True)
    if errors := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
        raise errors[0]
    return cast(list[T], outcomes)
