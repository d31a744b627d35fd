"""Runs a server that has no authentication in a private network namespace, and relays only its owner's connections.

`Launcher` runs this file as a script with `python -I -S`, so it imports only the standard library.
Usage: gateway.py CONFIG_JSON PROGRAM ARGUMENT...; with no arguments, it only tests whether it can isolate itself.
"""

import ctypes
import fcntl
import json
import os
import re
import resource
import select
import signal
import socket
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import NoReturn

SOCKET_NAME = "grpc.sock"

_LOOPBACK = "127.0.0.1"
_BUFFER_BYTES = 1 << 16
_MAX_HEAD_BYTES = 1 << 20
_LOOPBACK_HOST = re.compile(rb"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_FORBIDDEN = b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"

# From the Linux headers.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_SIOCSIFFLAGS, _IFF_UP, _PR_SET_PDEATHSIG = 0x8914, 1, 1


class PeerAuthenticator:
    """Looks up sockets in the network namespace that it was created in, with `sock_diag(7)`."""

    def __init__(self) -> None:
        self._netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG)
        self._owner_uid = os.geteuid()

    def is_peer_same_user(self, connection: socket.socket) -> bool:
        """Whether the peer of `connection` is an open socket of our uid. IPv4-mapped IPv6 peers are found too."""
        (peer_host, peer_port), (host, port) = connection.getpeername(), connection.getsockname()
        ports = struct.pack("!HH", peer_port, port)
        socket_id = ports + struct.pack("=16s16sIq", socket.inet_aton(peer_host), socket.inet_aton(host), 0, -1)
        request = struct.pack("=BBxxi", socket.AF_INET, socket.IPPROTO_TCP, -1) + socket_id
        self._netlink.send(struct.pack("=IHH8x", 16 + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST) + request)
        reply = self._netlink.recv(_BUFFER_BYTES)
        if struct.unpack_from("=4xH", reply) != (_SOCK_DIAG_BY_FAMILY,):
            return False
        found_ports, uid, inode = struct.unpack_from("=20x4s56xII", reply)
        # The lookup falls back to a listener on `peer_port`, and a closed socket has inode 0 and may report uid 0.
        return bool(found_ports == ports and inode and uid == self._owner_uid)


def isolate_network() -> None:
    """Move this process into a new network namespace that has only a loopback interface."""
    uid, gid = os.geteuid(), os.getegid()
    try:
        os.unshare(os.CLONE_NEWNET)  # Root skips the user namespace, where it would lose access to others' files.
    except PermissionError:
        os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNET)
        for name, content in ("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1"):
            Path("/proc/self", name).write_text(content)
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def is_same_origin_request(head: bytes) -> bool:
    """Refuse a foreign Host (DNS rebinding), and any request from another origin except following a link."""
    headers = {name: value.strip() for name, value in re.findall(rb"\n([\w-]+):(.*)", head.lower())}
    host = headers.get(b"host", b"")
    is_cross_origin = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
    return (
        _LOOPBACK_HOST.fullmatch(host) is not None
        and headers.get(b"origin") in (None, b"http://" + host)
        and (not is_cross_origin or headers.get(b"sec-fetch-dest") == b"document")
    )


def _read_http_head(client: socket.socket) -> tuple[bytes, bytes]:
    """An HTTP request's head without its final blank line, and the bytes that were read after it."""
    data = b""
    while b"\r\n\r\n" not in data:
        if len(data) > _MAX_HEAD_BYTES or not (chunk := client.recv(_BUFFER_BYTES)):
            raise ConnectionError
        data += chunk
    head, _, rest = data.partition(b"\r\n\r\n")
    return head, rest


def _copy_socket_until_eof(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(_BUFFER_BYTES):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _relay_connection(client: socket.socket, protocol: str, port: int) -> None:
    with client, socket.socket() as upstream, suppress(OSError):
        prefix = b""
        if protocol == "connect":
            _, prefix = _read_http_head(client)
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        elif protocol == "http":
            head, body = _read_http_head(client)
            if not is_same_origin_request(head):
                client.sendall(_FORBIDDEN)
                return
            # The server then closes after one request, so no unchecked request can follow on this connection.
            prefix = head.replace(b"\r\n", b"\r\nConnection: close\r\n", 1) + b"\r\n\r\n" + body
        upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upstream.connect((_LOOPBACK, port))
        upstream.sendall(prefix)
        (requests := Thread(target=_copy_socket_until_eof, args=(client, upstream), daemon=True)).start()
        _copy_socket_until_eof(upstream, client)
        requests.join()


def _accept_connections(routes: dict[socket.socket, tuple[str, int]], peers: PeerAuthenticator | None) -> NoReturn:
    # Clients wait in the backlog until the server listens.
    for _, port in routes.values():
        while not _is_port_listening(port):
            time.sleep(0.01)
    while True:
        for listener in select.select(routes, [], [])[0]:
            with suppress(OSError):
                client, _ = listener.accept()
                if client.family == socket.AF_INET:
                    if peers and not peers.is_peer_same_user(client):
                        client.close()
                        continue
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                Thread(target=_relay_connection, args=(client, *routes[listener]), daemon=True).start()


def _is_port_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_LOOPBACK, port)) == 0


def _reserve_ipv6_port(port: int) -> None:
    """Clients try `localhost` on ::1 first. Bound but not listening, it refuses them and no other user can take it."""
    with suppress(OSError), socket.socket(socket.AF_INET6) as reservation:
        reservation.bind(("::1", port))
        reservation.detach()


def run_gateway(command: list[str], *, listeners: list[tuple[int, str, int]], isolate: bool) -> int:
    """Run `command` until it exits. Each of `listeners` is a file descriptor, its protocol and the server's port."""
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    routes = {socket.socket(fileno=descriptor): (protocol, port) for descriptor, protocol, port in listeners}
    for listener, (protocol, port) in list(routes.items()):
        _reserve_ipv6_port(listener.getsockname()[1])
        if protocol == "grpc" and sys.platform == "linux":
            Path(SOCKET_NAME).unlink(missing_ok=True)
            with suppress(OSError):  # Not every file system supports sockets.
                routes[socket.create_server(SOCKET_NAME, family=socket.AF_UNIX)] = "connect", port
    peers = PeerAuthenticator() if isolate else None
    if isolate:
        isolate_network()
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    server = subprocess.Popen(command, preexec_fn=prctl and (lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)))
    signal.signal(signal.SIGTERM, lambda *_: os.kill(server.pid, signal.SIGTERM))
    Thread(target=_accept_connections, args=(routes, peers), daemon=True).start()
    status = server.wait()
    Path(SOCKET_NAME).unlink(missing_ok=True)
    return status


def raise_if_isolation_unsupported() -> None:
    """Raises unless this platform supports both the namespace and the lookup of peers."""
    with socket.create_server((_LOOPBACK, 0)) as listener, socket.create_connection(listener.getsockname()):
        peers, (connection, _) = PeerAuthenticator(), listener.accept()
        isolate_network()
        if not peers.is_peer_same_user(connection):
            raise OSError("The kernel does not support sock_diag for TCP.")


if __name__ == "__main__":
    if sys.argv[1:]:
        os._exit(run_gateway(sys.argv[2:], **json.loads(sys.argv[1])))
    raise_if_isolation_unsupported()
