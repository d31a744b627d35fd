"""Replays recorded provider responses on loopback, and compares what Redraft and the vendor's SDK read from each.

python -m benchmarks.provider_responses FILE

Each line of FILE is a JSON object with `id`, `host`, `protocol`, `status`, `content_type` and `body`.
The exit status is 1 if there is a mismatch.
"""

import asyncio
import json
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import anthropic
import openai
import typer
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types import CompletionUsage

from redraft.providers import Models, ProviderError
from redraft.records.chat import Reply, Request, Tool, Turn
from redraft.testing import Raw, ScriptedModel

_MESSAGES: Any = [{"role": "user", "content": "Hi"}]
# Redraft returns tool calls only if the request declares a tool.
_REQUEST = Request(
    turns=[Turn(role="user", text="Hi")],
    tools=[Tool(name="search", input_schema={"type": "object"})],
    max_output_tokens=16_000,
)
_KINDS_BY_STATUS = {400: "bad_request", 401: "auth", 402: "quota", 403: "auth", 404: "bad_request", 429: "rate_limit"}
_KINDS_BY_CODE = {"insufficient_quota": "quota", "context_length_exceeded": "context_length", "tool_use_failed": "lost"}
"""Groq's `tool_use_failed` is a malformed sample, which is billed and asked for again."""
_COLUMNS = ("responses", "equal", "equal after a rule", "errors with their reason", "mismatches")


class Reading(NamedTuple):
    text: str
    tool_calls: list[tuple[str, str, Any]]
    """The id, name and parsed arguments of each."""
    usage: tuple[int, int, int] | None
    """Input, output and cached tokens."""


class SdkError(NamedTuple):
    kind: str | None
    """None if the response has no error status."""
    message: str


class SdkReader:
    """Reads a response with the SDK's own parser. `rules` names each documented difference that it then applied."""

    def __init__(self, url: str) -> None:
        self._openai = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
        self._anthropic = anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0)
        self.rules: list[str] = []

    def read_response(self, protocol: str, model: str, *, is_stream: bool) -> Reading | SdkError:
        self.rules = []
        readers = {"chat": self._read_chat, "responses": self._read_responses, "anthropic": self._read_anthropic}
        try:
            reading = readers[protocol](model, is_stream)
        except (openai.APIError, anthropic.APIError) as error:
            body = error.body.get("error", error.body) if isinstance(error.body, dict) else {"message": error.body}
            status = getattr(error, "status_code", 200)
            kind = None if status == 200 else _KINDS_BY_STATUS.get(status, "outage" if status >= 500 else "bad_request")
            return SdkError(_KINDS_BY_CODE.get(body.get("code"), kind), str(body.get("message")))
        if isinstance(reading, Reading) and reading.usage and not reading.usage[0]:
            self.rules.append("a reported input of 0 tokens is replaced by an estimate")
            return reading._replace(usage=None)
        return reading

    def _read_chat(self, model: str, is_stream: bool) -> Reading | SdkError:
        completion: Any = self._openai.chat.completions.create(model=model, messages=_MESSAGES, stream=is_stream)
        if isinstance(completion, str):  # The SDK returns a body that is not JSON as text.
            return SdkError(None, completion)
        if is_stream:
            state = ChatCompletionStreamState()
            for chunk in completion:
                if not chunk.usage and (usage := chunk.model_extra.get("x_groq", {}).get("usage")):
                    self.rules.append("Groq reports a stream's usage in x_groq")
                    chunk.usage = CompletionUsage.construct(**usage)
                for choice in chunk.choices:
                    choice.delta.model_extra.clear()  # The SDK cannot merge other vendors' lists, such as citations.
                state.handle_chunk(chunk)
            completion = state.current_completion_snapshot
        if not completion.choices:
            return SdkError(None, "")
        message, usage = completion.choices[0].message, completion.usage
        text = message.content or ""
        if isinstance(text, list):
            self.rules.append("Mistral's content is a list of parts, of which only the text is the answer")
            text = "".join(part["text"] for part in text if part["type"] == "text")
        if text.lstrip().startswith("<think>") and "</think>" in text:
            self.rules.append("a leading <think> block is reasoning, not text")
            text = text.partition("</think>")[2].lstrip()
        calls = [(call.id, call.function.name, call.function.arguments) for call in message.tool_calls or ()]
        cached_tokens = getattr(usage and usage.prompt_tokens_details, "cached_tokens", 0) or 0
        counts = usage and (usage.prompt_tokens, usage.completion_tokens, cached_tokens)
        return Reading(text, _parse_calls(calls), counts)

    def _read_responses(self, model: str, is_stream: bool) -> Reading | SdkError:
        response: Any = self._openai.responses.create(model=model, input="Hi", stream=is_stream)
        if is_stream:
            response = [event.response for event in response if hasattr(event, "response")][-1]
        if response.error or response.status in ("queued", "in_progress", "cancelled"):
            return SdkError(None, response.error.message if response.error else response.status)
        calls = [(item.call_id, item.name, item.arguments) for item in response.output if item.type == "function_call"]
        usage = response.usage
        cached_tokens = getattr(usage and usage.input_tokens_details, "cached_tokens", 0) or 0
        counts = usage and (usage.input_tokens, usage.output_tokens, cached_tokens)
        return Reading(response.output_text, _parse_calls(calls), counts)

    def _read_anthropic(self, model: str, is_stream: bool) -> Reading:
        # The beta types are a superset, which some recordings need.
        messages, parameters = self._anthropic.beta.messages, {"model": model, "messages": _MESSAGES, "max_tokens": 1}
        if is_stream:
            with messages.stream(**parameters) as stream:
                message = stream.get_final_message()
        else:
            message = messages.create(**parameters)
        usage, cached_tokens = message.usage, message.usage.cache_read_input_tokens or 0
        input_tokens = usage.input_tokens + cached_tokens + (usage.cache_creation_input_tokens or 0)
        return Reading(
            "".join(block.text for block in message.content if block.type == "text"),
            [(block.id, block.name, block.input) for block in message.content if block.type == "tool_use"],
            (input_tokens, usage.output_tokens, cached_tokens),
        )


