"""Finds a judge's own JSON object in its reply, ignoring the surrounding text."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import json_repair

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}]', re.DOTALL)
_MAX_OBJECTS = 50
_MAX_REPAIR_CHARS = 100_000


def parse_reply_object[T](reply: str, read: Callable[[dict[str, Any]], T], *, untrusted: list[str]) -> T:
    """The one answer in `reply`. An object that also occurs in an `untrusted` text is a quotation, and is ignored."""
    answers: list[T] = []
    problem = "it holds no JSON object."
    for span in _find_outermost_objects(reply)[:_MAX_OBJECTS]:
        value = _parse_or_repair_json(span)
        if not isinstance(value, dict):
            continue
        try:
            answer = read(value)
        except ValueError as error:
            problem = str(error)
            continue
        if any(_is_object_quoted_in_text(span, value, text) for text in untrusted):
            problem = "it only repeats an object from the text under review."
        elif answer not in answers:
            answers.append(answer)
    if len(answers) != 1:
        raise ValueError("it holds several different verdicts." if answers else problem)
    return answers[0]


def _is_object_quoted_in_text(span: str, value: dict[str, Any], text: str) -> bool:
    if "{" not in text:
        return False
    # The order of keys, the quotation marks and the spacing may all differ in the quotation.
    letters = _keep_alphanumerics(span)
    return letters in _keep_alphanumerics(text) or any(
        _parse_or_repair_json(text[start:end]) == value
        for start, end in _iter_brace_spans(text)
        if len(letters) <= end - start <= 4 * len(span)
        and sorted(_keep_alphanumerics(text[start:end])) == sorted(letters)
    )


def _keep_alphanumerics(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).lower()


def _parse_or_repair_json(span: str) -> object:
    with suppress(ValueError, RecursionError):
        with suppress(ValueError):
            return json.loads(span, strict=False)
        # The braces balance, so this repairs a trailing comma or `False`, and never completes a truncated verdict.
        return json_repair.loads(span, skip_json_loads=True) if len(span) <= _MAX_REPAIR_CHARS else None
    return None


def _find_outermost_objects(text: str) -> list[str]:
    spans: list[tuple[int, int]] = []
    for start, end in _iter_brace_spans(text):
        while spans and spans[-1][0] > start:
            spans.pop()
        spans.append((start, end))
    return [text[start:end] for start, end in spans]


def _iter_brace_spans(text: str) -> Iterator[tuple[int, int]]:
    """Every span between matching braces. Quotation marks count only inside braces, since prose leaves them open."""
    position = 0
    while (position := text.find("{", position)) >= 0:
        opened: list[int] = []
        for token in _TOKEN.finditer(text, position):
            if token[0] == "{":
                opened.append(token.start())
            elif token[0] == "}":
                yield opened.pop(), token.end()
            position = token.end()
            if not opened:
                break
