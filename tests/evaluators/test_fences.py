import pytest

from redraft.documents.code_blocks import extract_code

CODE = "def add(a, b):\n    return a + b\n"
WITH_FENCE = 'HELP = """\n```python\nadd(1, 2)\n```\n"""\n' + CODE
USAGE = "from calc import add\n\n" + "print(add(1, 2))\n" * 9


@pytest.mark.parametrize(
    "reply",
    [
        CODE,
        f"Here's the code:\n```python\n{CODE}```\nIt adds.",
        f"```\n{CODE}```",
        f"~~~Py title=calc.py\n{CODE}~~~",
        f"```python\n{CODE}",
        f"```sh\npip install a-long-list of-packages that-nobody needs\n```\n```python\n{CODE}```",
        f"```python\n{USAGE}```\n```python\n{CODE}```\n```python\n{USAGE}```",
        f"```python\n{CODE}```\nThen:\n```python\n{'print(add(1, 2))' * 9}\n```",
        f"Before:\n```python\ndef add(a, b):\n    return a - b  # wrong\n```\nAfter:\n```python\n{CODE}```",
        "1. Save this:\n   ```python\n   def add(a, b):\n       return a + b\n   ```",
    ],
)
def test_the_module_is_taken_from_the_reply(reply):
    assert extract_code(reply, "src/calc.py") == CODE


def test_a_fence_inside_a_string_does_not_end_the_code():
    assert extract_code(f"Sure:\n```python\n{WITH_FENCE}```\nDone.", "calc.py") == WITH_FENCE


@pytest.mark.parametrize(
    ("text", "filename"),
    [
        (WITH_FENCE, "calc.py"),
        (WITH_FENCE + "def broken(:\n", "calc.py"),
        ('class A {\n  String s = """\n```\nhi\n```\n""";\n}\n', "A.java"),
        ("/*\n```js\nadd(1)\n```\n*/\nconst add = 1;\n", "add.js"),
        (f"# Title\n```python\n{CODE}```\n", "README.md"),
    ],
)
def test_unfenced_code_and_prose_stay_whole(text, filename):
    assert extract_code(text, filename) == text


SCRIPT = "cat > README.md <<'EOF'\n```sh\nexit 0\n```\nEOF\nexit 1\n"


@pytest.mark.parametrize(
    ("text", "filename"),
    [
        (SCRIPT, "run.sh"),
        (f"mkdir docs\n{SCRIPT}", "run"),
        ("#!/bin/sh\nusage '\n```\nrun\n```\n'\n", "run.sh"),
        ("# Prints help.\necho '\n```sh\nrun\n```\n'\nexit 1\n", "run.sh"),
        ("name: docs\nbody: |\n  ```yaml\n  a: 1\n  ```\n", "issue.yaml"),
        ('fn main() {\n    print!(r#"\n```\nhi\n```\n"#);\n}\n', "main.rs"),
        ("HELP = <<~TEXT\n  ```ruby\n  run\n  ```\nTEXT\n", "help.rb"),
    ],
)
def test_a_program_that_contains_a_fence_stays_whole(text, filename):
    assert extract_code(text, filename) == text


@pytest.mark.parametrize("introduction", ["", "Here it is:\n", "# Script\nrun.sh\n"])
def test_a_fence_in_a_here_document_does_not_end_the_block(introduction):
    assert extract_code(f"{introduction}```sh\n{SCRIPT}```\nDone.", "run.sh") == SCRIPT


def test_several_files_share_one_draft():
    reply = f"Here:\n```python\n{CODE}```\n"
    assert extract_code(reply, "calc.py", "src/calc.py", "draft.txt") == CODE
    assert extract_code(reply, "calc.py", "README.md") == reply


def test_code_of_unknown_language_is_unfenced():
    assert extract_code(f"```\n{CODE}```\n", "draft.TXT") == CODE


def test_line_endings_are_preserved():
    assert extract_code("Code:\r\n```python\r\nx = 1\r\n```\r\n", "calc.py") == "x = 1\r\n"
