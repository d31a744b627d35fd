"""A handle on a batch, for reading and signalling it without its files."""

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from redraft.client.hosts import Host
from redraft.client.stalls import describe_retry
from redraft.errors import InputError, RunNotFoundError
from redraft.records.base import replace
from redraft.records.batch import STATUS_MEMO, WORKFLOW, BatchStatus
from redraft.temporal.payloads import pack_model, unpack_model
from redraft.temporal.rpc import describe_run, translate_rpc_errors, validate_run_id, wait_for_result


class BatchHandle:
    """`pause`, `resume` and `cancel` return False if the batch has already ended."""

    def __init__(self, temporal: Client, host: Host, batch_id: str) -> None:
        self.id = validate_run_id(batch_id)
        self._temporal, self._host = temporal, host

    async def status(self) -> BatchStatus:
        description = await self.describe()
        status = await read_status(description)
        return status if status.ending else replace(status, waiting_for=await self._describe_wait(status, description))

    async def pause(self) -> bool:
        """Start no more rows, and pause those under way after the step that they are in."""
        return await self._send_signal("pause")

    async def resume(self) -> bool:
        return await self._send_signal("resume")

    async def cancel(self) -> bool:
        """End it now. Each row keeps its best draft, and starting the batch again continues it."""
        return await self._send_signal("cancel")

    async def signal_and_wait(self, signal: str) -> None:
        """Sends a signal that ends the batch, and waits until its workflow has closed."""
        if await self._send_signal(signal):
            await wait_for_result(self._temporal, self.id)

    async def describe(self) -> WorkflowExecutionDescription:
        with translate_rpc_errors(self.id):
            description = await self._temporal.get_workflow_handle(self.id).describe()
        if description.workflow_type != WORKFLOW:
            raise InputError(f"'{self.id}' is a {description.workflow_type} workflow, not a batch. Use another id.")
        return description

    async def _send_signal(self, signal: str) -> bool:
        await self._host.migrate(self._temporal, await self.describe())
        with translate_rpc_errors(self.id):
            try:
                await self._temporal.get_workflow_handle(self.id).signal(signal)
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise
                return False
        return True

    async def _describe_wait(self, status: BatchStatus, description: WorkflowExecutionDescription) -> str | None:
        if stall := self._host.describe_missing_worker(description) or await describe_retry(
            self._temporal, description
        ):
            return stall
        if status.paused:
            return "It is paused. Resume it to continue."
        if status.stage == "collect":
            return "Its open rows. `redraft list --state review` shows those that wait for a review."
        for child in description.raw_description.pending_children[-1:]:
            try:
                row = await describe_run(self._temporal, child.workflow_id)
            except RunNotFoundError:  # It is about to start.
                return None
            return self._host.describe_missing_worker(row) or await describe_retry(self._temporal, row)
        return None


async def read_status(description: WorkflowExecution) -> BatchStatus:
    """`ending` is set only once the workflow has closed."""
    status = unpack_model(
        await description.memo_value(STATUS_MEMO, pack_model(BatchStatus()), type_hint=RawValue), BatchStatus
    )
    if description.status == WorkflowExecutionStatus.RUNNING:
        return replace(status, ending=None)
    if description.status != WorkflowExecutionStatus.COMPLETED:
        return replace(status, ending="halted", error="It was ended in Temporal, and its rows under way were not.")
    return status
