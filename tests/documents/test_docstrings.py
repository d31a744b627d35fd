"""A stub's docstring is removed from a draft and restored without loss."""

import textwrap

import pytest

from redraft.documents.docstrings import has_stub_docstring, restore_docstrings, strip_docstrings

DOCSTRING = '''\
    r"""Return the total of `items`, in €, rounded to the nearest cent. An empty list has the total 0.

```
def example():
```
    >>> total([1, 2])  \\d
      3
    """
'''
HEADER = "def total(items):\n"
BODY = "    return sum(items)\n"
TASK = HEADER + DOCSTRING
SHORT_FORM = '"""' + "Long text. " * 10 + '\n{0}More.\n{0}"""'


def format_docstring(indent):
    return indent + SHORT_FORM.format(indent) + "\n"


@pytest.mark.parametrize(
    "body", ["", "    pass\n", "    ...\n", "    raise NotImplementedError('x')\n", "    # TODO\n"]
)
@pytest.mark.parametrize(
    "template", ["{}", "Don't fail.\n```python\nimport os\n{}```\nThanks.", "Complete: {}\nThat's all."]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_stub_is_found_in_a_task(body, template, newline):
    task = template.format(TASK + body).replace("\n", newline)
    assert has_stub_docstring(task)
    assert restore_docstrings(HEADER + BODY, task) == TASK + BODY


@pytest.mark.parametrize("task", ["", "Define a class for: x", TASK + BODY, HEADER + '    """Short."""', TASK[:-5]])
def test_other_tasks_have_no_stub(task):
    assert not has_stub_docstring(task)
    assert restore_docstrings(HEADER + BODY, task) == HEADER + BODY


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("indent", ["    ", "  ", "\t"])
@pytest.mark.parametrize("header", [HEADER, "@cache\nasync def total(\n    items='é:',  # a: b\n) -> int:  # c\n"])
@pytest.mark.parametrize("body", ["return 1", "# Comment.\n\nreturn 1\n", "@cache\ndef inner(): pass\n"])
def test_stripping_and_restoring_are_inverses(newline, indent, header, body):
    task = textwrap.indent(HEADER + format_docstring("    "), "   ")
    body = textwrap.indent(body, indent)
    code, stripped = ((header + text + body).replace("\n", newline) for text in (format_docstring(indent), ""))
    assert strip_docstrings(code, task) == stripped
    assert restore_docstrings(stripped, task) == code


def test_a_one_line_body_moves_to_its_own_line():
    assert restore_docstrings("def total(é): x = 1; return x", TASK) == f"def total(é):\n{DOCSTRING}    x = 1; return x"


def test_definitions_are_matched_by_qualified_name():
    template = (
        "class Cart:\n{0}    @property\n    def total(self):\n{1}        {2}\n"
        "    @total.setter\n    def total(self, value):\n        pass\ndef total():\n    return 2\n"
    )
    docstrings = format_docstring("    "), format_docstring("        ")
    task, code = template.format(*docstrings, "..."), template.format(*docstrings, "return 1")
    assert strip_docstrings(code, task) == template.format("", "", "return 1")
    assert restore_docstrings(template.format("", "", "return 1"), task) == code


@pytest.mark.parametrize(
    "code",
    [
        "def total(:",
        "\0",
        "def other():\n" + DOCSTRING + BODY,
        HEADER + '    "Its own."\n' + BODY,
        TASK,
        TASK + '    "Second string."\n',
        HEADER + "    # Comment.\n" + DOCSTRING + BODY,
        TASK.rstrip() + "  # Comment.\n" + BODY,
    ],
)
def test_code_that_does_not_match_is_unchanged(code):
    assert strip_docstrings(code, TASK) == restore_docstrings(code, TASK) == code
