"""The table of commands."""

from collections.abc import Callable
from typing import Annotated, Any
lazy from importlib.metadata import version

import typer

from redraft.cli.command_runner import use_config, wrap_command
from redraft.cli.commands import admin, analysis, batch, check, project, read, run, signals, web
from redraft.cli.options import ConfigFile
from redraft.cli.output import print_text

COMMANDS: dict[str, Callable[..., Any]] = {
    "run": run.start_run,
    "batch": batch.start_batch,
    "evaluate": analysis.evaluate_drafts,
    "calibrate": analysis.calibrate_loop,
    "compare": analysis.compare_loops,
    "attach": run.attach_run,
    "list": read.list_runs,
    "show": read.show_run,
    "result": read.show_result,
    "diff": project.show_diff,
    "apply": project.apply_diff,
    "feedback": signals.send_feedback,
    "approve": signals.approve_run,
    "reject": signals.reject_run,
    "edit": signals.send_edit,
    "pause": signals.pause_run,
    "resume": signals.resume_run,
    "cancel": signals.cancel_run,
    "extend": signals.extend_run,
    "fork": run.fork_run,
    "ui": web.serve_ui,
    "report": web.write_report,
    "delete": admin.delete_runs,
    "check": check.run_checks,
    "schema": check.print_schema,
    "worker": admin.run_worker,
    "down": admin.stop_servers,
}
_ACCEPT_BATCH_ID = ("attach", "show", "pause", "resume", "cancel")

# A rich traceback would show local variables, and those hold keys and drafts.
app = typer.Typer(
    name="redraft",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_text(f"redraft {version('redraft')}")
        raise typer.Exit


@app.callback()
def apply_global_options(
    context: typer.Context,
    config: ConfigFile = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Have a model write a draft, evaluate it, and revise it until it meets your criteria.

    \b
    redraft run --task "Write a haiku about rain" --criterion "Has a season word"
    """
    context.with_resource(use_config(config))


for name, function in COMMANDS.items():
    app.command(name)(wrap_command(batch.accept_batch_id(name, function) if name in _ACCEPT_BATCH_ID else function))
