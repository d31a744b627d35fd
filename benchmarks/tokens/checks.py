"""A task's evaluators as the peers get them: each a requirement in words, and a finding where a draft breaks it."""

import json
from collections.abc import Callable
from typing import Any

import regex

from benchmarks.tokens import commands

Evaluator = dict[str, Any]
OUTPUT_LINES = 6
OUTPUT_CHARS = 800


def describe_requirement(evaluator: Evaluator) -> str:
    match evaluator:
        case {"type": "length", "max_words": maximum}:
            return f"Use at most {maximum} words"
        case {"type": "length", "min_words": minimum}:
            return f"Use at least {minimum} words"
        case {"type": "contains", "all": phrases}:
            return f"Include {_quote_phrases(phrases)}"
        case {"type": "excludes", "any": phrases}:
            return f"Do not use {_quote_phrases(phrases)}"
        case {"type": "json"}:
            return "Reply with valid JSON and nothing else"
        case {"type": "command"}:
            return "The code must pass its tests"
    return str(evaluator["description"])


def list_findings(evaluators: list[Evaluator], draft: str) -> list[str]:
    """One message for each evaluator that the draft fails."""
    results = [
        (evaluator, _CHECKS[evaluator["type"]](evaluator, draft) if draft.strip() else "It is empty.")
        for evaluator in evaluators
    ]
    return [f"{describe_requirement(evaluator)}. {problem}" for evaluator, problem in results if problem]


def _check_length(evaluator: Evaluator, draft: str) -> str | None:
    words = len(draft.split())
    return None if evaluator.get("min_words", 0) <= words <= evaluator.get("max_words", words) else f"Found {words}."


def _check_contains(evaluator: Evaluator, draft: str) -> str | None:
    missing = [phrase for phrase in evaluator["all"] if not _has_phrase(evaluator, phrase, draft)]
    return f"Missing: {_quote_phrases(missing)}." if missing else None


def _check_excludes(evaluator: Evaluator, draft: str) -> str | None:
    found = [phrase for phrase in evaluator["any"] if _has_phrase(evaluator, phrase, draft)]
    return f"Found: {_quote_phrases(found)}." if found else None


def _check_regex(evaluator: Evaluator, draft: str) -> str | None:
    found = regex.findall(evaluator["pattern"], draft, regex.MULTILINE)
    if evaluator["min"] <= len(found) <= evaluator.get("max", len(found)):
        return None
    if evaluator.get("max") == 0:
        return f"Found {len(found)} violations, such as {_quote_phrases(list(dict.fromkeys(found))[:3])}."
    return f"Found {len(found)}." if found else "This is missing."


def _check_json(evaluator: Evaluator, draft: str) -> str | None:
    fenced = regex.fullmatch(r"\s*```\w*\n(.*)```\s*", draft, regex.DOTALL)
    try:
        json.loads(fenced[1] if fenced else draft)
    except ValueError as error:
        return f"{error}."
    return None


def _check_command(evaluator: Evaluator, draft: str) -> str | None:
    outcome = commands.run(evaluator, draft)
    output_tail = "\n".join(outcome.output.splitlines()[-OUTPUT_LINES:])[-OUTPUT_CHARS:]
    return f"They failed:\n{output_tail}" if outcome.exit_code else None


def _has_phrase(evaluator: Evaluator, phrase: str, draft: str) -> bool:
    pattern = regex.escape(phrase)
    if evaluator.get("whole_words", True):
        pattern = r"\b" * phrase[0].isalnum() + pattern + r"\b" * phrase[-1].isalnum()
    return regex.search(pattern, draft, regex.IGNORECASE) is not None


def _quote_phrases(phrases: list[str]) -> str:
    return ", ".join(f'"{phrase}"' for phrase in phrases)


_CHECKS: dict[str, Callable[[Evaluator, str], str | None]] = {
    "length": _check_length,
    "contains": _check_contains,
    "excludes": _check_excludes,
    "regex": _check_regex,
    "json": _check_json,
    "command": _check_command,
}
