"""Live progress and review prompts, on a pseudo-terminal."""

import re
import sys
from pathlib import Path
from threading import Event

from redraft.testing import Say, verdict

JUDGED = ["-t", "Write a letter.", "-m", "openai:writer", "-c", "Is warm", "--judge-model", "openai:judge"]
PROMPT = "[l]eave: "


def install_editor(tmp_path, monkeypatch, then=""):
    """Set $EDITOR to a script that replaces Warm with Hot."""
    script = tmp_path / "editor.py"
    script.write_text(
        "import pathlib, sys\nfile = pathlib.Path(sys.argv[1])\n"
        f"file.write_text(file.read_text().replace('Warm', 'Hot') + '\\n')\n{then}"
    )
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.setenv("EDITOR", f"{sys.executable} {script}")


def test_a_run_shows_its_progress_and_is_reviewed_in_place(terminal, model, tmp_path, monkeypatch):
    install_editor(tmp_path, monkeypatch)
    writing = Event()
    model.scripts["writer"] = ["Cold \x1b]0;title\x07.", Say("Warm.", hold=writing), "Warm and brief."]
    model.scripts["judge"] = [verdict(False), verdict(True), verdict(True, True)]
    session = terminal("run", *JUDGED, "--review", "before_finish", "--max-rounds", "1")
    session.wait_for_text("Failing: Is warm")
    session.wait_for_text(r"Cold \x1b]0;title\x07.")
    session.send_answer(PROMPT, "c")
    session.wait_for_text("round 2: optimizer")
    session.wait_for_text(" tokens")
    session.wait_for_text("best score 0.00")
    writing.set()
    session.send_answer(PROMPT, "nonsense")
    session.send_answer(PROMPT, "n")
    session.send_answer("Note: ", "Be brief")
    session.wait_for_text("Warm and brief.")
    session.send_answer(PROMPT, "e")
    session.wait_for_text("Hot and brief.")
    session.send_answer(PROMPT, "a")
    session.wait_for_text("Approved after 4 rounds")
    assert session.process.communicate(timeout=60)[0] == "Hot and brief.\n"
    assert session.process.returncode == 0
    assert "\x1b]" not in session.raw


def test_a_review_that_was_left_is_prompted_again_after_attach(
    terminal, cli, cli_json, model, tmp_path, monkeypatch, wait_for_review, run_id
):
    model.scripts.update(writer="Warm.", judge=verdict(True))
    left = terminal("run", *JUDGED, "--review", "before_finish", "--id", run_id)
    left.send_answer(PROMPT, "l")
    left.wait_for_text(f"`redraft attach {run_id}`")
    assert left.process.wait(60) == 130

    # The editor draws on standard error, which only a process of its own has.
    install_editor(tmp_path, monkeypatch, then="sys.exit(1)")
    failed = terminal("edit", run_id)
    failed.wait_for_text("Check $EDITOR")
    kept = Path(re.search(r"Your text is kept in (\S+)\. ", failed.text)[1])
    assert kept.read_text() == "Hot.\n"
    cli("edit", run_id, "--file", kept)
    kept.unlink()
    cli("attach", run_id, "--detach")
    wait_for_review(2)

    attached = terminal("attach", run_id)
    attached.wait_for_text("Hot.")
    attached.wait_for_text(PROMPT)
    cli("reject", run_id, "Too hot")
    attached.wait_for_text("Rejected after 2 rounds")
    assert attached.process.wait(60) == 1
    assert attached.text.count(PROMPT) == 1


def test_continue_is_offered_between_rounds_but_not_for_a_draft_that_passed(terminal, model):
    model.scripts.update(writer=["Cold.", "Warm."], judge=[verdict(False), verdict(True)])
    session = terminal("run", *JUDGED, "--review", "every_round")
    session.send_answer(f"[e]dit  [c]ontinue  {PROMPT}", "c")
    session.send_answer(f"[a]pprove  [r]eject  [n]ote  [e]dit  {PROMPT}", "a")
    session.wait_for_text("Approved after 2 rounds")
    assert session.process.communicate(timeout=60)[0] == "Warm.\n"
