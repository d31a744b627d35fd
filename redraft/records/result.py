"""A run's status and result."""

from datetime import datetime
from typing import Any, Literal

from redraft.records.base import Record
from redraft.records.message import Kind, Message
from redraft.records.round import Round
from redraft.records.usage import Usage

StopReason = Literal[
    "passed", "approved", "rejected", "max_rounds", "threshold", "plateau", "consensus",
    "budget", "timeout", "cancelled", "refused", "no_verdict", "error",
]  # fmt: skip
RESUMABLE_STOP_REASONS = ("error", "no_verdict")
"""The stop reasons after which a run can be resumed, once their cause is fixed."""
Phase = Literal["working", "review", "paused", "finished"]
WaitReason = Literal["round_review", "final_review", "paused", "no_worker", "retry", "outage"]
Action = Kind | Literal["attach", "fork"]


class Result(Record):
    id: str
    text: str | None = None
    """Exactly the text that was evaluated, or null where there is no draft."""
    files: dict[str, str] = {}
    """For a project: the whole new contents of each file that the patch in `text` changes, by path."""
    remarks: str = ""
    """What the model said about that draft, such as a caveat."""
    output: Any = None
    """With the loop's `output`: that draft as data, if it is valid. In Python, an instance of the given type."""
    output_type: str | None = None
    passed: bool = False
    score: float | None = None
    stop_reason: StopReason
    best_round: int | None = None
    rounds: list[Round] = []
    """Every round. In a very long run the oldest come without evaluations; `Run.transcript` has them all."""
    usage: Usage = Usage()
    unapplied_messages: list[Message] = []
    error: str | None = None
    finalized: str | None = None
    """What the finalize step returned."""

    @property
    def succeeded(self) -> bool:
        """A draft passed and nobody stopped it, or a person approved one."""
        return self.stop_reason in ("passed", "approved")


class DraftEvaluation(Round):
    """What every evaluator says of a given text."""

    id: str
    """Of the run that holds it."""
    error: str | None = None
    """Set if it neither passed nor failed."""

    @property
    def reasons(self) -> list[str]:
        """Why it fails or, if it does not, what the evaluators said in its favour."""
        failed = [evaluation for evaluation in self.evaluations if evaluation.status == "failed"]
        return [reason for evaluation in failed or self.evaluations for reason in evaluation.reasons]


class Summary(Record):
    """One line in a list of runs. It lives in the workflow's memo, and changes when the run waits or ends."""

    id: str = ""
    title: str = ""
    state: Phase = "working"
    waiting_for: str | None = None
    stop_reason: StopReason | None = None
    passed: bool = False
    score: float | None = None
    round: int = 0
    """How many rounds it has had."""
    usage: Usage = Usage()
    started_at: datetime | None = None


class Status(Summary):
    step: str = ""
    wait_reason: WaitReason | None = None
    """Why it is not progressing. `waiting_for` describes the same in a sentence."""
    deferred_stop_reason: StopReason | None = None
    """During a final review: the reason for which the run would have stopped."""
    allowed_actions: list[Action] = []
    max_rounds: int = 0
    best_round: int | None = None
    review_deadline: datetime | None = None
    rounds: list[Round] = []
    messages: list[Message] = []
    error: str | None = None
