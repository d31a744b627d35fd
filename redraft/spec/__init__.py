"""What a user declares: a loop and its parts. The built-in evaluators are exported here too, and load on first use."""

from redraft.records.config import Review, Stop
from redraft.spec.loop import Loop
from redraft.spec.output import Output
from redraft.spec.project import Project
from redraft.spec.roles import Role
from redraft.spec.sections import Sections
from redraft.spec.strategy import Strategy
from redraft.spec.writers import Hook, Writer
lazy from redraft.evaluators.claims import Claims
lazy from redraft.evaluators.command import Command
lazy from redraft.evaluators.function import Python
lazy from redraft.evaluators.glossary import Glossary
lazy from redraft.evaluators.json_value import Json
lazy from redraft.evaluators.judge import Criterion, Judge
lazy from redraft.evaluators.length import Length
lazy from redraft.evaluators.panel import Panel, Panelist
lazy from redraft.evaluators.pattern import Regex
lazy from redraft.evaluators.phrases import Contains, Excludes
lazy from redraft.evaluators.preserves import Preserves

__all__ = [
    "Claims",
    "Command",
    "Contains",
    "Criterion",
    "Excludes",
    "Glossary",
    "Hook",
    "Json",
    "Judge",
    "Length",
    "Loop",
    "Output",
    "Panel",
    "Panelist",
    "Preserves",
    "Project",
    "Python",
    "Regex",
    "Review",
    "Role",
    "Sections",
    "Stop",
    "Strategy",
    "Writer",
]  # fmt: skip
