"""Sends one script entry as an HTTP response, with its delays and interruptions."""

import asyncio
import json
from threading import Event

from redraft.config import ProtocolName
from redraft.testing.encoders import ResponseEncoder
from redraft.testing.encoders.anthropic import MessagesEncoder
from redraft.testing.encoders.chat import ChatEncoder
from redraft.testing.encoders.responses import ResponsesEncoder
from redraft.testing.script import Entry, Fail, Raw, RecordedRequest, Say
from redraft.testing.server import HttpConnection

POLL_SECONDS = 0.01

_ENCODERS: dict[ProtocolName, type[ResponseEncoder]] = {
    "responses": ResponsesEncoder,
    "chat": ChatEncoder,
    "anthropic": MessagesEncoder,
}
_OVERLOADED = Fail(529, code="server_error", message="The server is overloaded.")


class ResponseSender:
    def __init__(self) -> None:
        self._pollers: dict[Event, asyncio.Task[None]] = {}

    async def send_entry(self, entry: Entry, request: RecordedRequest, connection: HttpConnection) -> None:
        encoder_class = _ENCODERS[request.protocol]
        if isinstance(entry, Raw):
            connection.respond(entry.status, entry.body, entry.content_type)
        elif isinstance(entry, Fail):
            _send_error(entry, encoder_class, connection)
        else:
            say = (entry if isinstance(entry, Say) else Say(entry)).resolve_usage(request)
            encoder = encoder_class(request, say)
            encoder.record_usage(0)
            if say.delay:
                await asyncio.sleep(say.delay)
            send_body = self._send_stream if request.body.get("stream") else self._send_json
            await send_body(encoder, connection)

    async def _send_json(self, encoder: ResponseEncoder, connection: HttpConnection) -> None:
        await self._wait_for_event(encoder.say.hold, connection)
        await asyncio.sleep(encoder.say.chunk_delay * (encoder.say.chunks - 1))
        encoder.record_usage(1)
        if encoder.say.breaks:
            connection.drop()
        else:
            connection.respond(200, json.dumps(encoder.build_body()))

    async def _send_stream(self, encoder: ResponseEncoder, connection: HttpConnection) -> None:
        say, chunks = encoder.say, encoder.say.split_text()
        await self._wait_for_event(None if say.hold_after else say.hold, connection)
        connection.start_stream()
        connection.send(encoder.encode_start())
        for sent_count, chunk in enumerate(chunks, 1):
            connection.send(encoder.encode_delta(chunk))
            encoder.record_usage(sent_count / len(chunks))
            if sent_count == min(say.hold_after, len(chunks)):
                await self._wait_for_event(say.hold, connection)
            if say.chunk_delay and sent_count < len(chunks):
                connection.flush()
                await asyncio.sleep(say.chunk_delay)
        encoder.record_usage(1)
        _end_stream(encoder, connection)

    async def _wait_for_event(self, hold: Event | None, connection: HttpConnection) -> None:
        """One task polls each event, however many responses wait for it."""
        if hold is None or hold.is_set():
            return
        connection.flush()
        if hold not in self._pollers:
            self._pollers[hold] = asyncio.create_task(self._poll_event(hold))
        await asyncio.shield(self._pollers[hold])

    async def _poll_event(self, hold: Event) -> None:
        while not hold.is_set():
            await asyncio.sleep(POLL_SECONDS)
        del self._pollers[hold]


def _end_stream(encoder: ResponseEncoder, connection: HttpConnection) -> None:
    if encoder.say.breaks == "drop":
        connection.drop()
        return
    if encoder.say.breaks != "close":
        connection.send(encoder.encode_error(_OVERLOADED) if encoder.say.breaks else encoder.encode_end())
    connection.end_stream()


def _send_error(fail: Fail, encoder_class: type[ResponseEncoder], connection: HttpConnection) -> None:
    headers = "" if fail.retry_after is None else f"retry-after: {fail.retry_after:g}\r\n"
    if fail.inside == "stream":
        connection.respond(200, encoder_class.encode_error(fail), "text/event-stream", headers)
    else:
        connection.respond(
            200 if fail.inside else fail.status, json.dumps(encoder_class.build_error_body(fail)), headers=headers
        )
