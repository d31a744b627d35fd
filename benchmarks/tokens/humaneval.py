"""HumanEval's problems as a prompt and a command evaluator that holds only the first half of the assertions."""

import ast
from typing import Any

FINISHED = "All assertions hold."
# The limit is on processor time, because a busy machine must not fail a correct draft.
_RUN = "ulimit -t 10; python check.py"
# The draft runs on top of the problem's stub, so it need not repeat the imports or helper functions.
_LOAD = "import stub\nexec(compile(open('solution.py').read(), 'solution.py', 'exec'), vars(stub))"


def is_supported(row: dict[str, Any]) -> bool:
    """A problem with a single assertion has none to hide."""
    return len(_find_assertion_indexes(_parse_statements(row))) > 1


def build_prompt(row: dict[str, Any]) -> str:
    stub = row["prompt"].strip()
    return f"Complete this Python function. Reply with the whole function in one code block.\n\n```python\n{stub}\n```"


def build_evaluators(row: dict[str, Any]) -> list[dict[str, Any]]:
    statements = _parse_statements(row)
    positions = _find_assertion_indexes(statements)
    last_visible = positions[(len(positions) - 1) // 2]
    return [_build_command(row, statements[: last_visible + 1])]


def build_full_test(row: dict[str, Any]) -> dict[str, Any]:
    """The command with every assertion, for final scoring."""
    return _build_command(row, _parse_statements(row))


def _build_command(row: dict[str, Any], statements: list[ast.stmt]) -> dict[str, Any]:
    name = row["entry_point"]
    header = [_LOAD, f"candidate = {name} = stub.{name}"]
    test = "\n".join([*header, *map(ast.unparse, statements), f"print({FINISHED!r})\n"])
    files = {"check.py": test, "stub.py": row["prompt"]}
    return {"type": "command", "run": _RUN, "draft_as": "solution.py", "files": files}


def _parse_statements(row: dict[str, Any]) -> list[ast.stmt]:
    """The body of the problem's `check` function, less its `assert True` fillers."""
    check = next(node for node in ast.parse(row["test"]).body if getattr(node, "name", None) == "check")
    assert isinstance(check, ast.FunctionDef)
    return [node for node in check.body if not (isinstance(node, ast.Assert) and isinstance(node.test, ast.Constant))]


def _find_assertion_indexes(statements: list[ast.stmt]) -> list[int]:
    return [i for i, node in enumerate(statements) if any(isinstance(part, ast.Assert) for part in ast.walk(node))]
