"""Extracts typed objects from restaurant descriptions: `python -m benchmarks.extraction e2e.jsonl --base-url URL`.

Each line has a description, `ref`, and the facts that it was written from, `mr`, as in the E2E NLG data set.
"""

import argparse
import asyncio
import json
import random
import re
import time
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, field_validator

import redraft
from redraft.spec import Writer
from tests.processes import private_home


class Restaurant(BaseModel):
    name: str
    area: Literal["riverside", "city centre"] | None
    family_friendly: bool | None

    @field_validator("name")
    @classmethod
    def check_name(cls, name: str) -> str:
        if not 1 <= len(name.split()) <= 4:
            raise ValueError("must be the name alone")
        return name


def parse_facts(meaning: str) -> Restaurant:
    facts = dict(re.findall(r"(\w+)\[(.*?)\]", meaning))
    is_family_friendly = {"yes": True, "no": False}.get(facts.get("familyFriendly", ""))
    return Restaurant.model_validate(
        {"name": facts["name"], "area": facts.get("area"), "family_friendly": is_family_friendly}
    )


async def extract_rows(options: argparse.Namespace) -> None:
    lines = random.Random(1).sample([json.loads(line) for line in options.data.read_text().splitlines()], options.rows)
    task = "Extract the restaurant from this description. Use null for what it does not say.\n{text}"
    loop = redraft.Loop(
        task=task, inputs={"text": ""}, generator=Writer(model=f"server:{options.model}", max_output_tokens=200)
    )
    config, started = (
        redraft.Config.model_validate({"endpoints": {"server": {"base_url": options.base_url}}}),
        time.monotonic(),
    )
    async with redraft.connect(config) as client:
        rows = [
            row
            async for row in client.map(
                loop, ({"text": line["ref"]} for line in lines), output=Restaurant, concurrency=4
            )
        ]
    typed = [row for row in rows if isinstance(row.output, Restaurant)]
    tokens = sum(row.usage.total_tokens for row in rows)
    print(f"{len(typed)} of {len(lines)} rows are typed, for {tokens:,} tokens in {time.monotonic() - started:.0f} s.")
    for name in Restaurant.model_fields:
        pairs = [(getattr(row.output, name), getattr(parse_facts(lines[row.index]["mr"]), name)) for row in typed]
        print(f"{name}: {sum(str(actual).lower() == str(expected).lower() for actual, expected in pairs)} are right.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--base-url", required=True, help="A Chat Completions server.")
    parser.add_argument("--model", default="model")
    parser.add_argument("--rows", type=int, default=50)
    options = parser.parse_args()
    with private_home():
        asyncio.run(extract_rows(options))


if __name__ == "__main__":
    main()
