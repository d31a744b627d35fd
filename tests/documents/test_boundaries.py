"""Word and sentence counts."""

import pytest

from redraft.documents.boundaries import count_sentences, count_words, find_sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A well-known fact can't cost $1,500.50", 6),
        ("# Steps\n1. Go\n2) Stay\n- Wait\n* **Run**", 5),
        ("42.", 1),
        ("yes—no — maybe", 3),
        ("这是一个句子。" * 350, 2100),
        ("容量750ml です", 5),
        ("서울에서 만나요", 2),
        ("यह एक है।", 3),
        ("ฉันชอบกินข้าวผัด", 4),
    ],
    ids=lambda value: str(value)[:20],
)
def test_word_count(text, expected):
    assert count_words(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Open at 9 a.m. on Jan. 5.", 1),
        ("It is rich in vitamin C. It has USB-C. Buy it.", 3),
        ("यह एक है। वह दो है। हम तीन हैं।", 3),
        ("J. K. Rowling lives in the U.K. She writes.", 2),
        ('"One is here. Two is here. Three is not."', 3),
        ("'It's here. It isn't there.' (Look. Now.)", 4),
        ("他说「下雨了。带伞。」", 2),
        ('"Why?" he asked. **Nobody knew.** It rained.', 3),
        ("A sentence that is\nwrapped. Another.", 2),
        ("# Title\nText\n\n- one\n- two\n\n**1.** Three", 5),
        ("Half a pair \ud83d here. Two.", 2),
        ('["One is here.", "Two is here."]\n\nP.S. Three is not.', 3),
        ("... --- ***", 0),
    ],
    ids=ascii,
)
def test_sentence_count(text, expected):
    assert count_sentences(text) == expected


def test_sentence_spans_index_the_original_text():
    text = "  # Café\r\n\r\n1.   “雨 falls.”   It   stops.  \n\n\n  End"

    assert [text[start:end] for start, end in find_sentences(text)] == ["Café", "雨 falls", "It   stops", "End"]
