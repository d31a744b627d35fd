"""Bad input gets one message that names the cause, and costs nothing."""

import pytest

WRITE = ["run", "-t", "Write."]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run"], "Say what to write"),
        (["run", "absent.yaml"], "Cannot read absent.yaml"),
        (["run", "Write a haiku about rain."], "put --task before it"),
        (["run", "Write at length " * 50], "put --task before it"),
        ([*WRITE, "-m", "opnai:x"], "Did you mean 'openai'?"),
        ([*WRITE, "-m", "gpt"], "should be endpoint:model"),
        ([*WRITE, "--max-rounds", 0], "stop.max_rounds: should be greater than or equal to 1"),
        ([*WRITE, "--review", "often"], "review.when: should be 'never'"),
        ([*WRITE, "--draft", "absent.txt"], "Cannot read absent.txt"),
        ([*WRITE, "--set", "job"], "write NAME=VALUE"),
        ([*WRITE, "--judge-model", "openai:judge"], "has nothing to judge"),
        ([*WRITE, "--config", "absent.toml"], "absent.toml"),
        (["run", "-t", "For {job}.", "--set", "jbo=cook"], "Did you mean 'job'?"),
        (["run", "-t", "caf\udce9"], "The task is not UTF-8"),
        (["list", "--state", "asleep"], "should be 'working'"),
        (["list", "--limit", 0], "1 or more"),
        (["extend", "absent"], "Say what to add"),
        (["check", "-m", "openai:x"], "Name its file too"),
        *(([command, "absent"], "There is no run 'absent'") for command in ("attach", "show", "result", "fork")),
        *(([command, "absent"], "There is no run 'absent'") for command in ("approve", "cancel", "edit", "pause")),
    ],
)
def test_bad_arguments(cli, model, arguments, expected):
    refused = cli(*arguments, status=2)
    assert expected in refused.stderr
    assert (refused.stdout, refused.stderr.count("\n"), model.requests) == ("", 1, [])


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("l.yaml", "task: a\nevaluators:\n- {type: length, max_word: 3}", "line 3: evaluators[0].max_word: unknown"),
        ("l.yaml", "task: a\nevaluators: [{type: regex, pattern: (}]", "not a valid regular expression"),
        ("l.yaml", "task: a\nevaluators: [{type: LENGTH}]", "Did you mean 'length'?"),
        ("l.yaml", "task: a\nevaluators: [{type: python, name: f}]", "no function 'f'"),
        ("l.yaml", "```yaml\ntask: a\n```", "Markdown fence"),
        ("l.toml", 'task =\xa0"a"', "Line 1 has a no-break space"),
        ("l.json", '{"task": "a",}', "no comma after a last item"),
        ("l.json", "", "task: is required"),
    ],
)
def test_bad_loop_files(cli, model, tmp_path, command, name, text, expected):
    (tmp_path / name).write_text(text)
    assert expected in cli(command, name, status=2).stderr
    assert model.requests == []


@pytest.mark.parametrize("threshold", ["80", "[0.5, 80]"])
def test_a_value_with_two_forms_is_reported_only_in_the_form_that_it_has(offline, tmp_path, threshold):
    (tmp_path / "l.yaml").write_text(f"task: a\nstop: {{threshold: {threshold}}}")
    [message] = offline("check", "l.yaml", status=2).stderr.splitlines()
    assert message.endswith("should be less than or equal to 1.")


def test_a_typo_in_the_settings_names_its_line(cli, tmp_path):
    (tmp_path / "redraft.toml").write_text("[allow]\ncomands = []")
    assert "redraft.toml, line 2: allow.comands: unknown key" in cli(*WRITE, status=2).stderr


def test_with_no_key_it_names_the_remedy(cli, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert "--model local:" in cli(*WRITE, status=2).stderr
    assert "needs ANTHROPIC_API_KEY" in cli(*WRITE, "-m", "anthropic:x", status=2).stderr
