"""A long document is written, evaluated and revised section by section."""

import json
import re
from itertools import count
from threading import Event

import pytest

from redraft import InputError, Loop
from redraft.testing import Fail, Say, verdict
from redraft.validation import validate
from tests.loops import contains, judge, loop, run_to_end, wait_for_review, wait_for_status, wait_until

TOPICS = ["setup", "billing", "backups", "security", "support", "limits"]
CHAPTERS = [
    f"## {topic.title()}\n\nThe {topic} guide has {number + 2} steps, see [the docs](https://example.com/{topic}).\n\n"
    f"```sh\nrun --{topic}\n```\n\nThe {topic} team answers within a day.\n\n"
    for number, topic in enumerate(TOPICS)
]
DOCUMENT = "".join(CHAPTERS)
PRESERVES = {"type": "preserves", "input": "document"}


def translate(text):
    return text.replace("The ", "Le ")


def extract_section(request):
    return re.search(r"<text>\n(.*?)\n</text>", request.prompt, re.DOTALL)[1]


def reply_with_translation(request):
    return translate(extract_section(request))


def revise_draft(request):
    return re.search(r"(?s)<(draft|passage)>\n(.*?)\n</\1>", request.prompt)[2].replace("a day", "an hour")


def translate_or_revise(request):
    return (revise_draft if re.search("<draft>|<passage>", request.prompt) else reply_with_translation)(request)


def build_loop(*evaluators, document=DOCUMENT, sections=None, **fields):
    sections = {"input": "document", "max_words": 30} | (sections or {})
    task = "Translate.\n<text>\n{document}\n</text>"
    return loop(*evaluators, task=task, inputs={"document": document}, sections=sections, **fields)


def list_topics(requests):
    return sorted(topic for request in requests for topic in TOPICS if topic in extract_section(request))


@pytest.mark.parametrize("document", [DOCUMENT, "\ufeff\n" + DOCUMENT.replace("\n", "\r\n").rstrip()])
async def test_sections_are_written_apart_and_code_and_link_targets_never_reach_the_model(client, model, document):
    model.scripts["writer"] = lambda request: reply_with_translation(request).replace("\r\n", "\n")

    result = await run_to_end(client, build_loop(PRESERVES, document=document))

    assert (result.passed, result.text, len(result.rounds)) == (True, translate(document), 1)
    assert list_topics(model.requests) == sorted(TOPICS)
    assert all(request.prompt.endswith("</text>") for request in model.requests)
    assert not any(re.search("example.com|run --", request.prompt) for request in model.requests)
    assert result.usage == result.rounds[0].usage


async def test_a_section_gets_its_heading_path_its_neighbors_edges_and_its_own_terms(client, model):
    model.scripts["writer"] = lambda request: (
        reply_with_translation(request).replace("billing", "facturation").replace("Billing", "Facturation")
    )
    glossary = {"type": "glossary", "input": "document", "terms": {"billing": "facturation"}}

    result = await run_to_end(client, build_loop(glossary, document=f"# Manual\n\n{DOCUMENT}"))

    [prompt] = [request.prompt for request in model.requests if "facturation" in request.prompt]
    assert result.passed
    assert (
        "Headings above it: Manual\nText before it: The setup team answers within a day.\nText after it: ## Backups"
        in prompt
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text.rpartition("\n\n")[0],
        lambda text: f"{text}\n\n{text}",
        lambda text: re.sub(r"%%C\d%%", "", text),
        lambda text: re.sub(r"\d steps", "99 steps", text),
        lambda text: f"{text}\n\n```",
        lambda text: Say(text[:20], finish="length"),
        lambda text: "",
        lambda text: re.sub(r"\(https.*?\)", "", text),
    ],
)
async def test_a_damaged_reply_is_asked_for_again_alone(client, model, damage):
    numbers = count()

    def reply(request):
        text = reply_with_translation(request)
        return damage(text) if "backups" in text and not next(numbers) else text

    model.scripts["writer"] = reply

    result = await run_to_end(client, build_loop(PRESERVES, generator={"max_output_tokens": 500}))

    assert (result.passed, result.text) == (True, translate(DOCUMENT))
    assert list_topics(model.requests) == sorted([*TOPICS, "backups"])
    assert not any("example.com" in request.prompt for request in model.requests)


