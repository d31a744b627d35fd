"""A scripted provider that injects faults and logs every call. Each reply has a serial number that history keeps."""

import random
import re
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from redraft import Loop
from redraft.records.usage import Price, estimate_tokens
from redraft.testing import Fail, Raw, RecordedRequest, Say, verdict
from redraft.testing.script import Entry

REQUIRED_WORD, FORBIDDEN_WORD, APPROVED_WORD = "umbrella", "tornado", "splendid"
SERIAL_PATTERN = re.compile(r"#(\d+)#")
MODELS = ("writer", "judge", "reasoning-writer", "reasoning-judge")
"""Only the `reasoning-` models bill hidden tokens. A worker stops cutting their streams once it has seen that."""
PRICE = Price(input=3, output=15)

_PROTOCOLS = ("responses", "chat", "anthropic")
_NOTE_PATTERN = re.compile(r"note \d+\.\d+;")
_CHUNK_COUNT = 10
_OMITTED_USAGE_RATE = 0.1
_MAX_REASONING_RATE = 0.25

# Each corrupts a reply that would have passed, so accepting it would be a false pass.
_FAULTS: list[Callable[[Say], Entry]] = [
    lambda say: Fail(500),
    lambda say: Fail(429, code="rate_limit_exceeded", retry_after=0.2),
    lambda say: Fail(529, code="server_error", inside="stream"),
    lambda say: Raw('{"choices": null}'),
    lambda say: replace(say, breaks="error"),  # An overload in mid-stream.
    lambda say: replace(say, breaks="close"),
    lambda say: replace(say, breaks="drop"),
    lambda say: replace(say, finish="length"),
    lambda say: replace(say, text=""),
]


@dataclass(frozen=True)
class Call:
    serial: int
    step: str
    """`round 2` for a writer, and `draft 17` for a judge. A run needs one valid reply for each step."""
    notes: list[str]
    received_at: float
    text: str | None
    """None if the reply had an injected fault, or was truncated by the request's output limit."""
    approves: bool = False
    duration_seconds: float = 0
    """The scripted duration of the reply."""
    hidden_tokens: int = 0
    omits_usage: bool = False
    billed_input_tokens: int = 0
    billed_output_tokens: int = 0


def is_cuttable(run_index: int) -> bool:
    """An `optimizer.prompt` disables cuts, so these runs resample. They get no notes, whose prompts name no round."""
    return run_index % 5 < 2


def build_loop(run_index: int, seed: int) -> Loop:
    """Its prompts name the run and the round, so that the provider can attribute each call. Odd runs get a budget."""
    rng = random.Random(f"{seed} loop {run_index}")
    optimizer = {"prompt": "{task} Round {round}.\n{draft}\n{findings}"}
    tokens = rng.randrange(1000, 6000)
    budget = rng.choice([{"max_tokens": tokens}, {"max_cost_usd": PRICE.cost(tokens // 2, tokens // 2)}])

    def build_role(protocol_index: int, model: str) -> dict[str, object]:
        # With the default output limit, one call can reserve the whole budget.
        output_limit = rng.choice([{}, {"max_output_tokens": 600}, {"max_output_tokens": 600}])
        return {"model": f"{_PROTOCOLS[protocol_index % 3]}:{rng.choice(['', 'reasoning-'])}{model}", **output_limit}

    return Loop.model_validate(
        {
            "task": f"Write letter {run_index}.",
            "generator": {**build_role(run_index, "writer"), "prompt": "{task} Round {round}."},
            **({"strategy": {"revise": "resample"}} if is_cuttable(run_index) else {"optimizer": optimizer}),
            "evaluators": [
                {"type": "contains", "all": [REQUIRED_WORD]},
                {"type": "excludes", "any": [FORBIDDEN_WORD]},
                {"type": "length", "max_words": 90},
                {"type": "judge", **build_role(run_index // 3, "judge"), "criteria": ["Is warm"]},
            ],
            "stop": budget if run_index % 2 else {},
        }
    )


class Provider:
    def __init__(self, seed: int, fault_rate: float) -> None:
        self.call_count = 0
        self._seed, self._fault_rate = seed, fault_rate
        self._calls_by_run: defaultdict[int, list[tuple[Call, RecordedRequest]]] = defaultdict(list)

    def get_calls(self, run_index: int) -> list[Call]:
        """The run's calls, each with the usage that the scripted model has billed for it so far."""
        return [
            replace(
                call,
                billed_input_tokens=request.usage.input_tokens,
                billed_output_tokens=request.usage.output_tokens,
            )
            for call, request in self._calls_by_run[run_index]
        ]

    def respond(self, request: RecordedRequest) -> Entry:
        run_index = int(re.findall(r"Write letter (\d+)", request.prompt)[0])
        calls, serial = self._calls_by_run[run_index], self.call_count
        self.call_count += 1
        # Seeded by run, so that one run's replies do not depend on how the runs interleave.
        rng = random.Random(f"{self._seed} {run_index} {len(calls)}")
        is_faulty, notes = rng.random() < self._fault_rate, sorted(set(_NOTE_PATTERN.findall(request.prompt)))
        if request.model.endswith("writer"):
            step, approves = "round " + re.findall(r"Round (\d+)", request.prompt)[0], False
            text = _build_draft(serial, rng, must_pass=is_faulty)
        else:
            step, approves = "draft " + SERIAL_PATTERN.findall(request.prompt)[0], APPROVED_WORD in request.prompt
            text = verdict(approves or is_faulty, *[True] * len(notes)).replace("Scripted.", f"Verdict #{serial}#")
        say = _build_reply(text, request, rng)
        is_valid = not is_faulty and say.resolve_usage(request).finish == "complete"
        call = Call(serial, step, notes, time.time(), text if is_valid else None, approves)
        entry = rng.choice(_FAULTS)(say) if is_faulty else say
        if isinstance(entry, Say):
            seconds = say.delay + say.chunks * say.chunk_delay
            call = replace(
                call, duration_seconds=seconds, hidden_tokens=say.hidden_tokens, omits_usage=not say.report_usage
            )
        calls.append((call, request))
        return entry


def _build_draft(serial: int, rng: random.Random, *, must_pass: bool) -> str:
    """A draft with `FORBIDDEN_WORD` is far too long from early on, so that its stream can be cut."""
    words = [FORBIDDEN_WORD, *"a" * 140] if not must_pass and rng.random() < 0.3 else []
    words += [word for word, rate in ((REQUIRED_WORD, 0.8), (APPROVED_WORD, 0.5)) if must_pass or rng.random() < rate]
    return " ".join([f"Draft #{serial}#", *words, *["It rained all week."] * 20])


def _build_reply(text: str, request: RecordedRequest, rng: random.Random) -> Say:
    hidden_tokens = 0
    if request.model.startswith("reasoning-"):
        # The worst case for a budget: reasoning takes all of the output limit that the text leaves.
        spare_tokens = max(0, (request.max_output_tokens or 0) - estimate_tokens(len(text)))
        hidden_tokens = spare_tokens if rng.random() < _MAX_REASONING_RATE else rng.randrange(100, 400)
    return Say(
        text,
        delay=rng.uniform(0.05, 0.4),
        chunks=_CHUNK_COUNT,
        chunk_delay=0.1 if FORBIDDEN_WORD in text else 0.01,
        hidden_tokens=hidden_tokens,
        report_usage=rng.random() >= _OMITTED_USAGE_RATE,
    )
