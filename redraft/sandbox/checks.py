"""Runs a command on a draft, and determines whether its checks ran to their end and which tests the draft skipped."""

import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath

from redraft.config import Workspace
from redraft.sandbox.limits import Limits
from redraft.sandbox.probe import Probe, ProbeReport, StubMode, parse_probe_report
from redraft.sandbox.reports import TestCase, read_junit
from redraft.sandbox.runner import Outcome, run_in_sandbox

_STUBBED_SUFFIXES = {".py", ".js", ".cjs", ".mjs", ".ts", ".cts", ".mts"}
_MIN_CONTROL_SECONDS = 10
# An exit that a test runner caught and printed as a failure.
_CAUGHT_EXIT = re.compile(r"(?m)^(?:E|INTERNALERROR>)?\s*(?:SystemExit|_pytest\.outcomes\.Exit)(?::.*)?$")


@dataclass(frozen=True)
class CheckResult:
    command: str
    junit: str | None
    outcome: Outcome
    tests: list[TestCase]
    """With unique names, and without those that the project skips whatever the draft is."""
    incomplete_reason: str | None = None
    """Why the checks cannot pass, whatever the exit code."""


def add_final_newline(text: str) -> str:
    return text if text.endswith("\n") else f"{text}\n"


async def run_checks(
    command: str,
    *,
    drafts: Mapping[str, str],
    files: Mapping[str, str],
    workspace: Workspace | None,
    timeout: float,
    junit: str | None,
    missing_paths: Sequence[str] | None = None,
) -> CheckResult:
    """Runs `command` with `drafts` (contents by path) written over `files`.

    For a project, `missing_paths` lists the files that are yet to be created, and `files` has the original of each
    draft. Otherwise it is None, and a draft's missing final newline is added.
    """
    is_project = missing_paths is not None
    drafts = {path: text if is_project else add_final_newline(text) for path, text in drafts.items()}
    deadline = time.monotonic() + timeout
    run_command = partial(run_in_sandbox, command, workspace=workspace, collect=junit)

    async def run_control(mode: StubMode | None, test_ids: list[str]) -> list[TestCase]:
        # Without a stub, the control is the workspace's version of the file, or an empty one.
        empty = {path: "" for path in drafts if not (workspace and (workspace.path.expanduser() / path).exists())}
        stubbed = dict.fromkeys(missing_paths or (), "") | drafts
        control = await run_command(
            files={**files, **stubbed} if mode else files if is_project else {**files, **empty},
            limits=Limits(seconds=max((deadline - time.monotonic()) / 2, _MIN_CONTROL_SECONDS)),
            probe=Probe(list(stubbed), mode, test_ids),
        )
        return _list_tests(control, parse_probe_report(control.events))

    outcome = await run_command(files={**files, **drafts}, limits=Limits(seconds=timeout), probe=Probe(list(drafts)))
    report = parse_probe_report(outcome.events)
    if reason := _describe_early_exit(outcome, report):
        return CheckResult(command, junit, outcome, [], reason)
    can_stub = any(PurePosixPath(path).suffix in _STUBBED_SUFFIXES for path in [*drafts, *(missing_paths or ())])
    tests = await _attribute_skips(_list_tests(outcome, report), run_control, can_stub, is_project)
    if (tests or report.has_runner) and not report.has_script and all(test.status == "skipped" for test in tests):
        return CheckResult(command, junit, outcome, [], "No test ran.")
    if junit:
        draft_skips = [test for test in tests if test.status == "skipped_by_draft"]
        tests = (read_junit(outcome.collected or "") or []) + draft_skips
    return CheckResult(
        command, junit, outcome, _assign_unique_names([test for test in tests if test.status != "skipped"])
    )


async def _attribute_skips(
    tests: list[TestCase],
    run_control: Callable[[StubMode | None, list[str]], Awaitable[list[TestCase]]],
    can_stub: bool,
    is_project: bool,
) -> list[TestCase]:
    """Marks the skipped tests that a control run executes, or that every run with a stub leaves undecided."""
    executed: dict[str, bool | None] = {test.id: None for test in tests if test.status == "skipped"}
    # Replacing a project's definitions would also change its own skip conditions, such as `compat.IS_WINDOWS`.
    modes: list[StubMode | None] = [None if is_project else "replace", "extend"] if can_stub else [None]
    for mode in modes:
        if undecided := [test for test in tests if executed.get(test.id, False) is None]:
            control_tests = await run_control(mode, [test.id for test in undecided])
            executed |= {test.id: _is_executed(test, control_tests, mode) for test in undecided}
        if mode is None:  # The original may lack the same function as the draft.
            executed = {test_id: result or None for test_id, result in executed.items()}
    draft_ids = {test_id for test_id, result in executed.items() if result or (result is None and can_stub)}
    return [replace(test, status="skipped_by_draft") if test.id in draft_ids else test for test in tests]


def _describe_early_exit(outcome: Outcome, report: ProbeReport) -> str | None:
    unfinished = [test.name for test in report.tests.values() if test.status == "started"]
    if report.exit_location:
        cause = f"the draft ended the process ({report.exit_location})"
    elif outcome.exit_code and _CAUGHT_EXIT.search(outcome.output):
        cause = "the draft exited while it was being tested"
    elif unfinished:
        cause = f"the process ended during {unfinished[0]}"
    else:
        return None
    return f"The checks did not run to their end: {cause}. Do not exit on import or in a function that they call."


def _list_tests(outcome: Outcome, report: ProbeReport) -> list[TestCase]:
    return list(report.tests.values()) or read_junit(outcome.collected or "") or []


def _is_executed(skipped: TestCase, control_tests: list[TestCase], mode: StubMode | None) -> bool | None:
    """Whether the control run executed the `skipped` test, class or module. None if the run is inconclusive."""

    def has_failed_before_skip(test: TestCase) -> bool:
        if test.status == "error":  # In a fixture or on import, so only a marker is evaluated earlier.
            return skipped.line_number > 0 or test.name == test.id
        return test.status == "failed" and test.id == skipped.id and test.line_number < skipped.line_number

    statuses = {
        test.status
        for test in control_tests
        if (test.id == skipped.id or test.id.startswith((f"{skipped.id}::", f"{skipped.id}.")))
        and not (mode != "extend" and has_failed_before_skip(test))
    }
    return bool(statuses - {"skipped", "skipped_by_draft"}) if statuses else None


def _assign_unique_names(tests: list[TestCase]) -> list[TestCase]:
    name_counts = Counter(test.name for test in tests)
    return [replace(test, name=test.id) if name_counts[test.name] > 1 else test for test in tests]
