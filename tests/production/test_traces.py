import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.contrib.opentelemetry import TracingInterceptor

import redraft
from redraft.telemetry.tracing import _extract_context
from redraft.testing import Fail, Say, ToolCall, verdict
from redraft.worker import create_worker
from redraft.workflows import activity_executor
from tests.loops import contains, judge, loop, run_to_end, wait_for_review, wait_until
from tests.tools.server import COMMAND


class Collector(ThreadingHTTPServer):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            if self.path == "/v1/traces":
                self.server.spans += [span for item in request.resource_spans for span in item.scope_spans[0].spans]
            self.send_response(200)
            self.end_headers()

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.spans, self.settings = [], {"traces": f"http://127.0.0.1:{self.server_port}"}

    def find_spans(self, name):
        return [span for span in self.spans if span.name == name]

    def find_children(self, parent):
        found = [span for span in self.spans if span.parent_span_id == parent.span_id]
        return sorted(found, key=lambda span: span.start_time_unix_nano)


@pytest.fixture
def collector(monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def get_attributes(span):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}


async def test_a_run_is_one_tree_without_text_whichever_workers_served_it(serving, model, collector):
    search = ToolCall(id="1", name="search", arguments=json.dumps({"query": "canary"}))
    first_draft = Say("Hello canary", input_tokens=70, output_tokens=7)
    model.scripts = {
        "writer": [Fail(500, message="canary"), Say(tool_calls=[search]), first_draft, "Dear canary"],
        "judge": [verdict(False, fix="More canary."), verdict(True, True)],
    }
    declared = loop(judge(), task="Write to a canary.", generator={"tools": ["web"]}, review={"when": "every_round"})
    settings = {"telemetry": collector.settings, "mcp": {"web": {"command": COMMAND}}}
    async with serving(**settings) as client:
        run = await client.start(declared)
        await wait_for_review(run, 1)
    async with serving(**settings):
        await run.feedback("Flatter the canary")
        await wait_for_review(run, 2)
        await run.approve()
        [root] = await wait_until(lambda: collector.find_spans("redraft.run"))

    first, second = rounds = collector.find_spans("redraft.round")
    assert [span for span in collector.find_children(root) if span.name != "redraft.list_tools"] == rounds
    calls = ["chat writer", "chat writer", "execute_tool search", "chat writer", "chat judge"]
    assert [span.name for span in collector.find_children(first)] == calls
    assert [span.name for span in collector.find_children(second)] == ["chat writer", "chat judge"]
    assert set(Counter(span.span_id for span in collector.spans).values()) == {1}
    assert {span.trace_id for span in collector.spans} == {root.trace_id}
    assert root.start_time_unix_nano <= first.start_time_unix_nano < first.end_time_unix_nano < root.end_time_unix_nano

    failed, _, _, drafting, _ = collector.find_children(first)
    assert failed.status.code == Status.STATUS_CODE_ERROR
    expected = {"gen_ai.provider.name": "openai", "gen_ai.request.model": "writer", "gen_ai.usage.input_tokens": 70}
    assert get_attributes(drafting).items() >= expected.items()
    assert [get_attributes(span)["redraft.passed"] for span in rounds] == [False, True]
    assert get_attributes(root).items() >= {"redraft.run.id": run.id, "redraft.stop_reason": "approved"}.items()
    assert "canary" not in str(collector.spans)


async def test_a_run_stays_in_its_callers_trace_through_continue_as_new(unserved, model, collector, monkeypatch):
    monkeypatch.setattr(activity_executor, "_MAX_BYTES_PER_EXECUTION", 20_000)
    model.scripts["writer"] = ["Hello " * 5000, "Dear Ada"]
    tracer, queue = TracerProvider().get_tracer("team"), unserved.host.get_task_queue("")
    temporal = Client(**unserved.temporal.config() | {"interceptors": [TracingInterceptor(tracer)]})
    plugin = redraft.RedraftPlugin(redraft.Config(telemetry=collector.settings))

    async with create_worker(temporal, plugin, queue):
        with tracer.start_as_current_span("request") as request:
            result = await run_to_end(redraft.Client(temporal, task_queue=queue), loop(contains("Dear")))
        [root] = await wait_until(lambda: collector.find_spans("redraft.run"))

    latest = await temporal.get_workflow_handle(result.id).describe()
    assert latest.run_id != latest.raw_info.first_run_id
    assert {int.from_bytes(span.trace_id) for span in collector.spans} == {request.context.trace_id}
    assert collector.find_children(root) == collector.find_spans("redraft.round")
    assert root.start_time_unix_nano <= collector.find_children(root)[0].start_time_unix_nano
    assert len(collector.find_spans("chat writer")) == len(model.calls("writer"))


async def test_spans_go_to_the_hosts_tracer_provider_and_do_not_change_its_ids(serving, model, monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    model.scripts["writer"] = "Dear Ada"

    async with serving() as client:
        await run_to_end(client, loop(contains("Dear")))

    call, round_, run = [span for span in exporter.get_finished_spans() if span.instrumentation_scope.name == "redraft"]
    assert [call.name, round_.name, run.name] == ["chat writer", "redraft.round", "redraft.run"]
    assert [round_.parent, run.parent] == [run.context, None]
    assert call.parent.span_id == round_.context.span_id
    assert provider.get_tracer("redraft").id_generator is provider.id_generator


@pytest.mark.parametrize("data", [b"", b"\xff", b"[]", b"null", b'{"traceparent": 1}', b'{"traceparent": []}'])
def test_a_malformed_trace_header_starts_a_new_trace(data):
    assert _extract_context({"_tracer-data": Payload(data=data)}) == {}
