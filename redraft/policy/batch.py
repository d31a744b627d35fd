"""A batch's state transitions. Each working row holds a slot and a quota, and all quotas fit in the budget."""

import re
from math import inf
from typing import Any

from redraft.policy.budget import Budget, get_remaining_quota
from redraft.records.base import replace
from redraft.records.batch import BatchOptions, BatchState, RowReport, Slot
from redraft.records.result import RESUMABLE_STOP_REASONS
from redraft.records.state import Quota
from redraft.records.usage import Usage

_MAX_ERROR_STREAK = 5
_MAX_SHORTFALL_STREAK = 3
"""More than 1, since one row may be too large for the remaining budget where the next is not."""


def update_status(state: BatchState, **changes: Any) -> BatchState:
    return replace(state, status=replace(state.status, **changes))


def halt_batch(state: BatchState, error: str) -> BatchState:
    return update_status(state, ending="halted", error=error) if not is_aborted(state) else state


def is_aborted(state: BatchState) -> bool:
    return state.status.ending in ("halted", "cancelled")


def is_budget_exhausted(state: BatchState) -> bool:
    return state.shortfall_streak >= _MAX_SHORTFALL_STREAK


def is_stage_over(state: BatchState, page_count: int) -> bool:
    if state.status.stage == "collect":
        return state.page >= page_count or not state.may_have_open_rows
    return state.page >= page_count or is_aborted(state) or is_budget_exhausted(state)


def advance_stage(state: BatchState, options: BatchOptions) -> BatchState:
    following = {None: "draft" if options.is_budgeted else "revise", "draft": "revise"}
    return replace(update_status(state, stage=following.get(state.status.stage, "collect"), visited=0), page=0, index=0)


def advance_cursor(state: BatchState, row_count: int, *, ends_page: bool) -> BatchState:
    state = update_status(state, visited=state.status.visited + row_count)
    return replace(state, page=state.page + ends_page, index=0 if ends_page else state.index + row_count)


def has_free_slot(state: BatchState, options: BatchOptions) -> bool:
    return len(state.slots) < options.concurrency and not state.status.paused and not is_aborted(state)


def find_grantable_request(state: BatchState, options: BatchOptions) -> RowReport | None:
    """Requests are served in order, so that a row that needs much is not overtaken for ever."""
    if not state.requests or not ((first := state.requests[0]).id in state.slots or has_free_slot(state, options)):
        return None
    remaining, unreserved = _get_budgets(state, options)
    return first if _can_afford(unreserved, first.required) or unreserved == remaining else None


def grant_quota(
    state: BatchState, options: BatchOptions, row: RowReport, quota_id: str, *, is_retry: bool = False
) -> BatchState:
    """Grants an equal share of the remaining budget, or `row.required` if that is more, as far as it is unreserved."""
    remaining, unreserved = _get_budgets(state, options)
    is_final = row.request == "budget" and not _can_afford(unreserved, row.required)

    def get_limit(unit: int, used: float, required: float) -> float | None:
        share = min(unreserved[unit], inf if is_final else max(remaining[unit] / options.concurrency, required))
        return None if share == inf else used + max(share, 0)

    quota = Quota(
        id=quota_id,
        max_tokens=get_limit(0, row.usage.total_tokens, row.required.total_tokens),
        max_cost_usd=get_limit(1, row.usage.cost_usd or 0, row.required.cost_usd or 0),
        is_final=is_final,
        allows_revision=state.status.stage != "draft",
    )
    is_retry = state.slots[row.id].is_retry if row.id in state.slots else is_retry
    slot = Slot(quota=quota, usage=row.usage, passed=row.passed, is_retry=is_retry)
    requests = [request for request in state.requests if request.id != row.id]
    return replace(state, slots=state.slots | {row.id: slot}, requests=requests)


def apply_report(state: BatchState, report: RowReport) -> BatchState:
    """Charges what the row has spent, releases its quota and queues its request."""
    slots, slot = dict(state.slots), state.slots.get(report.id)
    if slot and slot.quota.id != report.quota_id and not report.stop_reason:
        return state  # A later quota is on its way to the row, which then reports again.
    if slot:
        usage, passed = state.status.usage + _get_new_usage(report, slot), report.passed - slot.passed
        state = update_status(state, usage=usage, passed=state.status.passed + passed)
        if report.request == "budget":
            spent = {"max_tokens": report.usage.total_tokens, "max_cost_usd": report.usage.cost_usd or 0}
            quota = replace(slot.quota, **spent)
            slots[report.id] = replace(slot, quota=quota, usage=report.usage, passed=report.passed)
        else:
            state = _count_streaks(state, report, is_retry=slots.pop(report.id).is_retry)
    requests = [request for request in state.requests if request.id != report.id]
    # The `revise` stage finds these rows itself, so the state does not grow with their number.
    if report.request and not (report.is_revision and state.status.stage == "draft"):
        requests = sorted([*requests, report], key=lambda request: request.id not in slots)
    return replace(state, slots=slots, requests=requests)


def _get_new_usage(report: RowReport, slot: Slot) -> Usage:
    return report.usage - slot.usage if report.usage.total_tokens >= slot.usage.total_tokens else Usage()


def _count_streaks(state: BatchState, report: RowReport, *, is_retry: bool) -> BatchState:
    if report.is_out_of_budget:
        state = update_status(state, ending=state.status.ending or "budget")
        return replace(state, shortfall_streak=state.shortfall_streak + 1)
    state = state if is_budget_exhausted(state) else replace(state, shortfall_streak=0)
    if report.stop_reason not in RESUMABLE_STOP_REASONS:
        return replace(state, error_streak=0)
    error = re.sub(r"\S*\d\S*", "", report.error or "")  # Request ids and sizes differ from row to row.
    # A row that fails again does not count, or invalid rows would halt every later start as well.
    counts = not is_retry or state.status.rows <= _MAX_ERROR_STREAK
    streak = (state.error_streak if error == state.last_error else 0) + counts
    state = replace(state, last_error=error, error_streak=streak)
    return halt_batch(state, report.error or "") if streak >= min(_MAX_ERROR_STREAK, state.status.rows) else state


def _get_budgets(state: BatchState, options: BatchOptions) -> tuple[Budget, Budget]:
    """The budget that is not spent, and the part of that which no quota holds."""
    remaining = Budget(options.max_tokens or inf, options.max_cost_usd or inf).subtract([state.status.usage])
    held = [get_remaining_quota(slot.quota, slot.usage) for slot in state.slots.values()]
    tokens, cost_usd = (sum(budget[unit] for budget in held if budget[unit] != inf) for unit in (0, 1))
    return remaining, Budget(remaining.tokens - tokens, remaining.cost_usd - cost_usd)


def _can_afford(budget: Budget, usage: Usage) -> bool:
    return min(budget.subtract([usage])) >= 0
