"""`evaluate`, `calibrate` and `compare`, and the judge's options that go with them."""

import csv
import json
import re
import uuid
from pathlib import Path

import pytest

import redraft
from redraft.testing import verdict
from tests.loops import contains, judge, loop, run_to_end, wait_for_review, wait_until


@pytest.fixture
def task():
    """Stored verdicts are reused, so each test has a task of its own."""
    return f"Answer {{ticket}} ({uuid.uuid4().hex[:8]})."


def write_loop(name, task, *evaluators, **fields):
    Path(name).write_text(
        json.dumps({"task": task, "inputs": {"ticket": "a ticket"}, "evaluators": evaluators, **fields})
    )
    return name


def write_rows(rows):
    with Path("rows.csv").open("w", newline="", encoding="utf-8-sig") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(rows)
    return "rows.csv"


def judge_warmth(request):
    return verdict("warm" in request.prompt.rpartition("<draft>")[2], fix="Add warmth.")


# The judge passes the 8 warm drafts, of which people failed 2, and fails 4, of which people passed 1.
LABELLED = [
    {
        "ticket": f"t{index}",
        "draft": f"<b>{'warm' if index < 8 else 'cold'}</b> {{ticket}} {index}",
        "Label": "FAIL" if index in (0, 1, 9, 10, 11) else "pass",
    }
    for index in range(12)
]


def test_rules_alone_need_no_key_and_braces_in_the_text_stay(server):
    evaluation = redraft.evaluate("Dear {name}", inputs={"name": "Ada"}, evaluators=[contains("Ada")])
    assert (evaluation.passed, evaluation.error, evaluation.reasons) == (False, None, ['"Ada" is missing. Include it.'])


def test_every_tier_runs_and_a_second_call_pays_for_nothing(cli_json, model, task):
    model.scripts["judge"] = judge_warmth
    write_loop("loop.json", task, contains("Ada"), judge())
    Path("a.txt").write_text("cold")
    Path("b.txt").write_text("warm Ada")

    for _ in range(2):
        first, second = cli_json("evaluate", "loop.json", "a.txt", "b.txt", status=1)

    assert [evaluation["status"] for evaluation in first["evaluations"]] == ["failed", "failed"]
    assert ("Is warm: Add warmth." in first["reasons"], second["passed"], len(model.requests)) == (True, True, 2)


def test_calibration_gives_the_rates_and_disagreements_and_shows_no_label(cli, cli_json, model, task):
    model.scripts["judge"] = judge_warmth
    arguments = "calibrate", write_loop("loop.json", task, judge()), write_rows([*LABELLED, {"draft": "unlabelled"}])

    result = cli_json(*arguments)
    shown = cli(*arguments, "--report", "report.html", "--max-false-pass-rate", "0.1", status=1).stdout

    rates = [result[name]["value"] for name in ("agreement", "false_pass_rate", "false_fail_rate")]
    assert (result["row_count"], rates, result["baseline_agreement"]) == (12, [9 / 12, 2 / 8, 1 / 4], 7 / 12)
    assert [(row["name"], row["label"]) for row in result["disagreements"]] == [
        ("Line 2", False),
        ("Line 3", False),
        ("Line 10", True),
    ]
    assert [criterion["name"] for criterion in result["criteria"]] == ["Is warm"]
    assert (len(model.requests), any(re.search("FAIL|Label", request.prompt) for request in model.requests)) == (
        12,
        False,
    )
    assert re.search(r"Overall +12 +75% \[43%, 95%\] +25%", shown)
    report = Path("report.html").read_text()
    assert ("&lt;b&gt;cold" in report, "<b>" in report, report.count("<circle")) == (True, False, 7)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [(LABELLED[:3], "Too few labels"), ([row | {"Label": "yes"} for row in LABELLED], "All labels are 'pass'")],
)
def test_too_few_labels_or_one_kind_give_no_figure(cli_json, task, rows, expected):
    result = cli_json("calibrate", write_loop("loop.json", task, contains("warm")), write_rows(rows), status=1)
    assert (result["agreement"], result["false_pass_rate"], result["note"].startswith(expected)) == (None, None, True)


def test_an_unknown_label_is_refused_by_line(cli, model, task):
    rows = write_rows([LABELLED[0], LABELLED[1] | {"Label": "maybe"}])
    assert (
        "Line 3: a label should be pass or fail"
        in cli("calibrate", write_loop("loop.json", task, judge()), rows, status=2).stderr
    )


