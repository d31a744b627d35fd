"""Reading and signalling a run with the page's own forms."""

import asyncio
import re
from threading import Event

import pytest

import redraft
from redraft.testing import Fail, Say, verdict
from tests.loops import contains, judge, loop, run_to_end, wait_for_review, wait_for_status
from tests.web.helpers import MARKUP, REVIEWED, extract_text, get_run_page, parse_forms, sign_in, submit_form


async def test_the_page_shows_findings_changes_scores_and_actions(client, editor, model):
    model.scripts = {
        "writer": ["Dear Sir, pay now.", "Dear friend, pay now."],
        "judge": [verdict("NO", "NO"), verdict("YES", "NO", quote="PAY  now", fix="Ask nicely.")],
    }
    run = await client.start(loop(judge("Is warm", "Is polite"), stop={"max_rounds": 2}, review=REVIEWED))
    status = await wait_for_review(run)
    page = await get_run_page(editor, run)

    assert '<mark title="Ask nicely.">pay now</mark>' in page.text
    assert "Dear <del>Sir</del><ins>friend</ins>, pay now." in page.text
    assert "Is warm ✗ ✓ Is polite ✗ ✗" in extract_text(page)
    assert re.findall(r'class="scored" cx="(.*?)%" cy="(.*?)%"', page.text) == [("25.0", "100.0"), ("75.0", "50.0")]
    assert f"{status.usage.total_tokens:,} tokens" in extract_text(page)
    assert parse_forms(page).keys() == {"approve", "reject", "feedback", "edit", "extend", "cancel"}
    assert (await editor.get("/run/draft", params={"id": run.id, "round": 1})).text == "Dear Sir, pay now."
    assert "no draft in round 9" in extract_text(await get_run_page(editor, run, round=9))


async def test_the_page_shows_remarks_as_text_and_the_free_fixes(client, editor, model):
    model.scripts = {"writer": [f'"Order now."\n\n<remarks>No price was given. {MARKUP}</remarks>']}
    run = await client.start(loop({"type": "regex", "pattern": r"now\.\Z"}))
    await run.result()
    page = await get_run_page(editor, run)

    assert "No price was given." in extract_text(page)
    assert "Fixed without a model: Removed the quotation marks" in extract_text(page)
    assert MARKUP not in page.text


async def test_what_people_and_models_wrote_stays_text(client, editor, model, prefix):
    model.scripts = {
        "writer": [f"{MARKUP} one", f"{MARKUP} {MARKUP}"],
        "judge": [verdict("NO", fix=MARKUP, quote=MARKUP), verdict("NO", "NO", fix=MARKUP, quote=MARKUP)],
    }
    declared = loop(judge(MARKUP), task=MARKUP, stop={"max_rounds": 1}, review=REVIEWED)
    run = await client.start(declared, id=prefix + MARKUP)
    await wait_for_review(run)
    await run.feedback(MARKUP, sender=MARKUP)
    await wait_for_review(run, 3)

    for path, query in [
        ("/run", {"id": run.id, "against": 1}),
        ("/run/report", {"id": run.id}),
        ("/run", {"id": MARKUP}),
        ("/", {"q": run.id}),
    ]:
        text = (await editor.get(path, params=query)).text
        assert "&lt;script&gt;alert(1)" in text
        assert not re.search('<script>alert|<img|onerror="', text)


@pytest.mark.parametrize("name", ["a/b c?d=1&e#%2F+é日本", ".."])
async def test_approve_names_the_round_that_was_shown(client, editor, model, name):
    model.scripts = {"writer": ["first", "second"]}
    run = await client.start(loop(review=REVIEWED), id=name)
    await wait_for_review(run)
    page = await get_run_page(editor, run)
    await run.feedback("Again")
    await wait_for_review(run, 2)
    receipt = await submit_form(editor, page, "approve", sender="Ada")

    assert "Your approval was taken. Round 1 is approved." in extract_text(receipt)
    assert (await run.result()).text == "first"


async def test_a_double_submit_is_one_message_and_another_note_from_the_same_page_is_not_lost(client, editor, model):
    model.scripts = {"writer": ["first", Say("second", hold=Event())]}
    run = await client.start(loop(review=REVIEWED))
    await wait_for_review(run)
    page = await get_run_page(editor, run)
    receipts = await asyncio.gather(
        *(submit_form(editor, page, "feedback", text=text) for text in ("A\r\nB", "A\r\nB", "C"))
    )

    assert all(
        "Your note was received. It will be applied in the next draft." in extract_text(item) for item in receipts
    )
    assert sorted(message.text for message in (await run.status()).messages) == ["A\nB", "C"]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_a_text_box_does_not_change_the_line_ends_of_an_edit(client, editor, end):
    run = await client.start(loop(draft=f"One{end}Two{end}", review=REVIEWED))
    await wait_for_review(run)
    page = await get_run_page(editor, run)

    assert "same as the draft" in extract_text(await submit_form(editor, page, "edit", text="One\r\nTwo\r\n"))
    await submit_form(editor, page, "edit", text="One\r\nNew\r\nTwo\r\n")
    await wait_for_review(run, 2)
    assert await run.draft(2) == f"One{end}New{end}Two{end}"


