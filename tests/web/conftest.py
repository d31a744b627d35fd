"""The web application, called in-process or from headless Chromium."""

import os
import uuid

import pytest
from playwright.async_api import async_playwright, expect

from scripts.screenshot import CHROMIUM_FLAGS, find_chromium
from tests.web.helpers import BEARER, create_http_client, sign_in

TIMEOUT_MS = 60_000


@pytest.fixture
def prefix():
    """Starts the ids of a test's runs, since other tests share the server."""
    return f"{uuid.uuid4().hex[:8]}-"


@pytest.fixture
async def editor(client):
    async with sign_in(client) as http:
        yield http


@pytest.fixture
async def api(client):
    async with create_http_client(client, headers=BEARER) as http:
        yield http


@pytest.fixture
async def page():
    if not (chromium := find_chromium()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    expect.set_options(timeout=TIMEOUT_MS)
    async with async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page = await browser.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        yield page
        await browser.close()
