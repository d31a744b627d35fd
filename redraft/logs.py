"""Structured logs. They go through the standard `redraft` logger, and never hold a draft, a prompt or a key."""

import logging
import sys
from typing import Any

import structlog
from structlog.typing import EventDict, WrappedLogger
from temporalio import activity, workflow

from redraft.redaction import redact_secrets


def _add_run_id_to_event(logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
    if workflow.in_workflow():
        if workflow.unsafe.is_replaying():
            raise structlog.DropEvent
        event["run_id"] = workflow.info().workflow_id
    elif activity.in_activity():
        event["run_id"] = activity.info().workflow_id
    return event


def _build_log_arguments(logger: WrappedLogger, method: str, event: EventDict) -> tuple[tuple[str], dict[str, object]]:
    """Puts the fields in the message too, for an application that has its own logging configuration."""
    message = " ".join([event["event"], *(f"{key}={value}" for key, value in event.items() if key != "event")])
    return (message,), {"extra": {"redraft": event}}


def _merge_log_record_fields(logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
    return {**event, **getattr(event["_record"], "redraft", {})}


def _redact_event_secrets(logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
    """Another library's warning may quote an exception."""
    return {**event, **{key: redact_secrets(str(event[key])) for key in ("event", "exception") if key in event}}


class _UnsandboxedLogger(structlog.stdlib.BoundLogger):
    """A program's own handler may import or read a clock as it writes, which the workflow sandbox would refuse."""

    def _proxy_to_logger(self, *arguments: Any, **fields: Any) -> Any:
        with workflow.unsafe.sandbox_unrestricted(), workflow.unsafe.imports_passed_through():
            return super()._proxy_to_logger(*arguments, **fields)


_logger = logging.getLogger("redraft")
_logger.addHandler(logging.NullHandler())

log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    _logger,
    processors=[structlog.stdlib.filter_by_level, _add_run_id_to_event, _build_log_arguments],
    wrapper_class=_UnsandboxedLogger,
    cache_logger_on_first_use=True,
)


def configure_logging(level: str = "info", *, json: bool = False) -> None:
    """Write Redraft's logs, and other libraries' warnings, to standard error."""
    console = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                _merge_log_record_fields,
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                # A plain traceback, because a rich one shows local variables, and those hold keys and drafts.
                structlog.processors.format_exc_info,
                _redact_event_secrets,
                structlog.processors.JSONRenderer() if json else console,
            ],
            foreign_pre_chain=[
                structlog.stdlib.add_log_level,
                structlog.stdlib.add_logger_name,
                structlog.processors.TimeStamper("iso"),
            ],
        )
    )
    _logger.setLevel(level.upper())
    # Never below WARNING for other libraries, whose debug logs hold prompts and headers.
    logging.basicConfig(handlers=[handler], level=max(_logger.level, logging.WARNING))
    logging.captureWarnings(json)
