"""The programs, loops and settings in the manual of 0.1.0 run unchanged."""

import re
import runpy
import shutil
from pathlib import Path

import redraft
from redraft.testing import verdict


def extract_blocks(released_tree, language, prefix=""):
    pages = [released_tree / "README.md", *sorted(released_tree.glob("docs/*.md"))]
    return [code for page in pages for code in re.findall(rf"(?ms)^```{language}\n({prefix}.*?)^```", page.read_text())]


def write_or_approve(request):
    if "Criteria:" not in request.prompt:
        return "Spring rain on the roof."
    return verdict(*["YES" if '"YES"' in request.prompt else 10] * len(re.findall(r"(?m)^\d+\. ", request.prompt)))


def test_its_programs_and_loops_run(released_tree, server, model, monkeypatch, tmp_path):
    model.scripts = dict.fromkeys(("gpt-6-luna", "gpt-6.2-sol", "claude-sonnet-5-6"), write_or_approve)
    loops, programs = extract_blocks(released_tree, "yaml", "task:"), extract_blocks(released_tree, "python")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(released_tree / "examples", "examples")

    assert (len(loops), len(programs)) >= (5, 5)
    for text in loops:
        Path("loop.yaml").write_text(text)
        result = redraft.refine(redraft.Loop.load("loop.yaml", review={"when": "never"}))
        assert (result.text, result.error) == ("Spring rain on the roof.", None), text
    for code in programs:
        Path("program.py").write_text(code)
        with monkeypatch.context() as patch:
            for name, value in model.env.items():  # One program points them at a model of its own.
                patch.setenv(name, value)
            runpy.run_path("program.py", run_name="__main__")


def test_its_examples_and_settings_load(released_tree, tmp_path):
    examples = sorted(released_tree.glob("examples/*.yaml"))
    assert len([redraft.Loop.load(path) for path in examples]) == 9
    for text in extract_blocks(released_tree, "toml"):
        (tmp_path / "redraft.toml").write_text(text)
        assert redraft.Config.load(tmp_path / "redraft.toml").model_fields_set
