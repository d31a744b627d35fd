"""A document is split at its structure, and its sections join to the same bytes."""

from hypothesis import given
from hypothesis import strategies as st

from redraft.documents.blocks import find_blocks
from redraft.documents.boundaries import count_words
from redraft.documents.masks import Masker
from redraft.documents.sections import get_section_context, split_sections

FENCE = "```python\n# not a heading\n\nprint(1)\n\nprint(2)\n```\n"
TABLE = "| a | b |\n|---|---|\n| one two | three four |\n| five | six |\n"
ITEM = "- first paragraph of an item\n\n  second paragraph of it\n\n  ```\n  nested code\n  ```\n"
PIECES = [
    FENCE,
    TABLE,
    ITEM,
    "# Title\n",
    "Setext\n===\n",
    "> quoted\n>\n> text\n",
    "<div>\nraw html\n</div>\n",
    "\n",
    "\r\n",
    "    indented\n",
    "[a]: /url\n",
    "Some words. [A link](https://example.com/a_(b)).",
    "文です。",
    "\ufeff",
    "%%C1%%",
    "https://link.test/L1",
    "\t",
    "\x0c",
]
documents = st.lists(st.sampled_from(PIECES) | st.text(max_size=10), max_size=25).map("".join)


def split(text, max_words):
    return [text[start:end] for start, end in split_sections(text, max_words)]


@given(documents, st.integers(1, 30))
def test_sections_join_to_the_document(text, max_words):
    assert "".join(split(text, max_words)) == text


@given(documents)
def test_masking_is_reversible(text):
    masker = Masker(text, ["code", "links"])
    assert masker.unmask_text(masker.mask_text(text)) == text


def test_no_boundary_falls_inside_a_fence_a_table_or_a_list_item():
    blocks = [FENCE, TABLE, ITEM, ITEM, "> quoted\n>\n> text\n"]
    assert split("\n".join(blocks), 1) == [f"{block}\n" for block in blocks[:-1]] + blocks[-1:]


def test_higher_headings_are_used_first_and_a_heading_stays_with_its_text():
    chapters = [f"# {name}\n\n## One\n\n{'word ' * 20}\n\n## Two\n\n{'word ' * 20}\n\n" for name in "AB"]
    assert split("".join(chapters), 50) == chapters
    assert [section[:12] for section in split(chapters[0], 25)] == ["# A\n\n## One\n", "## Two\n\nword"]


def test_plain_text_without_blank_lines_is_split_between_sentences():
    text = " ".join(f"Sentence {number} has `a. B` and ends here." for number in range(200))
    sections = split(text, 50)
    assert max(map(count_words, sections)) <= 50
    assert all(section.startswith("Sentence") for section in sections)


def test_a_change_to_one_entry_leaves_the_other_sections_as_they_were():
    entries = [f"## Entry {number}\n\n{'word ' * 30}\n\n" for number in range(300)]
    before = split("".join(entries), 200)
    entries[100] += "extra " * 60 + "\n\n"
    assert len(set(split("".join(entries), 200)) - set(before)) <= 3 < len(before) / 20


def test_front_matter_is_one_block():
    assert [block.kind for block in find_blocks("---\ntitle: A\ndate: 1\n---\n\nText\n")] == ["front", "p"]


def test_a_section_knows_its_headings_and_neighbors_without_their_link_targets():
    text = "# Guide\n\n## Old\n\nGone.\n\n## Setup\n\nSee [this](https://example.com).\n\nMiddle.\n\nLast words.\n"
    start = text.index("Middle")
    [section] = [span for span in split_sections(text, 1) if span.start == start]
    assert get_section_context(text, section) == (["Guide", "Setup"], "See [this]().", "Last words.")


def test_masks_hide_code_blocks_and_every_form_of_link_target():
    text = (
        '[a](https://a.example/x "Title") ![b](img/b.png) <https://c.example> <a href="#d">d</a> https://e.example/e.\n\n'
        f"[f]: /f\n\n[^1]: Note\n\n{ITEM}\n{FENCE}"
    )
    assert Masker(text, ["code", "links"]).mask_text(text).replace("https://link.test/", "") == (
        '[a](L1 "Title") ![b](L2) <L3> <a href="L4">d</a> L5.\n\n[f]: L6\n\n[^1]: Note\n\n'
        "- first paragraph of an item\n\n  second paragraph of it\n\n  %%C1%%\n\n%%C2%%\n"
    )


def test_a_nested_block_gets_its_indentation_back_if_the_model_drops_it():
    assert Masker(ITEM, ["code"]).unmask_text("- un\n\n%%C1%%\n") == "- un\n\n  ```\n  nested code\n  ```\n"
