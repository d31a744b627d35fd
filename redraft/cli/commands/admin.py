"""The commands that manage workers, servers and stored runs."""

from typing import Annotated
lazy import asyncio

from typer import Argument, Option

from redraft.cli.command_runner import ExitStatus
from redraft.cli.options import complete_id
from redraft.cli.output import print_message
from redraft.errors import InputError
lazy from redraft.client.client import connect
lazy from redraft.client.deletion import erase_local_data
lazy from redraft.local.server import stop_all_servers
lazy from redraft.worker import serve


def run_worker(
    task_queue: Annotated[
        str | None, Option("--task-queue", metavar="NAME", help="Default: $REDRAFT_TASK_QUEUE, or redraft.")
    ] = None,
) -> None:
    """Run a shared worker until it is stopped.

    It grants loops what its redraft.toml says. At Ctrl-C or SIGTERM it lets the calls in flight finish.
    """
    # Not an async command, because SIGINT and SIGTERM would cancel it, and a worker must drain.
    asyncio.run(serve(task_queue=task_queue))


def stop_servers() -> None:
    """Stop the embedded servers. Runs and models stay stored."""
    stopped = stop_all_servers()
    print_message(f"Stopped the {' and the '.join(stopped)}." if stopped else "Nothing was running.")


async def delete_runs(
    ids: Annotated[list[str], Argument(metavar="ID...", help="The runs or batches.", autocompletion=complete_id)],
) -> ExitStatus:
    """Delete runs or batches permanently, with their drafts."""
    status = ExitStatus.OK
    async with connect() as client:
        for run_id in dict.fromkeys(ids):
            try:
                await client.delete(run_id, erase=False)
            except InputError as error:
                print_message(f"Error: {error}")
                status = ExitStatus.BAD_INPUT
            else:
                print_message(f"Deleted {run_id}.")
        await erase_local_data(client.temporal)
    return status
