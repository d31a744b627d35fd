"""The view models of a run's page. Its text is for editors, so it avoids technical terms."""

from dataclasses import dataclass
from functools import cached_property
from itertools import batched

from redraft.history.transcript import Transcript
from redraft.labels import INTERRUPTED, MESSAGE_KINDS, MESSAGE_OUTCOMES, STOP_REASONS, Label, get_state_label
from redraft.records.message import Message
from redraft.records.round import Draft, Round
from redraft.web.views import diff, highlights
from redraft.web.views.chart import build_score_chart
from redraft.web.views.grid import Grid, build_criteria_grid

_MAX_NEARBY_ROUNDS = 50
_ROUNDS_PER_GRID = 25
_RECEIPTS = {
    "fork": Label("This is your new run.", "good", "The earlier one stays as it was."),
    "attach": Label("The run was taken up again.", "good"),
}


@dataclass
class RoundView:
    """One round's draft, and the round that it is compared `against`."""

    round: Round
    draft: Draft
    against: int | None
    against_text: str

    @cached_property
    def annotations(self) -> list[highlights.Annotation]:
        return highlights.locate_findings(self.draft.text, self.round.findings)

    @property
    def segments(self) -> list[highlights.Segment]:
        return highlights.split_at_annotations(self.draft.text, self.annotations)

    @property
    def changes(self) -> list[diff.DiffSpan]:
        return diff.diff_drafts(self.against_text, self.draft.text)


class RunView:
    def __init__(self, transcript: Transcript, round: int | None = None, against: int | None = None) -> None:
        self._transcript = transcript
        self.id, self.loop, self.state = transcript.id, transcript.loop, transcript.state
        self.status = status = transcript.status()
        self.is_open = status.state != "finished"
        self.is_interrupted = self.is_open and "attach" in status.allowed_actions
        self.is_stalled = status.wait_reason in ("no_worker", "retry", "outage")
        self.is_code = bool(self.loop.project) or any(evaluator.draft_filename for evaluator in self.loop.evaluators)
        self.label = INTERRUPTED if self.is_interrupted else get_state_label(status.state, status.stop_reason)
        self.chart = build_score_chart(self.state.rounds)
        self.readable = [round_.number for round_ in self.state.complete_rounds if round_.number in self.state.drafts]
        self.selected = self.build_round_view(number, against) if (number := round or status.best_round) else None

    def build_round_view(self, number: int, against: int | None = None) -> RoundView:
        draft = self._transcript.draft(number)
        against = against or max((earlier for earlier in self.readable if earlier < number), default=None)
        against_text = self._transcript.draft(against).text if against else ""
        return RoundView(self.state.rounds[number - 1], draft, against, against_text)

    @property
    def nearby_rounds(self) -> list[Round]:
        """The rounds around the selected one. The chart links to the others."""
        end = max(_MAX_NEARBY_ROUNDS, (self.selected.round.number if self.selected else 0) + _MAX_NEARBY_ROUNDS // 2)
        return self.state.rounds[:end][-_MAX_NEARBY_ROUNDS:]

    def build_grids(self, rounds: list[Round]) -> list[Grid]:
        return [build_criteria_grid(self.loop, columns) for columns in batched(rounds, _ROUNDS_PER_GRID, strict=False)]

    def describe_status(self) -> str:
        status = self.status
        if not self.is_open:
            return self.label.sentence
        if self.is_interrupted:
            return "The program that was working on this run has stopped. Nothing is lost."
        if status.state == "paused":
            return "Nothing is written or spent until someone resumes the run."
        if status.state == "working":
            return f"Working on {status.step or f'round {max(status.round, 1)}'}."
        if (reason := status.deferred_stop_reason) is None:
            return f"Round {status.best_round} is the best so far. Decide on it, or let the run go on."
        if reason == "passed":
            return f"Round {status.best_round} passed its checks, and waits for your decision."
        return f"{STOP_REASONS[reason].sentence} Round {status.best_round} is the best, and waits for you."

    def describe_best_round(self) -> str:
        if self.status.stop_reason in ("approved", "rejected"):
            return f"the {self.status.stop_reason} draft"
        return "the best so far" if self.is_open else "the draft that was kept"

    def describe_outcome(self, message: Message) -> tuple[Label, str]:
        """The label and the detail of `message`. One that is still queued in a finished run was never applied."""
        if message.outcome == "queued" and not self.is_open:
            return MESSAGE_OUTCOMES["finished"], "The run ended first."
        return MESSAGE_OUTCOMES[message.outcome], message.detail

    def build_receipt(self, message_id: str) -> Label:
        if message_id in _RECEIPTS:
            return _RECEIPTS[message_id]
        if message := next((message for message in self.state.messages if message.id == message_id), None):
            label, detail = self.describe_outcome(message)
            return Label(f"Your {MESSAGE_KINDS.get(message.kind, 'message')} {label.sentence}.", label.tone, detail)
        if self.is_open:
            return Label("Your message is saved.", "busy", "The run has not read it yet.")
        return Label("Your message was not read.", "warn", "The run ended first.")
