"""Each of the soak's checks detects its own violation, and no other."""

from dataclasses import replace

import httpx2
import pytest

from benchmarks.soak.__main__ import report_violations
from benchmarks.soak.audit import CHECKS, RunRecord, compute_budget_ratio, count_outage_repeats
from benchmarks.soak.provider import MODELS, Call, Provider
from redraft import Message, Result
from redraft.testing import ScriptedModel

NOTE = Message(id="note", kind="feedback", text="note 0.0;", outcome="applied", round=1)
DRAFT = Call(0, "round 1", [NOTE.text], received_at=1, text="Draft #0# umbrella", billed_input_tokens=100)
VERDICT = Call(1, "draft 0", [NOTE.text], received_at=3, text="Verdict #1#", approves=True, billed_output_tokens=100)
BROKEN_STREAM = Call(2, "round 1", [], received_at=0, text=None, billed_output_tokens=1)
RESULT = Result(id="run", text=DRAFT.text, passed=True, stop_reason="passed")
BUDGET_RESULT = Result(id="run", stop_reason="budget")
VALID_RUN = RunRecord(
    0, result=RESULT, receipts=[NOTE], messages=[NOTE], recorded_at={0: 2, 1: 4}, calls=[DRAFT, VERDICT]
)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"result": None}, "Runs lost or stuck"),
        ({"result": RESULT.model_copy(update={"stop_reason": "cancelled"})}, "Runs lost or stuck"),
        ({"result": BUDGET_RESULT}, "Runs lost or stuck"),
        ({"messages": []}, "Messages lost"),
        ({"calls": [replace(DRAFT, notes=[]), VERDICT]}, "Messages lost"),
        ({"calls": [replace(DRAFT, text=None), VERDICT]}, "Wrong passes"),
        ({"calls": [DRAFT, replace(VERDICT, text=None)]}, "Wrong passes"),
        ({"calls": [DRAFT, replace(VERDICT, approves=False)]}, "Wrong passes"),
        ({"calls": [DRAFT, VERDICT, replace(DRAFT, serial=2, text=None, received_at=5)]}, "Recorded calls repeated"),
        ({"recorded_at": {}}, "Recorded calls repeated"),
        ({"max_tokens": 200, "max_cost_usd": 0.0018, "result": BUDGET_RESULT}, None),
        ({"max_tokens": 199}, "Budget overshoots"),
        ({"max_cost_usd": 0.0017}, "Budget overshoots"),
        ({"max_tokens": 200, "calls": [BROKEN_STREAM, DRAFT, VERDICT]}, "Budget overshoots"),
        ({"max_tokens": 199, "result": BUDGET_RESULT}, "Budget overshoots"),
    ],
)
def test_a_check_detects_only_its_own_violation(changes, expected):
    run = replace(VALID_RUN, **changes)

    assert [name for name, check in CHECKS.items() if list(check(run))] == ([expected] if expected else [])
    assert report_violations([VALID_RUN, run]) == (1 if expected else 0)


@pytest.mark.parametrize(("outage", "expected"), [((-9, -8), 1), ((-20, -15), 0), ((-5, 0), 0)])
def test_a_reply_that_is_lost_in_an_outage_is_counted_but_is_no_violation(outage, expected):
    lost = replace(DRAFT, serial=2, text="Draft #2#", received_at=-10, duration_seconds=0.5)
    run = replace(VALID_RUN, calls=[lost, DRAFT, VERDICT])

    assert count_outage_repeats(run, [outage]) == expected
    assert report_violations([run]) == 0


def test_hidden_tokens_are_billed_to_the_run_that_sent_the_request():
    provider = Provider(seed=1, fault_rate=0)
    with ScriptedModel(dict.fromkeys(MODELS, provider.respond)) as model:
        for run_index, name in enumerate(["writer", "reasoning-writer"]):
            messages = [{"role": "user", "content": f"Write letter {run_index}. Round 1."}]
            body = {"model": name, "messages": messages, "max_tokens": 600}
            httpx2.post(f"{model.url}/v1/chat/completions", json=body, trust_env=False).raise_for_status()
    runs = [RunRecord(index, max_tokens=200, calls=provider.get_calls(index)) for index in range(2)]

    assert [compute_budget_ratio(run) for run in runs] == [
        request.usage.total_tokens / 200 for request in model.requests
    ]
    assert [len(list(CHECKS["Budget overshoots"](run))) for run in runs] == [0, 1]
