"""The forms in which models reply about several files."""

import json

import pytest

from redraft.documents.file_sets import apply_patch
from redraft.documents.patches import format_patch
from redraft.strategies.working_copy import WorkingCopy
from tests.projects.helpers import CART, FIX_CART, FIX_TAX, FIXED, SHOP, TAX, TESTS, build_project, format_edit

NEW_CART, NEW_TAX = FIXED.values()
LINES = [
    ("shop/cart.py", "        total -= price", "        total += price"),
    ("shop/tax.py", TAX.split("\n")[4], NEW_TAX.split("\n")[4]),
]


def apply_reply(reply, files=SHOP, **globs):
    copy = WorkingCopy(project := build_project(files, **globs), {})
    reasons = [rejection.reason for rejection in copy.apply_reply(reply)]
    return apply_patch(project, copy.build_patch()), reasons, copy.remarks


@pytest.mark.parametrize(
    "template",
    [
        '<edit path="{path}">\n<old>\n{old}\n</old>\n<new>\n{new}\n</new>\n</edit>',
        "<edit file='./{path}'><old>{old}</old><new>{new}</new></edit>",
        '<edit path="{name}">\n  <old>{old}</old>\n  <new>{new}</new>\n</edit>',
        '<edit path="/projects/store/{path}"><old><![CDATA[{old}]]></old><new><![CDATA[{new}]]></new></edit>',
        "<edit><path>{path}</path><search>{old}</search><replace>{new}</replace></edit>",
        "<edit><old>{old}</old><new>{new}</new></edit>",
        '```xml\n<edit path="{path}"><old>{old}</old><new>{new}</new></edit>\n```',
        '<edit path="{path}">\n<old>\n```python\n{old}\n```\n</old>\n<new>\n```python\n{new}\n```\n</new>\n</edit>',
        '<file path="{path}">\n<old>{old}</old><new>{new}</new>\n</file>',
        "{path}\n```python\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n```",
        "```\n{path}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n```",
        "```diff\n--- a/{path}\n+++ b/{path}\n@@ -90,7 +90,2 @@\n-{old}\n+{new}\n```",
        "In `{path}`:\n```diff\n-{old}\n+{new}\n```",
        "*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch",
        '<file path="{path}">\n{text}</file>',
        '<file name="{path}">\n```python\n{text}```\n</file>',
        '<edit path="{path}">\n<new>\n{text}</new>\n</edit>',
        "### `{path}`\n\n```python\n{text}```",
        "Here is the corrected **{name}**:\n```python\n{text}```\nThe sign was wrong.",
        "The original {path}:\n```python\n{old}\n```\nThe fixed {path}:\n```python\n{text}```",
        "### {path}\nThe sign was wrong.\n```python\n{text}```",
        "```python\n# {path}\n{text}```",
        '```python title="{path}"\n{text}```',
        "```python:{path}\n{text}```",
        "1. **{path}**\n   ```python\n{indented}   ```",
        "```python\n{text}```\nThen run:\n```bash\npytest\n```",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_form_changes_both_files(template, newline):
    blocks = [
        template.format(
            path=path, name=path.removeprefix("shop/"), old=old, new=new, text=FIXED[path],
            indented="".join(f"   {line}" for line in FIXED[path].splitlines(keepends=True)),
        )
        for path, old, new in LINES
    ]  # fmt: skip

    assert apply_reply("\n\n".join(["Sure.", *blocks]).replace("\n", newline))[:2] == (FIXED, [])


def test_one_block_may_hold_several_labelled_files():
    assert apply_reply(f"```python\n# shop/cart.py\n{NEW_CART}\n# shop/tax.py\n{NEW_TAX}```")[:2] == (FIXED, [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("total -= price", "if price:\n    total += price"),
        ("total -= price", "if price:\n            total += price"),
        ("        total -= price", "        if price:\n            total += price"),
        ("for price in prices:\n    total -= price", "for price in prices:\n    if price:\n        total += price"),
        (
            "for price in prices:\n        total -= price",
            "for price in prices:\n        if price:\n            total += price",
        ),
    ],
)
def test_an_edit_gets_the_indentation_of_the_file(old, new):
    expected = CART.replace("total -= price", "if price:\n            total += price")

    assert apply_reply(format_edit("shop/cart.py", old, new))[0] == {"shop/cart.py": expected}


@pytest.mark.parametrize("reply", [FIX_CART, f'<file path="shop/cart.py">\n{NEW_CART}</file>'])
@pytest.mark.parametrize(
    "encode",
    [lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: text.replace("\n", "\r\n", 1), str.rstrip],
)
def test_line_endings_and_a_byte_order_mark_are_kept(reply, encode):
    assert apply_reply(reply, {"shop/cart.py": encode(CART)})[0] == {"shop/cart.py": encode(NEW_CART)}


def test_a_single_function_replaces_its_namesake_alone():
    assert apply_reply(f"```python\n{NEW_TAX.partition('\n\n\n')[2]}```")[0] == {"shop/tax.py": NEW_TAX}


@pytest.mark.parametrize("text", ["", 'TAG = "</file>"\n', "def f():\n    ...\n", "# The remaining items.\nA = 1\n"])
def test_a_new_file_is_taken_as_it_is(text):
    assert apply_reply(f'<file path="shop/new.py">\n{text}</file>')[:2] == ({"shop/new.py": text}, [])


def test_a_diff_may_create_a_file():
    assert apply_reply(format_patch(SHOP, files := {"shop/new.py": "A = 1\n\nB = 2\n"}))[:2] == (files, [])


def test_markup_inside_a_file_is_content():
    text = f"# Format\n\n```xml\n{FIX_CART}```\n"

    assert apply_reply(f'<file path="a.md">\n{text}</file>', edit=["**"])[0] == {"a.md": text}
    assert apply_reply(f"a.md\n```markdown\n{text}```", edit=["**"])[0] == {"a.md": text}


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (format_edit("shop/cart.py", "total *= price", "a"), "not in the file"),
        (format_edit("shop/cart.py", "RATE = 20", "RATE = 2"), "not in the file"),
        (format_edit("shop/cart.py", "otal = 0", "otal = 1"), "not in the file"),
        (format_edit("shop/cart.py", "total", "a"), "occurs 3 times"),
        (format_edit("shop/cart.py", "", "import os"), "old text is empty"),
        (format_edit("shop/cart.py", CART, "def get_total(prices):\n    # ... existing code ..."), "placeholder"),
        (format_edit("tests/test_shop.py", "== 3", "== -3"), "read-only"),
        (f"```python\n{TESTS.replace('== 3', '== -3')}```", "read-only"),
        ('<file path="conftest.py">\nA = 1\n</file>', "outside the editable files"),
        ('<file path="shop/conftest.py">\nA = 1\n</file>', "how the checks run"),
        ('<file path="shop/cart.py">\ndef get_total(prices):\n    # rest unchanged\n</file>', "placeholder"),
        ('<file path="shop/cart.py">\n        total += price\n</file>', "leaves out part"),
        ('<file path="shop/cart.py">\n</file>', "leaves out part"),
        ('<file path="shop/cart.py">\ndef get_total(prices):', "no </file>"),
        ("shop/cart.py\n```python\ndef get_total(prices):", "end of the file is unclear"),
        ('<edit path="shop/cart.py"><old>total = 0</old></edit>', "incomplete"),
        (f'<edit path="shop/cart.py">\n{NEW_CART}</edit>', "incomplete"),
        ("<edit><old>return</old><new>yield</new></edit>", "names no file"),
    ],
    ids=range(18),
)
def test_a_faulty_change_is_rejected_and_the_other_is_applied(reply, reason):
    files, reasons, _ = apply_reply(FIX_TAX + reply)

    assert files == {"shop/tax.py": NEW_TAX}
    assert reason in reasons[0]


