"""The pure policy, driven by seeded random runs: any verdicts, and any messages between any steps."""

from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from redraft.policy import projections, scores, signal_handlers, transitions
from redraft.policy.continuation import build_continued_state
from redraft.policy.steps import AcceptEdit, Evaluate, Finish, Wait, Write, get_next_step
from redraft.records.base import replace
from redraft.records.calls import Candidate, Preparation
from redraft.records.config import RunConfig
from redraft.records.evaluation import Verdict
from redraft.records.round import Draft
from redraft.records.state import State
from redraft.spec.run_config import build_run_config
from redraft.strategies.planner import plan_round
from redraft.strategies.prompts import build_writer_prompt
from tests.loops import contains, judge, loop

LOOPS = st.builds(
    lambda **fields: loop(contains("a"), judge(scale="0-1"), **fields),
    draft=st.none() | st.just("Mine"),
    stop=st.fixed_dictionaries(
        {"max_rounds": st.integers(1, 6)},
        optional={"threshold": st.sampled_from([0.5, 0.9, [0.4, 0.9]]), "plateau": st.integers(1, 3)},
    ),
    review=st.fixed_dictionaries(
        {
            "when": st.sampled_from(["never", "before_finish", "every_round", "if_failed"]),
            "on_timeout": st.sampled_from(["stop", "reject", "continue"]),
        }
    ),
    strategy=st.fixed_dictionaries(
        {
            "revise": st.sampled_from(["auto", "auto", "repair", "restart", "resample"]),
            "memory": st.sampled_from(["flat", "flat", "attempts", "conversation"]),
        }
    ),
)
KINDS = st.sampled_from(["feedback"] * 4 + ["edit", "edit", "approve", "reject", "pause", "resume", "cancel", "extend"])
PAYLOADS = st.just("text") | st.none() | st.integers(-1, 4) | st.sampled_from([[], {"typo": 1}, {"round": "x"}, 1.5])
SCORES = st.sampled_from([1, 1, 1, 0.9, 0.5, 0.2, None])


class Simulation:
    """Replaces the workflow: it runs each step with outcomes that Hypothesis draws."""

    def __init__(self, spec, draw, *, messages):
        self.loop, self.config, self.draw, self.unsent = spec, build_run_config(spec), draw, messages
        self.state = transitions.apply_preparation(State(), Preparation(config=self.config, draft=spec.draft))
        self.sent, self.texts, self.prompts = [], {1: spec.draft}, {}

    def run(self):
        for _ in range(300):
            self.send_random_signals()
            match get_next_step(self.config, self.state):
                case Finish(termination):
                    self.state = transitions.terminate_run(self.state, termination)
                    return projections.build_result("id", self.config, self.state)
                case Wait(phase):
                    self.wait(phase)
                case step:
                    self.state = transitions.set_phase(self.state, "working")
                    {AcceptEdit: self.accept_edit, Write: self.write, Evaluate: self.evaluate}[type(step)]()
            self.texts |= {number: draft.text for number, draft in self.state.drafts.items()}
            if self.draw(st.integers(0, 5)) == 0:
                continued = build_continued_state(self.state, "earlier", self.state.sizes.payload)
                self.state = State.model_validate_json(continued.model_dump_json(exclude_defaults=True))
        raise AssertionError("The run never ended.")

    def send(self, kind, payload):
        self.sent.append(name := f"message {len(self.sent)};")
        payload = name if payload == "text" else payload
        self.state = signal_handlers.receive_signal(self.state, self.config, kind, payload, name, datetime.now(UTC))

    def send_random_signals(self):
        while self.unsent and self.draw(st.integers(0, 2)) == 0:
            self.unsent -= 1
            kind = self.draw(KINDS)
            has_text = kind in ("feedback", "edit") and self.draw(st.booleans())
            self.send(kind, "text" if has_text else self.draw(PAYLOADS))

    def wait(self, phase):
        self.state = transitions.set_phase(self.state, phase)
        if not self.unsent and phase == "paused":
            self.send("resume", None)
        elif not self.unsent:
            self.state = signal_handlers.expire_review(self.state, self.config)
        else:
            self.unsent -= 1
            self.send(self.draw(KINDS), self.draw(PAYLOADS))

    def accept_edit(self):
        self.state = transitions.accept_edit(self.state)

    def write(self):
        snapshot = projections.build_snapshot(self.config, self.state, self.state.best)
        plan, number = plan_round(self.loop, snapshot), snapshot.next_round
        self.prompts[number] = "\n".join(turn.text for turn in build_writer_prompt(self.loop, snapshot, plan).turns)
        self.send_random_signals()
        broken_off = "rule" if plan.may_cut and self.draw(st.booleans()) else None
        candidate = Candidate(move=plan.move, model="m", draft=Draft(text=f"Draft {number}"), broken_off=broken_off)
        round_ = transitions.build_candidate_round(self.config, self.state, candidate, len(snapshot.notes))
        self.state = transitions.add_written_round(self.state, self.config, round_, candidate.draft)

    def evaluate(self):
        evaluations = []
        for evaluator in self.config.evaluators:
            verdict = Verdict(score=self.draw(SCORES)) if scores.have_required_passed(evaluations) else None
            evaluations.append(scores.build_evaluation(evaluator, verdict, self.config.stop.final_threshold))
        self.send_random_signals()
        round_ = scores.score_round(self.config, replace(self.state.latest, evaluated=True, evaluations=evaluations))
        self.state = transitions.put_round(self.state, round_, self.state.drafts[round_.number])


