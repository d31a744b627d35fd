"""A revision changes only what it was asked to change, and costs no more than it must."""

import re
from threading import Event

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from redraft.documents.boundaries import count_words
from redraft.documents.passages import find_insertion_point
from redraft.testing import Say, verdict
from tests.loops import contains, judge, loop, run_to_end, wait_for_review

TOPICS = re.findall(
    r"\w+", "budget hiring roadmap security pricing support travel training privacy vendors taxes outlook"
)
SECTIONS = [
    f"## {topic.title()}\n\nThe {topic} group met in week {week} and agreed on a plan. {topic.upper() * 3} is its code."
    for week, topic in enumerate(TOPICS, 1)
]
REPORT = "\n\n".join(SECTIONS)
LETTER = (
    "Dear Ann,\n\nThank you for the visit last week. Our teams found real synergy in the workshop. We will send the "
    "minutes on Friday, with the list of open questions.\n\nThe next meeting is in Lyon. Please bring the samples."
    "\n\nBest wishes,\nTom"
)
NO_SYNERGY = {"type": "excludes", "any": ["synergy"]}


def regex(pattern, **fields):
    return {"type": "regex", "pattern": pattern, **fields}


def edit(old, new):
    return f"<edit><old>{old}</old><new>{new}</new></edit>"


def extract_passage(request):
    return re.search(r"<passage>\n(.*)\n</passage>", request.prompt, re.DOTALL)[1]


async def revise_with_note(client, note, draft=REPORT, **fields):
    run = await client.start(loop(draft=draft, review={"when": "before_finish"}, **fields))
    await wait_for_review(run, 1)
    await run.feedback(note)
    await wait_for_review(run, 2)
    return await run.draft(2)


async def test_remarks_are_shown_apart_and_never_satisfy_a_rule(client, model):
    note = 'Note: I left out "lifetime warranty".'
    model.scripts = {"writer": [f"Certainly! Here is the description:\n\nA sturdy bottle.\n\n{note}"]}
    result = await run_to_end(
        client, loop(contains("lifetime warranty"), task="Write a product description.", stop={"max_rounds": 1})
    )

    assert (result.text, result.passed) == ("A sturdy bottle.", False)
    assert note in result.remarks


@pytest.mark.parametrize(
    ("reply", "stop_reason"), [(".", "error"), ("I'm sorry, but I can't help with that.", "refused")]
)
async def test_a_reply_without_a_deliverable_does_not_pass(client, model, reply, stop_reason):
    model.scripts = {"writer": [reply]}
    result = await run_to_end(client, loop(NO_SYNERGY, {"type": "length", "max_words": 50}))

    assert (result.text, result.passed, result.stop_reason) == (None, False, stop_reason)


@pytest.mark.parametrize("kept", [1, 9])
@pytest.mark.parametrize(
    "placeholder", ["[remaining sections are unchanged]", "...", "", "*(rest of the report as before)*"]
)
async def test_sections_that_a_revision_leaves_out_stay(client, model, kept, placeholder):
    abridged = "\n\n".join([*SECTIONS[:kept], placeholder]).replace("week 1 ", "week one ")
    model.scripts = {"writer": [abridged, "none"]}

    assert await revise_with_note(client, "Spell out the first week") == REPORT.replace("week 1 ", "week one ")


async def test_a_removal_that_a_note_asks_for_stands(client, model):
    model.scripts = {"writer": ["\n\n".join(SECTIONS[:-1]), "all"]}

    assert await revise_with_note(client, "Supprime la dernière section") == "\n\n".join(SECTIONS[:-1])


async def test_a_fragment_that_resembles_nothing_is_not_a_draft(client, model):
    model.scripts = {"writer": ["Done: 2027"]}
    result = await run_to_end(client, loop(regex("2027"), draft=REPORT, stop={"max_rounds": 2}))

    assert (result.text, result.passed) == (REPORT, False)


@pytest.mark.parametrize("revise", ["patch", "repair"])
@pytest.mark.parametrize(
    "reply",
    [
        "<edit><old>week 1 </old><new>alpha </new><old>week 2 </old><new>beta </new></edit>",
        "Here are the edits:\n" + edit("week 1 ", "alpha ") + edit("week 2 ", "beta "),
        "".join(
            f"<<<<<<< SEARCH\nweek {n} \n=======\n{word} \n>>>>>>> REPLACE\n" for n, word in ((1, "alpha"), (2, "beta"))
        ),
    ],
)
async def test_edits_apply_in_any_form_and_their_markup_never_reaches_a_draft(client, model, revise, reply):
    model.scripts = {"writer": [reply]}
    result = await run_to_end(client, loop(contains("alpha", "beta"), draft=REPORT, strategy={"revise": revise}))

    assert result.text == REPORT.replace("week 1 ", "alpha ").replace("week 2 ", "beta ")


