import json
from contextlib import contextmanager
from email.message import Message
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from typing import NamedTuple

import pytest

from redraft.testing import Raw

only_chat = pytest.mark.parametrize("caller", ["chat"], indirect=True)


def build_stream(*events):
    return Raw("".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events), content_type="text/event-stream")


class HttpRequest(NamedTuple):
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@contextmanager
def serve_http(respond):
    """Yields a loopback URL and its requests. `respond` returns a status and a body, as bytes or as JSON data."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            requests.append(HttpRequest(self.path, self.headers, body))
            status, content = respond(requests[-1])
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

        def do_GET(self):
            self.do_POST()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
