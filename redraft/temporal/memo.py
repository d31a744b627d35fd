"""The memo of Redraft's workflows: a summary for lists, and the version of the stored format."""

from collections.abc import Container

from temporalio.client import WorkflowExecution, WorkflowExecutionStatus

from redraft.records.batch import ROW_SEPARATOR, STATUS_MEMO
from redraft.temporal.payloads import pack_json

SUMMARY_MEMO = "redraft"
FORMAT_MEMO = {"format_version": pack_json("2")}


def is_outdated(memo_keys: Container[str]) -> bool:
    """Format 1 has no `format_version`. A workflow with no memo is new, and from another SDK."""
    return "format_version" not in memo_keys and (SUMMARY_MEMO in memo_keys or STATUS_MEMO in memo_keys)


def may_need_migration(execution: WorkflowExecution) -> bool:
    """A terminated workflow may be half migrated. A child is excluded: terminating it would fail its parent."""
    is_open = execution.status in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.TERMINATED)
    is_own = execution.parent_id is None or execution.id.startswith(execution.parent_id + ROW_SEPARATOR)
    return is_open and is_own and is_outdated(execution.raw_info.memo.fields)
