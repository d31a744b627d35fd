"""The client of one run: starts it, sends random signals, and retries while Temporal is unavailable."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC
from functools import partial

from benchmarks.soak.audit import RunRecord
from benchmarks.soak.provider import SERIAL_PATTERN, build_loop, is_cuttable
from redraft import Client, UnavailableError
from redraft.records.result import RESUMABLE_STOP_REASONS
from tests.processes import fetch_histories

_CANCEL_RATE = 0.15
_MAX_ATTACHES = 10


async def drive_run(client: Client, record: RunRecord, seed: int) -> None:
    rng, loop = random.Random(f"{seed} user {record.index}"), build_loop(record.index, seed)
    record.max_tokens, record.max_cost_usd = loop.stop.max_tokens, loop.stop.max_cost_usd
    run = await _retry_while_unavailable(partial(client.start, loop, id=record.id))
    note_count = 0 if is_cuttable(record.index) else rng.choice([1, 1, 2, 3])
    notes = [f"note {record.index}.{number};" for number in range(note_count)]
    signals = [partial(run.feedback, note, id=note) for note in notes]
    for send_signal in signals + [partial(run.cancel, id="cancel")] * (rng.random() < _CANCEL_RATE):
        await asyncio.sleep(rng.uniform(0, 1.5))
        record.receipts.append(await _retry_while_unavailable(send_signal))
    # Consecutive faults end a run with an error, whose remedy is to attach.
    for _ in range(_MAX_ATTACHES):
        if (await _retry_while_unavailable(run.result)).stop_reason not in RESUMABLE_STOP_REASONS:
            break
        await _retry_while_unavailable(partial(client.attach, run.id))
    record.result = await _retry_while_unavailable(run.result)


async def read_history(client: Client, record: RunRecord) -> None:
    record.messages = (await client.get(record.id).transcript()).state.messages
    async for history in fetch_histories(client.temporal, record.id):
        record.execution_count += 1
        for event in history.events:
            timestamp = event.event_time.ToDatetime(UTC).timestamp()
            for payload in event.activity_task_completed_event_attributes.result.payloads:
                for serial in map(int, SERIAL_PATTERN.findall(payload.data.decode())):
                    record.recorded_at[serial] = min(timestamp, record.recorded_at.get(serial, timestamp))


async def _retry_while_unavailable[T](request: Callable[[], Awaitable[T]]) -> T:
    while True:
        with suppress(UnavailableError):
            return await request()
        await asyncio.sleep(0.5)
