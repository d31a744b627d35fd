"""Which files a project's globs reach, and which of them a draft may write."""

import pytest

from redraft import InputError, Loop
from redraft.spec import Project
from redraft.spec.loader import merge_dicts
from redraft.validation import validate
from tests.projects.helpers import SHOP, build_loop, build_project, write_tree


def take_snapshot(root, edit, read=(), **options):
    return validate(Project, {"path": root, "edit": edit, "read": list(read)}).with_snapshot(**options)


def test_a_loop_file_reads_its_project_relative_to_itself(shop):
    (file := shop.parent / "loop.yaml").write_text("task: Fix it.\nproject: {path: store, edit: ./shop/, read: tests}")
    project = Loop.load(file).project

    assert (project.path, project.files) == (str(shop), SHOP)


def test_validation_reads_no_file_and_a_change_drops_the_snapshot(shop):
    loop = build_loop(shop)
    stored = loop.with_snapshot().model_dump()

    assert loop.project.files is None
    assert merge_dicts(stored, {"task": "Other."})["project"]["files"] == SHOP
    assert merge_dicts(stored, {"project": {"edit": ["**"]}})["project"]["files"] is None


SECRETS = [".env", "shop/.token", ".git/config", "env/pyvenv.cfg", "env/lib.py", "shop/local.py", "out/a.py", "a.pem"]


@pytest.mark.parametrize("pattern", ["**", "**/*", "."])
def test_a_broad_glob_reaches_no_secret(shop, pattern):
    write_tree(shop, dict.fromkeys([*SECRETS, "node_modules/a.js", "outer.txt"], "secret"))
    write_tree(shop, {".gitignore": "\ufeffout/\r\n*.log\r\n", "shop/.gitignore": "local.py\n!kept.log\n"})
    write_tree(shop, {"shop/kept.log": "", ".git/info/exclude": "outer.txt"})
    project = take_snapshot(shop, pattern)

    assert project.files == SHOP | {"shop/kept.log": ""}
    assert not any(map(project.is_editable, SECRETS))


def test_the_enclosing_repository_s_ignore_file_applies(shop):
    write_tree(shop.parent, {".git/HEAD": "", ".gitignore": "/store/shop/tax.py"})

    assert list(take_snapshot(shop, "shop/*.py").files) == ["shop/__init__.py", "shop/cart.py"]


def test_only_a_trusted_loop_can_name_a_hidden_or_ignored_file(shop):
    write_tree(shop, {".ci/run": "a", "out/a.py": "b", ".gitignore": "out"})
    for name in ".ci/run", "out/a.py":
        assert name in take_snapshot(shop, "shop", [name]).files
        with pytest.raises(InputError, match="matches no file"):
            take_snapshot(shop, "shop", [name], is_trusted=False)


@pytest.mark.parametrize(
    ("edit", "read", "files", "error"),
    [
        ("src/*.py", [], {}, r"project.edit: 'src/\*.py' matches no file"),
        ("shop/crat.py", [], {}, "matches no file"),
        ("shop", ["docs"], {}, "project.read: 'docs' matches no file"),
        ("../other/*.py", [], {}, "leads out of the project"),
        ("/etc/*", [], {}, "leads out of the project"),
        ("shop", ["shop"], {}, "no matched file is editable"),
        ("shop", [], {"shop/logo.png": b"\x89PNG\0"}, "shop/logo.png is binary or not UTF-8"),
        ("shop", [], {"shop/old.py": "é".encode("latin-1")}, "shop/old.py is binary or not UTF-8"),
        ("shop", [], {"shop/a\nb.py": ""}, "not a valid path"),
        ("shop", [], {"shop/data.py": "x" * 2_000_001}, "too large .* The largest is shop/data.py"),
    ],
    ids=range(10),
)
def test_bad_input_is_refused(shop, edit, read, files, error):
    with pytest.raises(InputError, match=error):
        take_snapshot(write_tree(shop, files), edit, read)


@pytest.mark.parametrize(("link", "target", "edit"), [("shop/a.py", "a.py", "shop/*.py"), ("lib", ".", "lib/*.py")])
def test_a_link_out_of_the_project_is_refused(shop, link, target, edit):
    (shop / link).symlink_to(write_tree(shop.parent, {"a.py": "secret"}) / target)
    with pytest.raises(InputError, match="symbolic link that leads out"):
        take_snapshot(shop, edit)


def test_a_draft_cannot_write_through_a_link_inside_the_project(shop):
    (shop / "shop/checks").symlink_to("../tests")
    (shop / "shop/alias.py").symlink_to("../tests/test_shop.py")
    project = take_snapshot(shop, "shop/**/*.py")

    assert not any(map(project.is_editable, ["shop/checks/test_shop.py", "shop/alias.py"]))


@pytest.mark.parametrize(
    "path",
    ["tests/test_shop.py", "tests/test_new.py", "Tests/test_shop.py", "conftest.py", "shop/conftest.py", "pytest.ini",
     "pytest.py", "src/unittest/__init__.py", "sitecustomize.py", "../a.py", "/a.py", "shop/../tests/a.py",
     ".git/hooks/pre-commit", "shop/Cart.py", "shop/cart.py/a.py", "shop"],
)  # fmt: skip
def test_a_broad_edit_glob_does_not_allow(path):
    assert not build_project(edit=["**"]).is_editable(path)


def test_a_named_runner_file_and_an_ordinary_new_file_are_editable():
    project = build_project(edit=["conftest.py", "shop/*.py", "app/[id].js"])

    assert all(map(project.is_editable, ["conftest.py", "shop/json.py", "app/[id].js"]))
