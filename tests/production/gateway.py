"""A gateway like a hosted Temporal's: mutual TLS, and an API key on every call."""

import asyncio
import ssl
from contextlib import asynccontextmanager, closing, suppress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hpack import Decoder

HOST_NAME = "temporal.test"
PREFACE_BYTES, FRAME_HEADER_BYTES, HEADERS_FRAME = 24, 9, 1


def write_identity(directory, name):
    """A self-signed certificate and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, paths = serialization.Encoding.PEM, (directory / f"{name}.pem", directory / f"{name}.key")
    paths[0].write_bytes(certificate.public_bytes(pem))
    paths[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return paths


@asynccontextmanager
async def serve_gateway(upstream_port, api_key, directory):
    """Yields a client's environment variables. Closes the connection on a call without `api_key`."""
    server_identity, client_identity = write_identity(directory, "server"), write_identity(directory, "client")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_identity[0])
    tls.verify_mode, tls.verify_flags = ssl.CERT_REQUIRED, ssl.VERIFY_DEFAULT
    tls.load_cert_chain(*server_identity)
    tls.set_alpn_protocols(["h2"])

    async def handle_connection(reader, writer):
        responses, upstream = await asyncio.open_connection("127.0.0.1", upstream_port)
        copy_task = asyncio.create_task(_copy_stream(responses, writer))
        with closing(writer), closing(upstream), suppress(OSError, EOFError, asyncio.CancelledError):
            await _forward_authorized(reader, upstream, api_key)
        copy_task.cancel()

    with closing(await asyncio.start_server(handle_connection, "127.0.0.1", 0, ssl=tls)) as server:
        yield {
            "TEMPORAL_ADDRESS": f"127.0.0.1:{server.sockets[0].getsockname()[1]}",
            "TEMPORAL_API_KEY": api_key,
            "TEMPORAL_TLS_SERVER_NAME": HOST_NAME,
            "TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(server_identity[0]),
            "TEMPORAL_TLS_CLIENT_CERT_PATH": str(client_identity[0]),
            "TEMPORAL_TLS_CLIENT_KEY_PATH": str(client_identity[1]),
        }


async def _forward_authorized(reader, upstream, api_key):
    upstream.write(await reader.readexactly(PREFACE_BYTES))
    headers = Decoder()
    while True:
        head = await reader.readexactly(FRAME_HEADER_BYTES)
        body = await reader.readexactly(int.from_bytes(head[:3]))
        if head[3] == HEADERS_FRAME and dict(headers.decode(body)).get("authorization") != f"Bearer {api_key}":
            return
        upstream.write(head + body)


async def _copy_stream(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
