"""The text matcher: which phrases it finds, and at which spans."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from redraft.documents.matcher import TextMatcher, find_quote


def find_hits(phrase, text, **options):
    return [text[start:end] for start, end in TextMatcher(text, **options).find_spans(phrase)]


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("24 hours", "in **24** hours, or 24\u00a0hours", ["24** hours", "24\u00a0hours"]),
        ("very good", "_very_ `good`, ***very***\r\n  good", ["very_ `good", "very***\r\n  good"]),
        ("very good", "[very](https://a.example) <b>good</b>", ["very](https://a.example) <b>good"]),
        ("very good", "> very\n> good", ["very\n> good"]),
        ("a.example", "[very](https://a.example)", ["a.example"]),
        ("unbelievable", "un**believ**able un\u00adbe\u200blievable", ["un**believ**able", "un\u00adbe\u200blievable"]),
        ('"Pro"', "the “Pro” plan", ["“Pro”"]),
        ("don\u2019t", "Don't", ["Don't"]),
        ("10-20", "10\u201320", ["10\u201320"]),
        ("wait...", "Wait… go", ["Wait…"]),
        ("750", "容量750ml \uff17\uff15\uff10 7500 A750", ["750", "\uff17\uff15\uff10"]),
        ("重点内容", "这是*重点*内\n容", ["重点*内\n容"]),
        ("Python", "それがPythonです", ["Python"]),
        ("서울", "서울에서", ["서울"]),
        ("하", "한", []),
        ("strasse", "ﬁne Straße", ["Straße"]),
        ("fine", "ﬁne", ["ﬁne"]),
        ("istanbul", "İstanbul", ["İstanbul"]),
        ("việt", "vi\u00ea\u0323t", ["vi\u00ea\u0323t"]),
        ("Acme", "Acme's Acme™ Acme-made Acmes", ["Acme"] * 3),
        ("we", "We're", ["We"]),
        ("homme", "l'homme", ["homme"]),
        ("can", "can't can\u2019t", []),
        ("C", "C++ C#", []),
        ("C++", "C++17", ["C++"]),
        ("B2", "B2B", []),
        ("5 mg", "2.5 mg, 2,5 mg, .5 mg, 25 mg", []),
        ("2.0", "2.0.1 1.2.0 2.05", []),
        ("2.0", "v2.0 is 2.0.", ["2.0"] * 2),
        ("500", "1,500 500,000", []),
        ("102", "10²", []),
        ("2", "1,2,3", ["2"]),
        ("5", "5% $5 3-5\n- 5", ["5"] * 4),
        ("snake_case", "**snake_case** snakecase", ["snake_case"]),
        ("snakecase", "snake_case", []),
        ("23", "2*3 2**3", []),
        ("2 3", "2 * 3", []),
        ("2 * 3", "2 * 3", ["2 * 3"]),
        ("__init__", "init `__init__`", ["__init__"]),
        ("**Note**", "Note **Note**", ["**Note**"]),
        ("**", "a **b**", ["**"] * 2),
        ("***", "a\n***\nb", ["***"]),
        (",", "a, 1,500", [","] * 2),
        ("—", "well-known — yes", ["—"]),
        ("-", "well-known — yes", ["-"]),
        ("“", '"a" “b”', ["“"]),
        ("\u200b", "a\u200bb", ["\u200b"]),
        (" ", "a b", []),
    ],
)
def test_every_hit_is_a_span_of_the_original_text(phrase, text, expected, lenient):
    assert find_hits(phrase, text, lenient=lenient) == expected


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        ("5", "it is \u22125"),
        ("user", "user_id"),
        ("5 m", "5 m²"),
        ("30", "9:30"),
        ("2 cup", "1/2 cup"),
        ("can", "**can**not"),
        ("very good", "very\u200bgood"),
    ],
)
def test_only_a_lenient_matcher_accepts_an_ambiguous_hit(phrase, text):
    assert TextMatcher(text, lenient=True).has_phrase(phrase)
    assert not TextMatcher(text).has_phrase(phrase)


def test_options_control_case_and_word_boundaries():
    assert find_hits("Pro", "pro **Pro** Prose", case_sensitive=True) == ["Pro"]
    assert find_hits("5 mg", "2.**5** mg", whole_words=False) == ["5** mg"]
    assert find_hits("cafe", "café cafes", whole_words=False) == ["cafe"]


@given(st.text(), st.text())
def test_surrounding_text_never_shifts_a_span(before, after):
    text = f"{before} ; **zqx** jvk ; {after}"
    start = len(before) + len(" ; **")

    assert (start, start + len("zqx** jvk")) in TextMatcher(text).find_spans("zqx jvk")


@pytest.mark.parametrize(
    ("quote", "expected"),
    [("“it's very good”", "It\u2019s **very** good"), ("*good* tea…", "good tea"), ("bad", ""), ("", "")],
)
def test_a_quote_resolves_to_the_passage_in_the_text(quote, expected):
    assert find_quote(quote, "It\u2019s **very** good tea.") == expected
