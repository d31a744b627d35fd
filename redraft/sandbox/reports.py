"""Parses JUnit reports, and trims command output to what a model needs to fix the code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Literal
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

_MESSAGE_CHARS = 400
_LINE_CHARS = 300
_ANSI = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))|[\x00-\x08\x0b-\x1f]")
_NONDETERMINISTIC = re.compile(
    r"(?<![\w/])/scratch/|/tmp/pytest-of-\w+/pytest-\d+/| at 0x[0-9a-f]{6,}"
    r"| in \d+\.\d+ ?m?s\b(?: \([\d:]+\))?| \(\d+(?:\.\d+)? ?m?s\)$"
)
_NOISE = re.compile(
    r"\s*(?:[-=_~^!|\s]*$|[=!]{3,} (?!no tests ran)"
    r"|(?:platform|rootdir:|configfile:|plugins:|cachedir:|testpaths:|asyncio:) "
    r"|collect(?:ed \d|ing )|-+ generated xml file|All checks passed!|\[\*\] \d+ fixable|No fixes available"
    r"|Found \d+ errors?\b|Ran \d+ tests?\b|(?:Time|Duration|duration_ms):? +[\d.]+)|.*\[ *\d+%\]$"
)
# The frames of Java's and Node's own code, and Node's dump of an AssertionError, which repeats its message.
_RUNTIME_NOISE = re.compile(
    r"(?m)^[ \t]+at (?:org\.junit|java\.|jdk\.|.*node_modules|.*node:).*?(?=(?: \{)?$)"
    r"|^node:internal/\S+\n.*\n *\^+$| \{\n  generatedMessage: .*\n(?:  .*\n)*\}$"
    r"|^Node\.js v\d.*|^\N{INFORMATION SOURCE} \w+ [\d.]+$|^\N{HEAVY MULTIPLICATION X} failing tests:$"
)
_PYTEST_HEADING = re.compile(r"_{3,} (.*[^_ ]) _{3,}$")
_PYTEST_ERROR = re.compile(r"E(?: {3}|$)")
_PYTEST_LOCATION = re.compile(r"\S+\.py:\d+:(?: in \S+| \w+)?$")
_PYTEST_FILLER = re.compile(r"E\s*(?:$|\?|Use -v|Full diff:|\.\.\.Full output|[~^]+$)")
_PYTEST_SUMMARY = re.compile(r"(?:FAILED|ERROR) \S+\.py|\d+ (?:failed|passed|errors?)\b")
_FRAME = re.compile(r'\s+File "(?P<file>[^"]+)", line (?P<line>\d+)')
_LIBRARY = re.compile(r"site-packages/|lib/python3|<frozen ")
_DRAWN_DIAGNOSTIC = re.compile(r"(?m)^(?P<message>.+)\n *--> (?P<location>\S+)\n(?P<drawing>(?:.+\n)*)")
_SOURCE_CONTEXT = re.compile(r" *\d* +\|(?: |$)| *\d* +[-+](?: |$)")


# In ascending precedence, for a test with several phases. "error" is a failure outside the test's body.
Status = Literal["started", "passed", "skipped", "skipped_by_draft", "error", "failed"]


@dataclass(frozen=True)
class TestCase:
    __test__ = False  # Or pytest would try to collect it.

    id: str
    """The name, qualified with the file or class."""
    name: str
    status: Status
    message: str = ""
    line_number: int = 0
    """The line of the test that failed or skipped. 0 if unknown, or if a marker skipped the test."""


def read_junit(xml: str) -> list[TestCase] | None:
    """Returns None if `xml` is not a JUnit report."""
    try:
        root = ElementTree.fromstring(xml.strip())
    except ParseError, ValueError, LookupError:
        return None
    if root.tag not in ("testsuite", "testsuites"):
        return None
    tests: dict[str, TestCase] = {}
    for suite in root.iter():
        for element in suite.findall("testcase"):
            test = _parse_test_case(element, suite)
            test_id = f"{test.id} ({len(tests) + 1})" if test.id in tests else test.id
            tests[test_id] = replace(test, id=test_id)
    return list(tests.values())


def trim_failure(message: str) -> str:
    return trim_output(message, _MESSAGE_CHARS) if message else ""


def trim_output(output: str, limit: int = 1200) -> str:
    """At most `limit` characters, and the same ones whenever the failure is the same."""
    lines = _normalize_lines(_RUNTIME_NOISE.sub("", _ANSI.sub("", output)))
    if any(map(_PYTEST_ERROR.match, lines)):
        lines = list(_extract_pytest_failures(lines))
    lines = [line for line in _shorten_diagnostics(list(_shorten_tracebacks(lines))) if not _NOISE.match(line)]
    lines = [re.sub(r"^={3,} | ={3,}$", "", line) for line in lines]
    return _truncate_lines([line for line, _ in groupby(lines)], limit)


def _parse_test_case(element: Element, suite: Element) -> TestCase:
    name = element.get("name") or element.get("classname", "")
    test_id = f"{element.get('classname') or suite.get('name', '')}.{name}".lstrip(".")
    if failures := [*element.findall("failure"), *element.findall("error")]:
        summary, detail = failures[0].get("message", ""), failures[0].text or ""
        if not any(map(_PYTEST_ERROR.match, detail.splitlines())) and summary not in detail:
            detail = f"{summary}\n{detail}"
        return TestCase(test_id, name, "failed", trim_failure(detail))
    status = element.get("status", "").lower()
    if status in ("notrun", "disabled", "fail", "failed"):
        return TestCase(test_id, name, "failed", f"The JUnit report gives it the status {status!r}.")
    is_skipped = status == "skipped" or element.find("skipped") is not None
    return TestCase(test_id, name, "skipped" if is_skipped else "passed")


def _normalize_lines(output: str) -> list[str]:
    lines = (line.rstrip() for line in output.splitlines())
    return [_truncate_text(_NONDETERMINISTIC.sub("", line), _LINE_CHARS) for line in lines]


def _truncate_text(text: str, limit: int) -> str:
    half = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:half]}…{text[len(text) - half :]}"[:limit]


def _extract_pytest_failures(lines: list[str]) -> Iterator[str]:
    """Each failure's name, failing lines and values, amid whatever other programs printed before and after."""
    inside = not any(map(_PYTEST_HEADING.match, lines))
    for previous_line, line in pairwise(["", *lines]):
        if heading := _PYTEST_HEADING.match(line):
            inside = True
            yield f"{heading[1]}:"
        elif _PYTEST_SUMMARY.match(line.lstrip("= ")):
            inside = False
        elif not inside or line.startswith("Stopped: "):
            yield line
        elif _PYTEST_ERROR.match(line):
            if not _PYTEST_FILLER.match(line):
                yield f"  {line[1:].strip()}"
        elif _PYTEST_LOCATION.match(line):
            if not _LIBRARY.search(line):
                yield f"  at {line.rpartition(':')[0]}"
        elif line.startswith(">") or (_PYTEST_LOCATION.match(previous_line) and not _LIBRARY.search(previous_line)):
            yield f"  {line.lstrip('> ')}" if line.startswith((">", " ")) else ""


