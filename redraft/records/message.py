"""The signals that a run has received, with their outcomes."""

from datetime import datetime
from typing import Literal

from redraft.records.base import Record

Kind = Literal["feedback", "approve", "reject", "edit", "pause", "resume", "cancel", "extend"]
Outcome = Literal["applied", "queued", "stale", "rejected", "finished"]


class Message(Record):
    id: str
    kind: str
    """A `Kind`, or the name of a signal that Redraft does not have."""
    sender: str = ""
    text: str = ""
    round: int | None = None
    """The round that an approval or rejection is about, or that applied a note or an edit."""
    received_at: datetime | None = None
    outcome: Outcome = "queued"
    detail: str = ""
    """What happened to it, and what to do if that was not what the sender intended."""

    @property
    def is_accepted(self) -> bool:
        return self.outcome in ("applied", "queued")
