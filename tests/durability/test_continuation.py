"""What the journal and the next execution are given."""

import json

from redraft import Message
from redraft.policy.transitions import put_round
from redraft.records.base import replace
from redraft.records.round import Draft, Round
from redraft.records.state import State
from redraft.temporal.start_options import build_start_options
from redraft.workflows.journal import Journal
from tests.loops import judge, loop


def test_an_entry_that_never_reached_history_is_written_again():
    journal = Journal(State())
    journal.apply(put_round, Round(number=1, move="first"), Draft(text="Hello"))
    journal.apply(replace, messages=[Message(id="note", kind="feedback")], briefing="Facts")
    entry = journal.take_entry()
    assert not journal.has_pending_changes

    journal.restore_entry(entry)
    assert journal.has_pending_changes
    assert journal.take_entry() == entry


def test_the_next_execution_gets_the_loop_as_a_client_sends_it():
    declared = loop(judge(), {"type": "json", "schema": {"const": None}})
    argument = build_start_options("id", declared, State())["arg"].payload.data

    assert json.loads(argument)["loop"] == json.loads(declared.to_json())