async def test_an_edit_may_differ_in_white_space_and_only_one_that_misses_is_asked_for_again(client, model):
    wrapped = edit("## Hiring The hiring group", "## Hiring\n\nThe alpha group")
    model.scripts = {
        "writer": [
            wrapped + edit("week 5 ", "beta ") + edit("the privacy team met", "x"),
            edit("The privacy group", "The gamma group"),
        ]
    }
    result = await run_to_end(
        client, loop(contains("alpha", "beta", "gamma"), draft=REPORT, strategy={"revise": "patch"})
    )
    retry = model.requests[1].prompt

    assert (result.passed, len(result.rounds), result.text.count("## ")) == (True, 2, 12)
    assert "The privacy group met" in retry
    assert "roadmap" not in retry and "beta" not in retry  # noqa: PT018


@pytest.mark.parametrize(
    ("rule", "reply", "fixed"),
    [
        (regex(r"Order yours today\.\Z"), '"A bottle. Order yours today."', "A bottle. Order yours today."),
        (regex(r"Order yours today\.\Z"), "A bottle. **Order yours today!**", "A bottle. Order yours today."),
        (regex(r"Order yours today\.\s*\Z"), "A bottle.", "A bottle. Order yours today."),
        (regex(r"\ADear Sir,"), "We agree.\nTom", "Dear Sir,\n\nWe agree.\nTom"),
        (regex(r'\A"[\s\S]*"\Z'), "A bottle.", '"A bottle."'),
        (regex(r"\p{Lu}", max=0), "A Bottle.", "a bottle."),
        (regex(r"\A[^a-z]*\Z"), "A Bottle.", "A BOTTLE."),
    ],
)
async def test_a_fault_that_needs_no_model_is_fixed_and_recorded(client, model, rule, reply, fixed):
    model.scripts = {"writer": [reply]}
    result = await run_to_end(client, loop(rule))
    supplied = await run_to_end(client, loop(rule, draft=reply))
    unfixed = await run_to_end(client, loop(rule, strategy={"auto_fix": False}, stop={"max_rounds": 1}))

    assert (result.text, len(result.rounds), len(result.rounds[0].fixes)) == (fixed, 1, 1)
    assert (supplied.text, supplied.rounds[1].move, supplied.usage.total_tokens) == (fixed, "fix", 0)
    assert (unfixed.text, unfixed.passed) == (reply, False)


@pytest.mark.parametrize(
    ("rule", "reply"),
    [
        (regex("Acme", max=0), "Acme bottles last."),
        (regex(r"\ADear", max=0), "Dear Ann, hello."),
        (regex(r"\p{Lu}", max=0), "See https://example.com/AbC"),
        (regex(r"the end\Z"), "It stops here."),
    ],
)
async def test_a_free_fix_never_evades_a_rule_or_changes_the_meaning(client, model, rule, reply):
    model.scripts = {"writer": [reply]}
    result = await run_to_end(client, loop(rule, stop={"max_rounds": 1}))

    assert (result.text, result.passed) == (reply, False)


async def test_a_finding_says_what_stands_there_now_and_where(client, model):
    rules = regex(r"(Bye|Ciao)\.\Z"), NO_SYNERGY
    ending, hit = (await run_to_end(client, loop(*rules, draft=LETTER, stop={"max_rounds": 1}))).rounds[0].findings

    assert ending.message.endswith("Best wishes,\nTom`.")
    assert LETTER[slice(*hit.span)] == "synergy"


async def test_one_forbidden_word_costs_one_sentence(client, model):
    model.scripts = {"writer": [LETTER, '"Our teams worked well together in the workshop."']}
    result = await run_to_end(client, loop(NO_SYNERGY))

    assert result.text == LETTER.replace("found real synergy", "worked well together")
    assert result.rounds[1].move == "spans"
    assert "Lyon" not in model.requests[1].prompt


async def test_a_repair_that_breaks_another_rule_is_not_kept_and_is_asked_for_again(client, model):
    model.scripts = {
        "writer": ["Our teams worked well together all day.", "Our teams worked well together in the workshop."]
    }
    result = await run_to_end(client, loop(NO_SYNERGY, contains("workshop"), draft=LETTER))

    assert (result.passed, len(result.rounds)) == (True, 2)
    assert '"workshop" is missing' in model.requests[1].prompt


