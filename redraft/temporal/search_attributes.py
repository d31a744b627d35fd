"""Redraft's search attributes, and text for Temporal's list queries and web UI."""

import re

from temporalio.common import SearchAttributeKey

from redraft.text import clip, wrap_in_fence

STATE = SearchAttributeKey.for_keyword("RedraftState")
OUTCOME = SearchAttributeKey.for_keyword("RedraftOutcome")
BATCH = SearchAttributeKey.for_keyword("RedraftBatch")

_UNSEARCHABLE_CHARACTER = re.compile(r"""['"\\]""")
_PANEL_LINE = re.compile(r"(?=.{51})(.{0,49} |.{50})")


def get_searchable_prefix(workflow_id: str) -> str:
    """Temporal's SQL stores never match a quote or a backslash, however it is escaped."""
    return _UNSEARCHABLE_CHARACTER.split(workflow_id)[0]


def format_ui_panel(text: str, limit: int) -> str:
    """Text for the Temporal UI's details, which would render HTML outside a fence and wrap no line inside one."""
    return wrap_in_fence(_PANEL_LINE.sub(lambda line: f"{line[0]}\n", clip(text, limit)))
