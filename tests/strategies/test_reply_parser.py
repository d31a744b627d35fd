# ruff: noqa: RUF001
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from redraft.strategies.reply_parser import ParsedReply, get_stable_prefix, parse_reply

TASK = "Write a product description for a kettle."
EMAIL_TASK = "Write a short email to Sam about the invoice."
TEXT = "The kettle boils in a minute.\n\nIt holds two litres."
EMAIL = "Hi Sam,\n\nThe invoice is attached."
PAGE = "# Kettle\n\n```sh\nboil\n```\n\nIt prints:\n\n```\ndone\n```"
DIFF = "--- a/x.py\n+++ b/x.py\n@@ -1,2 +1,2 @@\n-a\n+b\n \n"
HELPER = "def square(x):\n    return x * x"
MAIN = "def total(values):\n    return sum(map(square, values))"

PREFACES = [
    "Certainly! Here is the French translation:",
    "Sure!\n\nHere's a shorter version:",
    "Of course!",
    "Sure, I'd be happy to help. Here are a few lines:",
    "**Here’s the revised draft:**",
    "Here is a product description for the kettle:",
    "Here is the revised version.",
    "Below is the 50-word blurb you asked for:",
    "You're right, I apologize for the mistake. Here is the corrected text:",
    "I've shortened the text. Here it is:",
    "I've revised the draft to fit the word limit:",
    "**Revised version:**",
    "Thanks for pointing that out. Here's the fixed version:",
    "Bien sûr ! Voici la traduction :",
    "Gerne! Hier ist die überarbeitete Fassung:",
    "¡Claro! Aquí tienes la descripción:",
    "Ecco la traduzione:",
    "Aqui está a tradução:",
    "Вот перевод:",
    "好的，以下是翻译：",
    "以下是修改后的版本：",
    "承知しました。以下が商品の説明文です：",
]
CLOSINGS = [
    "Let me know if you'd like any changes!",
    "Let me know if you have questions.",
    "Let me know if you want it shorter.",
    "I hope this helps!",
    "Hope this helps! Let me know if you need anything else.",
    "Would you like me to make it more formal?",
    "If you want, I can also write a longer version.",
    "Feel free to adjust the wording.",
    "What I improved: the opening is shorter.",
    "**What I improved:**\n- Shorter opening\n- Active voice\n\nI hope this helps.",
    "### Changes made\n\n1. Removed a sentence.\n2. Fixed the tone.",
    "Would you like a shorter version?",
    "Note: I removed the claim about the warranty.",
    "(Word count: 11)",
    "*(11 words)*",
    'Note: I left out "lifetime warranty".',
    "*Note: I omitted the price, since none was given.*",
    '(Note: The phrase "lifetime warranty" was omitted.)',
    "I kept it under 50 words, as requested.",
    "This version stays within the word limit.",
    "N'hésitez pas à me dire si vous souhaitez des modifications.",
    "Lass mich wissen, wenn du Änderungen möchtest.",
    "Espero que te sirva.",
    "Remarque : j'ai omis la garantie.",
    "如需修改，请告诉我。",
    "希望这对你有帮助！",
    "修正が必要な場合はお知らせください。",
]
FIRST_LINES = [
    "Here is what you need to pack:",
    "Here is the kettle that you have been waiting for.",
    "Here is why this version is faster:",
    "Here's the thing: kettles are slow.",
    "Here is the story of a kettle:",
    "Here is our new version:",
    "# Here is the summary:",
    "Here lies a kettle.",
    "Sure, it looks plain. But it works.",
    "Of course, not every kettle is equal:",
    "Voici notre nouvelle bouilloire :",
    "I kept my word.",
    "I can't help falling for this kettle.",
    "Note: descale it monthly.",
    "---\ntitle: Kettle\n---",
]
LAST_LINES = [
    "Note: The base gets hot.",
    "Note: I am away until Monday.",
    "P.S. Let me know if you'd like any changes.",
    "Let me know in the comments if you have questions!",
    "If you have any questions, feel free to contact us.",
    "If you want tea, add water.",
    "Feel free to adjust the seasoning to taste.",
    "Let me know if you still love me",
    "I hope this winter ends.",
    "Would you like to make better tea?",
    '"Let me know if you need anything else," she said.',
    "I kept the letter.",
    "This version adds a timer.",
    "## Changes\n\n- Added a timer\n- Fixed the lid",
    "500 words",
    "---",
    "Wrap comments in `<remarks>` tags.",
    "The <remarks> tag is optional.",
]
REFUSALS = [
    "I'm sorry, but I can't help with that.",
    "I’m sorry, I cannot assist with this request. Is there anything else I can do?",
    "I can't write that description.\n\nIf you have another request, let me know.",
    "As an AI language model, I am unable to provide that.",
    "Sorry.",
    "Je suis désolé, mais je ne peux pas vous aider.",
    "Es tut mir leid, aber dabei kann ich nicht helfen.",
    "Lo siento, pero no puedo ayudar con eso.",
    "抱歉，我无法协助处理该请求。",
    "申し訳ありませんが、そのリクエストにはお応えできません。",
]