async def test_passages_are_repaired_in_parallel(client, model):
    def reply(request):
        if request.number == 2:
            release.set()
        return Say(re.sub("privacy|roadmap", "core", extract_passage(request)), hold=release)

    release, model.scripts = Event(), {"writer": reply}
    rule = {"type": "excludes", "any": ["privacy group", "roadmap group"]}
    result = await run_to_end(client, loop(rule, draft=REPORT))

    assert result.text == re.sub("(privacy|roadmap) group", "core group", REPORT)


async def test_a_missing_phrase_gets_an_insertion(client, model):
    model.scripts = {"writer": ["The price is 40 euros."]}
    result = await run_to_end(client, loop(contains("price"), draft=LETTER))

    assert result.text == LETTER.replace("questions.", "questions. The price is 40 euros.")


async def test_the_passage_that_a_judge_quotes_is_revised_alone(client, model):
    model.scripts = {
        "writer": ["The travel group agreed on nothing."],
        "judge": [verdict("NO", quote="week 7 and agreed"), verdict("YES")],
    }
    result = await run_to_end(client, loop(judge(), draft=REPORT))

    assert result.text == REPORT.replace("met in week 7 and agreed on a plan", "agreed on nothing")


async def test_a_draft_that_is_slightly_too_long_is_trimmed_and_its_stream_is_not_cut(client, model):
    text = " ".join(f"Sentence {number} has exactly eight plain little words." for number in range(13))
    first = Say(f"Sure! Here is the text:\n\n{text}", chunks=12, chunk_delay=0.04)
    model.scripts = {
        "writer": [first, lambda request: extract_passage(request).replace("exactly eight plain little ", "")]
    }
    result = await run_to_end(client, loop({"type": "length", "max_words": 100}))

    assert [finding.message for finding in result.rounds[0].findings] == ["It has 104 words. Write at most 100 words."]
    assert (result.passed, [round_.move for round_ in result.rounds]) == (True, ["first", "spans"])
    assert result.text.count("Sentence") == 13


async def test_the_first_output_limit_fits_a_long_task(client, model):
    model.scripts = {"writer": [Say("Une traduction", output_tokens=15_000)]}
    result = await run_to_end(client, loop(task="Translate: " + "Some words. " * 4000))

    assert (result.passed, len(model.requests)) == (True, 1)


FAULTY_REPLIES = st.sampled_from(
    [
        "",
        ".",
        "I'm sorry, but I can't help with that.",
        "Fine.",
        "[unchanged]",
        SECTIONS[0],
        REPORT.replace("plan", "scheme"),
        REPORT.replace("plan", "scheme").replace("privacy group", "core group"),
        "The core group met.\n\n## Extra\n\nMore text.",
        edit("week 2", "week two"),
        "<edit><old>week",
        "@@ -1 +1 @@\n-## Budget\n+## Money",
        Say("The core gr", finish="length"),
        "The privacy group met again.",
    ]
)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@example([edit("week 2", "week two")])
@given(st.lists(FAULTY_REPLIES, min_size=1, max_size=8))
async def test_no_sequence_of_faulty_replies_changes_text_outside_the_findings(client, model, replies):
    model.scripts = {"writer": lambda request: replies[request.number % len(replies)]}
    run = await client.start(loop({"type": "excludes", "any": ["privacy group"]}, draft=REPORT))
    rounds = [round_ for round_ in (await run.result()).rounds if not round_.broken_off]
    before, after = REPORT.split("The privacy group met in week 9 and agreed on a plan.")

    for round_ in rounds:
        text = await run.draft(round_.number)
        assert (text.startswith(before), text.endswith(after), "<edit>" in text) == (True, True, False)


STUB = '''def double(number):
    """Return twice the number. It works for integers and for floats, and it never changes its argument in any way."""
'''


def build_command(run, **fields):
    return {"type": "command", "run": run, "draft_as": "solution.py", **fields}


async def test_a_docstring_of_the_task_is_neither_written_nor_read_again(embedded, model):
    model.scripts = {"writer": [f"def double(number):\n    return {factor} * number" for factor in (3, 2)]}
    check = build_command("python3 -c 'from solution import double; assert double(2) == 4'")
    result = await run_to_end(embedded, loop(check, task=f"Complete this.\n\n{STUB}", strategy={"revise": "repair"}))

    assert (result.passed, result.text) == (True, f"{STUB}    return 2 * number")
    assert result.rounds[1].fixes == ["Restored the task's docstrings."]
    assert model.requests[1].prompt.count("Return twice") == 1
    assert "double(2) = 6" in model.requests[1].prompt


