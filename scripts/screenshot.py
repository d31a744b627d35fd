"""Capture the review page of an existing run: `python scripts/screenshot.py RUN_ID OUT.png`.

It needs the development dependencies, and Chromium on PATH.
"""

import argparse
import asyncio
import secrets
import shutil
import sys
from pathlib import Path

from playwright.async_api import async_playwright

import redraft
from redraft.http_server import serve_on_free_port
from redraft.web.access import Access
from redraft.web.app import create_app
from redraft.web.renderer import build_url

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic"]
"""Playwright itself turns off first-run set-up, background networking, updates and sync."""


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser")


async def capture_screenshot(options: argparse.Namespace, chromium: str) -> None:
    access = Access(secrets.token_hex(16))
    async with (
        redraft.connect() as client,
        serve_on_free_port(create_app(client, access)) as address,
        async_playwright() as driver,
    ):
        await client.get(options.run_id).status()
        browser = await driver.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page = await browser.new_page(
            viewport={"width": options.width, "height": options.height or 900},
            device_scale_factor=options.scale,
            color_scheme="dark" if options.dark else "light",
        )
        await page.goto(address + build_url("/run", id=options.run_id, round=options.round, token=access.token))
        await page.screenshot(path=options.out, full_page=options.height is None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_id")
    parser.add_argument("out", type=Path)
    parser.add_argument("--round", type=int, help="Default: the best.")
    parser.add_argument("--width", type=int, default=1200)
    parser.add_argument("--height", type=int, help="Default: the whole page.")
    parser.add_argument("--scale", type=float, default=1.5, help="Image pixels for each CSS pixel.")
    parser.add_argument("--dark", action="store_true")
    options = parser.parse_args()
    try:
        asyncio.run(capture_screenshot(options, find_chromium() or sys.exit("Install Chromium, and put it on PATH.")))
    except redraft.RedraftError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
