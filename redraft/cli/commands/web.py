"""The commands that serve the review page and write reports."""

from pathlib import Path
from typing import Annotated

from typer import Option

from redraft.cli.options import AsJson, RunId
from redraft.cli.output import print_json, print_message, print_text, write_page
from redraft.errors import InputError
lazy from redraft.client.client import connect
lazy from redraft.http_server import create_server, get_listener_url, open_listener
lazy from redraft.web.access import (
    LOOPBACK_NAMES,
    Access,
    find_review_server,
    load_token,
    parse_origin,
    register_review_server,
)
lazy from redraft.web.app import create_app
lazy from redraft.web.renderer import render_report


async def serve_ui(
    host: Annotated[str, Option("--host", metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8321,
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="Where people reach it, if not on this machine.")
    ] = None,
    new_token: Annotated[bool, Option("--new-token", help="Make earlier links and sign-ins stop working.")] = False,
    as_json: AsJson = False,
) -> None:
    """Serve the review page and the JSON API, and print the link to them."""
    if host not in LOOPBACK_NAMES and url is None:
        raise InputError("With --host, say where people will reach the page, as in --url https://review.example.com.")
    origin = None if url is None else parse_origin(url)
    access = Access(load_token(renew=new_token), origin, is_renewable=True)

    def print_link(address: str) -> None:
        link = f"{address}/?token={access.token}"
        print_json({"link": link, "url": address, "token": access.token}) if as_json else print_text(link)

    if new_token:
        print_message("Replaced the token, so earlier links and sign-ins no longer work.")
        if running_address := find_review_server(port):
            print_link(running_address)
            return
    listener = open_listener(host, port)
    address = origin or get_listener_url(listener)
    with listener, register_review_server(listener.getsockname()[1], address):
        async with connect() as client:
            server = create_server(create_app(client, access))
            print_link(address)
            print_message("Anyone with this link can read, signal and start runs as you. Ctrl-C stops the server.")
            await server.serve([listener])


async def write_report(
    id: RunId,
    out: Annotated[Path | None, Option("--out", "-o", metavar="FILE", help="Default: standard output.")] = None,
) -> None:
    """Write a run's page, with every round, as one HTML file.

    \b
    redraft report letter-42 --out letter-42.html
    """
    async with connect() as client:
        page = render_report(await client.get(id).transcript())
    if out is None:
        print_text(page)
    else:
        write_page(out, page, "--out")
