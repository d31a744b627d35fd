import asyncio

import pytest

from redraft.documents.boundaries import TextSpan
from redraft.strategies.guard import _ask_which_removals_are_meant


@pytest.mark.parametrize(
    ("reply", "expected"), [("1 and 3", {0, 2}), ("1\u20132", {0, 1}), ("All of them.", {0, 1, 2}), ("none", set())]
)
def test_confirmed_removals_are_parsed(reply: str, expected: set[int]) -> None:
    async def ask(_: str) -> str:
        return reply

    omissions = {TextSpan(index, index + 1): "text" for index in range(3)}
    assert {span.start for span in asyncio.run(_ask_which_removals_are_meant(omissions, ask))} == expected