def test_a_judges_examples_reach_its_prompt_and_no_figure(cli_json, model, task):
    model.scripts["judge"] = judge_warmth
    Path("examples.jsonl").write_text(
        json.dumps({"draft": LABELLED[0]["draft"], "label": "fail", "reason": "Too curt.", "id": 1})
    )
    write_loop("loop.json", task, judge(examples={"file": "examples.jsonl"}))

    result = cli_json("calibrate", "loop.json", write_rows(LABELLED))

    assert (result["row_count"], result["example_count"], result["false_pass_rate"]["value"]) == (11, 1, 1 / 7)
    assert all("It fails. Too curt." in request.prompt for request in model.requests)


async def test_reviews_of_stored_runs_are_labels(embedded, model, task):
    spec = loop(contains("warm"), task=task, inputs={"ticket": "t"}, review={"when": "before_finish"})
    for text, decision in ("warm", "reject"), ("warm too", "approve"):
        run = await embedded.start(spec.model_copy(update={"draft": text}))
        await wait_for_review(run)
        await getattr(run, decision)()
        await run.result()

    async def calibrate():
        return (found := await embedded.calibrate(spec)).row_count == 2 and found

    assert [(row.draft, row.label) for row in (await wait_until(calibrate)).disagreements] == [("warm", False)]


@pytest.mark.parametrize(
    ("answers", "stop_reason"),
    [(["UNSURE", "YES"], "no_verdict"), (["UNSURE", "NO"], "max_rounds"), (["YES", "YES"], "passed")],
)
async def test_an_unsure_answer_never_passes_and_only_that_is_reviewed(client, model, answers, stop_reason):
    model.scripts = {"writer": "Hello", "judge": verdict(*answers)}
    spec = loop(judge("Is true", "Is warm", allow_unsure=True), review={"when": "if_unsure"}, stop={"max_rounds": 1})
    if stop_reason == "no_verdict":
        status = await wait_for_review(await client.start(spec))
        assert (status.deferred_stop_reason, "cannot tell. Is true" in status.waiting_for) == (stop_reason, True)
    else:
        assert (await run_to_end(client, spec)).stop_reason == stop_reason
    assert model.rejected_requests == []


def test_model_changes_only_the_writer_and_the_difference_is_paired(cli, cli_json, model, task):
    model.scripts = {
        "base": judge_warmth,
        "good": "warm",
        "poor": lambda request: "warm" if " t0 " in request.prompt else "cold",
    }
    write_loop(
        "loop.json",
        task,
        {"type": "judge", "criteria": "Is warm"},
        generator={"model": "openai:base"},
        stop={"max_rounds": 1},
    )
    arguments = "compare", "loop.json", "loop.json", write_rows(LABELLED), "-m", "openai:poor", "-m", "openai:good"

    result = cli_json(*arguments)

    assert (result["pass_rate_difference"]["value"], result["is_different"], len(result["differing_rows"])) == (
        11 / 12,
        True,
        11,
    )
    assert "The second passes more rows than the first: +92%" in cli(*arguments, "--report", "report.html").stdout
    assert sum(request.model == "base" for request in model.requests) == 24 == len(model.requests) / 2


def test_a_loop_with_laxer_evaluators_is_judged_by_the_first_ones(cli_json, model, task):
    model.scripts["writer"] = "cold"
    fields = {"generator": {"model": "openai:writer"}, "stop": {"max_rounds": 1}}
    files = (
        write_loop("strict.json", task, contains("warm"), **fields),
        write_loop("lax.json", task, contains("cold"), **fields),
    )

    result = cli_json("compare", *files, write_rows(LABELLED[:10]), "--repeats", "2")

    assert (result["second"]["pass_rate"]["value"], result["is_different"], len(model.requests)) == (0, False, 40)


def test_a_minimum_pass_rate_decides_a_batchs_exit_status(cli, model, task):
    model.scripts["writer"] = lambda request: "cold" if " t0 " in request.prompt else "warm"
    write_loop("loop.json", task, contains("warm"), generator={"model": "openai:writer"}, stop={"max_rounds": 1})
    arguments = "batch", "loop.json", write_rows(LABELLED[:4]), "--out", "out.csv", "--min-pass-rate"
    cli(*arguments, "0.75")
    assert "75.0% of the rows passed" in cli(*arguments, "0.76", status=1).stderr
    cli(*arguments, "90", status=2)
