"""The worker resources that a loop names, so that all of them can be checked before anything is paid for."""

from redraft import limits
from redraft.errors import InputError
from redraft.records.base import Record
from redraft.records.chat import Attachment


class ModelRequirement(Record):
    location: str
    """The role's key path in the loop, for error messages."""
    model: str | None
    temperature: float | None = None
    attachments: list[Attachment] = []
    """Without their data."""


class CommandRequirement(Record):
    run: str
    workspace: str | None = None


class RequiredResources(Record):
    models: list[ModelRequirement] = []
    tools: list[str] = []
    commands: list[CommandRequirement] = []
    functions: list[str] = []
    notify: str | None = None
    prices: bool = False
    loop_bytes: int = 0
    draft_bytes: int = 0

    def check_sizes(self, sizes: limits.SizeLimits) -> None:
        for name, size, limit in ("loop", self.loop_bytes, sizes.loop), ("draft", self.draft_bytes, sizes.draft):
            if size > limit:
                raise InputError(limits.format_size_error(f"The {name}", size, limit, sizes))
