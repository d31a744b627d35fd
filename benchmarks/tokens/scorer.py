"""Final scoring, from the data set's own row and apart from the checks that implementations see.

IFEval is scored strictly, at prompt level, without its language detector. HumanEval runs every assertion.
"""

import json
import re
from collections.abc import Callable

from benchmarks.tokens import commands, humaneval, ifeval
from benchmarks.tokens.tasks import Task


def is_passing(task: Task, text: str | None) -> bool:
    if not text or not text.strip():
        return False
    if task.source == "humaneval":
        outcome = commands.run(humaneval.build_full_test(task.row), text)
        return outcome.exit_code == 0 and humaneval.FINISHED in outcome.output  # A draft may call exit(0).
    return all(_CHECKS[kind](text.strip(), **arguments) for kind, arguments in ifeval.list_instructions(task.row))


def _count_matches(pattern: str, text: str) -> int:
    return len(re.findall(pattern, text, re.IGNORECASE | re.MULTILINE))


def _is_within_bound(count: int, relation: str, bound: int) -> bool:
    return count < bound if relation == "less than" else count >= bound


def _is_json(text: str) -> bool:
    try:
        json.loads(re.sub(r"\A```(?:json)?|```\Z", "", text, flags=re.IGNORECASE))
    except ValueError:
        return False
    return True


def _has_postscript(text: str, postscript_marker: str) -> bool:
    spaced = {"P.S.": r"p\.\s?s\.", "P.P.S": r"p\.\s?p\.\s?s"}
    return _count_matches(spaced.get(postscript_marker, re.escape(postscript_marker)), text) > 0


_CHECKS: dict[str, Callable[..., bool]] = {
    "change_case:english_capital": str.isupper,
    "change_case:english_lowercase": str.islower,
    "detectable_content:number_placeholders": lambda text, num_placeholders: (
        _count_matches(r"\[.*?\]", text) >= num_placeholders
    ),
    "detectable_content:postscript": _has_postscript,
    "detectable_format:json_format": _is_json,
    "detectable_format:number_bullet_lists": lambda text, num_bullets: (
        _count_matches(r"^\s*\*[^*].*$", text) + _count_matches(r"^\s*-.*$", text) == num_bullets
    ),
    "detectable_format:title": lambda text: any(title.strip("<> \t") for title in re.findall(r"<<.+>>", text)),
    "keywords:existence": lambda text, keywords: all(word.lower() in text.lower() for word in keywords),
    "keywords:forbidden_words": lambda text, forbidden_words: (
        not any(_count_matches(rf"\b{re.escape(word)}\b", text) for word in forbidden_words)
    ),
    "keywords:frequency": lambda text, relation, keyword, frequency: _is_within_bound(
        text.lower().count(keyword.lower()), relation, frequency
    ),
    "length_constraints:number_words": lambda text, relation, num_words: _is_within_bound(
        _count_matches(r"\w+", text), relation, num_words
    ),
    "punctuation:no_comma": lambda text: "," not in text,
    "startend:end_checker": lambda text, end_phrase: text.strip('"').lower().endswith(end_phrase.strip().lower()),
    "startend:quotation": lambda text: len(text) > 1 and text[0] == text[-1] == '"',
}
