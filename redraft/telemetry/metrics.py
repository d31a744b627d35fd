"""Redraft's metrics, exported with Temporal's own. A workflow's meter records nothing on replay."""

from typing import Any

from temporalio import activity, worker, workflow
from temporalio.exceptions import ApplicationError

from redraft.records import calls
from redraft.records.round import Round
from redraft.records.state import Progress
from redraft.telemetry.interceptors import JournalObserver, get_activity_model_reply


class MetricsInterceptor(worker.Interceptor):
    def intercept_activity(self, next: worker.ActivityInboundInterceptor) -> worker.ActivityInboundInterceptor:
        return _CallMetrics(next)

    def workflow_interceptor_class(self, input: worker.WorkflowInterceptorClassInput) -> type[_RunMetrics]:
        return _RunMetrics


class _CallMetrics(worker.ActivityInboundInterceptor):
    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        if reply := get_activity_model_reply(result := await super().execute_activity(input)):
            meter, usage = activity.metric_meter().with_additional_attributes({"model": reply.model}), reply.usage
            meter.create_counter("redraft_model_replies", "Replies, by finish reason").add(1, {"finish": reply.finish})
            tokens = meter.create_counter("redraft_tokens", "Input and output tokens")
            tokens.add(usage.input_tokens, {"type": "input"})
            tokens.add(usage.output_tokens, {"type": "output"})
            if usage.cost_usd is not None:
                # Temporal's counters are integers.
                meter.create_counter("redraft_cost_microusd", "Millionths of a dollar").add(round(usage.cost_usd * 1e6))
        return result


class _RunMetrics(worker.WorkflowInboundInterceptor):
    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(_JournalMetrics(outbound) if outbound.info().workflow_type == calls.WORKFLOW else outbound)

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        try:
            return await super().execute_workflow(input)
        except ApplicationError:
            if workflow.info().workflow_type == calls.WORKFLOW:
                _increment_run_counter("error")
            raise


class _JournalMetrics(JournalObserver):
    def on_round_evaluated(self, round_: Round) -> None:
        rounds = workflow.metric_meter().create_counter("redraft_rounds", "Drafts that were evaluated")
        rounds.add(1, {"move": round_.move, "passed": round_.passed})

    def on_run_finished(self, progress: Progress) -> None:
        if progress.termination:
            _increment_run_counter(progress.termination.reason)


def _increment_run_counter(stop_reason: str) -> None:
    workflow.metric_meter().create_counter("redraft_runs", "Runs that ended").add(1, {"stop_reason": stop_reason})
