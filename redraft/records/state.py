"""The state of a run. It is passed on at continue-as-new, and written to history as journal entries."""

from datetime import datetime

from pydantic import Field, JsonValue

from redraft import limits
from redraft.errors import InputError
from redraft.records.base import Record, replace
from redraft.records.chat import JsonObject
from redraft.records.message import Message
from redraft.records.result import Phase, StopReason
from redraft.records.round import Draft, Round
from redraft.records.usage import Usage
from redraft.validation import validate


class Termination(Record):
    reason: StopReason
    error: str | None = None
    round: int | None = None
    """The round that a reviewer approved or rejected."""
    by_batch: bool = False
    """The run is a row that its batch has suspended. A later start of the batch continues it."""


class StepFailedError(Exception):
    """A step cannot finish, so the run stops or waits for a review."""

    def __init__(self, reason: StopReason, error: str | None = None, *, by_batch: bool = False) -> None:
        super().__init__(error or reason)
        self.termination = Termination(reason=reason, error=error, by_batch=by_batch)


class Progress(Record):
    """The small part of the state, which every journal entry repeats."""

    phase: Phase = "working"
    step: str = ""
    waiting_for: str | None = None
    usage: Usage = Usage()
    reserved: Usage = Usage()
    """The worst case of the budgeted calls in flight, which is charged if the workflow is terminated."""
    best_round: int | None = None
    default_model: str | None = None
    """The worker's choice, for a loop that names no model."""
    external_storage: bool = False
    strategy_state: JsonObject = {}
    """Opaque to the workflow: what earlier steps stored for later ones."""
    extra_rounds: int = 0
    persist_until: int = 0
    """A user asked for more rounds, so `plateau`, `consensus` and `threshold` do not stop the run before this one."""
    extra_tokens: int = 0
    extra_cost_usd: float = 0
    extra_seconds: float = 0
    worked_seconds: float = 0
    paused: bool = False
    reviewed_round: int = 0
    review_deadline: datetime | None = None
    step_failure: Termination | None = Field(None, alias="obstacle")
    """Why the last step did not finish. A signal may clear it."""
    termination: Termination | None = Field(None, alias="ending")
    """Set once, when the run ends."""


class JournalEntry(Record):
    """The changes since the previous entry."""

    progress: Progress
    rounds: list[Round] = []
    drafts: dict[int, Draft] = {}
    messages: list[Message] = []
    briefing: str | None = None
    finalized: str | None = None


class State(Record):
    progress: Progress = Progress()
    rounds: list[Round] = []
    drafts: dict[int, Draft] = {}
    """By round. The workflow keeps only those that it may still need; history has them all."""
    messages: list[Message] = []
    briefing: str | None = None
    """The text that the initialize step returned."""
    finalized: str | None = None
    previous_execution: str | None = None
    """Temporal's run id of the execution that this one continues."""
    forked_from: str | None = None

    def apply_entry(self, entry: JournalEntry) -> State:
        return replace(
            self,
            progress=entry.progress,
            rounds=list({round_.number: round_ for round_ in self.rounds + entry.rounds}.values()),
            drafts=self.drafts | entry.drafts,
            messages=list({message.id: message for message in self.messages + entry.messages}.values()),
            briefing=self.briefing if entry.briefing is None else entry.briefing,
            finalized=entry.finalized or self.finalized,
        )

    @property
    def latest(self) -> Round | None:
        return self.rounds[-1] if self.rounds else None

    @property
    def latest_complete(self) -> Round | None:
        return next((round_ for round_ in reversed(self.rounds) if not round_.broken_off), None)

    @property
    def complete_rounds(self) -> list[Round]:
        return [round_ for round_ in self.rounds if not round_.broken_off]

    @property
    def best(self) -> Round | None:
        return self.rounds[self.progress.best_round - 1] if self.progress.best_round else None

    @property
    def sizes(self) -> limits.SizeLimits:
        return limits.EXTERNAL if self.progress.external_storage else limits.INLINE

    @property
    def notes(self) -> list[str]:
        """The text of each accepted note, whether or not a draft has applied it yet."""
        accepted = ("queued", "applied")
        return [note.text for note in self.messages if note.kind == "feedback" and note.outcome in accepted]

    def get_queued(self, kind: str) -> list[Message]:
        return [message for message in self.messages if message.kind == kind and message.outcome == "queued"]


class Signal(Record):
    name: str
    payload: JsonValue = None


class Quota(Record):
    """A row's slot in its batch, with limits on the row's total usage. None is no limit."""

    id: str = ""
    max_tokens: float | None = None
    max_cost_usd: float | None = None
    is_final: bool = False
    """It is all that is left of the batch's budget."""
    allows_revision: bool = True


class BatchLink(Record):
    batch_id: str
    quota: Quota | None = None
    reports_end: bool = True
    finalized_by_outcome: dict[str, str] = {}
    """The finalize step is not repeated for a row that is checked again with the same outcome."""


class Continuation(Record):
    """The workflow's argument when it starts from an existing state."""

    loop: JsonObject
    state: State
    signals: list[Signal] = []
    """Sent to the previous execution, which did not process them."""
    batch: BatchLink | None = None

    @classmethod
    def from_argument(cls, argument: object) -> Continuation:
        """The argument is a continuation or a bare loop. Raises InputError for anything else."""
        if not isinstance(argument, dict):
            raise InputError('Start a run with one argument, its loop, such as {"task": "Write a haiku"}.')
        if argument.keys() - {"signals", "batch"} == {"loop", "state"}:
            return validate(cls, argument)
        return cls.model_construct(loop=argument, state=State())
