"""What all activities share: plain JSON in and out, heartbeats, a result cache, and errors that are safe to store."""

import asyncio
import random
import traceback
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from pydantic import BaseModel
from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from redraft.activities.result_cache import ResultCache
from redraft.errors import RedraftError
from redraft.logs import log
from redraft.providers import ProviderError
from redraft.redaction import redact_secrets
from redraft.temporal.payloads import pack_compact, unpack_model

type Activity = Callable[..., Coroutine[Any, Any, RawValue]]
type Handler[Argument] = Callable[[Argument], Coroutine[Any, Any, BaseModel]]

_HEARTBEAT_INTERVAL_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 60


def define_activity[Argument: BaseModel](
    name: str, argument_type: type[Argument], handler: Handler[Argument], cache: ResultCache
) -> Activity:
    @activity.defn(name=name)
    async def run(argument: RawValue, journal_entry: RawValue) -> RawValue:
        """`journal_entry` is an argument only so that it is written to history."""
        # Outside the error translation: an argument of another format version is left to a worker that can read it.
        parsed = unpack_model(argument, argument_type)

        async def handle() -> RawValue:
            return pack_compact(await handler(parsed))

        with _send_heartbeats(), _translate_errors():
            return await cache.get_or_run(handle)

    return run


def define_local_activity[Argument: BaseModel](
    name: str, argument_type: type[Argument], handler: Handler[Argument]
) -> Activity:
    @activity.defn(name=name)
    async def run(argument: RawValue) -> RawValue:
        with _translate_errors():
            return pack_compact(await handler(unpack_model(argument, argument_type)))

    return run


def was_last_attempt_billed() -> bool:
    """True unless the previous attempt recorded in its last heartbeat that the provider rejected its request."""
    info = activity.info()
    return info.attempt > 1 and list(info.heartbeat_details) != [info.attempt - 1]


@contextmanager
def _send_heartbeats() -> Iterator[None]:
    """On a timer, because a model may be silent for minutes. A cancel reaches an activity only on a heartbeat."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def send_heartbeat() -> None:
        nonlocal timer
        activity.heartbeat()
        timer = loop.call_later(_HEARTBEAT_INTERVAL_SECONDS, send_heartbeat)

    timer = loop.call_later(_HEARTBEAT_INTERVAL_SECONDS, send_heartbeat)
    try:
        yield
    finally:
        timer.cancel()


@contextmanager
def _translate_errors() -> Iterator[None]:
    """History gets a message and no chain of causes, which could contain a key."""
    try:
        yield
    except ApplicationError:
        raise
    except ProviderError as error:
        raise _build_provider_failure(error) from None
    except RedraftError as error:
        retryable = getattr(error, "retryable", False)
        raise ApplicationError(str(error), type=type(error).__name__, non_retryable=not retryable) from None
    except Exception as error:
        raise ApplicationError(report_unexpected_error(error), non_retryable=True) from None


def report_unexpected_error(error: Exception) -> str:
    """Logs its traceback, and returns a message that is safe to store."""
    log.error("activity failed", error=type(error).__name__, at="".join(traceback.format_tb(error.__traceback__)))
    return f"{redact_secrets(f'Redraft hit an unexpected {type(error).__name__}: {error}')[:1000]}. Please report it."


def _build_provider_failure(error: ProviderError) -> ApplicationError:
    attempt = activity.info().attempt
    log.warning("model call failed", kind=error.kind, attempt=attempt)
    if not error.retryable:
        return ApplicationError(str(error), type=error.kind, non_retryable=True)
    activity.heartbeat(attempt)
    backoff = min(2.0 ** min(attempt - 2, 10), _MAX_BACKOFF_SECONDS) * random.uniform(0.75, 1)
    delay = timedelta(seconds=max(backoff, error.retry_after or 0))
    return ApplicationError(
        str(error), type=error.kind, next_retry_delay=delay, category=ApplicationErrorCategory.BENIGN
    )
