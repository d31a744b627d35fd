"""The commands that read runs. They need no worker, and import none of its code."""

from typing import Annotated, Any

from typer import Option

from redraft.cli import options
from redraft.cli.output import print_json, print_message, print_text, print_view
from redraft.errors import InputError
from redraft.labels import RUN_STATES
lazy from redraft.cli import run_views
lazy from redraft.cli.run_follower import print_result, wait_for_result
lazy from redraft.client.client import connect


async def list_runs(
    state: Annotated[str | None, options.build_choice_option("--state", "STATE", *RUN_STATES)] = None,
    stop_reason: Annotated[
        str | None, Option("--stop-reason", metavar="REASON", help="Such as passed, max_rounds or error.")
    ] = None,
    limit: Annotated[int, Option("--limit", "-n", metavar="N", help="The most runs to list.")] = 20,
    as_json: options.AsJson = False,
) -> None:
    """List the latest runs and batches."""
    if limit < 1:
        raise InputError("--limit should be 1 or more.")
    filters: dict[str, Any] = {"state": state, "stop_reason": stop_reason}
    async with connect() as client:
        runs = await client.list(limit=limit, **filters)
    if as_json:
        print_json(runs)
    elif runs:
        print_view(run_views.render_run_table(runs))
        if any(run.interrupted for run in runs):
            print_message("To resume an interrupted run, use `redraft attach ID`.")
    elif state or stop_reason:
        print_message("No run matches.")
    else:
        print_message("There are no runs yet. Start one with `redraft run`.")


async def show_run(id: options.RunId, round: options.RoundNumber = None, as_json: options.AsJson = False) -> None:
    """Show a run's rounds, messages and best draft, or one round."""
    async with connect() as client:
        run = client.get(id)
        transcript = await run.transcript()
    if round is not None:
        draft, round_ = transcript.draft(round), transcript.state.rounds[round - 1]
        print_json({**dict(round_), **draft.model_dump(exclude={"parts", "unedited_text"})}) if as_json else print_view(
            run_views.render_one_round(round_, draft)
        )
    elif as_json:
        status = transcript.status()
        text = transcript.draft(status.best_round).text if status.best_round else None
        print_json({**dict(status), "text": text, "url": run.url})
    else:
        print_view(run_views.render_run_details(transcript, run.url))


async def show_result(
    id: options.RunId,
    round: Annotated[int | None, Option("--round", metavar="N", help="Print this round's draft, at once.")] = None,
    finalized: Annotated[bool, Option("--finalized", help="Print what the finalize step returned.")] = False,
    as_json: options.AsJson = False,
) -> int | None:
    """Wait for a run to end, and print its best draft."""
    if round is not None and finalized:
        raise InputError("Give --round or --finalized, not both.")
    async with connect() as client:
        if round is None:
            return print_result(await wait_for_result(client.get(id)), as_json=as_json, finalized=finalized)
        text = await client.get(id).draft(round)
    print_json({"id": id, "round": round, "text": text}) if as_json else print_text(text)
    return None
