"""Long documents: splitting, growth under faulty replies, a changed source, and a real translation across a kill.

    python -m benchmarks.documents split --spec commonmark-spec.txt DOCUMENT...
    python -m benchmarks.documents scale DOCUMENT [--sizes 200000 2000000] [--kill]
    python -m benchmarks.documents revision OLD NEW
    python -m benchmarks.documents translate DOCUMENT --base-url URL --out FILE

All but `translate` use a scripted model, whose "translation" changes the word "the".
"""

import argparse
import asyncio
import json
import os
import random
import re
import time
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt

from redraft import Client, Result
from redraft.documents.sections import split_sections
from redraft.temporal.connection import open_connection
from redraft.testing import RecordedRequest, ScriptedModel
from tests.processes import Process, Server, fetch_histories, private_home

_EXAMPLE = re.compile(r"^`{32} example\n(.*?)^\.$", re.MULTILINE | re.DOTALL)
_FAULT_RATE = 0.2
_TASK = "Translate this Markdown into French.\n<text>\n{document}\n</text>"


def check_splitting(spec: Path, documents: list[Path]) -> None:
    examples = [example.replace("→", "\t") for example in _EXAMPLE.findall(spec.read_text())]
    for name, texts in (
        ("CommonMark examples", examples),
        ("documents", [path.read_bytes().decode() for path in documents]),
    ):
        exact = [all(_is_split_exact(text, max_words) for max_words in (1, 50, 800)) for text in texts]
        print(f"{sum(exact)} of {len(texts)} {name} join byte for byte, with no boundary in a fence, table or item.")


def _is_split_exact(text: str, max_words: int) -> bool:
    spans, tokens = split_sections(text, max_words), MarkdownIt().enable("table").parse(text)
    boundary_lines = {text.count("\n", 0, span.start) for span in spans}
    atoms = [token.map for token in tokens if token.map and token.type in ("fence", "table_open", "list_item_open")]
    is_inside = any(line in boundary_lines for first, end in atoms for line in range(first + 1, end))
    return "".join(text[start:end] for start, end in spans) == text and not is_inside


def list_invariants(text: str) -> list[list[str]]:
    """Code blocks, link targets and numbers, read without the product's own rule."""
    tokens = MarkdownIt().enable("table").parse(text)
    links = [
        str(child.attrs) for token in tokens for child in token.children or [] if child.type in ("link_open", "image")
    ]
    return [
        [token.content for token in tokens if token.type in ("fence", "code_block")],
        links,
        re.findall(r"\d+", text),
    ]


def translate_section(request: RecordedRequest) -> str:
    return re.findall(r"(?s)<text>\n(.*)\n</text>", request.prompt)[0].replace(" the ", " le ")


def damage_reply(text: str, generator: random.Random) -> str:
    paragraphs = text.split("\n\n")
    index = generator.randrange(len(paragraphs))
    dropped, repeated = paragraphs[:index] + paragraphs[index + 1 :], paragraphs[: index + 1] + paragraphs[index:]
    mangled = re.sub(r"\d+", lambda number: str(int(number[0]) + 1), text, count=generator.randint(1, 3))
    return generator.choice(["\n\n".join(dropped), "\n\n".join(repeated), mangled])


def build_loop(document: str, model: str = "openai:writer", **sections: int) -> dict[str, Any]:
    return {
        "task": _TASK,
        "inputs": {"document": document},
        "generator": {"model": model},
        "sections": {"input": "document", **sections},
        "evaluators": [{"type": "preserves", "input": "document"}],
    }


async def run_loop(client: Client, loop: dict[str, Any], kill_at_step: int | None = None) -> Result:
    """With `kill_at_step`, the worker gets SIGKILL when that section starts, and another takes over."""
    queue = client.host.get_task_queue("")
    with Process.worker(queue) as worker:
        run = await client.start(loop)
        if kill_at_step is None:
            return await run.result()
        async for event in run.watch():
            if (number := re.search(r"section (\d+) of", event.status.step)) and int(number[1]) >= kill_at_step:
                worker.kill()
                print(f"Killed the worker at: {event.status.step}")
                break
    with Process.worker(queue):
        return await run.result()


