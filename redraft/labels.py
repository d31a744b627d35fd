"""User-facing wording that the review page, the terminal and the Temporal UI share."""

from typing import Literal, NamedTuple

OUTPUT_LIMIT_ERROR = (
    "The writer's reply was cut off by its output limit. Raise `max_output_tokens`, or ask for less text."
)


class Label(NamedTuple):
    text: str
    tone: Literal["good", "bad", "warn", "ask", "busy", "plain"]
    """A CSS class on the review page, and a colour in the terminal."""
    sentence: str = ""
    """The explanation for an editor, who need not know what a tier or a signal is."""


RUN_STATES = {
    "review": Label("Needs review", "ask"),
    "working": Label("Working", "busy"),
    "paused": Label("Paused", "plain"),
    "finished": Label("Finished", "plain"),
}
INTERRUPTED = Label("Interrupted", "warn")
"""An open embedded run that no process serves."""
STOP_REASONS = {
    "approved": Label("Approved", "good", "A reviewer approved the draft."),
    "passed": Label("Passed", "good", "The draft passed its checks."),
    "rejected": Label("Rejected", "bad", "The draft was rejected."),
    "max_rounds": Label("Out of rounds", "warn", "The rounds ran out before a draft passed."),
    "threshold": Label("Near enough", "warn", "The draft reached the mark for its round, but not the final one."),
    "plateau": Label("No more progress", "warn", "The drafts stopped getting better."),
    "consensus": Label("Nothing to improve", "warn", "No draft passed, but the judges saw nothing more to improve."),
    "budget": Label("Out of budget", "warn", "The budget ran out."),
    "timeout": Label("Out of time", "warn", "The time ran out."),
    "cancelled": Label("Cancelled", "plain", "The run was cancelled."),
    "refused": Label("Model refused", "bad", "The model refused the task."),
    "no_verdict": Label("No verdict", "bad", "A check gave no answer, so the draft could not be scored."),
    "error": Label("Error", "bad", "An error stopped the run."),
}
ROUND_OUTCOMES = {
    "broken_off": Label("Cut short", "plain"),
    "unevaluated": Label("Not yet checked", "plain"),
    "passed": Label("Passed", "good"),
    "no_verdict": Label("No verdict", "plain"),
    "failed_rules": Label("Broke a rule", "bad"),
    "failed_programs": Label("Failed a test", "bad"),
    "failed": Label("Needs work", "warn"),
}
MOVES = {
    "first": "First draft",
    "fix": "Fixed without a model",
    "spans": "Passages revised",
    "repair": "Revised",
    "rewrite": "Rewritten",
    "patch": "Patched",
    "restart": "Started afresh",
    "resample": "Another try",
    "supplied": "Supplied draft",
    "edit": "Edited by hand",
}
MESSAGE_KINDS = {
    "feedback": "note",
    "edit": "edit",
    "approve": "approval",
    "reject": "rejection",
    "pause": "request to pause",
    "resume": "request to go on",
    "cancel": "cancellation",
    "extend": "request for more",
}
MESSAGE_OUTCOMES = {
    "applied": Label("Done", "good", "was taken"),
    "queued": Label("Waiting", "busy", "was received"),
    "stale": Label("Out of date", "warn", "was out of date"),
    "rejected": Label("Not taken", "bad", "was not taken"),
    "finished": Label("Too late", "warn", "came too late"),
}
EVALUATION_STATUSES = {
    "passed": Label("✓", "good", "Met"),
    "failed": Label("✗", "bad", "Not met"),
    "no_verdict": Label("?", "warn", "No answer"),
    "skipped": Label("·", "plain", "Skipped, because an earlier check failed"),
}


def get_state_label(state: str, stop_reason: str | None) -> Label:
    return STOP_REASONS[stop_reason] if stop_reason and state == "finished" else RUN_STATES[state]


def format_stop_reason(stop_reason: str) -> str:
    """The label, followed by the `stop_reason` value unless the label contains it."""
    text = STOP_REASONS[stop_reason].text
    return text if stop_reason.replace("_", " ") in text.lower() else f"{text} ({stop_reason})"