async def test_an_edit_of_over_a_megabyte_arrives_whole(client, editor):
    run = await client.start(loop(draft="Short.", review=REVIEWED))
    await wait_for_review(run)
    text = "A long line, repeated. " * 50_000
    await submit_form(editor, await get_run_page(editor, run), "edit", text=text)
    await wait_for_review(run, 2)

    assert await run.draft(2) == text


async def test_pause_resume_extend_and_reject(client, editor, model):
    held = Event()
    model.scripts = {"writer": [Say("no", hold=held), "no again"]}
    run = await client.start(loop(contains("yes"), stop={"max_rounds": 1}, review=REVIEWED))
    await model.wait_for_calls("writer")

    async def submit_action(action, **fields):
        return extract_text(await submit_form(editor, await get_run_page(editor, run), action, **fields))

    assert "Your request to pause was taken" in await submit_action("pause")
    held.set()
    await wait_for_status(run, lambda status: status.state == "paused")
    assert "The run resumes" in await submit_action("resume")
    await wait_for_review(run)
    assert "rounds: should be a valid integer" in await submit_action("extend", rounds="many")
    assert "It may go to round 2" in await submit_action("extend", rounds="1", tokens="")
    await wait_for_review(run, 2)
    assert "Round 2 is rejected" in await submit_action("reject", text="Not for us")


async def test_a_note_that_comes_too_late_is_shown_again_and_a_fork_applies_it_once(client, editor, model):
    model.scripts = {"writer": ["first", "second"]}
    run = await client.start(loop(review=REVIEWED))
    await wait_for_review(run)
    page = await get_run_page(editor, run)
    await submit_form(editor, page, "cancel")
    await run.result()
    response = await submit_form(editor, page, "feedback", text="A long thought")

    assert response.status_code == 409
    assert "had already finished" in extract_text(response)
    assert "A long thought</textarea>" in response.text

    page = await get_run_page(editor, run)
    assert parse_forms(page).keys() == {"fork"}
    [new_id] = {(await submit_form(editor, page, "fork", text="A long thought")).url.params["id"] for _ in range(2)}
    await wait_for_review(client.get(new_id), 2)
    assert "A long thought" in model.calls("writer")[1].prompt


async def test_a_run_that_ended_with_an_error_can_be_tried_again(client, editor, model):
    model.scripts = {"writer": [Fail(401), "fixed"]}
    run = client.get((await run_to_end(client, loop())).id)
    page = await get_run_page(editor, run)

    assert "An error stopped the run" in extract_text(page)
    await submit_form(editor, page, "attach")
    assert (await run.result()).text == "fixed"


async def test_a_page_is_sent_again_only_when_the_run_has_changed(client, editor):
    run = await client.start(loop(draft="Mine", review=REVIEWED))
    await wait_for_review(run)
    version = parse_forms(await get_run_page(editor, run))["approve"][1]["version"]

    assert (await get_run_page(editor, run, since=version)).status_code == 204
    await run.pause()
    assert (await get_run_page(editor, run, since=version)).status_code == 200


async def start_unserved_review(model):
    model.scripts = {"writer": ["first", "second"]}
    async with redraft.connect() as owner:
        run = await owner.start(loop(review=REVIEWED))
        await wait_for_review(run)
    return run


async def test_a_note_takes_over_an_embedded_run_whose_owner_is_gone(embedded, model):
    run = await start_unserved_review(model)
    async with sign_in(embedded) as editor:
        page = await get_run_page(editor, run)
        assert not embedded.host.is_served(embedded.host.get_task_queue(run.id))
        await submit_form(editor, page, "feedback", text="Shorter")

    assert (await wait_for_review(run, 2)).messages[0].outcome == "applied"


async def test_a_server_without_the_runs_key_can_still_approve(embedded, model, monkeypatch):
    run = await start_unserved_review(model)
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    async with sign_in(embedded) as editor:
        await submit_form(editor, await get_run_page(editor, run), "approve")

    assert (await run.result()).stop_reason == "approved"


async def test_a_server_without_the_runs_key_keeps_a_note_and_says_what_it_lacks(embedded, model, monkeypatch):
    run = await start_unserved_review(model)
    with monkeypatch.context() as keyless:
        keyless.delenv("OPENAI_API_KEY")
        keyless.delenv("OPENAI_BASE_URL")
        async with sign_in(embedded) as editor:
            page = await submit_form(editor, await get_run_page(editor, run), "feedback", text="Shorter")
            assert "Your message is saved" in extract_text(page)
            assert "OPENAI_API_KEY" in extract_text(await submit_form(editor, page, "attach"))

    async with redraft.connect() as configured, sign_in(configured) as editor:
        await submit_form(editor, page, "attach")
        assert (await wait_for_review(run, 2)).messages[0].text == "Shorter"
