"""A scripted model behind a real HTTP server, to test loops without an API key."""

from redraft.records.chat import ToolCall
from redraft.testing.model import ScriptedModel
from redraft.testing.script import Fail, Raw, RecordedAttachment, RecordedRequest, Say, verdict

__all__ = ["Fail", "Raw", "RecordedAttachment", "RecordedRequest", "Say", "ScriptedModel", "ToolCall", "verdict"]