async def test_a_section_that_never_passes_fails_the_draft_and_is_named(client, model):
    model.scripts["writer"] = lambda request: reply_with_translation(request).replace("4 steps", "steps")

    result = await run_to_end(client, build_loop(PRESERVES, stop={"max_rounds": 2}))

    assert (result.passed, result.stop_reason) == (False, "max_rounds")
    assert [finding.message[:32] for finding in result.rounds[-1].findings] == ["Section 3: Restore the number 4 "]


async def test_a_judge_reads_each_section_once_and_reopens_only_the_one_that_it_fails(client, model):
    model.scripts["writer"] = translate_or_revise
    model.scripts["judge"] = lambda request: verdict("Le billing team answers within a day" not in request.prompt)

    result = await run_to_end(client, build_loop(PRESERVES, judge()))

    assert result.passed
    assert result.text == translate(DOCUMENT).replace(
        "billing team answers within a day", "billing team answers within an hour"
    )
    for name in "writer", "judge":
        assert list_topics(request for request in model.requests if request.model == name) == sorted(
            [*TOPICS, "billing"]
        )
    assert result.usage.total_tokens == sum(round_.usage.total_tokens for round_ in result.rounds)


async def test_a_finding_on_the_whole_draft_reopens_the_section_in_which_it_lies(client, model):
    model.scripts["writer"] = translate_or_revise
    rule = {"type": "excludes", "any": ["support team answers within a day"], "scope": "whole"}

    result = await run_to_end(client, build_loop(rule))

    assert (result.passed, result.text.count("an hour"), len(model.requests)) == (True, 1, len(TOPICS) + 1)
    assert not any("Do not use" in request.prompt for request in model.requests[:-1])


async def test_a_phrase_is_required_of_the_whole_draft_and_not_of_each_section(client, model):
    model.scripts["writer"] = reply_with_translation
    assert (await run_to_end(client, build_loop(contains("Le billing guide")))).passed
    assert len(model.requests) == len(TOPICS)


@pytest.mark.parametrize(
    ("note", "routing", "expected"),
    [
        ("Promise a faster reply for payments.", json.dumps({"sections": [2]}), ["billing"]),
        ("Faster, please.", json.dumps({"phrases": ["support team", "setup team"]}), ["setup", "support"]),
        ("Under Backups, promise an hour.", "I cannot tell.", ["backups"]),
        ("Promise an hour.", "I cannot tell.", sorted(TOPICS)),
    ],
)
async def test_a_note_reopens_only_the_sections_that_it_concerns(client, model, note, routing, expected):
    model.scripts["writer"] = reply_with_translation
    run = await client.start(build_loop(PRESERVES, review={"when": "before_finish"}))
    await wait_for_review(run, 1)
    model.scripts["writer"] = lambda request: routing if "<outline>" in request.prompt else revise_draft(request)

    await run.feedback(note)
    status = await wait_for_review(run, 2)

    assert (status.passed, status.messages[0].outcome) == (True, "applied")
    assert list_topics(model.requests[len(TOPICS) + 1 :]) == expected
    assert (await run.draft(2)).count("an hour") == len(expected)


async def test_a_fork_redoes_only_what_changed_in_the_source_and_keeps_edits(client, model):
    model.scripts["writer"], model.scripts["judge"] = reply_with_translation, verdict(True)
    run = await client.start(build_loop(PRESERVES, judge(), review={"when": "before_finish"}))
    await wait_for_review(run, 1)
    edited = translate(DOCUMENT).replace("Le setup team", "Notre équipe").replace("Le billing team", "La comptabilité")
    await run.edit(edited)
    await wait_for_review(run, 2)
    assert list_topics(model.requests[2 * len(TOPICS) :]) == ["billing", "setup"]
    await run.approve()
    await run.result()
    earlier_count = len(model.requests)

    def change(text):
        removed = text[text.index("## Security") : text.index("## Support")]
        return text.replace("has 3 steps", "has 30 steps").replace(removed, "") + "## Extra\n\nOne more.\n"

    fork = await client.fork(run.id, changes={"inputs": {"document": change(DOCUMENT)}, "review": {"when": "never"}})
    result = await fork.result()

    assert (result.passed, result.text) == (True, change(edited))
    new_requests = model.requests[earlier_count:]
    written = sorted(extract_section(request)[:24] for request in new_requests if request.model == "writer")
    assert (written, len(new_requests)) == (["## Extra\n\nOne more.", "The billing guide has 30"], 4)
    assert any("<earlier>\nLe billing guide has 3 steps" in request.prompt for request in new_requests)


