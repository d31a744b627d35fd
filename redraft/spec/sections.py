"""The `sections` section of a loop."""

from pydantic import Field

from redraft.fields import Name
from redraft.spec.template import Spec


class Sections(Spec):
    """Does the task section by section, on one long input of Markdown or plain text."""

    input: Name = Field(description="The input that holds the document.")
    max_words: int = Field(800, ge=1, le=20_000, description="A longer section is split again, where it can be.")
    concurrency: int = Field(8, ge=1, le=64, description="Sections that are written or evaluated at once.")
