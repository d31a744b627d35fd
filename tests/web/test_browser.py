"""The review page and the real Temporal UI, in headless Chromium."""

import re

import pytest
from playwright.async_api import expect
from starlette.responses import HTMLResponse

from redraft.http_server import serve_on_free_port
from redraft.testing import verdict
from redraft.web.app import create_app
from redraft.web.renderer import build_url
from tests.loops import judge, loop, wait_for_review
from tests.web.helpers import ACCESS, MARKUP, REVIEWED

pytestmark = pytest.mark.browser


@pytest.fixture
async def open_run(client, page):
    """Opens a run's page from a link. No script may fail, and nothing may break the page's own policy."""
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message) if message.type == "error" else None)
    async with serve_on_free_port(create_app(client, ACCESS)) as address:
        yield lambda run: page.goto(address + build_url("/run", id=run.id, token=ACCESS.token))
        await page.close()
    assert errors == []


async def test_an_editor_takes_a_run_through_a_note_an_edit_and_approval_on_a_phone(client, model, page, open_run):
    model.scripts = {"writer": [MARKUP, "The price is 5."]}
    run = await client.start(loop(review=REVIEWED))
    await wait_for_review(run)
    await page.set_viewport_size({"width": 360, "height": 700})
    await open_run(run)

    await expect(page.get_by_role("region", name="Draft 1")).to_have_text(MARKUP)
    await page.get_by_label("Your name").fill("Ada")
    await page.get_by_label("Ask for a change").fill("Mention the price")
    await page.keyboard.press("Control+Enter")
    await expect(page.get_by_role("button", name="Approve round 2")).to_be_visible()
    assert "Mention the price" in model.calls("writer")[1].prompt

    await page.get_by_text("Edit the text yourself").press("Enter")
    await page.get_by_label("Your version of round 2").fill("\nThe price is 6.\n\nThank you.")
    await page.get_by_role("button", name="Send my version").click()
    approve = page.get_by_role("button", name="Approve round 3")
    await expect(approve).to_be_visible()
    assert await page.locator("#edit-text").input_value() == "\nThe price is 6.\n\nThank you."
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    await approve.press("Enter")

    await expect(page.get_by_text("Your approval was taken.")).to_be_visible()
    assert (await run.result()).text == "\nThe price is 6.\n\nThank you."
    assert [message.sender for message in (await run.status()).messages] == ["Ada"] * 3


async def test_live_updates_keep_what_is_typed_and_the_draft_that_is_being_read(client, model, page, open_run):
    model.scripts = {"writer": ["first", "second"]}
    run = await client.start(loop(review=REVIEWED))
    await wait_for_review(run)
    await open_run(run)
    await page.get_by_text("Edit the text yourself").click()
    await page.get_by_label("Your version of round 1").fill("Half an edit")
    await page.get_by_label("Ask for a change").fill("Half a note")

    await run.feedback("From a colleague")
    await expect(page.get_by_text("Round 2 passed its checks")).to_be_visible()
    await expect(page.get_by_role("region", name="Draft 1")).to_be_visible()
    await expect(page.get_by_label("Ask for a change")).to_be_focused()

    await page.get_by_role("button", name="Show it").click()
    await expect(page.get_by_role("button", name="Approve round 2")).to_be_visible()
    await expect(page.get_by_label("Your version of round 1")).to_have_value("Half an edit")
    await expect(page.get_by_label("Ask for a change")).to_have_value("Half a note")


async def test_the_temporal_ui_shows_the_run_and_its_signal_dialog_reaches_the_next_prompt(client, model, page):
    title, draft = "A *letter* & <b>more</b>: a_b_c", "```\n<h1>Not a heading</h1>\n```"
    model.scripts = {"writer": [draft, "second"], "judge": [verdict("NO", fix="Smile."), verdict("YES", "YES")]}
    run = await client.start(loop(judge(), name=title, stop={"max_rounds": 1}, review=REVIEWED))
    await wait_for_review(run)
    await page.goto(run.url)
    await expect(page.get_by_text("round 1: judge")).to_be_visible()

    await page.get_by_text("User Metadata").click()
    summary, brief, details = (page.frame_locator("iframe").nth(n).locator("body") for n in range(3))
    await expect(summary).to_have_text(title)
    await expect(brief).to_contain_text("Is warm")
    await expect(details).to_contain_text(re.compile(r"Needs review.*Needs work\s+0\.00.*Smile\.", re.DOTALL))
    await expect(details).to_contain_text("<h1>Not a heading</h1>")

    await page.get_by_role("button", name="More Actions").click()
    await page.get_by_role("menuitem", name="Send a Signal").click()
    dialog = page.get_by_role("dialog", name="Send a Signal")
    await dialog.get_by_role("button", name="Select a signal").click()
    await dialog.get_by_role("option", name="feedback A note for all later drafts").click()
    await dialog.locator(".cm-content").fill('"Mention the price"')
    await dialog.get_by_role("button", name="Submit").click()

    assert "Mention the price" in (await model.wait_for_calls("writer", 2))[1].prompt


async def test_another_site_cannot_read_the_temporal_ui_but_can_link_to_it(client, model, page, server):
    model.scripts = {"writer": "Dear Ada"}
    run = await client.start(loop(review=REVIEWED))
    api_url = f"{server.ui_url}/api/v1/namespaces/default/workflows"
    async with serve_on_free_port(HTMLResponse(f'<a href="{run.url}">The run</a>')) as address:
        await page.goto(address.replace("127.0.0.1", "localhost"))
        async with page.expect_response(api_url) as response:
            await page.evaluate("url => fetch(url, {mode: 'no-cors'})", api_url)
        assert (await response.value).status == 403

        await page.get_by_role("link").click()
        await expect(page.get_by_role("heading", name=run.id)).to_be_visible()
