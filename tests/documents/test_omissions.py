import random

import pytest

from redraft.documents import omissions
from redraft.documents.omissions import compare_revision


@pytest.mark.parametrize(("letters", "space"), [("abcdefghijklmnop", " "), (list(map(chr, range(0x4E00, 0x5A00))), "")])
def test_edited_lines_are_paired_across_a_long_omission_above_the_comparison_limit(monkeypatch, letters, space):
    monkeypatch.setattr(omissions, "_MAX_COMPARISONS", 1000)
    choose = random.Random(0).choices
    lines = [space.join("".join(choose(letters, k=5)) for _ in range(8)) for _ in range(300)]
    expected = [line if 40 <= index < 260 else f"{line} too" for index, line in enumerate(lines)]

    revision = compare_revision("\n".join(lines), "\n".join(expected[:40] + expected[260:]), is_code=False)

    assert revision.restore_text().splitlines() == expected
