"""The runtime of Temporal's Rust core, which has logs of its own and serves the metrics."""

import logging
from functools import cache

from temporalio.runtime import LogForwardingConfig, LoggingConfig, PrometheusConfig, Runtime, TelemetryConfig

from redraft.errors import InputError


@cache
def get_quiet_runtime() -> Runtime:
    """Temporal warns of each retried call and each cancelled task. A run's status reports those instead."""
    logging.getLogger("temporalio").addHandler(logging.NullHandler())
    return Runtime(telemetry=TelemetryConfig(logging=None))


@cache
def create_worker_runtime(metrics_address: str | None) -> Runtime:
    """Forwards the core's warnings to the worker's logs, without their fields, which quote failures and payloads."""
    forwarding = LogForwardingConfig(logging.getLogger("temporalio.core"), append_log_fields_to_message=False)
    logs = LoggingConfig(filter=LoggingConfig.default.filter, forwarding=forwarding)
    metrics = PrometheusConfig(metrics_address, counters_total_suffix=True) if metrics_address else None
    try:
        return Runtime(telemetry=TelemetryConfig(logging=logs, metrics=metrics))
    except ValueError as error:
        raise InputError(f"Cannot serve metrics on {metrics_address}: {error}. Change `telemetry.metrics`.") from None
