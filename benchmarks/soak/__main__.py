"""python -m benchmarks.soak [--runs 500] [--seed 1]. It exits with 1 if any check finds a violation."""

import argparse
import asyncio
import json
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks.soak.audit import CHECKS, RunRecord, compute_budget_ratio, count_outage_repeats
from benchmarks.soak.fault_injector import FaultInjector
from benchmarks.soak.provider import FORBIDDEN_WORD, MODELS, PRICE, Provider
from benchmarks.soak.run_driver import drive_run, read_history
from redraft import Client, RunNotFoundError
from redraft.temporal.connection import open_connection
from redraft.testing import ScriptedModel
from tests.processes import Server, private_home

_TASK_QUEUE = "soak"
_CONTINUE_AFTER_EVENTS = 40


async def run_soak(options: argparse.Namespace, provider: Provider) -> tuple[list[RunRecord], FaultInjector]:
    server = await Server.start(continue_after=_CONTINUE_AFTER_EVENTS)
    client = Client((await open_connection()).temporal, task_queue=_TASK_QUEUE)
    runs, finished = [RunRecord(index) for index in range(options.runs)], asyncio.Event()
    with ExitStack() as processes:
        injector = FaultInjector(server, _TASK_QUEUE, options.seed, processes)
        await injector.start_workers()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(injector.kill_processes_until(finished))
            await _drive_runs(client, runs, options)
            finished.set()
    for run in runs:
        run.calls = provider.get_calls(run.index)
        try:
            await read_history(client, run)
        except RunNotFoundError:
            run.result = None
    return runs, injector


async def _drive_runs(client: Client, runs: list[RunRecord], options: argparse.Namespace) -> None:
    semaphore = asyncio.Semaphore(options.at_once)

    async def drive_with_timeout(run: RunRecord) -> None:
        with suppress(TimeoutError, RunNotFoundError):
            async with semaphore, asyncio.timeout(options.timeout):
                await drive_run(client, run, options.seed)

    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*map(drive_with_timeout, runs)), options.timeout + 3 * options.runs)


def _write_config(model: ScriptedModel, path: Path) -> None:
    lines = []
    for name, endpoint in model.endpoints.items():
        settings = endpoint.model_dump(exclude_unset=True)
        lines += [f"[endpoints.{name}]", *(f"{key} = {json.dumps(value)}" for key, value in settings.items())]
        lines += [f"prices.{priced} = {{ input = {PRICE.input}, output = {PRICE.output} }}" for priced in MODELS]
    path.write_text("\n".join(lines))


def _compute_statistics(runs: list[RunRecord], injector: FaultInjector) -> dict[str, object]:
    calls = [call for run in runs for call in run.calls]
    stop_reasons = Counter(run.result.stop_reason for run in runs if run.result)
    accepted = Counter(receipt.kind for run in runs for receipt in run.receipts if receipt.outcome != "finished")
    unrecorded = [call for run in runs for call in run.calls if call.text and call.serial not in run.recorded_at]
    rounds = [round_ for run in runs if run.result for round_ in run.result.rounds]
    return {
        "Runs": f"{len(runs)} ({', '.join(f'{count} {reason}' for reason, count in stop_reasons.most_common())})",
        "Executions, with continue-as-new and attach": sum(run.execution_count for run in runs),
        "Workers killed": injector.worker_kill_count,
        "Servers killed": len(injector.server_outages),
        "Calls to the scripted model": len(calls),
        "Of those, given a fault or truncated": sum(call.text is None for call in calls),
        "Of those, with hidden tokens": sum(call.hidden_tokens > 0 for call in calls),
        "Of those, with no usage report": sum(call.omits_usage for call in calls),
        "Drafts that violate a rule in mid-stream": sum(FORBIDDEN_WORD in (call.text or "") for call in calls),
        "Of those, cut": sum(round_.broken_off == "rule" for round_ in rounds),
        "Valid replies not recorded, because of a kill or a cancel": len(unrecorded),
        "Of those, paid twice across a server kill": sum(
            count_outage_repeats(run, injector.server_outages) for run in runs
        ),
        "Notes accepted": accepted["feedback"],
        "Cancels accepted": accepted["cancel"],
        "Runs with a budget": sum(run.is_budgeted for run in runs),
        "Of those, stopped on `budget`": stop_reasons["budget"],
        "Highest ratio of bill to budget": f"{max(map(compute_budget_ratio, runs), default=0):.3f}",
    }


def report_violations(runs: list[RunRecord]) -> int:
    """Print a table row for each check, and each violation to standard error. Returns the exit status."""
    status = 0
    for name, check in CHECKS.items():
        violations = [f"{run.id}: {violation}" for run in runs for violation in check(run)]
        print(f"| **{name}** | {len(violations)} |")
        if violations:
            print(*violations, sep="\n", file=sys.stderr)
            status = 1
    return status


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--at-once", type=int, default=50)
    parser.add_argument("--fault-rate", type=float, default=0.2)
    parser.add_argument("--timeout", type=float, default=300, help="seconds after which a run counts as stuck")
    options, started = parser.parse_args(), time.monotonic()
    provider = Provider(options.seed, options.fault_rate)
    with private_home() as home, ScriptedModel(dict.fromkeys(MODELS, provider.respond)) as model:
        _write_config(model, home / "redraft.toml")
        runs, injector = asyncio.run(run_soak(options, provider))
    if (call_count := sum(len(run.calls) for run in runs)) != len(model.requests):
        raise RuntimeError(f"Only {call_count} of {len(model.requests)} requests were attributed to a run.")
    print(f"| Seed {options.seed}, {time.monotonic() - started:.0f} s | |\n|---|---|")
    print(*(f"| {name} | {value} |" for name, value in _compute_statistics(runs, injector).items()), sep="\n")
    return report_violations(runs)


if __name__ == "__main__":
    sys.exit(main())