@pytest.mark.parametrize(
    "text",
    [
        "import os\n\ndef a():\n    return 2\n",
        "def a():\n    return os.sep\n\ndef b(): return 1\nLIMIT = 5\n",
        "import os\n\ndef a():\n    return 2\n\ndef b():\n    pass\nLIMIT = 5\n",
    ],
)
def test_a_file_that_silently_omits_code_is_rejected(text):
    source = "import os\n\ndef a():\n    return 1\n\ndef b(): return 1\nLIMIT = 5\n"
    files, reasons, _ = apply_reply(f'<file path="shop/a.py">\n{text}</file>', {"shop/a.py": source})

    assert (files, len(reasons)) == ({}, 1)


@pytest.mark.parametrize(
    ("path", "source", "text"),
    [
        ("a.js", "const f = 1;\nconst g = 1;\nconst h = 1;\n", "const f = 2;\nconst h = 1;\n"),
        ("a.py", 'def f():\n    """A.\n' + "    B.\n" * 6 + '    """\n    return 1\n', "def f():\n    return 2\n"),
    ],
)
def test_a_file_that_omits_a_declaration_or_a_docstring_is_rejected(path, source, text):
    assert apply_reply(f'<file path="{path}">\n{text}</file>', {path: source}, edit=["*"])[0] == {}


def test_a_usage_example_is_not_written_to_the_file_that_it_mentions():
    assert apply_reply("You can import it from shop/__init__.py:\n```python\nimport shop\n```")[0] == {}


def test_text_outside_the_changes_is_kept_as_remarks():
    files, reasons, remarks = apply_reply(f"The sign was wrong.\n{FIX_CART}```json\n{json.dumps({'a': 1})}\n```")

    assert (list(files), reasons, remarks) == (["shop/cart.py"], [], ["The sign was wrong.", '```text\n{"a": 1}\n```'])
