"""A shared Redraft worker. Copy this file, register your own functions, and run `python worker.py`.

It reads TEMPORAL_ADDRESS and the model keys from the environment, and its grants from `redraft.toml`.
"""

import asyncio
import re
import sys

import redraft


def no_placeholders(draft: str) -> list[str]:
    """Loops use this as `{type: python, name: no_placeholders}`. No findings means a pass."""
    return [f"Replace {gap} with real content." for gap in re.findall(r"\[[A-Z][\w ]*\](?!\()", draft)]


if __name__ == "__main__":
    try:
        asyncio.run(redraft.serve(functions=[no_placeholders]))
    except redraft.RedraftError as error:
        sys.exit(str(error))
