"""Makes one model call inside an activity, with its fallbacks, and measures its worst case beforehand."""

import asyncio

from temporalio import activity

from redraft.logs import log
from redraft.providers import ProviderError
from redraft.providers.tokens import estimate_input_tokens
from redraft.records.base import replace
from redraft.records.calls import BATCH_PRIORITY
from redraft.records.chat import Reply, Request
from redraft.records.usage import Price, compute_max_usage
from redraft.resources import WorkerResources
from redraft.strategies.model_client import ModelCall
from redraft.telemetry.interceptors import report_request
from redraft.text import clip

_TYPICAL_OUTPUT_TOKENS = 500
_MAX_THOUGHT_CHARS = 20_000


class ModelCaller:
    def __init__(self, resources: WorkerResources) -> None:
        self._resources, self._models = resources, resources.models
        self._warm_endpoints: set[str] = set()
        self._warm_lock = asyncio.Lock()

    async def measure_input(self, call: ModelCall, *, is_budgeted: bool) -> tuple[int, list[Price | None]]:
        """Under a budget, an upper bound on the input tokens and each model's highest rates. Otherwise an estimate."""
        if not is_budgeted:
            return estimate_input_tokens(call.request), []
        for model in call.models:
            await self._warm_endpoint(model)
        tokens = max([await self._models.get_input_token_bound(model, call.request) for model in call.models])
        return tokens, [self._models.get_max_price(model, tokens) for model in call.models]

    async def complete(self, call: ModelCall) -> Reply:
        """Sends one request to each model in turn, until one answers."""
        is_urgent, errors = (activity.info().priority.priority_key or 0) < BATCH_PRIORITY, []
        report_request(call.models[0], call.request)
        for model in call.models:
            self._resources.check_model(model)
            await self._warm_endpoint(model)
            should_cut = None if self._models.hides_reasoning(model, call.request.effort) else call.should_cut
            try:
                reply = await self._models.complete(model, call.request, should_cut=should_cut, urgent=is_urgent)
            except ProviderError as error:
                errors.append(error)
                continue
            counts = reply.usage.model_dump(include={"input_tokens", "output_tokens"})
            log.debug("model replied", model=reply.model, finish=reply.finish, **counts)
            return replace(reply, thoughts=clip(reply.thoughts, _MAX_THOUGHT_CHARS))
        if retryable := next((error for error in errors if error.retryable), None):
            raise retryable
        sizes = f" {_describe_largest_part(call.request)}" if errors[0].kind == "context_length" else ""
        raise ProviderError(f"The {call.label} failed. {errors[0]}{sizes}", errors[0].kind)

    def build_lost_reply(self, call: ModelCall) -> Reply:
        """The usage is an estimate. Under a budget the workflow charges the call's reservation instead."""
        output_tokens = min(call.request.max_output_tokens, _TYPICAL_OUTPUT_TOKENS)
        prices = [self._models.get_max_price(call.models[0])]
        usage = compute_max_usage(estimate_input_tokens(call.request), output_tokens, prices)
        return Reply(model=call.models[0], finish="lost", usage=usage, detail="Its worker stopped in mid-call.")

    async def _warm_endpoint(self, model: str) -> None:
        """In a thread, because on a busy machine an SDK's import can outlast every call's heartbeat timeout."""
        if (endpoint := model.partition(":")[0]) not in self._warm_endpoints:
            async with self._warm_lock:
                if endpoint not in self._warm_endpoints:
                    await asyncio.to_thread(self._models.warm, model)
                    self._warm_endpoints.add(endpoint)


def _describe_largest_part(request: Request) -> str:
    prefix = request.turns[0].stable_chars + len(request.instructions)
    tools = sum(len(turn.text) for turn in request.turns if turn.role == "tool")
    parts = {
        "task, inputs and criteria": prefix,
        "draft and findings": request.chars - prefix - tools,
        "tool results": tools,
    }
    largest = max(parts, key=parts.__getitem__)
    names = ", ".join(f"'{attachment.name}'" for attachment in request.attachments)
    attached = f" The prompt also contains {names}." if names else ""
    return f"The largest part is the {largest}: {parts[largest]:,} of {request.chars:,} characters.{attached}"
