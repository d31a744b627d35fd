"""The arguments and options that several commands share, and their shell completion."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any
lazy import asyncio
lazy import shlex

from typer import Argument, Option

from redraft.errors import InputError, RedraftError
lazy from redraft.client.client import connect
lazy from redraft.local.server import get_running_server
lazy from redraft.spec.attachments import read_input_file
lazy from redraft.temporal.connection import get_cluster_address

_MAX_COMPLETIONS = 200
_COMPLETION_TIMEOUT_SECONDS = 3


def complete_id(incomplete: str) -> list[str]:
    """Starts no server and reports no error. An id that needs shell quoting is omitted."""

    async def list_recent_run_ids() -> list[str]:
        async with asyncio.timeout(_COMPLETION_TIMEOUT_SECONDS), connect() as client:
            return [run.id for run in await client.list(limit=_MAX_COMPLETIONS)]

    try:
        ids = asyncio.run(list_recent_run_ids()) if get_cluster_address() or get_running_server() else []
    except RedraftError, TimeoutError:
        return []
    return [run_id for run_id in ids if run_id.startswith(incomplete) and shlex.quote(run_id) == run_id]


RunId = Annotated[str, Argument(metavar="ID", help="The run, as `redraft list` shows it.", autocompletion=complete_id)]
LoopFile = Annotated[Path | None, Argument(metavar="FILE", help="A loop in YAML, JSON or TOML.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Detach = Annotated[bool, Option("--detach", help="Print the id, and continue the run in the background.")]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE", help="Settings. Default: $REDRAFT_CONFIG, or ./redraft.toml.")
]
RoundNumber = Annotated[int | None, Option("--round", metavar="N", help="A round, from 1. Default: the best.")]
Model = Annotated[str | None, Option("--model", "-m", metavar="ENDPOINT:MODEL", help="The model that writes.")]
JudgeModel = Annotated[str | None, Option("--judge-model", metavar="ENDPOINT:MODEL", help="The model that judges.")]
Criteria = Annotated[
    list[str] | None, Option("--criterion", "-c", metavar="TEXT", help="Something for a judge to check. Repeatable.")
]
MaxCost = Annotated[float | None, Option("--max-cost", metavar="DOLLARS", help="The budget for all calls together.")]
MaxTokens = Annotated[int | None, Option("--max-tokens", metavar="N", help="The budget for all calls together.")]
Sheet = Annotated[str | None, Option("--sheet", metavar="NAME", help="The sheet of an .xlsx ROWS.")]
Encoding = Annotated[str | None, Option("--encoding", metavar="NAME", help="Of ROWS. Default: UTF-8.")]
MaxRounds = Annotated[int | None, Option("--max-rounds", metavar="N", help="The most drafts to write.")]
Inputs = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="An input. NAME=@FILE reads a file. Repeatable.")
]


def build_choice_option(flag: str, metavar: str, *choices: str) -> Any:
    def complete_choice(incomplete: str) -> list[str]:
        return [choice for choice in choices if choice.startswith(incomplete)]

    description = f"{', '.join(choices[:-1])} or {choices[-1]}."
    return Option(flag, metavar=metavar, help=description, autocompletion=complete_choice)


def parse_inputs(assignments: Iterable[str] | None) -> dict[str, str]:
    """Parse the values of `--set`. `@@` escapes a leading `@`."""
    inputs = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not name or not equals:
            raise InputError(f"--set {assignment}: write NAME=VALUE, or NAME=@FILE to read the value from a file.")
        is_file = value.startswith("@") and not value.startswith("@@")
        inputs[name] = read_input_file(Path(value[1:]).expanduser()) if is_file else value.removeprefix("@")
    return inputs
