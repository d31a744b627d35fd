"""The rules, as pure functions."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redraft.documents.boundaries import count_sentences, count_words
from redraft.spec import Contains, Excludes, Json, Length, Regex

PERSON = {"type": "object", "properties": {"age": {"type": "integer"}, "id": {"pattern": "^a"}}, "required": ["age"]}


@pytest.mark.parametrize(
    ("rule", "text", "passes"),
    [
        (Length(max_words=3), "one - two, three", True),
        (Length(max_words=2), "it's one two", False),
        (Length(min_chars=3, max_chars=3), "日本語", True),
        (Length(min_lines=2, max_lines=2), "a\r\n\r\nb\n", True),
        (Length(min_sentences=2, max_sentences=2), "Dr. Ada paid 3.50 today, e.g. for tea. Why?", True),
        (Length(min_sentences=3, max_sentences=3), '1. Go now!\n2. "Stay." Then go...', True),
        (Length(min_sentences=2), "雨です。傘を。", True),
        (Contains(all=["python", "C++"]), "Python's and C++17", True),
        (Contains(all=["Java"]), "JavaScript", False),
        (Contains(all=["Java"], whole_words=False), "JavaScript", True),
        (Contains(all=["Java"], case_sensitive=True), "java", False),
        (Contains(all=["don't go"]), "Don\u2019t\ngo", True),
        (Contains(all=["café"]), "cafe\u0301", True),
        (Contains(all=["猫", "Python"]), "我的猫喜欢Python语言", True),
        (Contains(any=["a", "b"]), "b", True),
        (Excludes(any=["rock"]), "A rocket", True),
        (Excludes(any=["rock"]), "_ROCK_ on", False),
        (Contains(any=["5 mg", "2.0", "can", "C"]), "2.5 mg, 2.0.1, can't, C++", False),
        (Contains(all=["24 hours", '"Pro"', "750"]), "**24** hours of “Pro”, 容量750ml", True),
        (Contains(all=["user"]), "user_id", False),
        (Excludes(any=["user"]), "user_id", False),
        (Excludes(any=["guaranteed returns"]), "**guaranteed** returns", False),
        (Length(max_words=50), "这是一个句子。" * 350, False),
        (Regex(pattern="^Dear "), "Hi\nDear Ada", True),
        (Regex(pattern=",", max=0), "a, b", False),
        (Regex(pattern="a", max=2), "none", True),
        (Regex(pattern="a", min=2, max=2), "banana", False),
        (Json(), "[1, 2]", True),
        (Json(), "NaN", False),
        (Json(), 'Sure! {"a": 1}', False),
        (Json(), "[" * 100_000, False),
        (Json(schema=PERSON), '{"age": 3, "id": "ab"}', True),
        (Json(schema=PERSON), '{"age": "3"}', False),
        (Json(schema=PERSON), '{"age": 3, "id": "ba"}', False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_rule_passes_or_gives_findings(rule, text, passes):
    verdict = rule.check(text)

    assert verdict.meets(1) == passes
    assert bool(verdict.findings) != passes


def test_a_finding_says_how_a_format_is_written():
    (finding,) = Json(schema={"format": "date"}).check('"5 March 2027"').findings

    assert finding.message.endswith("Write it as YYYY-MM-DD.")


def test_a_smaller_excess_scores_higher():
    near, far = (Length(max_words=10).check("word " * count).score for count in (11, 50))
    assert 1 > near > far > 0


@pytest.mark.parametrize("rule", [Excludes(any=["big win"]), Regex(pattern="win", max=1)])
def test_every_excess_hit_is_a_finding(rule):
    lines = ["A win.", "One **big** win.", "Another big win.", "A BIG win again."]

    assert [finding.quote for finding in rule.check("\n".join(lines)).findings] == lines[1:]


def test_a_frequent_phrase_does_not_displace_the_findings_of_another():
    findings = Excludes(any=["very", "unique"]).check("very " * 100 + "unique").findings

    assert {finding.message for finding in findings} == {'Do not use "very".', 'Do not use "unique".'}


def test_a_finding_quotes_the_span_that_breaks_the_rule():
    text = "We are a small and friendly company that has found real synergy in all of its many new products."
    [finding] = Excludes(any=["synergy"]).check(text).findings

    assert "synergy" in finding.quote
    assert finding.quote in text
    assert len(finding.quote) < len(text)


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (Regex(pattern=r"^(a|aa)+(?<!b)\1$"), "a" * 80 + "!"),
        (Json(schema={"pattern": r"^(a|aa)+(?<!b)\1$"}), f'"{"a" * 80}!"'),
        (Json(schema={"patternProperties": {r"^(a|aa)+(?<!b)\1$": {"type": "string"}}}), f'{{"{"a" * 80}!": 1}}'),
    ],
    ids=["regex", "pattern", "patternProperties"],
)
def test_a_rule_that_times_out_is_no_verdict(rule, text):
    assert rule.check(text).score is None


@settings(max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([*"ab5 \n*_`.,'\"()[]>#|-?猫。\u200b", " ", "1. ", "Dr. ", "It ", "U.S. "]), max_size=25)
)
def test_no_prefix_of_a_passing_text_with_markup_is_cut(pieces):
    text = "".join(pieces).strip()
    limits = [Length(max_words=count_words(text)), Length(max_sentences=count_sentences(text))]

    for rule in limits:
        assert all(rule.check_prefix(text[:end]).score is None for end in range(len(text) + 1))


@pytest.mark.parametrize(
    ("rule", "streamed", "is_cut"),
    [
        (Length(max_words=10), "word " * 14, False),
        (Length(max_words=10), "word " * 20, True),
        (Length(max_sentences=1), "It rains. " * 5, True),
        (Excludes(any=["rock"]), "A rock and", False),
        (Json(), "Here is", False),
    ],
)
def test_a_stream_is_cut_only_when_it_is_beyond_repair(rule, streamed, is_cut):
    assert (rule.check_prefix(streamed).score == 0) == is_cut
