"""The commands that start a run or resume one."""

from pathlib import Path
from typing import Annotated

from typer import Option

from redraft.cli import options
from redraft.cli.output import print_message
from redraft.errors import InputError
lazy from redraft.cli.loop_builder import build_loop
lazy from redraft.cli.run_follower import follow_run
lazy from redraft.client.client import connect

_REVIEW_OPTION = options.build_choice_option(
    "--review", "WHEN", "never", "before_finish", "every_round", "if_failed", "if_unsure"
)


async def start_run(
    file: options.LoopFile = None,
    task: Annotated[str | None, Option("--task", "-t", metavar="TEXT", help="What to write.")] = None,
    criterion: options.Criteria = None,
    model: options.Model = None,
    judge_model: options.JudgeModel = None,
    inputs: options.Inputs = None,
    max_rounds: options.MaxRounds = None,
    max_cost: options.MaxCost = None,
    max_tokens: options.MaxTokens = None,
    draft: Annotated[Path | None, Option("--draft", metavar="FILE", help="A draft to start from.")] = None,
    review: Annotated[str | None, _REVIEW_OPTION] = None,
    id: Annotated[str | None, Option("--id", metavar="ID", help="Its id. The same id and loop again attaches.")] = None,
    detach: options.Detach = False,
    as_json: options.AsJson = False,
) -> int:
    """Run a loop, and print its best draft.

    \b
    redraft run letter.yaml --set job=@posting.txt > letter.txt
    redraft run -t "Write a haiku about rain" -c "Has a season word" -m openai:gpt-6-luna
    """
    if file is None and task is None:
        raise InputError('Say what to write: `redraft run LOOP.yaml`, or `redraft run --task "Write ..."`.')
    stop, policy = _build_budget_limits(max_cost, max_tokens), None if review is None else {"when": review}
    fields = {"task": task, "draft": draft, "stop": stop, "review": policy}
    loop = build_loop(
        file, inputs, fields, model=model, judge_model=judge_model, max_rounds=max_rounds, criteria=criterion or ()
    )
    async with connect() as client:
        started = await client.start(loop, id=id, detach=detach)
        if not loop.evaluators and loop.review.when == "never":
            print_message("With no evaluator, the first draft will pass. --criterion adds a judge.")
        return await follow_run(started, detach=detach, as_json=as_json)


async def attach_run(id: options.RunId, detach: options.Detach = False, as_json: options.AsJson = False) -> int:
    """Follow a run, and resume it if it was interrupted."""
    async with connect() as client:
        return await follow_run(await client.attach(id, detach=detach), detach=detach, as_json=as_json)


async def fork_run(
    id: options.RunId,
    file: options.LoopFile = None,
    round: options.RoundNumber = None,
    criterion: options.Criteria = None,
    model: options.Model = None,
    judge_model: options.JudgeModel = None,
    inputs: options.Inputs = None,
    max_rounds: options.MaxRounds = None,
    max_cost: options.MaxCost = None,
    max_tokens: options.MaxTokens = None,
    note: Annotated[str | None, Option("--note", metavar="TEXT", help="A note for all later drafts.")] = None,
    new_id: Annotated[str | None, Option("--id", metavar="ID", help="The id of the new run.")] = None,
    detach: options.Detach = False,
    as_json: options.AsJson = False,
) -> int:
    """Start a new run from a round of another.

    It may have another model, more criteria, a note, or with FILE another loop. Nothing is paid for again.
    """
    if round is not None and round < 1:
        raise InputError("Rounds are numbered from 1. Give --round 1 or later.")
    async with connect() as client:
        source = file or (await client.get(id).transcript()).declared
        fields, criteria = {"stop": _build_budget_limits(max_cost, max_tokens)}, criterion or ()
        loop = build_loop(
            source, inputs, fields, model=model, judge_model=judge_model, max_rounds=max_rounds, criteria=criteria
        )
        forked = await client.fork(id, round=round, loop=loop, note=note, new_id=new_id, detach=detach)
        return await follow_run(forked, detach=detach, as_json=as_json)


def _build_budget_limits(max_cost: float | None, max_tokens: int | None) -> dict[str, float] | None:
    limits = {"max_cost_usd": max_cost, "max_tokens": max_tokens}
    return {name: limit for name, limit in limits.items() if limit is not None} or None
