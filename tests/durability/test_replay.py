"""Every recorded history can be read, and those of the current format replay. See docs/durability.md."""

import gzip
import json

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter
from temporalio.worker import Interceptor, Replayer, WorkflowInboundInterceptor, WorkflowOutboundInterceptor

import redraft
from redraft.history.decoder import EventDecoder
from redraft.policy import projections
from redraft.records import calls
from redraft.records.result import Result
from redraft.records.state import JournalEntry
from redraft.spec import Loop
from redraft.spec.run_config import build_run_config
from redraft.strategies import model_client, planner, prompts, reply_parser, writer
from redraft.temporal.payloads import unpack_model
from tests.durability import scenarios
from tests.durability.record import HISTORIES

ALL_FILES = sorted(HISTORIES.glob("*/*.json.gz"))
FORMAT_1_FILES = [file for file in ALL_FILES if file.parent.name == "0.1.0"]
CURRENT_FILES = [file for file in ALL_FILES if file not in FORMAT_1_FILES]


def format_file_id(file):
    return f"{file.parent.name}/{file.name.removesuffix('.json.gz')}"


class JournalRecorder(Interceptor):
    """Temporal compares only the order and names of activities. This collects the state that a replay computes."""

    def __init__(self):
        self.entries = []

    def workflow_interceptor_class(self, input):
        entries = self.entries

        class Outbound(WorkflowOutboundInterceptor):
            def start_activity(self, input):
                entries.append(input.args[1])
                return super().start_activity(input)

            def start_local_activity(self, input):
                entries.extend(input.args if input.activity == calls.RECORD else [])
                return super().start_local_activity(input)

        class Inbound(WorkflowInboundInterceptor):
            def init(self, outbound):
                super().init(Outbound(outbound))

        return Inbound


def load_history(file):
    data = json.loads(gzip.decompress(file.read_bytes()))
    return WorkflowHistory.from_json(data.pop("id"), data)


def load_scenario(name, files=CURRENT_FILES):
    return load_history(next(file for file in files if file.name.startswith(f"{name}.1")))


def is_run(history):
    return history.events[0].workflow_execution_started_event_attributes.workflow_type.name == calls.WORKFLOW


async def replay_history(history):
    recorder, plugin = JournalRecorder(), redraft.RedraftPlugin(redraft.Config())
    await Replayer(workflows=[], plugins=[plugin], interceptors=[recorder]).replay_workflow(history)
    return recorder.entries


async def read_state(history, entries=None):
    """The run's config and state, from the history's own journal or from `entries`."""
    decoder = EventDecoder(DataConverter.default, "default", history.workflow_id)
    declared, continuation = await decoder.decode_workflow_input(history.events[0])
    state = continuation.state
    if entries is None:
        journal = [await decoder.decode_journal_entry(event) for event in history.events]
    else:
        journal = [unpack_model(entry, JournalEntry) for entry in entries]
    for entry in filter(None, journal):
        state = state.apply_entry(entry)
    return build_run_config(declared.with_inputs()), state


def extract_outcomes(state):
    """What no release may change about the past. Wording may change."""
    return {
        "rounds": [(round_.digest, round_.passed, round_.score, round_.broken_off) for round_ in state.rounds],
        "messages": [(message.id, message.outcome) for message in state.messages],
        "usage": state.progress.usage,
        "best": state.progress.best_round,
        "stop_reason": state.progress.termination and state.progress.termination.reason,
    }


@pytest.mark.parametrize("file", ALL_FILES, ids=format_file_id)
async def test_a_recorded_run_reads_as_the_result_that_its_workflow_returned(file):
    if not is_run(history := load_history(file)):
        pytest.skip("A batch has no journal.")
    config, state = await read_state(history)
    status = projections.build_status(history.workflow_id, config, state)

    assert status.round == len(state.rounds)
    if file.name.startswith("parked_for_review"):
        assert (status.state, status.wait_reason, status.best_round) == ("review", "final_review", 1)
    for payload in history.events[-1].workflow_execution_completed_event_attributes.result.payloads:
        assert projections.build_result(history.workflow_id, config, state) == Result.model_validate_json(payload.data)


@pytest.mark.parametrize("file", CURRENT_FILES, ids=format_file_id)
async def test_a_history_replays_to_the_same_state_with_no_planner_parser_prompt_or_loop(file, monkeypatch):
    def fail(*args, **kwargs):
        raise AssertionError("A replay ran code that only activities may run.")

    history = load_history(file)
    with monkeypatch.context() as patch:
        for module in planner, prompts, reply_parser, writer, model_client:
            for name, value in vars(module).copy().items():
                if callable(value) and getattr(value, "__module__", "").startswith("redraft.strategies"):
                    patch.setattr(module, name, fail)
        patch.setattr(Loop, "model_validate", fail)
        entries = await replay_history(history)

    if is_run(history):
        (_, recorded), (_, replayed) = await read_state(history), await read_state(history, entries)
        assert extract_outcomes(replayed) == extract_outcomes(recorded)


def test_every_scenario_is_recorded():
    assert {scenario.__name__ for scenario in scenarios.ALL} <= {file.name.partition(".")[0] for file in CURRENT_FILES}


async def test_a_change_to_the_order_of_steps_is_caught(monkeypatch):
    monkeypatch.setattr("redraft.policy.steps.get_stop_reason", lambda config, state: None)
    with pytest.raises(workflow.NondeterminismError):
        await replay_history(load_scenario("every_tier"))


async def test_a_format_1_history_fails_its_task_and_is_never_reinterpreted():
    with pytest.raises(Exception, match="earlier stored format"):
        await replay_history(load_scenario("parked_for_review", FORMAT_1_FILES))