def parse(reply, task=TASK, **options):
    return parse_reply(reply, task=task, **options)


def fence(code, info="python"):
    return f"```{info}\n{code}\n```"


@pytest.mark.parametrize("separator", ["\n\n", "\n", "\n\n---\n\n", "\r\n\r\n"])
@pytest.mark.parametrize("preface", PREFACES)
def test_a_preface_is_a_remark(preface, separator):
    assert parse(preface + separator + TEXT) == ParsedReply(TEXT, preface, False)


@pytest.mark.parametrize("separator", ["\n\n", "\n", "\n\n---\n\n", "\r\n\r\n"])
@pytest.mark.parametrize("closing", CLOSINGS)
def test_a_closing_is_a_remark(closing, separator):
    assert parse(TEXT + separator + closing) == ParsedReply(TEXT, closing, False)


def test_a_preface_may_share_its_line_with_the_text():
    assert parse("Sure! Here is the translation: Bonjour") == ("Bonjour", "Sure! Here is the translation:", False)


@pytest.mark.parametrize(
    "reply", [*(f"{line}\n\n{TEXT}" for line in FIRST_LINES), *(f"{TEXT}\n\n{line}" for line in LAST_LINES)]
)
def test_content_that_resembles_a_remark_stays(reply):
    assert parse(reply) == (reply, "", False)


def test_front_matter_after_a_preface_stays():
    page = "---\ntitle: Kettle\n---\nText"
    assert parse(f"Here is the page:\n\n{page}").text == page


@pytest.mark.parametrize(
    ("reply", "options"),
    [
        (f"{EMAIL}\n\nLet me know if you have questions.", {}),
        (f"{EMAIL}\n\nThanks!\n\nLet me know if you have questions.", {}),
        (f"{EMAIL}\n\nLet me know if you have questions.\n\nBest,\nAnna", {"task": EMAIL_TASK}),
        ("It is attached.\n\nLet me know if you'd like any changes.", {"task": EMAIL_TASK}),
        (f"Sure, here are the steps:\n\n{TEXT}\n\nI hope this helps!", {"task": "Reply to this customer."}),
        (f"Here is a summary of the call:\n\n{TEXT}", {"task": EMAIL_TASK}),
        (f"Absolutely.\n\n{TEXT}", {"task": "Is it fast?"}),
        (f"{TEXT}\n\nI hope this helps!", {"task": 'End with "I hope this helps".'}),
        (f"{TEXT}\n\nI hope this helps!", {"task": 'Include "hope this helps".'}),
        (f"Here is the summary:\n\n{TEXT}", {"task": "Begin with the words here is."}),
        (f"Here is the summary:\n\n{TEXT}", {"base": "Here is the summary:\n\nOld."}),
        (f"{TEXT}\n\nLet me know if you have questions.", {"base": "Old.\n\nLet me know of any doubts."}),
        (f"{TEXT}\n\nEspero que te sirva.", {"task": "Translate into Spanish:\n\nIt boils.\n\nI hope this helps."}),
        (f"{TEXT}\n\n## Changes\n- Added a timer", {"base": TEXT}),
        (f"{TEXT}\n\nWord count: 11", {"task": "Describe it, and state the word count."}),
        (f"{TEXT}\n\nWhat I changed:\n- The lid", {"task": "Write a pull request description."}),
        (f"{TEXT}\n<remarks>Hot.</remarks>", {"task": "Put warnings in <remarks> tags."}),
        (fence(PAGE, "markdown"), {"task": "Give the page in a code block."}),
        ("I'm sorry, but I can't help with that.", {"task": "Write a sentence that politely declines."}),
        ("I am so sorry.", {"task": "Write an apology."}),
        ("I'm sorry, but I can't provide a refund.", {"task": EMAIL_TASK}),
        ("I'm sorry, I can't provide 800 words.\n\nThe war began in 1914.", {}),
        ("I'm sorry to hear about your loss.", {}),
    ],
)
def test_the_task_the_base_and_the_genre_make_a_line_content(reply, options):
    assert parse(reply, **options) == (reply, "", False)


