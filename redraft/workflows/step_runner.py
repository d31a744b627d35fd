"""Runs a step whose logic is not replayed, with one activity for each model call and each tool call.

The logic runs in activities, each time from its start, with the results of its earlier calls. It reports either its
output or the calls that it needs next. The workflow only schedules those calls, so it knows no prompt or reply format.
"""

import asyncio
from dataclasses import dataclass, field

from temporalio import workflow

from redraft.policy.transitions import charge_usage, merge_strategy_state
from redraft.records import calls
from redraft.records.base import replace
from redraft.records.calls import CallResult, PendingCall, StepInput, StepOutput, StepRequest, StepResult, ToolUse
from redraft.records.chat import ToolResult
from redraft.records.state import StepFailedError
from redraft.records.usage import Usage
from redraft.text import clip
from redraft.workflows.activity_executor import ActivityFailedError
from redraft.workflows.execution import TOOL_ATTEMPTS, Execution
from redraft.workflows.handlers import gather_all

_PROGRAM_ATTEMPTS = 5
_MAX_UNMATCHED_CALLS = 3


@dataclass
class StepRunner:
    run: Execution
    activity: str
    round: int
    label: str
    calls_models: bool = True
    heartbeat_seconds: float | None = None
    subject: str = ""
    """The part of the draft that it works on, for the Temporal UI."""
    usage: Usage = field(default_factory=Usage)
    """What this step has been charged so far, also if it failed."""
    _results: list[CallResult] = field(default_factory=list)
    _started_keys: list[str] = field(default_factory=list)
    _output: StepOutput | None = None

    async def run_step(self, step_input: StepInput) -> StepOutput:
        progress = self.run.state.progress
        self._request = StepRequest(
            input=step_input,
            round=self.round,
            default_model=progress.default_model,
            strategy_state=progress.strategy_state,
            tool_sets=self.run.tool_sets if self.calls_models else [],
            is_budgeted=self.run.budget.is_limited,
        )
        # Without a budget nothing is reserved, so the first call needs no planning ahead of its activity.
        if self.activity != calls.PLAN and not (self.calls_models and self._request.is_budgeted):
            await self._follow_result(await self._execute_unbudgeted(None, []), [])
        while self._output is None:
            await self._plan_calls(list(self._results))
        self.run.journal.apply(merge_strategy_state, self._output.strategy_state)
        return self._output

    async def _plan_calls(self, known: list[CallResult]) -> None:
        request, summary = self._build_request(None, known), self._format_summary(self.label)
        await self._follow_result(
            await self.run.executor.execute_locally(calls.PLAN, request, StepResult, summary), known
        )

    async def _follow_result(self, result: StepResult, known: list[CallResult], unmatched_count: int = 0) -> None:
        """A call gets only the results that led to it, so parallel conversations do not inflate each other's input."""
        if result.failure:
            raise StepFailedError(result.failure.reason, result.failure.error)
        if result.call_result:
            self._results.append(result.call_result)
            known = [*known, result.call_result]
        self._output = self._output or result.output
        pending = [call for call in result.pending if call.key not in self._started_keys]
        self._started_keys += [call.key for call in pending]
        branches = [self._call_model(call, known, unmatched_count) for call in pending if not call.tool_use]
        if tool_uses := {call.key: call.tool_use for call in pending if call.tool_use}:
            branches.append(self._call_tools(tool_uses, known))
        await gather_all(branches)

    async def _call_model(self, call: PendingCall, known: list[CallResult], unmatched_count: int) -> None:
        if call.delay_seconds:
            await workflow.sleep(call.delay_seconds, summary=f"{self._format_summary(call.label)}, retry delay")
        result = await (self._execute_budgeted if self._request.is_budgeted else self._execute_unbudgeted)(call, known)
        # The step no longer asks for this call if its code changed in between, or if it is not deterministic.
        unmatched_count = 0 if result.call_result else unmatched_count + 1
        if unmatched_count:
            self._started_keys.remove(call.key)
        if unmatched_count >= _MAX_UNMATCHED_CALLS:
            raise StepFailedError("error", f"The prompt of '{self.label}' differs each time. Make it deterministic.")
        await self._follow_result(result, known, unmatched_count)

    async def _execute_budgeted(self, call: PendingCall, known: list[CallResult]) -> StepResult:
        reservation = None
        try:
            async with self.run.budget.reserve(call) as reservation:
                reservation.reported = Usage()
                if self.run.executor.is_interrupted:
                    raise asyncio.CancelledError
                try:
                    result = await self._execute_step_activity(
                        replace(call, max_output_tokens=reservation.max_usage.output_tokens), known
                    )
                except asyncio.CancelledError:
                    reservation.reported = None
                    raise
                reservation.reported = result.usage
        finally:
            self.usage += reservation.billed if reservation else Usage()
        if (
            result.reply
            and result.reply.finish == "length"
            and reservation.max_usage.output_tokens < call.max_output_tokens
        ):
            raise self.run.budget.build_error(call, reservation)
        return result

    async def _execute_unbudgeted(self, call: PendingCall | None, known: list[CallResult]) -> StepResult:
        if self.run.executor.is_interrupted:
            raise asyncio.CancelledError
        try:
            result = await self._execute_step_activity(call, known)
        except asyncio.CancelledError:
            input_tokens = call.input_tokens if call else self.run.config.prompt_tokens
            self._charge_usage(Usage(input_tokens=input_tokens, estimated=True))
            raise
        self._charge_usage(result.usage)
        return result

    def _charge_usage(self, usage: Usage) -> None:
        if self.calls_models:
            self.usage += usage
            self.run.journal.apply(charge_usage, usage)

    async def _execute_step_activity(self, call: PendingCall | None, known: list[CallResult]) -> StepResult:
        return await self.run.executor.execute(
            self.activity,
            self._build_request(call, known),
            StepResult,
            summary=self._format_summary(call.label if call else self.label),
            max_attempts=0 if self.calls_models else _PROGRAM_ATTEMPTS,
            heartbeat_seconds=self.heartbeat_seconds,
        )

    async def _call_tools(self, tool_uses: dict[str, ToolUse], known: list[CallResult]) -> None:
        results = await gather_all(self._call_tool(key, tool_use) for key, tool_use in tool_uses.items())
        self._results += results
        await self._plan_calls(known + results)

    async def _call_tool(self, key: str, tool_use: ToolUse) -> CallResult:
        """A failure is a result too, which the model then sees."""
        summary = f"{self._format_summary(self.label)}, tool {tool_use.tool.name}"
        try:
            result = await self.run.executor.execute(
                calls.CALL_TOOL, tool_use, ToolResult, summary=summary, max_attempts=TOOL_ATTEMPTS
            )
        except ActivityFailedError as failure:
            result = ToolResult(text=str(failure), is_error=True)
        return CallResult(key=key, tool_result=result)

    def _build_request(self, call: PendingCall | None, known: list[CallResult]) -> StepRequest:
        return replace(self._request, call=call, results=known, started_keys=list(self._started_keys))

    def _format_summary(self, label: str) -> str:
        label = f"{self.subject}, {label}" if self.subject else label
        return clip(f"round {self.round}: {label}" if self.round else label, 100)
