"""Applies a run's evaluators to one text: tier by tier, and those of one tier in parallel."""

from itertools import groupby

from redraft.policy.scores import build_evaluation, get_cache_key, have_required_passed, score_round
from redraft.records import calls
from redraft.records.base import replace
from redraft.records.calls import EvaluateInput
from redraft.records.config import EvaluatorConfig
from redraft.records.evaluation import Evaluation, Tier, Verdict
from redraft.records.round import Draft, Round
from redraft.records.usage import Usage
from redraft.text import compute_digest
from redraft.workflows.activity_executor import ActivityFailedError
from redraft.workflows.execution import Execution
from redraft.workflows.handlers import gather_all
from redraft.workflows.step_runner import StepRunner

_UNFINISHED = Verdict.none("The run stopped before this evaluator had finished.")
_MAX_EARLIER_CRITERIA = 200


class DraftEvaluator:
    """Applies a run's evaluators to one text, and reuses each verdict whose cache key matches."""

    def __init__(self, run: Execution, round_: Round, draft: Draft, known: list[Evaluation], subject: str = "") -> None:
        self.draft = draft
        self.usage = Usage()
        self._run, self._round, self._subject = run, round_, subject
        self._notes = run.state.notes[: round_.notes]
        self._earlier = [earlier for earlier in run.state.complete_rounds if earlier.number < round_.number]
        digest = compute_digest(draft.text)
        repeated = [evaluation for same in self._earlier if same.digest == digest for evaluation in same.evaluations]
        known = [*(evaluation for evaluation in repeated if evaluation.tier == Tier.JUDGES), *known]
        self._cache = {
            evaluation.key: evaluation for evaluation in known if evaluation.key and evaluation.score is not None
        }
        self.evaluations = {config.label: build_evaluation(config, None, None) for config in run.config.evaluators}
        self._is_finished = False

    async def evaluate(self) -> None:
        for _, group in groupby(self._run.config.evaluators, key=lambda config: config.tier):
            await self.apply_evaluators(configs := list(group))
            has_passed = have_required_passed(self.evaluations[config.label] for config in configs)
            if not (has_passed or self._run.config.runs_every_tier):
                break
        self._is_finished = True

    async def apply_evaluators(self, configs: list[EvaluatorConfig]) -> None:
        for config in configs:
            self._set_verdict(config, self._cache.get(self._get_key(config), _UNFINISHED))
        uncached = [config for config in configs if self.evaluations[config.label].score is None]
        # Rules cost nothing to repeat, so they share one local activity.
        rules = [config for config in uncached if config.tier == Tier.RULES and not config.calls_models]
        steps = [
            self._run_evaluators([config], config.activity, config.label) for config in uncached if config not in rules
        ]
        await gather_all([*steps, self._run_evaluators(rules, calls.PLAN, "rules")] if rules else steps)

    def build_round(self) -> Round:
        round_ = replace(self._round, evaluated=self._is_finished, evaluations=list(self.evaluations.values()))
        return score_round(self._run.config, round_)

    async def _run_evaluators(self, configs: list[EvaluatorConfig], activity: str, label: str) -> None:
        first = configs[0]
        runner = StepRunner(
            self._run, activity, self._round.number, label, first.calls_models, first.heartbeat_seconds, self._subject
        )
        try:
            verdicts = (await runner.run_step(self._build_input(configs))).verdicts
            for config in configs:
                self._set_verdict(config, verdicts[config.label])
        except ActivityFailedError as failure:
            if first.calls_models:
                raise
            for config in configs:
                self._set_verdict(config, Verdict.none(str(failure)))
        finally:
            self.evaluations[first.label] = replace(self.evaluations[first.label], usage=runner.usage)
            self.usage += runner.usage

    def _build_input(self, configs: list[EvaluatorConfig]) -> EvaluateInput:
        labels, config = [config.label for config in configs], configs[0]
        step_input = EvaluateInput(kind="evaluate", labels=labels, draft=self.draft.text, notes=self._notes)
        if not config.calls_models:
            return step_input
        base = max(self._earlier, key=lambda round_: round_.rank, default=None)
        criteria = {
            result.name: result
            for round_ in self._earlier
            for evaluation in round_.evaluations
            if config.cache_key and evaluation.key.startswith(config.cache_key)
            for result in evaluation.criteria
        }
        return replace(
            step_input,
            briefing=self._run.state.briefing,
            open_findings=base.findings if base else [],
            earlier_criteria=list(criteria.values())[-_MAX_EARLIER_CRITERIA:],
        )

    def _set_verdict(self, config: EvaluatorConfig, verdict: Verdict) -> None:
        threshold = self._run.config.stop.final_threshold
        self.evaluations[config.label] = build_evaluation(config, verdict, threshold, self._get_key(config))

    def _get_key(self, config: EvaluatorConfig) -> str:
        return get_cache_key(config, len(self._notes), self._run.state.briefing)
