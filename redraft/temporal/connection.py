"""Connecting to Temporal: the cluster that the environment names, or else the embedded server."""

import asyncio
import os
from dataclasses import dataclass, replace

from temporalio.client import Client
from temporalio.converter import ExternalStorage
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.runtime import Runtime
from temporalio.service import GrpcCompression, HttpConnectProxyConfig, ServiceClient

from redraft.config import Config, ConfigSource, resolve_config
from redraft.errors import InputError, UnavailableError
from redraft.records.calls import TASK_QUEUE
from redraft.telemetry.runtime import get_quiet_runtime
from redraft.temporal.converter import data_converter
lazy from redraft.local.home import describe_full_disk
lazy from redraft.local.server import ensure_server, get_socket_path
lazy from redraft.temporal.storage import DirectoryDriver

_SETTINGS_HINT = "Check TEMPORAL_ADDRESS, TEMPORAL_API_KEY and the TLS settings, or unset them to run embedded."


@dataclass(frozen=True)
class TemporalConnection:
    temporal: Client
    address: str
    embedded: bool
    ui_url: str | None


def get_shared_task_queue() -> str:
    return os.environ.get("REDRAFT_TASK_QUEUE") or TASK_QUEUE


def get_cluster_address() -> str | None:
    """None where Redraft runs embedded."""
    return _load_temporal_profile().get("target_host") or None


def describe_outage(default: str) -> str:
    """Why Temporal fails requests: the embedded server's full disk if that is the cause, and otherwise `default`."""
    return (not get_cluster_address() and describe_full_disk()) or default


async def open_connection(config: ConfigSource = None, runtime: Runtime | None = None) -> TemporalConnection:
    config, profile, runtime = resolve_config(config), _load_temporal_profile(), runtime or get_quiet_runtime()
    if not (address := profile.get("target_host")):
        return await _open_embedded_connection(config, runtime)
    converter = data_converter(config)
    try:
        temporal = await Client.connect(**profile, data_converter=converter, runtime=runtime)
    except (RuntimeError, ValueError) as error:
        raise UnavailableError(f"Cannot reach Temporal at {address}: {error}. {_SETTINGS_HINT}") from None
    return TemporalConnection(temporal, address, embedded=False, ui_url=os.environ.get("REDRAFT_TEMPORAL_UI"))


async def duplicate_connection(temporal: Client) -> Client:
    """A client with the same settings on a new connection. Unlike `open_connection`, it starts no server."""
    config = temporal.config()
    # In a thread, for the same reason as in `_open_embedded_connection`.
    connecting = ServiceClient.connect(temporal.service_client.config)
    config["service_client"] = await asyncio.to_thread(asyncio.run, connecting)
    return Client(**config)


def _load_temporal_profile() -> ClientConnectConfig:
    try:
        profile = ClientConfig.load_client_connect_config()
    except (RuntimeError, ValueError, OSError) as error:
        raise InputError(f"Cannot read the Temporal profile: {error}. Check the TEMPORAL_ variables.") from None
    if profile.get("api_key"):
        if not profile.get("target_host"):
            raise InputError("A Temporal API key is set, but no address. Set TEMPORAL_ADDRESS, or unset the key.")
        # A key that was read from a file often ends in a newline, which no header may hold.
        profile["api_key"] = profile["api_key"].strip()
    return profile


async def _open_embedded_connection(config: Config, runtime: Runtime) -> TemporalConnection:
    """Large payloads are stored in the home, so that a redraft.toml with [storage] works without AWS credentials."""
    converter = data_converter(config.model_copy(update={"storage": None}))
    converter = replace(converter, external_storage=ExternalStorage(drivers=[DirectoryDriver()]))
    server = await ensure_server()
    proxy = HttpConnectProxyConfig(f"unix:{path}") if (path := get_socket_path()) else None
    connecting = Client.connect(
        server.address,
        data_converter=converter,
        runtime=runtime,
        http_connect_proxy_config=proxy,
        grpc_compression=GrpcCompression.NONE,
    )
    # With any proxy, the SDK logs a warning about DNS to the calling thread's logger, which can be stdout.
    try:
        temporal = await asyncio.to_thread(asyncio.run, connecting)
    except RuntimeError as error:  # The server exited after it was found running, as it does on a full disk.
        default = f"Cannot reach the local Temporal server: {error}. Run `redraft down` and try again."
        raise UnavailableError(describe_outage(default)) from None
    return TemporalConnection(temporal, server.address, embedded=True, ui_url=server.ui_url)
