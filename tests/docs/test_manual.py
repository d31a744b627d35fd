"""The manual's loops and programs run, its links resolve, and its reference names every key."""

import re
import runpy
import tomllib
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

import redraft
from redraft.records.result import StopReason
from redraft.testing import verdict

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_code_blocks(language, start=""):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(re.findall(rf"(?ms)^```{language}\n({start}.*?)^```", page.read_text()), 1)
    ]


def write_or_approve(request):
    if "Criteria:" not in request.prompt:
        return "Spring rain on the roof."
    criteria = re.findall(r"(?m)^\d+\. ", request.prompt)
    return verdict(*["YES" if '"YES"' in request.prompt else 10] * len(criteria))


@pytest.fixture
def any_model(model, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in "gpt-6-luna", "gpt-6.2-sol", "claude-sonnet-5-6":
        model.scripts[name] = write_or_approve
    return model


@pytest.mark.parametrize("text", find_code_blocks("yaml", "task:"))
async def test_a_loop_of_the_manual_runs(text, server, any_model):
    Path("loop.yaml").write_text(text)
    loop = redraft.Loop.load("loop.yaml", review={"when": "never"})
    async with redraft.connect() as client:
        result = await (await client.start(loop)).result()

    assert (result.text, result.error) == ("Spring rain on the roof.", None)


@pytest.mark.parametrize("code", find_code_blocks("python"))
def test_a_program_of_the_manual_runs(code, server, any_model):
    Path("program.py").write_text(code)
    Path("examples").symlink_to(ROOT / "examples")
    runpy.run_path("program.py", run_name="__main__")


@pytest.mark.parametrize("text", find_code_blocks("toml"))
def test_the_settings_of_the_manual_are_valid(text, tmp_path):
    (tmp_path / "redraft.toml").write_text(text)

    assert tomllib.loads(text).keys() <= redraft.Config.load(tmp_path / "redraft.toml").model_fields_set


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    def is_valid_link(path, anchor):
        target = page.parent / path if path else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor and target.exists() else []
        anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
        return target.exists() and (not anchor or anchor in anchors)

    prose = re.sub(r"(?s)(`+).+?\1", "", page.read_text())  # Without inline code and code blocks.
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)

    assert [link for link in links if not is_valid_link(*link)] == []


def iter_keys(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from iter_keys(field.annotation)
    for argument in get_args(annotation):
        yield from iter_keys(argument)


def test_the_reference_names_every_key_and_stop_reason():
    manual = "\n".join(page.read_text() for page in PAGES)
    names = {*iter_keys(redraft.Loop), *iter_keys(redraft.Config), *redraft.Result.model_fields, *get_args(StopReason)}

    assert sorted(name for name in names if not re.search(rf"(?m)[`\[]{name}[`.\]]|^{name} =", manual)) == []
