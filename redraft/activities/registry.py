"""Every activity, under the name by which the workflows call it."""

from functools import partial

from temporalio import activity
from temporalio.common import RawValue

from redraft.activities.batch import read_rows
from redraft.activities.definition import Activity, define_activity, define_local_activity
from redraft.activities.loops import LoopLoader
from redraft.activities.notifications import send_notification
from redraft.activities.result_cache import ResultCache
from redraft.activities.steps import StepActivities
from redraft.records import calls
from redraft.records.base import replace
from redraft.records.batch import READ_ROWS, RowQuery
from redraft.records.chat import ToolResult
from redraft.resources import WorkerResources


def build_activities(resources: WorkerResources) -> list[Activity]:
    loader, cache = LoopLoader(resources), ResultCache()
    steps = StepActivities(resources, loader)
    return [
        *(define_activity(name, calls.StepRequest, steps.execute, cache) for name in calls.STEP_ACTIVITIES),
        define_activity(calls.NOTIFY, calls.Notification, partial(send_notification, resources), cache),
        define_activity(calls.LIST_TOOLS, calls.ToolSets, partial(_list_tools, resources), cache),
        define_activity(calls.CALL_TOOL, calls.ToolUse, partial(_call_tool, resources), cache),
        define_activity(READ_ROWS, RowQuery, read_rows, cache),
        define_local_activity(calls.PREPARE, calls.PrepareRequest, loader.prepare),
        define_local_activity(calls.PLAN, calls.StepRequest, steps.plan),
        _record_entry,
    ]


async def _list_tools(resources: WorkerResources, requested: calls.ToolSets) -> calls.ToolSets:
    resources.check_tools([name for tool_set in requested.sets for name in tool_set.names])
    listed = [
        replace(tool_set, tools=await resources.toolbox.list_tools(tool_set.names)) for tool_set in requested.sets
    ]
    return calls.ToolSets(sets=listed)


async def _call_tool(resources: WorkerResources, tool_use: calls.ToolUse) -> ToolResult:
    resources.check_tools([f"{tool_use.tool.server}.{tool_use.tool.server_tool}"])
    return await resources.toolbox.call(tool_use.tool, tool_use.arguments)


@activity.defn(name=calls.RECORD)
async def _record_entry(journal_entry: RawValue) -> RawValue:
    """A local activity's result is written to history."""
    return journal_entry