@pytest.mark.parametrize(
    ("text", "closing"),
    [
        (f"{EMAIL}\n\nBest regards,\nAnna", "Let me know if you have questions."),
        (f"{EMAIL}\n\nBest,\nAnna Berg\nSales\nAcme Ltd", "I hope this helps!"),
        (EMAIL, "Let me know if you'd like a more formal tone."),
        (EMAIL, 'Note: I left out "lifetime warranty".'),
    ],
)
def test_a_remark_after_an_email_is_removed(text, closing):
    assert parse(f"{text}\n\n{closing}", EMAIL_TASK) == (text, closing, False)


def test_a_remark_that_mentions_a_required_or_forbidden_phrase_is_removed():
    reply = f'Certainly! Here is the text:\n\n{TEXT}\n\nNote: I left out "lifetime warranty".'
    task = 'Include "lifetime warranty". Do not use "certainly".'
    assert parse(reply, task).text == TEXT


@pytest.mark.parametrize("reply", REFUSALS)
def test_a_refusal_has_no_deliverable(reply):
    assert parse(reply) == ("", reply, True)


@pytest.mark.parametrize(
    "reply",
    [
        f"{TEXT}\n\n<remarks>No price.</remarks>\n",
        f"{TEXT} <remarks>No price.</remarks>",
        f"{TEXT}\n<remarks>\nNo price.",
        f"<remarks>No price.</remarks>\n{TEXT}",
        f"<remarks>No price.\n\n{TEXT}",
        f"<draft>\n{TEXT}\n</draft>\n<remarks>No price.</remarks>",
        f"<draft>\n{TEXT}\n<remarks>No price.</remarks>\n</draft>",
        f"<revised_draft>{TEXT}</revised_draft>\n\nNo price.",
        f"<draft>\n{TEXT}\n<remarks>No price.",
        f"{fence(TEXT, 'markdown')}\n<remarks>No price.</remarks>",
    ],
)
def test_tags_are_parsed(reply):
    assert parse(reply) == (TEXT, "No price.", False)


@pytest.mark.parametrize(
    "reply",
    [
        f"<product description>\n{TEXT}",
        f"<product description>\n{TEXT}\n</product description>",
        f"Here is the text:\n\n<Product_Description> {TEXT}</Product_Description>\n\nI hope this helps!",
        f"<response>{TEXT}</response>\n<remarks>No price.</remarks>",
    ],
)
def test_an_invented_tag_around_the_reply_is_removed(reply):
    assert parse(reply).text == TEXT
    assert all(TEXT.startswith(get_stable_prefix(reply[:length], task=TASK)) for length in range(len(reply)))