def _shorten_tracebacks(lines: list[str]) -> Iterator[str]:
    """Keeps the outermost and the two innermost of the user's own frames, each on one line."""
    frames: list[str] = []
    for line in [*lines, ""]:
        if frame := _FRAME.match(line):
            frames.append(f"{frame['file']}:{frame['line']}:")
        elif frames and line.startswith("  "):
            if line.strip(" ^~") and not line.startswith("  [Previous line"):
                frames[-1] += f" {line.strip()}"
        elif not line.startswith("Traceback (most recent call last)"):
            user_frames = list(dict.fromkeys(frame for frame in frames if not _LIBRARY.search(frame)))
            yield from user_frames[:1] + user_frames[1:][-2:]
            yield line
            frames = []


def _shorten_diagnostics(lines: list[str]) -> list[str]:
    """Ruff and rustc draw the source under each diagnostic. The model has the source already."""
    return _DRAWN_DIAGNOSTIC.sub(_format_diagnostic, "\n".join(lines) + "\n").splitlines()


def _format_diagnostic(diagnostic: re.Match[str]) -> str:
    notes = [line for line in diagnostic["drawing"].splitlines() if not _SOURCE_CONTEXT.match(line)]
    labels = re.findall(r"(?m)^ *\| +\^+ (.+)", diagnostic["drawing"])
    return "\n".join([f"{diagnostic['location']}: {diagnostic['message']}", *labels, *notes, ""])


def _truncate_lines(lines: list[str], limit: int) -> str:
    """Whole lines from both ends: the first failure is at the top, and a crash at the bottom."""
    text = "\n".join(lines)
    if len(text) <= limit:
        return text
    gap = "\n[…]\n"
    available_chars = max(limit - len(gap), 0)
    tail = text[len(text) - available_chars // 3 :].partition("\n")[2] or _truncate_text(
        lines[-1], available_chars // 3
    )
    head = text[: available_chars - len(tail)]
    return ((head.rpartition("\n")[0] or head) + gap + tail)[:limit]
