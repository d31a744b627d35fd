"""Judges, panels and claims in a run."""

import json

import pytest

from redraft.testing import Say, ToolCall, verdict
from tests.loops import contains, judge, loop, run_to_end

ONCE = {"max_rounds": 1}


async def run_evaluator(client, model, evaluator, draft="A warm letter", **fields):
    model.scripts["writer"] = [draft]
    result = await run_to_end(client, loop(evaluator, stop=ONCE | fields))
    return result, result.rounds[0].evaluations[0]


async def test_an_unreadable_verdict_is_requested_again_without_using_up_a_round(client, model):
    model.scripts["judge"] = ["This does not PASS.", "{}", verdict("YES")]
    result, _ = await run_evaluator(client, model, judge())

    assert (result.passed, len(result.rounds)) == (True, 1)


async def test_no_verdict_is_neither_a_pass_nor_a_zero_and_attach_asks_again(client, model):
    model.scripts["judge"] = [verdict(85)]
    result, _ = await run_evaluator(client, model, judge(scale="1-10"), max_rounds=4)
    assert (result.stop_reason, result.passed, result.score, result.text) == (
        "no_verdict",
        False,
        None,
        "A warm letter",
    )
    assert len(model.calls("judge")) == 3

    model.scripts["judge"] = [verdict(9)]
    assert (await (await client.attach(result.id)).result()).passed
    assert len(model.calls("writer")) == 1


async def test_a_cut_off_verdict_is_never_repaired_into_a_pass(client, model):
    model.scripts["judge"] = [Say(verdict("YES")[:-1], finish="length")]
    result, evaluation = await run_evaluator(client, model, judge())

    assert (result.stop_reason, evaluation.status) == ("no_verdict", "no_verdict")
    assert "max_output_tokens" in result.error


@pytest.mark.parametrize("protocol", ["responses", "chat", "anthropic"])
async def test_reasoning_does_not_count_and_a_verdict_may_come_as_a_tool_call(client, model, protocol):
    model.scripts["judge"] = [f"<think>maybe {verdict('YES')}</think>{verdict('NO')}"]
    assert (await run_evaluator(client, model, judge(model=f"{protocol}:judge")))[1].status == "failed"

    model.scripts["judge"] = [Say(tool_calls=[ToolCall(id="1", name="verdict", arguments=verdict("YES"))])]
    assert (await run_evaluator(client, model, judge(model=f"{protocol}:judge")))[1].status == "passed"


@pytest.mark.parametrize(
    ("settings", "answers", "score", "passed"),
    [
        ({}, ["YES", "NO"], 0.5, False),
        ({"threshold": 0.5}, ["YES", "NO"], 0.5, True),
        ({"scale": "pass_fail"}, ["PASS", "pass"], 1, True),
        ({"scale": "three_level"}, ["PASS", "needs improvement"], 0.75, False),
        ({"scale": "rating"}, [" good ", "GOOD"], 2 / 3, True),
        ({"scale": "rating"}, ["EXCELLENT", "FAIR"], 2 / 3, False),
        ({"scale": "rating", "min_rating": "fair"}, ["FAIR", "FAIR"], 1 / 3, True),
        ({"scale": "1-10"}, ["8/10", 8], 0.8, True),
        ({"scale": "0-100", "threshold": 0.7}, [60, 80], 0.7, True),
        ({"scale": "0-1", "criteria": [{"name": "A", "weight": 3}, "B"]}, [1, 0.2], 0.8, True),
        ({"scale": "1-10", "criteria": ["A", {"name": "B", "min": 8}]}, [10, 7], 0.85, False),
    ],
)
async def test_code_decides_the_pass_from_the_scale(client, model, settings, answers, score, passed):
    model.scripts["judge"] = [json.dumps(json.loads(verdict(*answers)) | {"passed": not passed})]
    result, _ = await run_evaluator(client, model, judge("A", "B") | settings)

    assert (result.score, result.passed) == (pytest.approx(score), passed)


async def test_a_quote_that_is_not_in_the_draft_is_dropped(client, model):
    model.scripts["judge"] = lambda request: verdict("NO", quote="WARM  letter" if "1. A" in request.prompt else "cold")
    _, evaluation = await run_evaluator(client, model, judge("A", "B", one_call_each=True))

    assert [finding.quote for finding in evaluation.findings] == ["warm letter", ""]
    assert (evaluation.focus_areas, evaluation.needs_improvement) == (["A", "B"], True)


async def test_a_judge_has_its_own_settings_and_can_check_that_feedback_was_addressed(client, model):
    model.scripts = {"writer": ["one", "two"], "judge": [verdict("NO", fix="Add a date."), verdict("YES", "YES")]}
    strict = judge(feedback_addressed=True, instructions="You are a lawyer.", temperature=0, effort="low")
    assert (await run_to_end(client, loop(strict))).passed

    request = model.calls("judge")[1]
    assert "Add a date." in request.prompt
    assert "You are a lawyer." in request.prompt
    assert (request.body["temperature"], request.body["reasoning_effort"]) == (0, "low")


