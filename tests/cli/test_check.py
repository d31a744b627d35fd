"""`redraft check` says what would stop a run, and what one could cost."""

import json
import socket

import pytest

from redraft.local.server import get_running_server
from redraft.testing import Say, verdict

PRICED = "[endpoints.openai.prices]\nwriter = {input = 2, output = 10}\njudge = {input = 1, output = 4}\n"
WRITER = {"model": "openai:writer", "max_output_tokens": 500}
JUDGE = {"type": "judge", "model": "openai:judge", "max_output_tokens": 200, "criteria": ["Is warm"]}


@pytest.fixture
def check_loop(offline, model, tmp_path):
    def check(status=0, **fields):
        (tmp_path / "loop.json").write_text(json.dumps({"task": "Write.", "generator": WRITER, **fields}))
        return json.loads(offline("check", "loop.json", "--json", status=status).stdout)

    return check


def find_diagnostic(report, subject):
    [found] = [item for item in report["probes"] if item["subject"] == subject]
    return found["health"], found["detail"]


def test_on_a_new_machine_it_starts_nothing_and_says_what_is_missing(offline, tmp_path, monkeypatch):
    monkeypatch.setenv("REDRAFT_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("OLLAMA_HOST", raising=False)
    report = json.loads(offline("check", "--json").stdout)
    assert "starts with the first run" in find_diagnostic(report, "server")[1]
    assert find_diagnostic(report, "default model")[0] == "warning"
    assert find_diagnostic(report, "endpoint openai") == ("unused", "OPENAI_API_KEY is not set.")
    assert get_running_server() is None


def test_it_tells_endpoints_that_answer_from_those_that_do_not(cli, cli_json, model, tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        (tmp_path / "redraft.toml").write_text(
            f'[endpoints.dead]\nbase_url = "http://me:hunter22@127.0.0.1:{silent.getsockname()[1]}"\n'
            f'[endpoints.keyless]\nbase_url = "{model.url}"\napi_key_env = "ABSENT_KEY"\n'
            '[workspaces.app]\npath = "absent"\n'
        )
        report, shown = cli_json("check"), cli("check").stdout
    assert find_diagnostic(report, "endpoint openai")[0] == "ok"
    assert "does not answer" in find_diagnostic(report, "endpoint dead")[1]
    assert "needs ABSENT_KEY" in find_diagnostic(report, "endpoint keyless")[1]
    assert find_diagnostic(report, "workspace app")[0] == "warning"
    assert "hunter22" not in shown
    assert model.env["OPENAI_API_KEY"] not in shown


def test_commands_get_a_dry_run(check_loop, model):
    commands = {"fails": "grep Dear draft.txt", "passes": "true", "broken": "no-such-linter draft.txt"}
    report = check_loop(
        evaluators=[{"type": "command", "name": n, "run": run} for n, run in commands.items()], status=3
    )
    assert "fails an empty draft" in find_diagnostic(report, "command fails")[1]
    assert "passes an empty draft" in find_diagnostic(report, "command passes")[1]
    assert find_diagnostic(report, "command broken")[0] == "problem"
    assert (report["ok"], model.requests) == (False, [])


def test_on_a_cluster_what_a_worker_would_refuse_is_a_warning(check_loop, server, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", server.address)
    severity, detail = find_diagnostic(check_loop(evaluators=[{"type": "command", "run": "true"}]), "grants")
    assert severity == "warning"
    assert "under [allow]" in detail


def test_the_worst_case_bounds_a_run_whose_replies_fill_their_limits(check_loop, cli_json, model, tmp_path):
    (tmp_path / "redraft.toml").write_text(PRICED)
    model.scripts["writer"] = lambda request: str(request.number) * 2000
    model.scripts["judge"] = Say(verdict(False), output_tokens=200)
    worst = check_loop(evaluators=[JUDGE], stop={"max_rounds": 3}, strategy={"candidates": 2})["worst_case"]
    usage = cli_json("run", "loop.json", status=1)["usage"]
    assert worst["calls"] == len(model.requests) == 12
    assert worst["tokens"] / 2 < usage["input_tokens"] + usage["output_tokens"] <= worst["tokens"]
    assert worst["cost_usd"] / 2 < usage["cost_usd"] <= worst["cost_usd"]


def test_every_kind_of_call_is_counted(check_loop):
    panel = {"type": "panel", "criteria": ["A", "B"], "one_call_each": True, "judges": [{}, {"criteria": ["C"]}]}
    claims = {"type": "claims", "sources": ["Notes."], "max_claims": 4}
    hooks = {"initialize": {"prompt": "Plan."}, "finalize": {"prompt": "Sum up {draft}."}}
    worst = check_loop(evaluators=[panel, claims], draft="Given.", stop={"max_rounds": 2}, **hooks)["worst_case"]
    assert worst["calls"] == 2 + 1 + 2 * ((2 + 3) + (1 + 4))
    assert worst["cost_usd"] is None


def test_the_worst_case_counts_each_section_and_bounds_the_run(check_loop, cli_json, model):
    model.scripts["writer"] = lambda request: f"Attempt {request.number}. " + "word " * 380
    model.scripts["judge"] = Say(verdict(False), output_tokens=200)
    worst = check_loop(
        task="Translate {document}",
        inputs={"document": "\n\n".join(f"# {title}\n\n{'word ' * 8}" for title in "ABC")},
        sections={"input": "document", "max_words": 10},
        evaluators=[JUDGE | {"scope": "section"}, JUDGE | {"scope": "whole"}],
        stop={"max_rounds": 2},
    )["worst_case"]
    usage = cli_json("run", "loop.json", status=1)["usage"]
    assert len(model.requests) <= worst["calls"] == 2 * (3 * (2 + 1) + 1)
    assert 0 < usage["input_tokens"] + usage["output_tokens"] <= worst["tokens"]


def test_a_generator_function_needs_no_key_and_costs_nothing(check_loop, tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name)
    (tmp_path / "agent.py").write_text("def write(context):\n    return 'Hello.'\n")
    (tmp_path / "redraft.toml").write_text('functions = ["agent.py:write"]')
    worst = check_loop(generator={"function": "write"})["worst_case"]
    assert (worst["calls"], worst["cost_usd"]) == (0, 0)


def test_the_worst_case_includes_project_files(check_loop, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "cart.py").write_text("x = 1\n" * 10_000)
    worst = check_loop(project={"path": "shop", "edit": ["*.py"]}, stop={"max_rounds": 1})["worst_case"]
    assert worst["tokens"] > 15_000


def test_a_platform_endpoint_needs_no_declaration(check_loop, model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_VERTEX_PROJECT_ID", raising=False)
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", model.url)
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "shop")
    severity, detail = find_diagnostic(check_loop(generator={"model": "vertex:writer"}), "endpoint vertex")
    assert severity == "ok"
    assert "default credentials" in detail


def test_a_budget_cuts_the_worst_case(check_loop, offline, tmp_path):
    (tmp_path / "redraft.toml").write_text(PRICED)
    worst = check_loop(stop={"max_cost_usd": 0.01})["worst_case"]
    assert (worst["cost_usd"], worst["limited_by"]) == (0.01, "stop.max_cost_usd")
    assert "$0.01, as `stop.max_cost_usd` allows" in offline("check", "loop.json").stdout


@pytest.mark.parametrize(("fix", "status"), [("false", 0), ("no-such-fixer .", 3)])
def test_a_missing_fix_program_is_a_problem(check_loop, fix, status):
    report = check_loop(status, evaluators=[{"type": "command", "run": "true", "fix": fix}])
    assert ("'no-such-fixer' in `fix`" in find_diagnostic(report, "command command")[1]) == bool(status)
