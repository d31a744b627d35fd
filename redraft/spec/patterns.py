"""Regular expressions from a loop, which must not be able to stall a worker."""

import re
from math import prod
from typing import Annotated

import regex
from pydantic import AfterValidator, Field

MATCH_SECONDS = 2.0
_MAX_REPEATS = 1_000_000


def compile_pattern(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.MULTILINE)


def check_pattern(pattern: str) -> str:
    # The compiler unrolls counted repeats, and has no timeout.
    groups = prod(int(count) + 1 for count in re.findall(r"\)\s*\{(\d+)", pattern))
    singles = sum(int(count) for count in re.findall(r"[^)]\{(\d+)", pattern))
    if groups * (singles + 1) > _MAX_REPEATS:
        raise ValueError(f"repeats more than {_MAX_REPEATS:,} times. Use `min` and `max`, or a length rule.")
    try:
        compile_pattern(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"is not a valid regular expression: {error}. Put \\ before a literal ( [ * or ?.") from None
    return pattern


Pattern = Annotated[str, Field(min_length=1, max_length=5000), AfterValidator(check_pattern)]
