"""Diagnoses a stalled workflow from its pending tasks."""

import time

from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState
from temporalio.client import Client, WorkflowExecutionDescription

_MAX_SCHEDULE_DELAY_SECONDS = 3
_MAX_TASK_ATTEMPTS = 3


def has_overdue_task(description: WorkflowExecutionDescription) -> bool:
    """Whether a task is due that no worker has picked up."""
    raw = description.raw_description
    due = [
        max(pending.scheduled_time, pending.next_attempt_schedule_time, key=Timestamp.ToSeconds)
        for pending in raw.pending_activities
        if pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
    ]
    if raw.pending_workflow_task.state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED:
        due.append(raw.pending_workflow_task.scheduled_time)
    return any(time.time() - due_time.ToMilliseconds() / 1000 > _MAX_SCHEDULE_DELAY_SECONDS for due_time in due)


async def describe_retry(temporal: Client, description: WorkflowExecutionDescription) -> str | None:
    """The last failure and next attempt of a task that is being retried, if there is one."""
    raw = description.raw_description
    if raw.pending_workflow_task.attempt >= _MAX_TASK_ATTEMPTS:
        return "Its workflow task keeps failing. The Temporal UI has the error; check the workers' version and codec."
    for activity in raw.pending_activities:
        if activity.last_failure.HasField("application_failure_info"):
            failure = await temporal.data_converter.decode_failure(activity.last_failure)
            wait = activity.next_attempt_schedule_time.ToSeconds() - time.time()
            when = f"starts in {wait:.0f} s" if wait >= 1 else "is under way"
            return f"{getattr(failure, 'message', failure)} Attempt {activity.attempt} {when}."
    return None
