"""A small project with a bug in each of two files."""

import subprocess

from redraft.spec import Project
from tests.loops import loop

CART = "def get_total(prices):\n    total = 0\n    for price in prices:\n        total -= price\n    return total\n"
TAX = "RATE = 20\n\n\ndef add_tax(amount):\n    return amount - amount * RATE // 100\n"
TESTS = """\
from shop import cart, tax


def test_total():
    assert cart.get_total([1, 2]) == 3


def test_tax():
    assert tax.add_tax(100) == 120
"""
SHOP = {"shop/__init__.py": "", "shop/cart.py": CART, "shop/tax.py": TAX, "tests/test_shop.py": TESTS}
FIXED = {"shop/cart.py": CART.replace("-=", "+="), "shop/tax.py": TAX.replace("amount -", "amount +")}
PYTEST = {"type": "command", "run": "python -m pytest -q -p no:cacheprovider"}
RULES = [{"type": "excludes", "any": ["-=", "amount -"]}]


def format_edit(path, old, new):
    return f'<edit path="{path}"><old>{old}</old><new>{new}</new></edit>\n'


FIX_CART = format_edit("shop/cart.py", "total -= price", "total += price")
FIX_TAX = format_edit("shop/tax.py", "amount - amount", "amount + amount")


def write_tree(root, files):
    for name, contents in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return root


def read_tree(root):
    paths = [path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts]
    return {path.relative_to(root).as_posix(): path.read_bytes().decode() for path in paths}


def build_project(files=SHOP, edit=("shop/*.py",), read=("tests",)):
    return Project(path="/projects/store", edit=list(edit), read=list(read), files=files)


def build_loop(root, *evaluators, **fields):
    project = {"path": str(root), "edit": ["shop/*.py"], "read": ["tests"]} | fields.pop("project", {})
    return loop(*evaluators, **{"task": "Fix the shop.", "project": project} | fields)


def run_git(directory, *arguments, stdin=b""):
    subprocess.run(["git", "-c", "core.autocrlf=false", *arguments], cwd=directory, input=stdin, check=True)