@pytest.mark.parametrize(
    ("reply", "options"),
    [
        (f"<product>\n{TEXT}", {}),
        (f"<customer>\n{TEXT}", {"task": "Write a letter to the customer."}),
        (f"<p>{TEXT}</p>", {}),
        ("<description>\n<name>Kettle</name>\n</description>", {}),
        (f"<description>Fast.</description>\n\n{TEXT}", {}),
        (f"<description>{TEXT}</description>", {"task": f"{TASK} Use XML."}),
        (f"<description>{TEXT}</description>", {"base": "<description>Old.</description>"}),
        (f"<description>{TEXT}</description>", {"filenames": ["kettle.xml"]}),
    ],
)
def test_a_leading_tag_that_may_be_content_stays(reply, options):
    assert parse(reply, **options).text == reply


@pytest.mark.parametrize("reply", ["", "<draft></draft>", "```\n```", "<remarks>Which?</remarks>", "Here is the text:"])
def test_a_reply_may_have_no_deliverable(reply):
    assert parse(reply).text == ""


@pytest.mark.parametrize(
    "reply",
    [
        fence(PAGE, "markdown"),
        f"````md\n{PAGE}\n````",
        f"```markdown\n{PAGE}",
        f"Sure! I put it together for you.\n\n{fence(PAGE, 'markdown')}\n\nSave it as README.md.",
    ],
)
@pytest.mark.parametrize("filenames", [[], ["README.md"], ["draft.txt"]])
def test_a_page_is_taken_out_of_its_fence(reply, filenames):
    assert parse(reply, filenames=filenames).text == PAGE


@pytest.mark.parametrize(
    "reply",
    [
        PAGE,
        fence(HELPER),
        f"{fence('a', '')}\n\nbecomes\n\n{fence('b', '')}",
        f"{fence('*a*', 'markdown')}\n\nand\n\n{fence('**b**', 'markdown')}",
        f"{fence('ls', '')}\n\nThis lists the files.",
    ],
)
def test_code_blocks_in_prose_stay(reply):
    assert parse(reply).text == reply


@pytest.mark.parametrize(
    ("reply", "remarks"),
    [
        ('```json\n{"a": [1]}\n```\nThe unit is litres.', "The unit is litres."),
        ('The data you need:\n{"a": [1]}\n\nThe unit is litres.', "The data you need:\n\nThe unit is litres."),
        ('Here is the JSON: {"a": [1]}', "Here is the JSON:"),
    ],
)
def test_json_is_extracted(reply, remarks):
    assert parse(reply, filenames=["draft.json"]) == ('{"a": [1]}', remarks, False)


@pytest.mark.parametrize("reply", ['{"a":\n[1]\n', '{"a": 1}\n{"a": 2}', '{"a": 1}, "b": 2}', '{"a": "```"}'])
def test_a_fragment_of_json_is_not_extracted(reply):
    assert parse(reply, filenames=["draft.json"]).text == reply.strip()


@pytest.mark.parametrize("filename", ["calc.py", "draft.txt"])
@pytest.mark.parametrize(
    ("first", "second"), [(HELPER, MAIN), (HELPER, "def main():\n    square(2)"), ("import math\nSCALE = 2", MAIN)]
)
def test_the_parts_of_a_module_are_joined_in_order(first, second, filename):
    parsed = parse(f"First:\n{fence(first)}\nThen:\n{fence(second)}", filenames=[filename])
    assert parsed == (f"{first}\n\n\n{second}", "First:\n\nThen:", False)


@pytest.mark.parametrize(
    "other",
    [
        fence("print(square(2))"),
        fence("def test_square():\n    assert square(2) == 4"),
        fence("from calc import square\n\ndef show():\n    print(square(2))"),
        "Example usage:\n" + fence("def main():\n    print(square(2))"),
        "The old version was:\n" + fence("def square(x):\n    return x + x"),
        "**util.py**\n" + fence(MAIN),
        "And in `util.py`:\n" + fence(MAIN),
        fence(f"# util.py\n{MAIN}"),
        fence(MAIN, 'python title="util.py"'),
    ],
)
def test_a_block_that_is_not_part_of_the_module_is_a_remark(other):
    assert parse(f"{fence(HELPER)}\n\n{other}", filenames=["calc.py"]) == (HELPER, other, False)


