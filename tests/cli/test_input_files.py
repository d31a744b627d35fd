"""`--set NAME=@FILE` for attachments and for long documents."""

from pathlib import Path

from PIL import Image


def test_an_image_is_attached_without_a_placeholder(cli, model):
    model.scripts["writer"] = "A black square."
    Image.new("RGB", (8, 8)).save("photo.png")
    cli("run", "-t", "Describe it.", "-m", "openai:writer", "--set", "photo=@photo.png")
    assert model.requests[0].attachments[0].data == Path("photo.png").read_bytes()


def test_a_document_needs_no_placeholder_and_its_run_can_be_shown(cli, cli_json, model, run_id):
    model.scripts["writer"] = lambda request: "Un." if "<section>\nOne." in request.prompt else "Deux."
    Path("loop.yaml").write_text("task: Translate.\nsections: {input: text, max_words: 1}")
    Path("text.md").write_text("One.\n\nTwo.\n")

    assert (
        cli("run", "loop.yaml", "-m", "openai:writer", "--set", "text=@text.md", "--id", run_id).stdout
        == "Un.\n\nDeux.\n"
    )
    assert "parts" not in cli_json("show", run_id, "--round", "1")
    assert "Deux." in cli("report", run_id).stdout
