"""The names, arguments and results of the activities."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from redraft.records.base import Record
from redraft.records.chat import JsonObject, Reply, Tool, ToolResult
from redraft.records.config import RunConfig
from redraft.records.evaluation import CriterionResult, Evaluation, Finding, Verdict
from redraft.records.result import StopReason, Summary
from redraft.records.round import Draft, Move, Part, PartState, Round
from redraft.records.state import Termination
from redraft.records.usage import Price, Usage, compute_max_usage

WORKFLOW = "redraft.Refine"
TASK_QUEUE = "redraft"
BATCH_PRIORITY = 5
"""Temporal's lowest priority. Other runs have its default, 3, and so go first."""
HEARTBEAT_TIMEOUT = timedelta(seconds=5)

# These take a StepRequest. They differ only in the name that the Temporal UI and traces show.
GENERATE = "redraft.generate"
OPTIMIZE = "redraft.optimize"
EVALUATE = "redraft.evaluate"
COMMAND = "redraft.command"
FUNCTION = "redraft.function"
HOOK = "redraft.hook"
STEP_ACTIVITIES = (GENERATE, OPTIMIZE, EVALUATE, COMMAND, FUNCTION, HOOK)

FUNCTION_MODEL_PREFIX = "function "
"""With a generator function's name, it stands where a model's name would. No endpoint has a space in its name."""

LIST_TOOLS = "redraft.list_tools"
CALL_TOOL = "redraft.call_tool"
NOTIFY = "redraft.notify"

# Local activities.
PREPARE = "redraft.prepare"
PLAN = "redraft.plan"
"""Takes a StepRequest, and makes no call."""
RECORD = "redraft.record"


class PrepareRequest(Record):
    loop: JsonObject
    is_new: bool = True
    """False if the run already has rounds. Its loop is then one that an earlier release may have accepted."""
    requires_prices: bool = False
    """True if a dollar limit applies from outside the loop."""


class Preparation(Record):
    config: RunConfig
    draft: str | None = None
    """The loop's own `draft`."""
    error: str | None = None
    """The first resource that the loop names and the worker does not grant."""
    tool_sets: list[list[str]] = []
    """The distinct `tools` lists of the loop's roles."""
    default_model: str | None = None
    external_storage: bool = False
    search_attributes: bool = False


class ToolSet(Record):
    names: list[str]
    tools: list[Tool] = []


class ToolSets(Record):
    sets: list[ToolSet]


class ToolUse(Record):
    round: int
    tool: Tool
    arguments: str


class Context(Record):
    """What a registered function may know of the run that calls it."""

    run_id: str
    task: str
    inputs: dict[str, str] = {}
    round: int = 0
    draft: str | None = None
    files: dict[str, str] = {}
    """For a project: the editable and read-only files by path, with `draft` applied."""
    notes: list[str] = []
    passed: bool = False
    score: float | None = None
    stop_reason: StopReason | None = None
    findings: list[Finding] = []
    """For a generator: what is wrong with `draft`."""
    requirements: list[str] = []
    """For a generator: what the evaluators ask for."""
    prompt: str = ""
    """For a generator: all of the above in one text, as a model would get it."""


@dataclass(frozen=True)
class Generation:
    """What a generator function may return in place of text, so that its usage counts towards the run's budget."""

    text: str
    usage: Usage = field(default_factory=Usage)


class Notification(Record):
    name: str
    run: Summary


class Snapshot(Record):
    """The bounded part of a run's state from which prompts are built."""

    next_round: int = 1
    base_round: int | None = None
    """The round to revise or, for the finalize step, the one that the result gives."""
    rounds: list[Round] = []
    """The base round and the latest ones, without the evaluations that found nothing."""
    drafts: dict[int, str] = {}
    base_remarks: str = ""
    base_parts: list[Part] = []
    notes: list[str] = []
    briefing: str | None = None
    stalled_rounds: int = 0
    is_last_round: bool = False
    has_queued_note: bool = False
    has_user_draft: bool = False
    has_repeated_draft: bool = False
    """The latest draft equals an earlier one."""

    @property
    def base(self) -> Round | None:
        return next((round_ for round_ in self.rounds if round_.number == self.base_round), None)

    @property
    def base_text(self) -> str:
        return self.drafts.get(self.base_round or 0, "")


class WriteInput(Record):
    kind: Literal["write"]
    snapshot: Snapshot


class EvaluateInput(Record):
    kind: Literal["evaluate"]
    labels: list[str]
    draft: str
    notes: list[str] = []
    briefing: str | None = None
    open_findings: list[Finding] = []
    earlier_criteria: list[CriterionResult] = []
    source_span: tuple[int, int] | None = None
    """Set if `draft` is one section: where its source lies in the document."""


class SectionInput(Record):
    """Writes one part of a sectioned draft."""

    kind: Literal["section"]
    index: int
    source_span: tuple[int, int]
    state: PartState
    text: str = ""
    evaluations: list[Evaluation] = []
    """Those that it has failed."""
    notes: list[str] = []
    applied_note_count: int = 0
    briefing: str | None = None


class DivideInput(Record):
    kind: Literal["divide"]
    draft: Draft


class HookInput(Record):
    kind: Literal["initialize", "finalize"]
    snapshot: Snapshot
    stop_reason: StopReason | None = None


StepInput = Annotated[WriteInput | SectionInput | DivideInput | EvaluateInput | HookInput, Field(discriminator="kind")]


class Candidate(Record):
    """What a writer's replies amount to."""

    move: Move
    model: str | None = None
    draft: Draft
    fixes: list[str] = []
    broken_off: Literal["rule", "length"] | None = None
    evaluations: list[Evaluation] = []
    """Those of the rules, which run in the writer's activity."""
    failure: Termination | None = None
    """Set if another round would be truncated in the same way."""


class StepOutput(Record):
    candidate: Candidate | None = None
    draft: Draft | None = None
    sections: list[SectionInput] = []
    """The sections of `draft` to write."""
    verdicts: dict[str, Verdict] = {}
    text: str = ""
    strategy_state: JsonObject = {}
    """The keys to change."""


class PendingCall(Record):
    """A model call or a tool call whose result a step needs."""

    key: str
    label: str
    tool_use: ToolUse | None = None
    delay_seconds: float = 0
    input_tokens: int = 0
    """An upper bound under a budget, and otherwise an estimate."""
    max_output_tokens: int = 0
    prices: list[Price | None] = []
    """The highest rates of the model and of each fallback. Listed only under a budget."""

    def get_max_usage(self, output_tokens: int) -> Usage:
        return compute_max_usage(self.input_tokens, output_tokens, self.prices)


class CallResult(Record):
    key: str
    reply: Reply | None = None
    tool_result: ToolResult | None = None


class StepRequest(Record):
    """Runs a step from its start, with `results` in place of the calls that it has already made."""

    input: StepInput
    round: int = 0
    default_model: str | None = None
    strategy_state: JsonObject = {}
    tool_sets: list[ToolSet] = []
    is_budgeted: bool = False
    results: list[CallResult] = []
    started_keys: list[str] = []
    """Calls that the workflow already knows of."""
    call: PendingCall | None = None
    """The model call to make. Without one, an unbudgeted step makes its first call if it needs only one."""


class StepResult(Record):
    call_result: CallResult | None = None
    pending: list[PendingCall] = []
    output: StepOutput | None = None
    failure: Termination | None = None

    @property
    def reply(self) -> Reply | None:
        return self.call_result.reply if self.call_result else None

    @property
    def usage(self) -> Usage:
        return self.reply.usage if self.reply else Usage()
