import pytest

from redraft.strategies.span_repair import _choose_separator


@pytest.mark.parametrize(("insertion", "expected"), [("Yes", " "), ("Été", " "), ("Да", " "), ("네", " "), ("好", "")])
def test_insertion_separator_depends_on_script(insertion: str, expected: str) -> None:
    assert _choose_separator(insertion) == expected
