"""Applies a loop's rules inside the write step: to each change, and to a reply that is still streaming."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from redraft.policy.scores import build_evaluation
from redraft.records.config import RunConfig
from redraft.records.evaluation import Evaluation, Verdict
from redraft.spec import Loop
from redraft.spec.evaluator import Rule


class CheckedText(NamedTuple):
    text: str
    evaluations: dict[str, Evaluation]
    """Those of the rules, by label."""

    @property
    def failed_labels(self) -> list[str]:
        return [label for label, evaluation in self.evaluations.items() if evaluation.status != "passed"]

    def is_acceptable_change(self, changed: CheckedText, target_labels: list[str]) -> bool:
        """Whether `changed` breaks no rule that passed, and comes closer to one of the targeted rules, if any."""
        if set(changed.failed_labels) - set(self.failed_labels):
            return False
        return not target_labels or any(
            changed._rank_evaluation(label) > self._rank_evaluation(label) for label in target_labels
        )

    def _rank_evaluation(self, label: str) -> tuple[float, int]:
        return self.evaluations[label].score or 0, -len(self.evaluations[label].findings)


class RuleChecker:
    def __init__(self, loop: Loop, config: RunConfig) -> None:
        self.rules = {label: rule for label, rule in loop.get_evaluators_by_label().items() if isinstance(rule, Rule)}
        self._config = config

    async def check_text(self, text: str) -> CheckedText:
        def evaluate_rules() -> CheckedText:
            return CheckedText(
                text, {label: self._apply_rule(label, rule.check, text) for label, rule in self.rules.items()}
            )

        # In a thread, because a slow pattern must not delay the heartbeats of other runs.
        return await asyncio.to_thread(evaluate_rules) if self.rules else CheckedText(text, {})

    def check_prefix(self, prefix: str) -> list[Evaluation]:
        """The required rules that a reply with this prefix fails beyond repair."""
        required = {
            label: rule for label, rule in self.rules.items() if rule.required and rule.get_threshold(None) == 1
        }
        evaluations = [self._apply_rule(label, rule.check_prefix, prefix) for label, rule in required.items()]
        return [evaluation for evaluation in evaluations if evaluation.status == "failed"]

    def _apply_rule(self, label: str, check: Callable[[str], Verdict], text: str) -> Evaluation:
        config = self._config.get_evaluator(label)
        try:
            return build_evaluation(config, check(text), self._config.stop.final_threshold, config.cache_key)
        except Exception:  # The evaluate step runs the rule again, and reports the error.
            return build_evaluation(config, Verdict(), None)
