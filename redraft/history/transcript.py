"""A run as read from its history."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from redraft.documents.file_sets import add_result_files
from redraft.errors import InputError
from redraft.policy import projections
from redraft.records.base import replace
from redraft.records.config import RunConfig
from redraft.records.result import Result, Status
from redraft.records.round import Draft
from redraft.records.state import State
from redraft.spec import Loop
from redraft.spec.output import convert_output
from redraft.spec.run_config import build_run_config


@dataclass
class Transcript:
    """A run's loop, with every round, draft and message."""

    id: str
    declared: Loop
    """The loop as it was sent, before its inputs were filled in."""
    state: State
    task_queue: str
    started_at: datetime
    execution: str
    """Temporal's run id of the execution that is being read."""
    closed: bool = False
    is_migrating: bool = False
    """This execution was terminated for a migration, so the run itself is still open."""
    described_status: Status | None = None
    """The final status of a complete read, with any stall that Temporal reported."""

    @cached_property
    def loop(self) -> Loop:
        return self.declared.with_inputs()

    @cached_property
    def config(self) -> RunConfig:
        return build_run_config(self.loop)

    def status(self) -> Status:
        return self.described_status or replace(
            projections.build_status(self.id, self.config, self.state), started_at=self.started_at
        )

    def result(self) -> Result:
        result = projections.build_result(self.id, self.config, self.state)
        return convert_output(add_result_files(result, self.declared.project))

    def draft(self, round: int) -> Draft:
        rounds = self.state.rounds
        if round not in self.state.drafts or rounds[round - 1].broken_off:
            numbers = [round_.number for round_ in self.state.complete_rounds if round_.number in self.state.drafts]
            choice = (
                f"The first is in round {numbers[0]} and the last in {numbers[-1]}." if numbers else "It has none yet."
            )
            raise InputError(f"The run '{self.id}' has no draft in round {round}. {choice}")
        return self.state.drafts[round]
