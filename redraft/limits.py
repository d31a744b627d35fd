"""The sizes that Redraft takes. Anything larger is refused before it is paid for."""

from typing import NamedTuple

MAX_ROUNDS = 1000
MAX_EVALUATORS = 50
MAX_CRITERIA = 100
MAX_SECTIONS = 2000
MAX_NOTES = 100
MAX_NOTE_BYTES = 20_000
MAX_ALL_NOTES_BYTES = 100_000


class SizeLimits(NamedTuple):
    """Limits in bytes of UTF-8."""

    loop: int
    draft: int
    payload: int


EXTERNAL = SizeLimits(loop=8_000_000, draft=2_000_000, payload=64_000_000)
"""Where large payloads go to external storage, as they always do when Redraft is embedded."""

INLINE = SizeLimits(loop=500_000, draft=300_000, payload=1_900_000)
"""Where everything stays in history, and Temporal refuses a payload over 2 MiB."""


def format_size_error(what: str, size: int, limit: int, sizes: SizeLimits = EXTERNAL) -> str:
    storage = ", or set up [storage] in redraft.toml for the worker and its clients" if sizes == INLINE else ""
    return f"{what} is {size:,} bytes, and the limit is {limit:,}. Split the work into smaller parts{storage}."
