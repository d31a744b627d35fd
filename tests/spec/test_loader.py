"""Loops from files, and the messages for bad ones."""

import pytest

from redraft import InputError, Loop

YAML = "task: Write to {name}\ninputs: {name: Zoë}\nevaluators:\n  - {type: length, max_words: 5}\n"
JSON = '{"task": "Write to {name}", "inputs": {"name": "Zoë"},\n"evaluators": [{"type": "length", "max_words": 5}]}'
TOML = 'task = "Write to {name}"\ninputs = {name = "Zoë"}\n[[evaluators]]\ntype = "length"\nmax_words = 5\n'
BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.fixture
def load(tmp_path):
    def from_text(text, name="loop.yaml", encoding="utf-8", **changes):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return Loop.load(tmp_path / name, **changes)

    return from_text


@pytest.mark.parametrize(("text", "name"), [(YAML, "a.yml"), (JSON, "a.json"), (TOML, "a.TOML")])
def test_every_format_gives_the_same_loop_however_it_is_saved(load, text, name):
    assert load(text, name) == load(text.replace("\n", "\r\n"), name, "utf-8-sig") == load(YAML)
    assert load(text, name).with_inputs().task == "Write to Zoë"


@pytest.mark.parametrize(("text", "name", "line"), [(YAML, "a.yml", 4), (JSON, "a.json", 2), (TOML, "a.toml", 5)])
def test_an_unknown_key_gets_its_line_and_the_nearest_key(load, text, name, line):
    with pytest.raises(
        InputError, match=rf"line {line}: evaluators\[0\].max_word: unknown key. Did you mean 'max_words'"
    ):
        load(text.replace("max_words", "max_word"), name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stop:\n  max_rounds: 0", "line 3: stop.max_rounds: should be greater than or equal to 1"),
        ("stop: {max_rounds: many}", "stop.max_rounds: should be a valid integer"),
        ("stop: {max_rounds: 1001}", "less than or equal to 1000"),
        ("stop: {timeout: soon}", "duration, such as 90s"),
        ("stop: {threshold: 0.5}", "needs a score"),
        ("evaluators: [{type: lenght}]", "Did you mean 'length'"),
        ("evaluators: [{max_words: 3}]", "needs a `type`"),
        ("evaluators: [{type: length}]", "needs a bound"),
        ("evaluators: [{type: length, min_words: 5, max_words: 3}]", "nothing could pass"),
        ("evaluators: [{type: regex, pattern: '('}]", r"evaluators\[0\].pattern: is not a valid regular expression"),
        ("evaluators: [{type: regex, pattern: '((a{999}){999}){999}'}]", "repeats more than"),
        ("evaluators: [{type: json, schema: {$ref: 'http://127.0.0.1/s'}}]", "fetches nothing"),
        ("evaluators: [{type: json, schema: {$ref: '#/$defs/absent'}}]", "does not exist"),
        ("evaluators: [{type: json, schema: {type: text}}]", "not a valid JSON Schema"),
        ("evaluators: [{type: judge, criteria: [{name: A, min: 7}]}]", "the `min` of 'A' should be"),
        ("evaluators: [{type: command, run: ls, draft_as: ../x}]", "inside the command's working directory"),
        ("evaluators: [{type: claims}]", "needs `sources` or `tools`"),
        ("generator: {model: gpt-6-luna}", "should be endpoint:model"),
        ("draft: {file: absent.txt}", "line 2: draft: Cannot read .*absent.txt"),
        ("inputs: {job: }", "inputs.job: has no value.*--set"),
        ("task: again", "line 2: found duplicate key"),
        ("stop: [", "Cannot parse"),
        ("draft: !!python/object/apply:os.getcwd []", "Cannot parse"),
        (BOMB, "Remove the aliases"),
        ("draft: " + "[" * 5000, "nested too deeply"),
        (f"inputs: {{x: {'y' * 5000}}}\ndraft: a{'{x}' * 5000}", "too much text"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_names_the_location_and_the_remedy(load, text, message):
    with pytest.raises(InputError, match=message):
        load(f"task: Write\n{text}")


def test_a_file_in_another_encoding_is_refused_by_name(load):
    with pytest.raises(InputError, match=r"loop\.yaml is not UTF-8"):
        load(YAML, encoding="utf-16")


def test_values_stay_as_they_were_typed(load):
    loaded = load("task: t\ninputs: {a: 1.10, b: 007, c: 2027-01-04, d: no, e: 1e3, f: true}\nstop: {max_rounds: 02}")

    assert list(loaded.inputs.values()) == ["1.10", "007", "2027-01-04", "no", "1e3", "true"]
    assert loaded.stop.max_rounds == 2


def test_only_declared_names_are_replaced_in_one_pass_and_never_in_a_command():
    spec = Loop(
        task='{a} {b} {"c": {c}} {a.__class__}',
        inputs={"a": "{b}", "b": "1.5"},
        evaluators=[{"type": "regex", "pattern": "{b}x{2}"}, {"type": "command", "run": "echo {a}"}],
    ).with_inputs()

    assert spec.task == '{b} 1.5 {"c": {c}} {a.__class__}'
    assert (spec.evaluators[0].pattern, spec.evaluators[1].run) == (r"1\.5x{2}", "echo {a}")


def test_a_schema_in_yaml_keeps_its_numbers(load):
    [rule] = load("task: t\nevaluators: [{type: json, schema: {minimum: 0.50, maximum: 2}}]").evaluators
    assert [rule.check(text).meets(1) for text in ("0.4", "0.5", "3")] == [False, True, False]


def test_a_misspelt_input_is_refused(load):
    assert load(YAML, inputs={"name": "Ada"}).inputs == {"name": "Ada"}
    with pytest.raises(InputError, match=r"no input 'nme'. Did you mean 'name'"):
        load(YAML, inputs={"nme": "Ada"})


def test_the_files_that_a_loop_names_are_inlined(load, tmp_path):
    (tmp_path / "tests").mkdir()
    for name, text in {"cv.txt": "My CV", "s.json": '{"type": "object"}', "tests/t.py": "pass"}.items():
        (tmp_path / name).write_text(text)
    loaded = load(
        "task: t\ninputs: {file: {file: cv.txt}}\nevaluators:\n"
        "- {type: json, schema: s.json}\n- {type: command, run: ls, files: [tests/t.py], workspace: .}"
    )

    assert loaded.inputs == {"file": "My CV"}
    assert loaded.evaluators[0].json_schema == {"type": "object"}
    assert (loaded.evaluators[1].files, loaded.evaluators[1].workspace) == ({"tests/t.py": "pass"}, str(tmp_path))
    assert Loop.model_validate_json(loaded.to_json()).to_json() == loaded.to_json()


def test_plain_data_never_makes_a_file_be_read():
    with pytest.raises(ValueError, match="valid string"):
        Loop.model_validate({"task": {"file": __file__}})
