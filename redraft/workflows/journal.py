"""Holds a run's state, and yields its changes as journal entries, from which clients read the run with no worker."""

from collections.abc import Callable
from typing import Concatenate

from redraft.records.base import replace
from redraft.records.state import JournalEntry, State


class Journal:
    def __init__(self, state: State) -> None:
        self.state = self._written = state

    def apply[**P](self, transition: Callable[Concatenate[State, P], State], *args: P.args, **kwargs: P.kwargs) -> None:
        self.state = transition(self.state, *args, **kwargs)

    @property
    def has_pending_changes(self) -> bool:
        return self.state is not self._written

    def take_entry(self) -> JournalEntry:
        """The changes since the last entry. Records are frozen, so identity shows which are new."""
        state, written, self._written = self.state, self._written, self.state
        old_rounds, old_messages = set(map(id, written.rounds)), set(map(id, written.messages))
        return JournalEntry(
            progress=state.progress,
            rounds=[round_ for round_ in state.rounds if id(round_) not in old_rounds],
            drafts={number: draft for number, draft in state.drafts.items() if written.drafts.get(number) is not draft},
            messages=[message for message in state.messages if id(message) not in old_messages],
            briefing=None if state.briefing == written.briefing else state.briefing,
            finalized=state.finalized,
        )

    def restore_entry(self, entry: JournalEntry) -> None:
        """For an entry that did not reach history: the next one repeats its changes."""
        written = self._written
        self._written = replace(
            written,
            rounds=[round_ for round_ in written.rounds if round_ not in entry.rounds],
            drafts={number: draft for number, draft in written.drafts.items() if number not in entry.drafts},
            messages=[message for message in written.messages if message not in entry.messages],
            briefing=written.briefing if entry.briefing is None else None,
        )