@pytest.mark.parametrize(
    ("combine", "third", "status", "score"),
    [
        ("mean", verdict(6), "passed", 0.8),
        ("minimum", verdict(6), "failed", 0.6),
        ("majority", verdict(6), "passed", 0.8),
        ("majority", "no idea", "passed", 0.8),
        ("mean", "no idea", "no_verdict", None),
    ],
)
async def test_a_panel_combines_its_judges(client, model, combine, third, status, score):
    model.scripts = {"a": [verdict(10)], "b": [verdict(8)], "c": [third]}
    judges = [{"name": name, "model": f"openai:{name}"} for name in "abc"]
    panel = {"type": "panel", "scale": "1-10", "criteria": ["Is warm"], "judges": judges, "combine": combine}
    _, evaluation = await run_evaluator(client, model, panel)

    assert (evaluation.status, evaluation.score) == (status, score)
    if third == verdict(6):
        assert evaluation.disagreement == 0.4
        assert "They disagree on: Is warm" in evaluation.feedback


async def test_claims_are_checked_against_sources_once_and_fabricated_evidence_decides_nothing(client, model):
    found = {
        "Water boils at 100": ("SUPPORTED", "water boils at 100"),
        "Ice sinks": ("CONTRADICTED", "Ice floats"),
        "Steam sings": ("SUPPORTED", "Steam is known to sing"),
    }

    def check_claims(request):
        claims = [claim for claim in found if claim in request.prompt.rpartition("</source>")[2]]
        if "<claim>" not in request.prompt:
            return json.dumps({"claims": [{"claim": claim, "quote": claim} for claim in claims]})
        return json.dumps(dict(zip(("verdict", "evidence"), found[claims[0]], strict=True)))

    model.scripts = {"writer": [". ".join(found), "Water boils at 100."], "checker": check_claims}
    claims = {"type": "claims", "model": "openai:checker", "sources": ["Water boils at 100 C. Ice floats."]}
    result = await run_to_end(client, loop(claims))

    assert [(mark.answer, mark.evidence) for mark in result.rounds[0].evaluations[0].criteria] == [
        ("SUPPORTED", "Water boils at 100"),
        ("CONTRADICTED", "Ice floats"),
        ("UNVERIFIABLE", ""),
    ]
    assert (result.passed, len(model.calls("checker"))) == (True, 5)


@pytest.mark.parametrize(
    ("cited", "evidence"),
    [
        ("Ice floats. Steam rises.", "Ice floats. … Steam rises."),
        ("Ice floats [...] steam rises", "Ice floats … Steam rises"),
        ("Ice floats. Steam sings.", ""),
        ("...", ""),
    ],
)
async def test_evidence_may_join_passages_if_each_is_in_a_source(client, model, cited, evidence):
    answers = {"claims": [{"claim": "Ice and steam go up"}]}, {"verdict": "SUPPORTED", "evidence": cited}
    model.scripts["checker"] = [*map(json.dumps, answers)] * 4
    claims = {"type": "claims", "model": "openai:checker", "sources": ["Ice floats. Rain falls.", "Steam rises."]}
    _, evaluation = await run_evaluator(client, model, claims)

    assert [(mark.passed, mark.evidence) for mark in evaluation.criteria] == [(bool(evidence), evidence)]


async def test_an_advisory_evaluator_scores_but_cannot_fail_a_draft(client, model):
    model.scripts = {"writer": ["a", "a b"]}
    rules = [contains("a"), contains("b", "c", required=False, weight=3)]
    lenient = await run_to_end(client, loop(*rules))
    demanding = await run_to_end(client, loop(*rules, stop={"threshold": 0.7, "max_rounds": 1}))

    assert (lenient.passed, lenient.score) == (True, 0.25)
    assert (demanding.passed, demanding.score) == (False, 0.625)


async def test_a_threshold_does_not_loosen_a_rule(client, model):
    model.scripts = {"writer": ["a b c"]}
    stop = ONCE | {"threshold": 0.5}

    assert not (await run_to_end(client, loop(contains("a", "b", "c", "d"), stop=stop))).passed
    assert (await run_to_end(client, loop(contains("a", "b", "c", "d", threshold=0.75), stop=stop))).passed


async def test_half_a_surrogate_pair_in_a_claim_does_not_block_the_run(client, model):
    answers = {"claims": [{"claim": "Ice floats \ud83d"}]}, {"verdict": "SUPPORTED", "evidence": "Ice floats"}
    model.scripts["checker"] = list(map(json.dumps, answers))
    result, _ = await run_evaluator(
        client, model, {"type": "claims", "model": "openai:checker", "sources": "Ice floats"}
    )

    assert result.passed
