"""Converts the result of a command's checks to a verdict."""

import re

from redraft.records.evaluation import CriterionResult, Finding, Verdict
from redraft.sandbox.checks import CheckResult
from redraft.sandbox.reports import trim_output

_MAX_TEST_FINDINGS = 5
_MAX_CRITERIA = 100


def build_verdict(
    result: CheckResult, *, description: str | None, printed_score: float | None, score_max: float | None
) -> Verdict:
    """`score_max` is None unless the command is expected to print a score."""
    outcome = result.outcome
    if outcome.missing_program:
        return Verdict.none(f"The program '{outcome.missing_program}' is missing. Install it where the worker runs.")
    output = trim_output(outcome.output) or f"`{result.command}` ended with status {outcome.exit_code}."
    message = "\n".join(filter(None, [description, result.incomplete_reason, output]))
    output_finding = Finding(message=message)
    if result.incomplete_reason:
        return Verdict(score=0, vetoed=True, findings=[output_finding])
    skip_findings = _build_skip_findings(result)
    if score_max and printed_score is not None:
        if not printed_score <= score_max:
            return Verdict.none(f"The command printed the score {printed_score:g}, above `score_max`. Raise that.")
        score = max(printed_score, 0) / score_max
        findings = skip_findings + [output_finding] * (score < 1 or outcome.timed_out)
        return Verdict(score=score, vetoed=outcome.timed_out or bool(skip_findings), findings=findings)
    # Without `junit`, exit status 0 overrides failed tests: a command such as `! pytest` expects them.
    if result.tests and (result.junit or skip_findings or not (outcome.succeeded or score_max)):
        return _build_test_verdict(result, output_finding, skip_findings)
    if not outcome.succeeded:
        return Verdict(score=0, vetoed=True, findings=[output_finding])
    if result.junit or score_max:
        return Verdict.none(f"The command succeeded, but gave no {'test result' if result.junit else 'score'}.")
    return _build_test_verdict(result, output_finding, []) if _are_all_passed(result) else Verdict(score=1)


def _are_all_passed(result: CheckResult) -> bool:
    return {test.status for test in result.tests} == {"passed"}


def _build_skip_findings(result: CheckResult) -> list[Finding]:
    lines = [f"{test.name} {test.message}".strip() for test in result.tests if test.status == "skipped_by_draft"]
    heading = "These tests were skipped because of the draft. They must run and pass:"
    return [Finding(message="\n".join([heading, *lines]))] if lines else []


def _build_test_verdict(result: CheckResult, output_finding: Finding, skip_findings: list[Finding]) -> Verdict:
    tests, succeeded = result.tests, result.outcome.succeeded
    unpassed = [test for test in tests if test.status != "passed"]
    failed = [test for test in unpassed if test.status != "skipped_by_draft"]
    findings = [Finding(message=f"{test.name} fails:\n{test.message}", criterion=test.name) for test in failed]
    # In `pytest; ruff check`, only the output has the second program's diagnostics.
    needs_output = not succeeded and (not failed or (not result.junit and re.search(r"[;|\n]", result.command.strip())))
    return Verdict(
        score=0 if not (succeeded or unpassed or result.junit) else 1 - len(unpassed) / len(tests),
        vetoed=bool(skip_findings) or not (succeeded or (result.junit and failed)),
        criteria=[
            CriterionResult(name=test.name, passed=test.status == "passed", score=float(test.status == "passed"))
            for test in (tests if len(tests) <= _MAX_CRITERIA else unpassed[:_MAX_CRITERIA])
        ],
        findings=skip_findings + findings[:_MAX_TEST_FINDINGS] + [output_finding] * bool(needs_output),
        feedback=f"{len(tests) - len(unpassed)} of {len(tests)} tests pass.",
    )