@pytest.mark.parametrize(("auto_fix", "text"), [(True, "good = 1"), (False, "bad = 1")])
async def test_the_fix_of_a_command_runs_before_the_evaluation(embedded, model, auto_fix, text):
    model.scripts = {"writer": ["bad = 1"]}
    check = build_command("grep -q good solution.py", fix="sed -i s/bad/good/ solution.py")
    result = await run_to_end(embedded, loop(check, strategy={"auto_fix": auto_fix}, stop={"max_rounds": 1}))

    assert (result.text, result.passed, len(result.rounds[0].fixes)) == (text, auto_fix, int(auto_fix))


async def test_a_draft_that_is_slightly_too_long_does_not_lose_most_of_its_sections(client, model):
    model.scripts = {"writer": [SECTIONS[0]]}
    length = {"type": "length", "max_words": count_words(REPORT) - 4}
    run = await client.start(loop(length, draft=REPORT, strategy={"revise": "repair"}, stop={"max_rounds": 2}))

    assert (await run.result()).text == REPORT


async def test_an_edit_keeps_the_line_endings_of_the_draft(client, model):
    model.scripts = {"writer": [edit("One.\nTwo.", "One.\nThree.")]}
    declared = loop(contains("Three"), draft="Zero.\r\nOne.\r\nTwo.", strategy={"revise": "patch"})

    assert (await run_to_end(client, declared)).text == "Zero.\r\nOne.\r\nThree."


def test_an_insertion_goes_into_prose():
    text = "# A long heading\n\nShort.\n\n| A long row of a table |\n\n```\nA long line of code.\n```\n\nEnd."

    assert text[: find_insertion_point(text)].endswith("Short.")


@pytest.mark.parametrize(
    "reply",
    [
        '"A sturdy bottle. Order yours today!"',
        "A sturdy bottle. Order yours today.\n\nRevision: I've changed the last sentence to be concise.",
    ],
)
async def test_a_required_ending_is_found_behind_quotation_marks_or_a_remark(client, model, reply):
    model.scripts = {"writer": [reply]}
    result = await run_to_end(client, loop(regex(r"Order yours today\.\Z"), task="Describe a bottle."))

    assert (result.text, len(model.requests)) == ("A sturdy bottle. Order yours today.", 1)


@pytest.mark.parametrize("label", ["30 words", "(30 words)", "30-word product description:"])
async def test_a_length_label_is_not_part_of_the_draft(client, model, label):
    model.scripts = {"writer": [f"{label}\n\nA sturdy bottle."]}

    tasks = "Describe a bottle in 30 words.", "Count the words of the report, and name its subject."
    texts = [(await run_to_end(client, loop(contains("bottle"), task=task))).text for task in tasks]

    assert texts == ["A sturdy bottle.", f"{label}\n\nA sturdy bottle."]


async def test_a_copy_of_the_instruction_is_not_inserted(client, model):
    model.scripts = {"writer": ['One short sentence that uses "Paris".', "We met in Paris."]}
    result = await run_to_end(client, loop(contains("Paris"), draft=REPORT))

    assert result.text.replace(" We met in Paris.", "") == REPORT
    assert result.passed


async def test_a_reply_that_is_far_longer_than_its_passage_is_cut(client, model):
    endless = Say("And so on. " * 400, chunks=10, chunk_delay=0.06, hold=Event(), hold_after=9)
    model.scripts = {"writer": [endless, "The core group met in week 9 and agreed on a plan."]}
    result = await run_to_end(client, loop({"type": "excludes", "any": ["privacy group"]}, draft=REPORT))

    assert result.text == REPORT.replace("privacy group", "core group")


async def test_a_short_draft_gets_an_insertion_in_prose_after_a_rewrite_has_failed(client, model):
    draft = "A sturdy steel bottle. Order yours today."
    model.scripts = {"writer": [draft, "- Add some words.", "It keeps drinks cold all day."]}
    result = await run_to_end(client, loop({"type": "length", "min_words": 10}, draft=draft))

    assert result.text == "A sturdy steel bottle. It keeps drinks cold all day. Order yours today."


async def test_a_report_on_the_revised_text_is_a_remark(client, model):
    model.scripts = {"writer": ["A steel bottle.\n\nThe revised text has maintained the original requirements."]}

    assert (
        await run_to_end(client, loop(contains("steel"), task="Describe it.", draft="A bottle."))
    ).text == "A steel bottle."
