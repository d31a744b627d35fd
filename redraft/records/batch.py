"""What a batch stores, and the signals that it exchanges with its rows."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from redraft.records.base import Record
from redraft.records.chat import JsonObject
from redraft.records.result import StopReason
from redraft.records.state import BatchLink, Quota, Signal, State
from redraft.records.usage import Usage

WORKFLOW = "redraft.Batch"
PAGE_WORKFLOW = "redraft.BatchPage"
READ_ROWS = "redraft.read_rows"
REPORT_SIGNAL = "row_report"
COMMAND_SIGNAL = "batch_command"
STATUS_MEMO = "redraft-batch"
ROW_SEPARATOR = "/row-"
ID_SUFFIX_PATTERN = rf"({ROW_SEPARATOR}|/page-)[0-9a-f]{{16}}(-\d+)?"
"""What follows a batch's id in that of a row or page: a digest of its inputs, and a number where others share it."""

Stage = Literal["draft", "revise", "collect", "finalize", "review"]
"""Each stage is one pass over the rows. The last two occur only in format 1."""
BatchEnding = Literal["finished", "budget", "halted", "cancelled"]
CommandKind = Literal["grant", "pause", "suspend", "report_end"]
RowStatus = Literal["pending", "unfinished", "review", "passed", "approved", "rejected", "failed", "error"]


class BatchOptions(Record):
    max_tokens: int | None = Field(None, ge=1, le=10**15)
    max_cost_usd: float | None = Field(None, gt=0, le=1e9)
    concurrency: int = Field(16, ge=1, le=200)
    sample: int | None = Field(None, ge=1, le=10**9)
    retry_failed: bool = False

    @property
    def is_budgeted(self) -> bool:
        return bool(self.max_tokens or self.max_cost_usd)


class BatchStatus(Record):
    """Stored in the workflow's memo, where it may be a few rows behind."""

    id: str = ""
    title: str = ""
    command: str = ""
    """The command line that resumes it."""
    loop_digest: str = ""
    """Set only if format 1 started the batch, which made its default id from this and the path of its rows."""
    rows: int = 0
    started_at: datetime | None = None
    """Of the latest start. A row whose run began earlier is from a previous one."""
    stage: Stage | None = None
    visited: int = 0
    """The number of rows that the stage has passed."""
    passed: int = 0
    usage: Usage = Usage()
    """Includes earlier starts of the same batch."""
    paused: bool = False
    waiting_for: str | None = None
    ending: BatchEnding | None = None
    error: str | None = None


class RowReport(Record):
    """A row returns its quota, with its total usage so far, and says what it needs next."""

    id: str
    quota_id: str = ""
    usage: Usage = Usage()
    passed: bool = False
    request: Literal["slot", "budget"] | None = None
    """With `budget` the row is in the middle of a step, and keeps its slot."""
    required: Usage = Usage()
    is_revision: bool = False
    is_out_of_budget: bool = False
    """All that was left of the budget did not pay for a call."""
    stop_reason: StopReason | None = None
    """Set when its run has ended."""
    error: str | None = None


class RowCommand(Record):
    kind: CommandKind
    quota: Quota | None = None


class Slot(Record):
    """A row that counts towards `concurrency`, with its share of the budget."""

    quota: Quota
    usage: Usage
    """The row's usage that the batch has counted."""
    passed: bool = False
    is_retry: bool = False


class BatchState(Record):
    status: BatchStatus
    page: int = 0
    index: int = 0
    slots: dict[str, Slot] = {}
    requests: list[RowReport] = []
    may_have_open_rows: bool = False
    """Some row may be open without a slot: in review, waiting for its revision, or about to close."""
    last_error: str = ""
    error_streak: int = 0
    shortfall_streak: int = 0


class BatchRequest(Record):
    """The workflow's argument. The rows are not in it: each page of them is the argument of a workflow of its own."""

    loop: JsonObject
    options: BatchOptions = Field(BatchOptions(), alias="terms")
    page_prefix: str = ""
    page_count: int = Field(0, alias="pages")
    rows_path: str = ""
    """For rows from an iterable, `rows:` and a digest of them."""
    sheet: str = ""
    encoding: str = ""
    row_id_salt: str = ""
    """Changed by `fresh`, so that no earlier row is found."""
    other_usage: Usage = Usage()
    """What earlier starts spent on rows that these pages do not hold."""
    retry_errors: bool = False
    """The previous start was halted or cancelled, so its errors were not the rows' own fault."""
    state: BatchState = BatchState(status=BatchStatus())

    def get_page_id(self, page: int) -> str:
        return f"{self.page_prefix}-{page}"


class RowInputs(Record):
    id: str
    inputs: dict[str, str]


class RowPage(Record):
    rows: list[RowInputs]


class RowQuery(Record):
    request: BatchRequest
    row_ids: list[str] = []
    """If empty, the rows at the page and index of `request.state`."""


class RowStart(Record):
    inputs: dict[str, str]
    link: BatchLink
    state: State
    signals: list[Signal] = []
    title: str
    static_summary: str
    static_details: str
    is_retry: bool = False


class RowSnapshot(RowReport):
    run_state: Literal["closed", "review", "open"] = "closed"
    start: RowStart | None = None
    """Set if the stage has to start a run for the row."""


class RowSnapshots(Record):
    rows: list[RowSnapshot]
    ends_page: bool = True
