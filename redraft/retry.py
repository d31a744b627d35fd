"""Polling for a condition with stamina."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, partial

lazy import stamina
lazy from stamina.instrumentation import RetryDetails, RetryHook, get_on_retry_hooks, set_on_retry_hooks

from redraft.errors import UnavailableError


class PendingError(UnavailableError):
    """The polled condition does not hold yet. The message is shown if the timeout expires."""


def poll_until_ready[T](check: Callable[[], T], *, timeout: float, interval: float) -> T:
    """Call `check`, sync or async, every `interval` seconds while it raises `PendingError`, up to `timeout` seconds."""
    _silence_retry_hooks()
    retry = stamina.retry(
        on=PendingError, attempts=None, timeout=timeout, wait_initial=interval, wait_exp_base=1, wait_jitter=0
    )
    return retry(check)()


def wait_until(condition: Callable[[], object], *, timeout: float) -> bool:
    """Block until `condition` holds. Returns False if `timeout` seconds pass first."""

    def raise_unless_met() -> bool:
        if not condition():
            raise PendingError
        return True

    with suppress(PendingError):
        return poll_until_ready(raise_unless_met, timeout=timeout, interval=0.02)
    return False


@cache
def _silence_retry_hooks() -> None:
    """stamina's default hook logs each retry to stdout. Hooks are global, so the host program's retries keep theirs."""

    def call_hook_unless_polling(hook: RetryHook, details: RetryDetails) -> AbstractContextManager[None] | None:
        return None if isinstance(details.caused_by, PendingError) else hook(details)

    set_on_retry_hooks(partial(call_hook_unless_polling, hook) for hook in get_on_retry_hooks())
