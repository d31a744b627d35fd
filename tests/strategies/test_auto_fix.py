import pytest

from redraft.evaluators.pattern import Regex


@pytest.mark.parametrize("text", ['{"userId": 1}', "See www.example.com/Page", "See [it](docs/Guide.md)"])
def test_case_fix_skips_case_sensitive_content(text: str) -> None:
    assert not list(Regex(pattern="[A-Z]", max=0).propose_fixes(text))


@pytest.mark.parametrize(
    "text", ["**Order now. Any questions?**", "(See above. Any questions?)", "Any questions? We are here to help."]
)
def test_a_required_ending_breaks_no_pair_of_marks_and_is_not_repeated(text):
    assert {fix.text for fix in Regex(pattern=r"Any questions\?\Z").propose_fixes(text)} <= {text}


def test_a_draft_in_curly_quotation_marks_is_not_quoted_again():
    assert not list(Regex(pattern=r'(?s)\A".*"\Z').propose_fixes("“Order now.”"))
