"""A row's side of its batch: it works only while it holds a quota, and asks the batch for the next one."""

import asyncio
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import FailureError

from redraft.policy.budget import Budget, get_remaining_quota
from redraft.policy.steps import AcceptEdit, Finish, Step, Wait, Write
from redraft.policy.transitions import set_phase, suspend_run
from redraft.records.base import replace
from redraft.records.batch import REPORT_SIGNAL, RowCommand, RowReport
from redraft.records.state import BatchLink, Quota
from redraft.records.usage import Usage
from redraft.temporal.payloads import pack_compact, unpack_model
from redraft.workflows.handlers import wait_until
lazy from redraft.workflows.execution import Execution


class BatchMember:
    def __init__(self, run: Execution, link: BatchLink) -> None:
        self.link = link
        self.is_waiting = self.is_out_of_budget = self.is_budgeted = False
        self._run, self._quota_id = run, ""
        self._has_slot = self._is_pause_requested = False
        if link.quota:
            self._accept_quota(link.quota)

    @property
    def has_final_quota(self) -> bool:
        return bool(self.link.quota and self.link.quota.is_final)

    def get_remaining(self) -> Budget:
        quota = self.link.quota
        return get_remaining_quota(quota, self._run.state.progress.usage) if quota else Budget(0, 0)

    async def wait_for_slot(self, step: Step) -> bool:
        """Returns False at once if `step` may run. After a wait, the run's next step may be another."""
        run, quota = self._run, self.link.quota
        if isinstance(step, Wait | AcceptEdit):
            return False
        if isinstance(step, Finish):
            is_stopped = step.termination.by_batch or step.termination.reason == "cancelled"
            if is_stopped or run.config.finalize != "prompt":
                return False
        is_revision = isinstance(step, Write) and run.state.best is not None
        if quota and not self._is_pause_requested and (quota.allows_revision or not is_revision):
            return False
        if self._is_pause_requested:
            run.journal.apply(set_phase, "paused", f"Its batch is paused. Resume '{self.link.batch_id}' to continue.")
        else:
            order = " Under a budget, all rows get a first draft before any is revised." * self.is_budgeted
            run.journal.apply(set_phase, "working", f"A slot in the batch '{self.link.batch_id}'.{order}")
        self._is_pause_requested = self._has_slot = False
        run.refresh_display()
        await self._request_quota(request="slot", is_revision=is_revision)
        return True

    async def release_slot(self) -> None:
        if self._has_slot:
            self.link, self._has_slot = replace(self.link, quota=None, reports_end=True), False
            await self._send_report()

    async def request_budget(self, required: Usage) -> None:
        with self._run.executor.pause_timeout():
            await self._request_quota(request="budget", required=required)
        if self.link.quota is None:  # The run has been ended meanwhile.
            raise asyncio.CancelledError

    async def report_end(self) -> None:
        """The batch takes the result of a child that never had to report, which saves a signal."""
        if (termination := self._run.state.progress.termination) and (self.link.reports_end or self.is_out_of_budget):
            await self._send_report(stop_reason=termination.reason, error=termination.error)

    async def receive_command(self, raw: RawValue) -> None:
        with suppress(ValidationError):
            command = unpack_model(raw, RowCommand)
            self._is_pause_requested |= command.kind == "pause"
            self.link = replace(self.link, reports_end=True)
            if command.kind == "suspend" and (self.is_waiting or not self._run.state.progress.termination):
                self._run.journal.apply(suspend_run)
            if command.quota:
                self._accept_quota(command.quota)
                if not self.is_waiting and self._run.state.progress.phase != "working":
                    await self.release_slot()

    async def _request_quota(self, **request: Any) -> None:
        run, termination = self._run, self._run.state.progress.termination
        self.link, self.is_waiting = replace(self.link, quota=None, reports_end=True), True
        try:
            # The batch and its client read the row's journal when it reports.
            await asyncio.shield(run.executor.flush_journal())
            if not self.link.quota and not await self._send_report(**request):
                run.journal.apply(suspend_run)
            await wait_until(lambda: self.link.quota or run.state.progress.termination != termination)
        finally:
            self.is_waiting = False

    def _accept_quota(self, quota: Quota) -> None:
        self.link, self._quota_id, self._has_slot = replace(self.link, quota=quota), quota.id, True
        self.is_budgeted = (quota.max_tokens, quota.max_cost_usd) != (None, None)

    async def _send_report(self, **fields: Any) -> bool:
        """Returns False if the batch has ended."""
        state = self._run.state
        report = RowReport(
            id=self._run.id,
            quota_id=self._quota_id,
            usage=state.progress.usage,
            passed=bool(state.best and state.best.passed),
            is_out_of_budget=self.is_out_of_budget,
            **fields,
        )
        self.is_out_of_budget = False
        try:
            await workflow.get_external_workflow_handle(self.link.batch_id).signal(REPORT_SIGNAL, pack_compact(report))
        except FailureError:
            return False
        return True
