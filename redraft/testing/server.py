"""A minimal HTTP/1.1 server that holds thousands of streams cheaply, and can interrupt them."""

import asyncio
from collections.abc import Callable, Coroutine
from itertools import count
from typing import cast

Handler = Callable[["HttpConnection", str, dict[str, str], bytes], Coroutine[None, None, None]]

_connection_numbers = count(1)


class HttpConnection(asyncio.Protocol):
    """Runs the handler for each request, and cancels it if the client disconnects. asyncio sets TCP_NODELAY."""

    def __init__(self, handle: Handler, open_connections: set[HttpConnection]) -> None:
        self.number = next(_connection_numbers)
        self._handle_request = handle
        self._open_connections = open_connections
        self._read_buffer = bytearray()
        self._head: tuple[str, dict[str, str]] | None = None
        self._task: asyncio.Task[None] | None = None
        self._write_buffer: list[bytes] = []

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._open_connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._open_connections.discard(self)
        if self._task:
            self._task.cancel()

    def data_received(self, data: bytes) -> None:
        self._read_buffer += data
        if self._head is None and (end := self._read_buffer.find(b"\r\n\r\n")) >= 0:
            self._head = _parse_head(self._read_buffer[:end].decode("latin-1"))
            del self._read_buffer[: end + 4]
        if self._head and len(self._read_buffer) >= (length := int(self._head[1].get("content-length", 0))):
            self._task = asyncio.create_task(self._handle_request(self, *self._head, bytes(self._read_buffer[:length])))
            self._head = None
            del self._read_buffer[:length]

    def respond(self, status: int, body: str, content_type: str = "application/json", headers: str = "") -> None:
        content = body.encode()
        head = f"HTTP/1.1 {status} Scripted\r\ncontent-type: {content_type}\r\ncontent-length: {len(content)}\r\n"
        self._write_buffer += [f"{head}{headers}\r\n".encode(), content]
        self.flush()

    def start_stream(self) -> None:
        self._write_buffer.append(
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        )

    def send(self, text: str) -> None:
        """Queues a chunk of the stream until the next `flush`."""
        if content := text.encode():
            self._write_buffer.append(b"%x\r\n%b\r\n" % (len(content), content))

    def end_stream(self) -> None:
        self._write_buffer.append(b"0\r\n\r\n")
        self.flush()

    def flush(self) -> None:
        if not self._transport.is_closing():
            self._transport.write(b"".join(self._write_buffer))
        self._write_buffer.clear()

    def drop(self) -> None:
        self.flush()
        self._transport.close()

    def abort(self) -> None:
        self._transport.abort()


def _parse_head(head: str) -> tuple[str, dict[str, str]]:
    request_line, *lines = head.split("\r\n")
    fields = (line.partition(":") for line in lines)
    return request_line.partition(" ")[2].partition(" ")[0], {name.lower(): value.strip() for name, _, value in fields}
