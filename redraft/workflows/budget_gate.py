"""The one point at which a budgeted model call reserves its worst case."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from redraft.policy.budget import Budget, describe_shortfall, fit_output_tokens, get_billed_usage, get_remaining_budget
from redraft.policy.transitions import charge_usage, set_reserved
from redraft.records.calls import PendingCall
from redraft.records.config import Stop
from redraft.records.state import StepFailedError
from redraft.records.usage import Usage
from redraft.workflows.batch_member import BatchMember
from redraft.workflows.handlers import wait_until
from redraft.workflows.journal import Journal


@dataclass(eq=False)
class Reservation:
    max_usage: Usage
    is_limited_by_batch: bool
    reported: Usage | None = None
    """The provider's count. If it stays None, as after a cancellation, the whole reservation is charged."""

    @property
    def billed(self) -> Usage:
        return get_billed_usage(self.reported, self.max_usage)


class BudgetGate:
    def __init__(self, stop: Stop, journal: Journal, batch: BatchMember | None) -> None:
        self._stop, self._journal, self._batch = stop, journal, batch
        self._reservations: list[Reservation] = []

    @property
    def is_limited(self) -> bool:
        return bool(self._stop.max_tokens or self._stop.max_cost_usd or (self._batch and self._batch.is_budgeted))

    @asynccontextmanager
    async def reserve(self, call: PendingCall) -> AsyncIterator[Reservation]:
        """Reserves as much output as fits, and charges the run on exit. Raises StepFailedError if none fits."""

        def is_ready() -> bool:
            # Calls in flight usually use a fraction of their reservations, so waiting beats a lower output limit.
            is_full = not self._reservations or min(self._fit_output_tokens(call)) == call.max_output_tokens
            return is_full and not (self._batch and self._batch.is_waiting)

        while True:
            await wait_until(is_ready)
            own_tokens, allowed_tokens = self._fit_output_tokens(call)
            if allowed_tokens >= own_tokens or self._batch is None or self._batch.has_final_quota:
                break
            await self._batch.request_budget(call.get_max_usage(own_tokens + 1))  # One more, for rounding.
        reservation = Reservation(call.get_max_usage(min(own_tokens, allowed_tokens)), allowed_tokens < own_tokens)
        if not reservation.max_usage.output_tokens:
            raise self.build_error(call, reservation)
        self._set_reservations([*self._reservations, reservation])
        try:
            yield reservation
        finally:
            self._set_reservations([other for other in self._reservations if other is not reservation])
            self._journal.apply(charge_usage, reservation.billed)

    def build_error(self, call: PendingCall, reservation: Reservation) -> StepFailedError:
        if self._batch and reservation.is_limited_by_batch:
            self._batch.is_out_of_budget = True
            return StepFailedError("budget", "The batch's budget is used up. Raise it to continue.", by_batch=True)
        spent, was_truncated = self._journal.state.progress.usage, reservation.max_usage.output_tokens > 0
        return StepFailedError("budget", describe_shortfall(self._stop, spent, call, was_truncated=was_truncated))

    def _set_reservations(self, reservations: list[Reservation]) -> None:
        self._reservations = reservations
        self._journal.apply(set_reserved, Usage.total(reservation.max_usage for reservation in reservations))

    def _fit_output_tokens(self, call: PendingCall) -> tuple[int, int]:
        """Within the run's own limits, and within its batch's quota."""
        progress = self._journal.state.progress
        budgets = get_remaining_budget(self._stop, progress), self._batch.get_remaining() if self._batch else Budget()
        own, allowed = (fit_output_tokens(call, budget.subtract([progress.reserved])) for budget in budgets)
        return own, allowed