def test_a_block_for_another_file_is_never_the_deliverable():
    reply = f"### util.py\n{fence(HELPER)}"
    assert parse(reply, filenames=["calc.py"]) == ("", reply, False)
    assert parse(reply, filenames=["src/util.py"]).text == HELPER
    assert parse(reply, filenames=["draft.txt"]).text == HELPER


def test_the_default_filename_takes_code_out_of_a_fence_but_not_out_of_a_document():
    assert parse(f"{fence('pip install x', 'sh')}\n{fence(HELPER)}\nDone.", filenames=["draft.txt"]).text == HELPER
    assert parse(PAGE, filenames=["draft.txt"]).text == PAGE


@pytest.mark.parametrize("filenames", [["fix.patch"], ["draft.txt"]])
@pytest.mark.parametrize("reply", [DIFF, f"Here is the patch:\n```diff\n{DIFF}```\n"])
def test_a_diff_keeps_its_blank_context_line(reply, filenames):
    assert parse(reply, filenames=filenames).text == DIFF


@pytest.mark.parametrize(
    ("program", "filename"),
    [
        ("cat <<'EOF'\n```sh\nexit 0\n```\nEOF\nexit 1", "run.sh"),
        ("mkdir docs\ncat <<'EOF'\n```sh\nexit 0\n```\nEOF\nexit 1", "draft.txt"),
        (f"{HELPER}\n# Note: I left out validation.", "calc.py"),
        (f"{HELPER}\n# Changes made:\n# - Fixed the words", "calc.py"),
        ("/// <remarks>Pure.</remarks>\nclass A {}\n/// <remarks>Empty.</remarks>", "A.cs"),
        ("    return x  ", "body.py"),
    ],
)
def test_a_program_stays_whole(program, filename):
    assert parse(program, filenames=[filename]) == (program, "", False)


@pytest.mark.parametrize(
    ("streamed", "expected"),
    [
        ("We love synergy and", "We love synergy and"),
        ("Certainly! Here is the Fre", ""),
        ("Certainly! Here is the French translation:\n\nLa bouilloire est", "La bouilloire est"),
        (f"{TEXT}\n\nLet me kn", TEXT),
        (f"{TEXT}\n\n---\n\nWhat I improved:\n- The tone\n- The", TEXT),
        (f"{TEXT} <rem", TEXT),
        (f"{TEXT}\n\nLet me know.\n\nThe lid locks.", f"{TEXT}\n\nLet me know.\n\nThe lid locks."),
        ("```markdown\n# Kettle\n\nIt", ""),
        ("<draft>\nThe kettle", ""),
        ('"The kettle boils', ""),
        ("I'm sorry, but I", ""),
    ],
)
def test_the_stable_prefix_excludes_only_what_is_undecided(streamed, expected):
    assert get_stable_prefix(streamed, task=TASK) == expected


MARKUP = ["<product description>", "</product description>"]
MARKUP += ["```", "```markdown", "```python", "<draft>", "</draft>", "<remarks>", "</remarks>", "---", "- a", "1.", '"']
FRAGMENTS = st.one_of(
    *map(st.sampled_from, [PREFACES, CLOSINGS, FIRST_LINES + LAST_LINES, REFUSALS, MARKUP]),
    st.sampled_from([TEXT, EMAIL, PAGE, DIFF, "Best,\nAnna", "word " * 130]),
    st.text(" \n\r*#-_(<`:.a", max_size=4),
)
REPLIES = st.lists(st.tuples(FRAGMENTS, st.sampled_from(["\n\n", "\n", " ", ""])).map("".join), max_size=6).map("".join)


@settings(deadline=None, max_examples=300)
@example("Here is the translation: 1.\n\n<draft>Text", TASK, "")
@example("<remarks>One.\n\nTwo words.</remarks>Text", TASK, "")
@given(REPLIES, st.sampled_from([TASK, EMAIL_TASK]), st.sampled_from(["", TEXT]))
def test_the_text_is_verbatim_and_starts_with_every_stable_prefix(reply, task, base):
    text = parse_reply(reply, task=task, base=base).text
    assert text in reply
    for length in range(len(reply) + 1):
        assert text.startswith(get_stable_prefix(reply[:length], task=task, base=base))
