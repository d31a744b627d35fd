"""Runs a command evaluator on a draft, in Redraft's sandbox."""

import asyncio
from typing import Any

from redraft import sandbox
from redraft.documents.code_blocks import extract_code

LIMITS = sandbox.Limits(seconds=600)


def run(evaluator: dict[str, Any], draft: str) -> sandbox.Outcome:
    name = evaluator["draft_as"]
    files = {**evaluator["files"], name: extract_code(draft, name)}
    return asyncio.run(sandbox.run_in_sandbox(evaluator["run"], files=files, limits=LIMITS))
