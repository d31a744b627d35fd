"""Patches against real git, patches that people have edited, and writing files into a project."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from redraft import InputError, RedraftError
from redraft.client.project import write_files
from redraft.documents.file_sets import apply_patch
from redraft.documents.patches import PatchError, format_patch
from tests.projects.helpers import CART, FIXED, SHOP, build_project, read_tree, run_git, write_tree

CASES = {
    "crlf.py": ("a\r\nb\r\nc\r\n", "a\r\nB\r\nc\r\n"),
    "mixed.py": ("a\r\nb\nc\r\n", "a\r\nb\r\nc\n"),
    "unterminated.py": ("a\nb", "a\nB"),
    "terminated.py": ("a", "a\n"),
    "bom.py": ("\ufeffa\nb\n", "\ufeffA\nb\n"),
    "separators.py": ("a\x0cb\u2028c\rd\n", "a\x0cB\u2028c\rd\n"),
    "sub dir/café 日本.py": ("é\n", "è\n"),
    'quote".py': ("a\n", "b\n"),
    "dashes.sql": ("-- a\nb\n", "++ b\nb\n"),
    "emptied.py": ("a\n", ""),
    "filled.py": ("", "a\n"),
    "new dir/new file.py": (None, "a\n\n"),
    "new dir/é mpty.py": (None, ""),
    "a/b/__init__.py": (None, ""),
}
PATCH = format_patch(SHOP, FIXED)


def test_git_and_redraft_apply_a_patch_byte_for_byte(tmp_path):
    originals = {path: old for path, (old, _) in CASES.items() if old is not None}
    files = {path: new for path, (_, new) in CASES.items()}
    patch = format_patch(originals, files)
    run_git(write_tree(tmp_path, originals), "apply", stdin=patch.encode())

    assert read_tree(tmp_path) == files
    assert apply_patch(build_project(originals, ["**"], []), patch) == files


LINES = ["a\n", "b\n", "a\r\n", "\n", "\r\n", " ", "c", "\r", "-- a\n", "++ a\n", "@@ -1 +1 @@\n", "\\ a\n"]
TEXTS = st.lists(st.sampled_from(LINES)).map("".join)


@given(TEXTS, TEXTS)
def test_any_change_survives_a_round_trip(old, new):
    project = build_project({"a.py": old}, ["a.py"], [])

    assert apply_patch(project, format_patch(project.files, {"a.py": new})).get("a.py", old) == new


def test_a_person_need_not_update_counts_or_keep_trailing_spaces():
    edited = PATCH.replace("+        total +=", "+        # Sum.\n+        total +=").replace("\n \n", "\n\n").rstrip()

    assert apply_patch(build_project(), edited) == FIXED | {
        "shop/cart.py": CART.replace("total -=", "# Sum.\n        total +=")
    }


def test_a_patch_whose_line_endings_were_converted_keeps_those_of_the_file():
    originals, fixed = ({path: text.replace("\n", "\r\n") for path, text in files.items()} for files in (SHOP, FIXED))

    assert apply_patch(build_project(originals), PATCH) == fixed
    assert apply_patch(build_project(), PATCH.replace("\n", "\r\n")) == FIXED


@pytest.mark.parametrize(
    ("patch", "error"),
    [
        (format_patch(SHOP, {"tests/test_shop.py": ""}), "read-only"),
        (format_patch({}, {"conftest.py": ""}), "outside the editable files"),
        (format_patch({}, {"shop/../a.py": "a\n"}), "not a relative path"),
        (format_patch({}, {"shop/cart.py": "a\n"}), "already exists"),
        (format_patch({}, {"shop/a.py": "a\n", "shop/A.py": "a\n"}), "collides"),
        (PATCH.replace("+++ b/shop/cart.py", "+++ /dev/null"), "deletes or renames"),
        (format_patch({}, {"shop/a.py": "a"}).replace("100644", "120000"), "only changes or adds text files"),
        (PATCH.replace(" return total", " return 0"), "Hunk 1 of shop/cart.py does not match"),
        (PATCH.replace("+        total", "total"), "Line 9 is not part of a unified diff"),
        (CART, "Line 1 is not part of a unified diff"),
    ],
    ids=range(10),
)
def test_an_invalid_patch_is_refused(patch, error):
    with pytest.raises(PatchError, match=error):
        apply_patch(build_project(), patch)


CHANGE = FIXED | {"shop/new/a.py": ""}


def test_writing_keeps_modes_and_can_be_repeated(shop):
    (shop / "shop/cart.py").chmod(0o750)

    assert write_files(shop, SHOP, CHANGE) == list(CHANGE)
    assert write_files(shop, SHOP, CHANGE) == []
    assert read_tree(shop) == SHOP | CHANGE
    assert (shop / "shop/cart.py").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    "disturb",
    [
        lambda shop: (shop / "shop/tax.py").write_text("mine"),
        lambda shop: (shop / "shop/tax.py").unlink(),
        lambda shop: write_tree(shop, {"shop/new/a.py": "mine"}),
        lambda shop: write_tree(shop, {"shop/new": "mine"}),
        lambda shop: (shop / "shop/new").symlink_to("../tests"),
        lambda shop: (shop / "shop/tax.py").symlink_to((shop / "shop/tax.py").rename(shop / "moved.py")),
    ],
)
def test_a_conflict_writes_nothing(shop, disturb):
    disturb(shop)
    before = read_tree(shop)
    with pytest.raises(InputError, match="Nothing was written"):
        write_files(shop, SHOP, CHANGE)

    assert read_tree(shop) == before


def test_a_failed_rename_restores_every_file(shop, monkeypatch):
    def replace_unless_new(source, target):
        if target.name == "a.py":
            raise OSError("Input/output error")
        os.replace(source, target)  # noqa: PTH105

    monkeypatch.setattr(Path, "replace", replace_unless_new)
    with pytest.raises(RedraftError, match="Nothing was written"):
        write_files(shop, SHOP, CHANGE)

    assert read_tree(shop) == SHOP
    assert not (shop / "shop/new").exists()