@settings(max_examples=200)
@given(LOOPS, st.data())
def test_without_signals_a_run_keeps_its_limit_and_gives_its_best_complete_draft(spec, data):
    simulation = Simulation(spec, data.draw, messages=0)
    result = simulation.run()
    complete_rounds = [round_ for round_ in result.rounds if not round_.broken_off]
    best = result.rounds[result.best_round - 1]

    assert len(result.rounds) <= spec.stop.max_rounds
    assert result.text == simulation.texts[best.number]
    assert best in complete_rounds
    assert (best.passed, best.score) == (result.passed, result.score)
    assert result.passed == any(round_.passed for round_ in complete_rounds)
    assert all(
        round_.score is None or round_.score <= best.score
        for round_ in complete_rounds
        if round_.tier == best.tier and best.score
    )
    assert not any(round_.passed for round_ in result.rounds[:-1])
    assert result.stop_reason != "approved"


@settings(max_examples=400)
@given(LOOPS, st.data())
def test_under_random_signals_no_message_is_lost_and_nothing_passes_by_accident(spec, data):
    simulation = Simulation(spec, data.draw, messages=8)
    result = simulation.run()
    applied = [message for message in simulation.state.messages if message.outcome == "applied"]

    assert sorted(message.id for message in applied + result.unapplied_messages) == sorted(simulation.sent)
    for message in applied:
        if message.kind == "feedback":
            later = [prompt for number, prompt in simulation.prompts.items() if number >= message.round]
            assert later
            assert all(message.text in prompt for prompt in later)
        if message.kind == "edit":
            assert simulation.texts[message.round] == message.text
        if message.kind == "approve":
            assert (result.stop_reason, result.text) == ("approved", simulation.texts[message.round])
    for round_ in result.rounds:
        assert round_.passed == (len(round_.evaluations) == 2 and all(e.status == "passed" for e in round_.evaluations))
    if result.stop_reason == "passed":
        assert result.passed
        assert not any(message.outcome == "queued" for message in result.unapplied_messages)


def test_the_draft_that_was_approved_is_never_forgotten():
    state, config = State(), RunConfig()
    for _ in range(3):
        draft = Draft(text="x" * state.sizes.draft)
        state = transitions.put_round(state, transitions.create_round(state, "restart"), draft)
    state = signal_handlers.receive_signal(state, config, "approve", 1, "approval", datetime.now(UTC))

    assert projections.build_result("run", config, transitions.drop_old_drafts(state)).best_round == 1
