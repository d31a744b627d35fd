"""Tokens for six rounds on a long draft, revised by edits or written out again. The model is scripted."""

import random
import re

import typer

import redraft
from redraft.testing import RecordedRequest, ScriptedModel
from tests.processes import private_home

ROUNDS = 6
ERRORS_PER_ROUND = 3
WORDS = ["harbour", "ledger", "winter", "signal", "copper", "meadow", "lantern", "orchard", "granite", "ferry"]
ERROR_PATTERN = re.compile(r"Sentence \d+ is wrong[^.]*\.")


def build_long_draft(kilobytes: int) -> str:
    rng = random.Random(0)
    count = kilobytes * 1000 // 110
    error_indexes = set(rng.sample(range(count), (ROUNDS - 1) * ERRORS_PER_ROUND))
    return "\n".join(
        f"Sentence {n} is {'wrong' if n in error_indexes else 'right'}: {' '.join(rng.choices(WORDS, k=12))}."
        for n in range(count)
    )


def find_errors(draft: str) -> list[redraft.Finding]:
    """Like a judge, it reports at most `ERRORS_PER_ROUND` errors in each round."""
    return [
        redraft.Finding(message="Fix this.", quote=sentence)
        for sentence in ERROR_PATTERN.findall(draft)[:ERRORS_PER_ROUND]
    ]


def score_draft(draft: str) -> redraft.Verdict:
    return redraft.Verdict(score=1 / (1 + len(ERROR_PATTERN.findall(draft))), findings=find_errors(draft))


def revise_draft(request: RecordedRequest, first_draft: str) -> str:
    """Fixes the reported errors, as edits or as a full draft, whichever the prompt requests."""
    if not (draft_match := re.search(r"<draft>\n?(.*?)\n?</draft>", request.prompt, re.DOTALL)):
        return first_draft
    draft = draft_match[1]
    edits = {finding.quote: finding.quote.replace("wrong", "right") for finding in find_errors(draft)}
    if "<edit>" in request.prompt:
        return "\n".join(f"<edit><old>{old}</old><new>{new}</new></edit>" for old, new in edits.items())
    return ERROR_PATTERN.sub(lambda match: edits.get(match[0], match[0]), draft)


def main(kilobytes: int = 20) -> None:
    first_draft = build_long_draft(kilobytes)
    print("| `strategy.revise` | Rounds | Passed | Input tokens | Output tokens |\n|---|--:|---|--:|--:|")
    for strategy in "repair", "auto":
        with private_home(), ScriptedModel({"writer": lambda request: revise_draft(request, first_draft)}) as model:
            result = redraft.refine(
                "Write a long report.",
                evaluators=[score_draft],
                model="chat:writer",
                max_rounds=ROUNDS,
                strategy={"revise": strategy},
                config=redraft.Config(endpoints=model.endpoints),
            )
        if result.error:
            raise SystemExit(f"The run stopped with {result.stop_reason}: {result.error}")
        tokens = f"{result.usage.input_tokens:,} | {result.usage.output_tokens:,}"
        print(f"| {strategy} | {len(result.rounds)} | {result.passed} | {tokens} |")


if __name__ == "__main__":
    typer.run(main)