async def measure_scale(client: Client, home: Path, options: argparse.Namespace) -> None:
    source, generator = options.document.read_text(), random.Random(1)

    def reply(request: RecordedRequest) -> str:
        text = translate_section(request)
        return damage_reply(text, generator) if generator.random() < _FAULT_RATE else text

    print(
        "| Size | Passed | Intact | Rounds | Calls | Tokens | Seconds | Events | History and payloads |\n"
        + "|---" * 9
        + "|"
    )
    for size in options.sizes:
        repeated = source * (size // len(source) + 1)
        document = repeated[: repeated.rindex("\n#", 0, size) + 1]
        with ScriptedModel({"writer": reply}) as model:
            os.environ.update(model.env)
            stored, started = _count_payload_bytes(home), time.monotonic()
            result = await run_loop(client, build_loop(document), size // 5000 if options.kill else None)
        seconds = time.monotonic() - started
        events = [event async for history in fetch_histories(client.temporal, result.id) for event in history.events]
        stored = _count_payload_bytes(home) - stored + sum(event.ByteSize() for event in events)
        is_intact = list_invariants(result.text or "") == list_invariants(document)
        cells = [f"{len(document) / 1000:,.0f} KB", result.passed, is_intact, len(result.rounds), len(model.requests)]
        cells += [f"{result.usage.total_tokens:,}", f"{seconds:.1f}", f"{len(events):,}", f"{stored / 1e6:.1f} MB"]
        print(f"| {' | '.join(map(str, cells))} |", result.error or "", flush=True)


def _count_payload_bytes(home: Path) -> int:
    return sum(file.stat().st_size for file in home.glob("payloads/*/*"))


async def measure_revision(client: Client, home: Path, options: argparse.Namespace) -> None:
    old, new = options.old.read_text(), options.new.read_text()
    with ScriptedModel({"writer": translate_section}) as model:
        os.environ.update(model.env)
        with Process.worker(client.host.get_task_queue("")):
            first = await (await client.start(build_loop(old))).result()
            afresh = await (await client.start(build_loop(new))).result()
            earlier_count = len(model.requests)
            fork = await (await client.fork(first.id, changes={"inputs": {"document": new}})).result()
    for name, result in ("The new version afresh", afresh), ("A fork of the old version's run", fork):
        print(f"{name}: passed {result.passed}, {result.usage.input_tokens:,} in, {result.usage.output_tokens:,} out.")
    print(f"The fork made {len(model.requests) - earlier_count} calls.")


async def measure_translation(client: Client, home: Path, options: argparse.Namespace) -> None:
    Path(os.environ["REDRAFT_CONFIG"]).write_text(f"[endpoints.server]\nbase_url = {json.dumps(options.base_url)}\n")
    document, started = options.document.read_text(), time.monotonic()
    loop = build_loop(document, f"server:{options.model}", max_words=options.max_words, concurrency=4)
    loop["generator"] |= {"max_output_tokens": 4 * options.max_words, "temperature": 0.3}
    result = await run_loop(client, loop, kill_at_step=7)
    options.out.write_text(result.text or "")
    print(
        f"{result.stop_reason} in {time.monotonic() - started:.0f} s, with {result.usage.describe()}.",
        result.error or "",
    )
    unchanged = [
        span for span in split_sections(document, options.max_words) if document[slice(*span)] in (result.text or "")
    ]
    print(f"{len(unchanged)} sections are still the source's text.")
    for round_ in result.rounds:
        print(f"Round {round_.number}:", *(evaluation.feedback for evaluation in round_.evaluations))
    print(*(finding.message for finding in result.rounds[-1].findings), sep="\n")


async def run_command(home: Path, options: argparse.Namespace) -> None:
    await Server.start()
    await options.measure(Client((await open_connection()).temporal, task_queue="documents"), home, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    split, scale, revision, translate = map(commands.add_parser, ("split", "scale", "revision", "translate"))
    split.add_argument("--spec", type=Path, required=True)
    split.add_argument("documents", type=Path, nargs="*")
    for command, name in (scale, "document"), (translate, "document"), (revision, "old"), (revision, "new"):
        command.add_argument(name, type=Path)
    scale.add_argument("--sizes", type=int, nargs="+", default=[200_000, 2_000_000])
    scale.add_argument("--kill", action="store_true")
    translate.add_argument("--base-url", required=True, help="A Chat Completions server.")
    translate.add_argument("--model", default="model")
    translate.add_argument("--max-words", type=int, default=150)
    translate.add_argument("--out", type=Path, required=True)
    for command, measure in (scale, measure_scale), (revision, measure_revision), (translate, measure_translation):
        command.set_defaults(measure=measure)
    options = parser.parse_args()
    if options.command == "split":
        check_splitting(options.spec, options.documents)
    else:
        with private_home() as home:
            asyncio.run(run_command(home, options))


if __name__ == "__main__":
    main()