def _parse_calls(calls: list[tuple[str, str, str]]) -> list[tuple[str, str, Any]]:
    return [(call_id, name, _parse_arguments(arguments)) for call_id, name, arguments in calls]


def _parse_arguments(arguments: str | None) -> Any:
    with suppress(ValueError):
        return json.loads(arguments or "{}")
    return arguments


def find_mismatches(expected: Reading | SdkError, actual: Reply | ProviderError) -> Iterator[str]:
    is_failure = isinstance(actual, ProviderError) or actual.finish == "lost"
    kind, reason = (actual.kind, str(actual)) if isinstance(actual, ProviderError) else (actual.finish, actual.detail)
    if isinstance(expected, SdkError):
        if not is_failure or " ".join(expected.message.split())[:200].rstrip(".") not in reason:
            yield f"reason: expected {expected.message!r}, got {kind} {reason!r}"
        elif expected.kind not in (None, kind):
            yield f"kind: expected {expected.kind}, got {kind} {reason!r}"
    elif is_failure:
        yield f"failure: expected {expected!r:.200}, got {kind} {reason!r}"
    else:
        usage = actual.usage
        counts = None if usage.estimated else (usage.input_tokens, usage.output_tokens, usage.cached_tokens)
        calls = _parse_calls([(call.id, call.name, call.arguments) for call in actual.tool_calls])
        for name, left, right in zip(Reading._fields, expected, (actual.text, calls, counts), strict=True):
            if left != right:
                yield f"{name}: expected {left!r:.200}, got {right!r:.200}"


async def replay_records(records: list[dict[str, Any]], server: ScriptedModel) -> int:
    """Prints each mismatch and the tallies, and returns the number of mismatches."""
    reader, rule_counts = SdkReader(server.url), Counter[str]()
    tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for record in records:
        protocol, body = record["protocol"], record["body"]
        server.scripts["recorded"] = Raw(body, status=record["status"], content_type=record["content_type"])
        expected = reader.read_response(protocol, "recorded", is_stream="event-stream" in record["content_type"])
        async with aclosing(Models(server.endpoints)) as models:  # What one response teaches must not affect the next.
            try:
                actual = await models.complete(f"{protocol}:recorded", _REQUEST)
            except ProviderError as error:
                actual = error
        if mismatches := list(find_mismatches(expected, actual)):
            print(f"{record['id']} ({record['host']}, {protocol})", *mismatches, sep="\n    ")
            column = "mismatches"
        elif isinstance(expected, SdkError):
            column = "errors with their reason"
        else:
            column = "equal after a rule" if reader.rules else "equal"
            rule_counts.update(reader.rules)
        for row in protocol, "total":
            tallies[row].update(["responses", column])
    print(f"\n| Protocol | {' | '.join(map(str.capitalize, _COLUMNS))} |\n|---|{'--:|' * len(_COLUMNS)}")
    for row, counts in sorted(tallies.items()):
        print(f"| {row} | {' | '.join(str(counts[column]) for column in _COLUMNS)} |")
    print(*(f"\n{count} x {rule}" for rule, count in rule_counts.most_common()), sep="")
    return tallies["total"]["mismatches"]


def main(file: Path) -> None:
    warnings.filterwarnings("ignore", "Pydantic serializer warnings")  # Other vendors' replies do not fit the types.
    records = [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]
    with ScriptedModel({}, validate_requests=False) as server:
        raise typer.Exit(bool(asyncio.run(replay_records(records, server))))


if __name__ == "__main__":
    typer.run(main)
