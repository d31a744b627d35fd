"""Short ways to use the pages as a browser would."""

import html
import re
from contextlib import asynccontextmanager

import httpx2

from redraft.web.access import Access
from redraft.web.app import create_app

ADDRESS = "http://127.0.0.1:8321"
ACCESS = Access("a-token-for-the-tests")
BEARER = {"authorization": f"Bearer {ACCESS.token}"}
REVIEWED = {"when": "before_finish"}
MARKUP = '</textarea><script>alert(1)</script><img src=x onerror="alert(1)"> {{ 7 * 7 }}'


def create_http_client(client, access=ACCESS, address=ADDRESS, **options):
    return httpx2.AsyncClient(transport=httpx2.ASGITransport(create_app(client, access)), base_url=address, **options)


@asynccontextmanager
async def sign_in(client):
    async with create_http_client(client, headers={"origin": ADDRESS}) as http:
        await http.get("/", params={"token": ACCESS.token})
        http.follow_redirects = True
        yield http


async def get_run_page(http, run, **query):
    return await http.get("/run", params={"id": run.id, **query})


def parse_forms(page):
    """Each form's address and hidden fields, by the name of its action."""
    return {
        action: (html.unescape(url), dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', body)))
        for url, action, body in re.findall(
            r'<form method="post" action="(/run/(\w+).*?)">(.*?)</form>', page.text, re.DOTALL
        )
    }


async def submit_form(http, page, action, **fields):
    url, hidden = parse_forms(page)[action]
    return await http.post(url, data=hidden | fields)


def extract_text(page):
    return " ".join(html.unescape(re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", page.text, flags=re.DOTALL)).split())


def extract_ids(page):
    return [html.unescape(item) for item in re.findall(r'"quiet"><bdi>(.*?)</bdi>', page.text)]
