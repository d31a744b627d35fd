"""The activity behind every step: runs the step's logic, and makes at most one of the model calls that it needs."""

import asyncio

from temporalio import activity

from redraft import limits
from redraft.activities.definition import report_unexpected_error, was_last_attempt_billed
from redraft.activities.function_calls import FunctionCaller
from redraft.activities.loops import LoadedLoop, LoopLoader
from redraft.activities.model_calls import ModelCaller
from redraft.activities.step_logic import StepLogic
from redraft.errors import RedraftError
from redraft.records.base import replace
from redraft.records.calls import FUNCTION_MODEL_PREFIX, CallResult, PendingCall, StepRequest, StepResult, ToolUse
from redraft.records.state import StepFailedError, Termination
from redraft.resources import WorkerResources
from redraft.spec.template import TemplateTooLargeError
from redraft.strategies.model_client import CallPending, ModelCall, ModelClient, NoAnswerError
from redraft.temporal.payloads import get_size_limits
from redraft.text import count_bytes

type _Pending = dict[str, ModelCall | ToolUse]


class StepActivities:
    def __init__(self, resources: WorkerResources, loader: LoopLoader) -> None:
        self._resources, self._loader = resources, loader
        self._model_caller, self._function_caller = ModelCaller(resources), FunctionCaller(resources)

    async def plan(self, step: StepRequest) -> StepResult:
        return await self._list_pending(step, *await self._run_logic(step, await self._loader.load(step.default_model)))

    async def execute(self, step: StepRequest) -> StepResult:
        loaded = await self._loader.load(step.default_model)
        result, pending = await self._run_logic(step, loaded)
        key = step.call.key if step.call else next(iter(pending)) if len(pending) == 1 else ""
        if not isinstance(call := pending.get(key), ModelCall):
            return await self._list_pending(step, result, pending)
        if step.call:
            call = call._replace(request=replace(call.request, max_output_tokens=step.call.max_output_tokens))
        if was_last_attempt_billed():
            reply = self._get_caller(call).build_lost_reply(call)
        else:
            # A stream that is cut reports no usage, so under a budget it would be charged its whole reservation.
            reply = await self._get_caller(call).complete(call._replace(should_cut=None) if step.is_budgeted else call)
        # From here on the call is paid for, so every outcome is a result that carries its usage.
        usage_only = CallResult(key=key, reply=replace(reply, text="", thoughts=""))
        sizes = get_size_limits(activity.client())
        if (size := count_bytes(reply.text)) > sizes.draft:
            error = limits.format_size_error("The reply", size, sizes.draft, sizes)
            return StepResult(call_result=usage_only, failure=Termination(reason="error", error=error))
        call_result = CallResult(key=key, reply=reply)
        step = replace(step, results=[*step.results, call_result])
        result = await self._list_pending(step, *await self._run_logic(step, loaded))
        return replace(result, call_result=usage_only if result.output or result.failure else call_result)

    def _get_caller(self, call: ModelCall) -> ModelCaller | FunctionCaller:
        return self._function_caller if call.models[0].startswith(FUNCTION_MODEL_PREFIX) else self._model_caller

    async def _run_logic(self, step: StepRequest, loaded: LoadedLoop) -> tuple[StepResult, _Pending]:
        client = ModelClient(step, loaded.loop.generator.model or step.default_model or "")
        try:
            output = await StepLogic(step, loaded, client, self._resources).run()
        except CallPending:
            return StepResult(), client.pending
        except StepFailedError as error:
            failure = error.termination
        except (NoAnswerError, TemplateTooLargeError, RedraftError) as error:
            failure = Termination(reason="error", error=str(error))
        except Exception as error:
            failure = Termination(reason="error", error=report_unexpected_error(error))
        else:
            return StepResult(output=replace(output, strategy_state=client.strategy_state_changes)), {}
        return StepResult(failure=failure), {}

    async def _list_pending(self, step: StepRequest, result: StepResult, pending: _Pending) -> StepResult:
        new = {key: call for key, call in pending.items() if key not in step.started_keys}
        described = await asyncio.gather(*(self._describe_call(step, key, call) for key, call in new.items()))
        return replace(result, pending=described)

    async def _describe_call(self, step: StepRequest, key: str, call: ModelCall | ToolUse) -> PendingCall:
        if isinstance(call, ToolUse):
            return PendingCall(key=key, label=call.tool.name, tool_use=call)
        input_tokens, prices = await self._get_caller(call).measure_input(call, is_budgeted=step.is_budgeted)
        return PendingCall(
            key=key,
            label=call.label,
            delay_seconds=call.delay_seconds,
            input_tokens=input_tokens,
            max_output_tokens=call.request.max_output_tokens,
            prices=prices,
        )
