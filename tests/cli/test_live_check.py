"""`redraft check --live` tests each model with real requests."""

import json
import sys

import pytest

from redraft.testing import Fail, Say, ToolCall, verdict

FEATURES = ("key", "streaming", "usage", "schema", "tools")
JUDGE = {"type": "judge", "criteria": ["Is warm"]}


def reply_correctly(request):
    if request.output_schema:
        return verdict("YES")
    if "7351" in request.prompt:
        return "It is 7351."
    if request.body.get("tools"):
        return Say(thoughts="Call it.", tool_calls=[ToolCall(id="1", name="get_code", arguments='{"door": "front"}')])
    return "1, 2, 3"


@pytest.fixture
def check_live(offline, model, tmp_path):
    """Returns the severity and detail of each subject."""

    def check(status=0, **fields):
        (tmp_path / "loop.json").write_text(json.dumps({"task": "Write a private letter.", **fields}))
        report = json.loads(offline("check", "loop.json", "--live", "--json", status=status).stdout)
        return {item["subject"]: (item["health"], item["detail"]) for item in report["probes"]}

    return check


def test_each_model_is_checked_once_with_its_role_settings(check_live, model):
    model.scripts |= dict.fromkeys(["writer", "backup", "judge"], reply_correctly)
    generator = {"model": "openai:writer", "fallbacks": ["openai:backup"]}
    report = check_live(generator=generator, evaluators=[JUDGE | {"model": "anthropic:judge", "effort": "low"}])

    for name in ("openai:writer", "openai:backup", "anthropic:judge"):
        assert [report[f"{name} {feature}"][0] for feature in FEATURES if feature != "streaming"] == ["ok"] * 4
    assert [request.body["output_config"]["effort"] for request in model.calls("judge")] == ["low"] * 4
    assert report["spent"][1] == f"12 calls, {model.get_bill().total_tokens:,} tokens"
    assert not model.rejected_requests
    assert not any("private" in request.prompt for request in model.requests)


def test_a_rejected_key_ends_the_checks_and_is_redacted(check_live, model):
    model.scripts["writer"] = Fail(401, message=f"Incorrect key: {model.env['OPENAI_API_KEY']}")
    report = check_live(3, generator={"model": "openai:writer"})

    severity, detail = report["openai:writer key"]
    assert severity == "problem"
    assert "OPENAI_API_KEY" in detail
    assert model.env["OPENAI_API_KEY"] not in str(report)
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("tools", "evaluators", "expected_problems"), [([], [], []), ([], [JUDGE], ["schema"]), (["web"], [], ["tools"])]
)
def test_a_missing_feature_is_a_problem_only_if_the_loop_uses_it(
    check_live, model, tmp_path, tools, evaluators, expected_problems
):
    (tmp_path / "redraft.toml").write_text(f"[mcp.web]\ncommand = [{json.dumps(sys.executable)}]\n")
    model.scripts["writer"] = Say("Hello.", report_usage=False)
    generator = {"model": "openai:writer", "tools": tools}
    report = check_live(3 if expected_problems else 0, generator=generator, evaluators=evaluators)

    expected = dict.fromkeys(FEATURES, "warning") | {"key": "ok"} | dict.fromkeys(expected_problems, "problem")
    assert {feature: report[f"openai:writer {feature}"][0] for feature in FEATURES} == expected


def test_without_a_file_it_checks_the_named_model(offline, model, tmp_path, monkeypatch):
    monkeypatch.setenv("REDRAFT_HOME", str(tmp_path / "home"))
    model.scripts["writer"] = reply_correctly
    output = offline("check", "--live", "--model", "anthropic:writer").stdout

    assert "anthropic:writer tools" in output
    assert "Python 3." in output
    assert len(model.calls("writer")) == 4
