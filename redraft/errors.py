"""The errors that Redraft raises. Each message names the cause and the remedy, so it can be shown as it is."""

from collections.abc import Iterable
from difflib import get_close_matches


class RedraftError(Exception):
    """The base of every error that Redraft raises deliberately."""


class InputError(RedraftError):
    """A loop, file, setting or argument is invalid. No run was started and no model was called."""


class RunNotFoundError(InputError):
    """No run has this id."""


class RunConflictError(InputError):
    """The id belongs to a run of another loop."""


class IsABatchError(InputError):
    """A run's id was expected, but the id is a batch's."""


class UnavailableError(RedraftError):
    """A dependency, such as the Temporal server or a download, is unavailable."""


def suggest_name(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest known name, or else all of them."""
    names = sorted(known)
    if nearest := get_close_matches(name, names, n=1) or get_close_matches(name.lower(), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else ""
