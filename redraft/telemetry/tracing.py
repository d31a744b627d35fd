"""OpenTelemetry spans for a run, its rounds and each attempt of its activities. No span contains a run's text.

Temporal's own interceptors do not suffice: their spans cannot outlive a workflow execution, and they record messages.
"""

import os
import time
from collections.abc import Mapping
from copy import copy
from functools import cache, partial
from random import Random
from typing import Any, NoReturn

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from pydantic_core import from_json, to_json
from temporalio import activity, worker, workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
lazy from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

from redraft.records import calls
from redraft.records.chat import Request, ToolResult
from redraft.records.result import RESUMABLE_STOP_REASONS
from redraft.records.round import Round
from redraft.records.state import Progress
from redraft.records.usage import Usage
from redraft.telemetry.interceptors import JournalObserver, get_activity_model_reply, request_observer
from redraft.temporal.payloads import pack_json, unpack_model

type Attributes = dict[str, Any]

_TRACE_HEADER = "_tracer-data"
"""The header in which Temporal's tracing interceptors propagate a trace, in every language."""
_START_TIME_HEADER = "redraft-started"
_PROPAGATOR = TraceContextTextMapPropagator()


def build_tracing_interceptors(collector_url: str | None) -> list[worker.Interceptor]:
    """Uses the host's tracer provider if it is the SDK's, which lets us choose span ids, and else `collector_url`."""
    if isinstance(provider := trace.get_tracer_provider(), TracerProvider):
        return [_TracingInterceptor(provider)]
    return [_TracingInterceptor(_create_tracer_provider(collector_url))] if collector_url else []


@cache
def _create_tracer_provider(collector_url: str) -> TracerProvider:
    """It is not made global: the model and MCP SDKs would then export spans too, with error messages."""
    resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "redraft"})
    exporter = OTLPSpanExporter(f"{collector_url.rstrip('/').removesuffix('/v1/traces')}/v1/traces")
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


class _TracingInterceptor(worker.Interceptor):
    def __init__(self, provider: TracerProvider) -> None:
        self._tracer = provider.get_tracer("redraft")

    def intercept_activity(self, next: worker.ActivityInboundInterceptor) -> worker.ActivityInboundInterceptor:
        return _CallSpans(next, self._tracer)

    def workflow_interceptor_class(self, input: Any) -> type[worker.WorkflowInboundInterceptor]:
        tracer = self._tracer

        class InboundInterceptor(worker.WorkflowInboundInterceptor):
            def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
                is_run = outbound.info().workflow_type == calls.WORKFLOW
                super().init(_RunSpans(outbound, tracer) if is_run else outbound)

        return InboundInterceptor


class _SeededIdGenerator(IdGenerator):
    """A replay generates the same ids, so one worker can end a span that another started."""

    def __init__(self, seed: str) -> None:
        self._random = Random(seed)

    def generate_span_id(self) -> int:
        return self._random.getrandbits(64)

    def generate_trace_id(self) -> int:
        return self._random.getrandbits(128)


