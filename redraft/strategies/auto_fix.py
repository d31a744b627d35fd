"""Fixes that need no model and cannot change a draft's meaning."""

import re
from collections.abc import Iterator
from itertools import product

from redraft.spec.evaluator import Fix
from redraft.strategies.rule_checker import CheckedText, RuleChecker

_QUOTED = re.compile(r'"([^"]+)"|“([^“”]+)”|«([^«»]+)»')
_MAX_FIXES = 6


async def apply_fixes(checked: CheckedText, rules: RuleChecker) -> tuple[CheckedText, list[str]]:
    """Keeps each fix that helps a failing rule and breaks no other. Also returns the descriptions of those."""
    descriptions: list[str] = []
    while len(descriptions) < _MAX_FIXES and (found := await _find_fix(checked, rules)):
        checked = found[0]
        descriptions.append(found[1])
    return checked, descriptions


async def _find_fix(checked: CheckedText, rules: RuleChecker) -> tuple[CheckedText, str] | None:
    for fix, labels in _propose_fixes(checked, rules):
        if checked.is_acceptable_change(changed := await rules.check_text(fix.text), labels):
            return changed, fix.description
    return None


def _propose_fixes(checked: CheckedText, rules: RuleChecker) -> Iterator[tuple[Fix, list[str]]]:
    failed_labels = [label for label in checked.failed_labels if checked.evaluations[label].status == "failed"]
    bases = [Fix("", checked.text)]
    if failed_labels and (quoted := _QUOTED.fullmatch(checked.text)):
        bases.append(Fix("Removed the quotation marks around the draft.", quoted[quoted.lastindex or 0].strip()))
        yield bases[-1], failed_labels
    # Removing the quotation marks may help only together with a rule's own fix.
    for base, label in product(bases, failed_labels):
        for fix in rules.rules[label].propose_fixes(base.text):
            yield Fix(f"{base.description} {fix.description}".lstrip(), fix.text), [label]