async def test_a_supplied_translation_is_checked_by_section_and_only_its_faults_are_revised(client, model):
    model.scripts["writer"] = lambda request: re.sub(r"(?s).*<draft>\n(.*)\n</draft>.*", r"\1", request.prompt).replace(
        "has steps", "has 5 steps"
    )

    result = await run_to_end(
        client, build_loop(PRESERVES, draft=translate(DOCUMENT).replace("has 5 steps", "has steps"))
    )

    assert (result.passed, result.text, list_topics(model.requests)) == (True, translate(DOCUMENT), ["security"])


async def test_a_budget_keeps_the_finished_sections_and_a_fork_pays_only_for_the_rest(client, model):
    model.scripts["writer"] = reply_with_translation
    spec = build_loop(stop={"max_tokens": 600}, sections={"concurrency": 1}, generator={"max_output_tokens": 100})

    result = await run_to_end(client, spec)

    assert (result.stop_reason, result.passed) == ("budget", False)
    assert 0 < result.text.count("Le ") < 2 * len(TOPICS)
    assert result.usage.total_tokens <= 600
    with pytest.raises(InputError, match="still to be written"):
        await client.fork(result.id, changes={"sections": None})
    fork = await client.fork(result.id, changes={"stop": {"max_tokens": 100_000}})
    assert ((await fork.result()).text, list_topics(model.requests)) == (translate(DOCUMENT), sorted(TOPICS))


async def test_a_cancel_keeps_the_finished_sections(client, model):
    held = Event()
    model.scripts["writer"] = lambda request: Say(
        reply_with_translation(request), hold=held if request.number == 3 else None
    )
    run = await client.start(build_loop(sections={"concurrency": 1}))
    await wait_until(lambda: len(model.requests) == 3)

    await run.cancel()
    result = await run.result()
    held.set()

    assert (result.stop_reason, result.passed) == ("cancelled", False)
    assert result.text == translate("".join(CHAPTERS[:2])) + "".join(CHAPTERS[2:])


async def test_after_a_provider_error_a_resumed_run_writes_only_the_rest(client, model):
    model.scripts["writer"] = lambda request: Fail(401) if request.number == 4 else reply_with_translation(request)
    result = await run_to_end(client, build_loop(sections={"concurrency": 1}))
    assert result.stop_reason == "error"

    result = await (await client.attach(result.id)).result()

    assert (result.passed, result.text, len(model.requests)) == (True, translate(DOCUMENT), len(TOPICS) + 1)


async def test_a_paragraph_that_looks_like_chatter_stays_if_the_source_has_it(client, model):
    document = "Sure! Here is the French translation:\n\nBonjour.\n\nLet me know if you need anything else."
    model.scripts["writer"] = lambda request: (
        extract_section(request).replace("Bonjour", "Salut").replace("French", "Swiss")
    )
    result = await run_to_end(client, build_loop(PRESERVES, document=document))
    assert (result.passed, result.text) == (True, document.replace("Bonjour", "Salut").replace("French", "Swiss"))


async def test_preserves_masks_code_without_sections_too(client, model):
    model.scripts["writer"] = reply_with_translation
    result = await run_to_end(client, build_loop(PRESERVES).model_copy(update={"sections": None}))
    assert (result.passed, result.text.strip()) == (True, translate(DOCUMENT).strip())
    assert ["run --" in request.prompt for request in model.requests] == [False]


