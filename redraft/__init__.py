"""Redraft: a durable evaluator-optimizer for LLM drafts, on Temporal.

The names are imported on first use, so that `redraft --help` does not wait for Temporal and pydantic.
"""

lazy from redraft.analysis.calibration import Calibration
lazy from redraft.analysis.comparison import Comparison
lazy from redraft.batch.summary import BatchSummary
lazy from redraft.client.batch import Batch, BatchProgress
lazy from redraft.client.batch_handle import BatchHandle
lazy from redraft.client.batch_map import MappedRow
lazy from redraft.client.client import Client, connect
lazy from redraft.client.refine import evaluate, refine, refine_as_child
lazy from redraft.client.run import Event, Run
lazy from redraft.config import Config
lazy from redraft.errors import InputError, RedraftError, RunConflictError, RunNotFoundError, UnavailableError
lazy from redraft.history.transcript import Transcript
lazy from redraft.logs import configure_logging
lazy from redraft.plugin import RedraftPlugin
lazy from redraft.records.batch import BatchStatus
lazy from redraft.records.calls import Context, Generation
lazy from redraft.records.evaluation import Evaluation, Finding, Verdict
lazy from redraft.records.message import Message
lazy from redraft.records.result import DraftEvaluation, Result, Status, Summary
lazy from redraft.records.round import Round
lazy from redraft.records.usage import Usage
lazy from redraft.spec import Loop
lazy from redraft.temporal.converter import data_converter
lazy from redraft.worker import serve

__all__ = [
    "Batch",
    "BatchHandle",
    "BatchProgress",
    "BatchStatus",
    "BatchSummary",
    "Calibration",
    "Client",
    "Comparison",
    "Config",
    "Context",
    "DraftEvaluation",
    "Evaluation",
    "Event",
    "Finding",
    "Generation",
    "InputError",
    "Loop",
    "MappedRow",
    "Message",
    "RedraftError",
    "RedraftPlugin",
    "Result",
    "Round",
    "Run",
    "RunConflictError",
    "RunNotFoundError",
    "Status",
    "Summary",
    "Transcript",
    "UnavailableError",
    "Usage",
    "Verdict",
    "configure_logging",
    "connect",
    "data_converter",
    "evaluate",
    "refine",
    "refine_as_child",
    "serve",
]  # fmt: skip