class _RunSpans(JournalObserver):
    """Run and round spans use the workflow's clock. A replay starts them again, but ends and so exports none."""

    def __init__(self, next: worker.WorkflowOutboundInterceptor, tracer: trace.Tracer) -> None:
        super().__init__(next)
        info = self._info = next.info()
        digits = info.headers.get(_START_TIME_HEADER, Payload()).data[:19]
        self._start_time = int(digits if digits.isdigit() else info.workflow_start_time.timestamp() * 1e9)
        self._tracer: Any = copy(tracer)
        self._parent = _extract_context(info.headers)
        self._run_span = self._start_span("redraft.run", info.first_execution_run_id, self._parent, self._start_time)
        self._round_spans: dict[int, trace.Span] = {}

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        parent = trace.set_span_in_context(self._get_parent_span(input.args[0]), Context())
        input.headers = {**input.headers, **_build_trace_headers(parent)}
        return super().start_activity(input)

    def start_local_activity(self, input: worker.StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
        self._get_parent_span(input.args[0])
        return super().start_local_activity(input)

    def continue_as_new(self, input: worker.ContinueAsNewInput) -> NoReturn:
        """The next execution starts the same run span again, with the same parent and start time."""
        self._end_round_spans()
        start_time = Payload(data=b"%d" % self._start_time)
        input.headers = {**input.headers, **_build_trace_headers(self._parent), _START_TIME_HEADER: start_time}
        super().continue_as_new(input)

    def on_round_evaluated(self, round_: Round) -> None:
        outcome = {"redraft.move": round_.move, "redraft.passed": round_.passed, "redraft.score": round_.score}
        self._end_span(self._get_round_span(round_.number), outcome | _build_usage_attributes(round_.usage, "redraft"))
        del self._round_spans[round_.number]

    def on_run_finished(self, progress: Progress) -> None:
        self._end_round_spans()
        reason = progress.termination.reason if progress.termination else None
        outcome = {"redraft.stop_reason": reason, "redraft.best_round": progress.best_round}
        outcome["error.type"] = reason if reason in RESUMABLE_STOP_REASONS else None
        self._end_span(self._run_span, outcome | _build_usage_attributes(progress.usage, "redraft"))

    def _get_parent_span(self, activity_argument: RawValue) -> trace.Span:
        number = from_json(activity_argument.payload.data).get("round")
        return self._get_round_span(number) if number else self._run_span

    def _get_round_span(self, number: int) -> trace.Span:
        """Starts the span on first use."""
        if number not in self._round_spans:
            parent, now = trace.set_span_in_context(self._run_span, Context()), workflow.time_ns()
            span = self._start_span("redraft.round", f"{self._info.run_id} {number} {now}", parent, now)
            span.set_attribute("redraft.round", number)
            self._round_spans[number] = span
        return self._round_spans[number]

    def _start_span(self, name: str, seed: str, parent: Context, start_time: int) -> trace.Span:
        self._tracer.id_generator = _SeededIdGenerator(seed)
        attributes = {"redraft.run.id": self._info.workflow_id}
        span: trace.Span = self._tracer.start_span(name, parent, attributes=attributes, start_time=start_time)
        return span

    def _end_round_spans(self) -> None:
        while self._round_spans:
            self._end_span(self._round_spans.popitem()[1], {})

    def _end_span(self, span: trace.Span, attributes: Attributes) -> None:
        if not workflow.unsafe.is_replaying():
            _end_span(span, attributes, workflow.time_ns())


class _CallSpans(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, tracer: trace.Tracer) -> None:
        super().__init__(next)
        self._tracer = tracer

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        info = activity.info()
        if info.is_local or info.workflow_type != calls.WORKFLOW or not (parent := _extract_context(input.headers)):
            return await super().execute_activity(input)
        attributes: Attributes = {"redraft.run.id": info.workflow_id, "redraft.attempt": info.attempt}
        if info.activity_type == calls.CALL_TOOL:
            tool_name = unpack_model(input.args[0], calls.ToolUse).tool.name
            attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool_name}
        request_observer.set(partial(_add_request_attributes, attributes, info.activity_type))
        start_time = time.time_ns()
        try:
            attributes |= _build_result_attributes(result := await super().execute_activity(input))
            return result
        except BaseException as error:
            # Only the type, because a message may quote the prompt.
            attributes["error.type"] = getattr(error, "type", None) or type(error).__name__
            raise
        finally:
            # The span is created last, because its name and kind depend on whether the step called a model.
            model, operation = attributes.get("gen_ai.request.model"), attributes.get("gen_ai.operation.name")
            name = f"{operation} {model or attributes.get('gen_ai.tool.name')}" if operation else info.activity_type
            kind = trace.SpanKind.CLIENT if model else trace.SpanKind.INTERNAL
            _end_span(self._tracer.start_span(name, parent, kind, start_time=start_time), attributes, time.time_ns())


def _end_span(span: trace.Span, attributes: Attributes, end_time: int) -> None:
    span.set_attributes({key: value for key, value in attributes.items() if value is not None})
    if attributes.get("error.type"):
        span.set_status(trace.StatusCode.ERROR)
    span.end(end_time)


def _add_request_attributes(attributes: Attributes, activity_type: str, model: str, request: Request) -> None:
    endpoint, _, model_name = model.partition(":")
    attributes |= {
        "redraft.activity": activity_type,
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": endpoint,
        "gen_ai.request.model": model_name,
        "gen_ai.request.max_tokens": request.max_output_tokens,
        "gen_ai.request.temperature": request.temperature,
    }


def _build_result_attributes(result: RawValue) -> Attributes:
    if reply := get_activity_model_reply(result):
        endpoint, _, model_name = reply.model.partition(":")
        return _build_usage_attributes(reply.usage, "gen_ai") | {
            "gen_ai.provider.name": endpoint,
            "gen_ai.response.model": model_name,
            "gen_ai.response.finish_reasons": [reply.finish],
            "error.type": "lost" if reply.finish == "lost" else None,
        }
    is_tool_error = activity.info().activity_type == calls.CALL_TOOL and unpack_model(result, ToolResult).is_error
    return {"error.type": "tool_error"} if is_tool_error else {}


def _build_usage_attributes(usage: Usage, prefix: str) -> Attributes:
    """Rounds and runs use the prefix `redraft`, so that a sum over `gen_ai.usage.*` counts each token once."""
    return {
        f"{prefix}.usage.input_tokens": usage.input_tokens,
        f"{prefix}.usage.output_tokens": usage.output_tokens,
        f"{prefix}.usage.cache_read.input_tokens": usage.cached_tokens,
        "redraft.usage.cost_usd": usage.cost_usd,
    }


def _build_trace_headers(context: Context) -> dict[str, Payload]:
    carrier: dict[str, str] = {}
    _PROPAGATOR.inject(carrier, context)
    return {_TRACE_HEADER: pack_json(to_json(carrier).decode()).payload}


def _extract_context(headers: Mapping[str, Payload]) -> Context:
    """Empty if the header is missing or malformed. Any client can write it, so it must not fail the workflow task."""
    try:
        return _PROPAGATOR.extract(from_json(headers.get(_TRACE_HEADER, Payload()).data))
    except ValueError, TypeError, AttributeError:
        return Context()
