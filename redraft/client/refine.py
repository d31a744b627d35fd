"""One call from a loop to its result: `refine` and `evaluate` in a program, and `refine_as_child` in a workflow."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
lazy from anyio.from_thread import start_blocking_portal

from redraft.records.calls import WORKFLOW
from redraft.records.result import DraftEvaluation, Result
from redraft.spec import Criterion, Loop, Python
from redraft.spec.evaluator import Evaluator
from redraft.spec.loader import apply_shorthand, merge_dicts
from redraft.spec.output import convert_output
from redraft.temporal.payloads import unpack_model
from redraft.temporal.start_options import build_start_options
from redraft.validation import validate
lazy from redraft.client.client import Client, connect
lazy from redraft.config import ConfigSource
lazy from redraft.documents.file_sets import add_result_files
lazy from redraft.functions import Function, Functions, index_by_name


def refine(
    task: str | Loop,
    *,
    criteria: Iterable[str | Criterion] = (),
    model: str | None = None,
    judge_model: str | None = None,
    evaluators: Iterable[Evaluator | Mapping[str, Any] | Function] = (),
    max_rounds: int | None = None,
    functions: Functions = (),
    config: ConfigSource = None,
    id: str | None = None,
    **fields: Any,
) -> Result:
    """Run a loop to its end. It works in a script, and in a notebook whose event loop is already running.

    `criteria` go to a judge. An evaluator may be a plain function of the draft. `fields` are those of `Loop`.
    """
    shorthand = {"model": model, "judge_model": judge_model, "criteria": criteria, "max_rounds": max_rounds}
    loop, inline_functions = _build_loop(task, evaluators, fields, shorthand)

    async def run_loop(client: Client) -> Result:
        return await (await client.start(loop, id=id)).result()

    return _run_with_client(run_loop, config, index_by_name(functions) | inline_functions)


def evaluate(
    text: str,
    *,
    task: str | Loop = "Write a text that meets the criteria.",
    criteria: Iterable[str | Criterion] = (),
    model: str | None = None,
    judge_model: str | None = None,
    evaluators: Iterable[Evaluator | Mapping[str, Any] | Function] = (),
    functions: Functions = (),
    config: ConfigSource = None,
    id: str | None = None,
    **fields: Any,
) -> DraftEvaluation:
    """Evaluate `text` with every evaluator, and write nothing. The other arguments are those of `refine`."""
    shorthand = {"model": model, "judge_model": judge_model, "criteria": criteria}
    loop, inline_functions = _build_loop(task, evaluators, fields, shorthand)
    return _run_with_client(
        lambda client: client.evaluate(loop, text, id=id), config, index_by_name(functions) | inline_functions
    )


def _build_loop(
    task: str | Loop, evaluators: Iterable[Any], fields: dict[str, Any], shorthand: dict[str, Any]
) -> tuple[Loop, dict[str, Function]]:
    """Also returns the functions that were given in place of an evaluator or a writer."""
    checks = list(evaluators)
    writers = {key: fields[key] for key in ("generator", "optimizer") if callable(fields.get(key))}
    functions = index_by_name(function for function in [*checks, *writers.values()] if callable(function))
    fields |= {key: {"function": function.__name__} for key, function in writers.items()}
    specs = [Python(name=check.__name__) if callable(check) else check for check in checks]
    base = task.model_dump(exclude_none=True) if isinstance(task, Loop) else {"task": task}
    data = apply_shorthand(merge_dicts(base, {**fields, "evaluators": specs}), **shorthand)
    return validate(Loop, data).with_snapshot(), functions


def _run_with_client[T](use_client: Callable[[Client], Awaitable[T]], config: ConfigSource, functions: Functions) -> T:
    async def connect_and_run() -> T:
        async with connect(config, functions=functions) as client:
            return await use_client(client)

    # The portal has its own thread and event loop, and cancels its tasks when the calling thread is interrupted.
    with start_blocking_portal() as portal:
        return portal.call(connect_and_run)


async def refine_as_child(loop: Loop, *, id: str | None = None, **options: Any) -> Result:
    """Run a loop as a child workflow. `options`, such as `task_queue`, go to `execute_child_workflow`."""
    arguments = build_start_options(id or f"{workflow.info().workflow_id}-{workflow.uuid4().hex[:8]}", loop)
    result = unpack_model(
        await workflow.execute_child_workflow(WORKFLOW, result_type=RawValue, **arguments | options), Result
    )
    return add_result_files(result, loop.project) if loop.project else convert_output(result)
