"""The workload of every implementation: three 4 KB drafts, each judged, of which the third passes."""

import json
import re

from redraft import Loop
from redraft.testing import RecordedRequest, verdict
from redraft.testing.script import Script

TASK = "Write a report on the year's rainfall."
CRITERIA = ["Is clear", "Is complete", "Is accurate"]
ROUNDS = 3
CALLS = 2 * ROUNDS
DRAFT_BYTES = 4096

LOOP = Loop.model_validate(
    {
        "task": TASK,
        "generator": {"model": "openai:writer"},
        "evaluators": [{"type": "judge", "model": "openai:judge", "criteria": CRITERIA}],
    }
)


def build_draft(number: int) -> str:
    return f"Draft {number}. {'It rained in the north, and the south was dry. ' * 100}"[:DRAFT_BYTES]


def _write_draft(request: RecordedRequest) -> str:
    """The scripts keep no state: the judge's feedback says which draft comes next."""
    return build_draft(int(max(re.findall(r"Write version (\d)", request.prompt), default=1)))


def _get_draft_number(request: RecordedRequest) -> int:
    return int(max(re.findall(r"Draft (\d)\.", request.prompt)))


def _judge_draft(request: RecordedRequest) -> str:
    number = _get_draft_number(request)
    return verdict(*(met < number for met in range(len(CRITERIA))), fix=f"Write version {number + 1}.")


def _judge_peer_draft(request: RecordedRequest) -> str:
    number = _get_draft_number(request)
    return json.dumps({"passed": number == ROUNDS, "feedback": f"Write version {number + 1}."})


SCRIPTS: dict[str, Script] = {"writer": _write_draft, "judge": _judge_draft, "peer-judge": _judge_peer_draft}
