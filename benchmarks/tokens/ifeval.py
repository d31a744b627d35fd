"""IFEval's instructions as Redraft evaluators."""

from collections.abc import Callable
from typing import Any

import regex

Evaluator = dict[str, Any]


def is_supported(row: dict[str, Any]) -> bool:
    return all(kind in _RULES for kind in row["instruction_id_list"])


def list_instructions(row: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Each instruction's kind and arguments. Some editions of the data list unused arguments as null."""
    return [
        (kind, {name: value for name, value in arguments.items() if value is not None})
        for kind, arguments in zip(row["instruction_id_list"], row["kwargs"], strict=True)
    ]


def build_evaluators(row: dict[str, Any]) -> list[Evaluator]:
    return [_RULES[kind](**arguments) for kind, arguments in list_instructions(row)]


def _build_regex_rule(pattern: str, description: str, minimum: int = 1, maximum: int | None = None) -> Evaluator:
    bounds = {"min": minimum} if maximum is None else {"min": minimum, "max": maximum}
    return {"type": "regex", "pattern": pattern, **bounds, "description": description}


def _build_length_rule(relation: str, num_words: int) -> Evaluator:
    bound = {"max_words": num_words - 1} if relation == "less than" else {"min_words": num_words}
    return {"type": "length", **bound}


def _build_frequency_rule(relation: str, keyword: str, frequency: int) -> Evaluator:
    bounds = (0, frequency - 1) if relation == "less than" else (frequency, None)
    return _build_regex_rule(
        f"(?i){regex.escape(keyword)}", f'Use the word "{keyword}" {relation} {frequency} times', *bounds
    )


def _build_postscript_rule(postscript_marker: str) -> Evaluator:
    pattern = regex.escape(postscript_marker).replace(r"\.", r"\.\s?")
    return _build_regex_rule(f"(?i){pattern}", f'Add a postscript that starts with "{postscript_marker}"')


def _build_ending_rule(end_phrase: str) -> Evaluator:
    phrase = end_phrase.strip()
    return _build_regex_rule(rf'(?i){regex.escape(phrase)}"*\s*\Z', f'End with the exact phrase "{phrase}"')


def _build_bullets_rule(num_bullets: int) -> Evaluator:
    description = f'Have exactly {num_bullets} bullet points, each a line that starts with "* "'
    return _build_regex_rule(r"^[ \t]*(?:\*[^*]|-).*$", description, num_bullets, num_bullets)


def _build_placeholders_rule(num_placeholders: int) -> Evaluator:
    return _build_regex_rule(
        r"\[.*?\]", f"Include at least {num_placeholders} placeholders in square brackets", num_placeholders
    )


_RULES: dict[str, Callable[..., Evaluator]] = {
    "change_case:english_capital": lambda: _build_regex_rule(r"\p{Ll}+", "Use only capital letters", 0, 0),
    "change_case:english_lowercase": lambda: _build_regex_rule(r"\p{Lu}+", "Use only lowercase letters", 0, 0),
    "detectable_content:number_placeholders": _build_placeholders_rule,
    "detectable_content:postscript": _build_postscript_rule,
    "detectable_format:json_format": lambda: {"type": "json"},
    "detectable_format:number_bullet_lists": _build_bullets_rule,
    "detectable_format:title": lambda: _build_regex_rule(r"<<[^\n]+>>", "Include a title wrapped in << and >>"),
    "keywords:existence": lambda keywords: {"type": "contains", "all": keywords, "whole_words": False},
    "keywords:forbidden_words": lambda forbidden_words: {"type": "excludes", "any": forbidden_words},
    "keywords:frequency": _build_frequency_rule,
    "length_constraints:number_words": _build_length_rule,
    "punctuation:no_comma": lambda: _build_regex_rule(",", "Use no commas", 0, 0),
    "startend:end_checker": _build_ending_rule,
    "startend:quotation": lambda: _build_regex_rule(
        r'\A\s*"[\s\S]*"\s*\Z', "Wrap the whole response in double quotation marks"
    ),
}