async def test_a_document_with_too_many_sections_is_refused_before_any_call(client, model):
    result = await run_to_end(client, build_loop(document="Two words.\n\n" * 2001, sections={"max_words": 1}))
    assert (result.stop_reason, "Raise `sections.max_words`" in result.error, model.requests) == ("error", True, [])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"sections": {"input": "text"}}, "no such input"),
        ({"strategy": {"candidates": 2}}, "cannot be combined"),
        ({"output": {"schema": {}}}, "cannot be combined"),
    ],
)
def test_an_invalid_loop_is_refused(fields, expected):
    with pytest.raises(InputError, match=expected):
        validate(Loop, {"task": "T", "inputs": {"document": "a"}, "sections": {"input": "document"}} | fields)


async def test_a_partial_draft_is_completed_with_its_sections_kept_apart(client, model):
    model.scripts["writer"] = reply_with_translation
    result = await run_to_end(client, build_loop(PRESERVES, draft=translate("".join(CHAPTERS[:3])).rstrip()))
    assert (result.passed, result.text) == (True, translate(DOCUMENT))


async def test_an_edit_of_white_space_leaves_unwritten_sections_to_be_written(client, model):
    model.scripts["writer"] = reply_with_translation
    limits = {"stop": {"max_tokens": 600}, "sections": {"concurrency": 1}, "generator": {"max_output_tokens": 100}}
    run = await client.start(build_loop(review={"when": "before_finish"}, **limits))
    await wait_for_review(run, 1)
    await run.edit((await run.draft(1)).replace("\n", "\r\n").rstrip())
    await run.extend(tokens=100_000)

    status = await wait_for_status(run, lambda status: status.state == "review" and status.passed)

    assert (await run.draft(status.round)).split() == translate(DOCUMENT).split()


async def test_a_chapter_that_moves_in_the_source_keeps_its_edit_and_costs_nothing(client, model):
    model.scripts["writer"] = reply_with_translation
    run = await client.start(build_loop(PRESERVES, review={"when": "before_finish"}))
    await wait_for_review(run, 1)
    await run.edit(translate(DOCUMENT).replace("Le billing team", "La comptabilité"))
    await wait_for_review(run, 2)
    moved = DOCUMENT.replace(CHAPTERS[1], "") + CHAPTERS[1]

    result = await (
        await client.fork(run.id, changes={"inputs": {"document": moved}, "review": {"when": "never"}})
    ).result()

    assert (result.text, len(model.requests)) == (
        translate(moved).replace("Le billing team", "La comptabilité"),
        len(TOPICS),
    )


async def test_a_section_that_an_edit_moves_overwrites_no_other_in_a_fork(client, model):
    model.scripts["writer"] = reply_with_translation
    run = await client.start(build_loop(review={"when": "before_finish"}))
    await wait_for_review(run, 1)
    await run.edit(translate("".join(CHAPTERS[1:] + CHAPTERS[:1])))
    await wait_for_review(run, 2)
    changes = {"inputs": {"document": DOCUMENT.replace("2 steps", "20 steps")}, "review": {"when": "never"}}

    assert translate("".join(CHAPTERS[1:])) in (await (await client.fork(run.id, changes=changes)).result()).text


async def test_indented_prose_is_translated_and_an_empty_document_is_refused(client, model):
    model.scripts["writer"] = reply_with_translation
    document = "    The first paragraph.\n\n    The second one.\n"
    assert (await run_to_end(client, build_loop(PRESERVES, document=document))).text == translate(document)
    assert "is empty" in (await run_to_end(client, build_loop(document=" "))).error


@pytest.mark.parametrize(
    "template",
    [
        "\n<text>\n{new}\n</text>",
        "Here is the translation into French:\n\n<text>\n{new}\n</text>\n<remarks>None.</remarks>",
        "<text>\n{new}\n</text>\n\n### Règles\n\n- Conserver la source.",
        "<deliverable>\n{new}\n</deliverable>",
        "<text>\n{old}\n</text>\n\n{new}",
        "<surroundings>\nText after it: More.\n</surroundings>\n\n{new}",
    ],
)
async def test_tags_that_the_reply_copies_from_the_prompt_are_removed(client, model, template):
    model.scripts["writer"] = lambda request: template.format(
        old=extract_section(request), new=reply_with_translation(request)
    )
    result = await run_to_end(client, build_loop(PRESERVES, document=CHAPTERS[0]))
    assert (result.passed, result.text, len(model.requests)) == (True, translate(CHAPTERS[0]), 1)
