"""A program that checks JSON against a schema, in a process of its own so that time and memory can be limited.

Nested references can take exponential time, and the validator has no timeout. It imports nothing from Redraft, to
start quickly. stdin: `[schema, text]`. stdout: a `[path, message]` for each of the first errors.
"""

import json
import resource
import sys
from contextlib import suppress
from itertools import islice

import jsonschema_rs

_LIMITS = {resource.RLIMIT_CPU: 3, resource.RLIMIT_AS: 2 << 30, resource.RLIMIT_CORE: 0}
_MAX_ERRORS = 10
_FORMATS = {
    "date": "YYYY-MM-DD",
    "time": "HH:MM:SSZ",
    "date-time": "YYYY-MM-DDTHH:MM:SSZ",
    "duration": "an ISO 8601 duration, such as P1DT2H",
    "uri": "an absolute URI, with its scheme",
}


def main() -> None:
    for kind, limit in _LIMITS.items():
        with suppress(ValueError):  # It is already lower, or it is memory on macOS.
            resource.setrlimit(kind, (limit, limit))
    schema, text = json.load(sys.stdin.buffer)
    validator = jsonschema_rs.validator_for(schema, retriever=lambda uri: sys.exit(uri), validate_formats=True)
    try:
        errors = list(islice(validator.iter_errors(json.loads(text)), _MAX_ERRORS))
    except (ValueError, RecursionError) as error:
        json.dump([["/", f"The JSON cannot be checked: {error}"]], sys.stdout)
        return
    if any(type(error.kind).__name__ == "BacktrackLimitExceeded" for error in errors):
        sys.exit("A pattern backtracked too much.")
    json.dump([["/" + "/".join(map(str, error.instance_path)), _format_error(error)] for error in errors], sys.stdout)


def _format_error(error: jsonschema_rs.ValidationError) -> str:
    """Appends the expected syntax to a `format` error."""
    syntax = _FORMATS.get(getattr(error.kind, "format", ""))
    return f"{error.message}. Write it as {syntax}." if syntax else error.message


if __name__ == "__main__":
    main()
