"""Tests each model of a loop with a few real requests. They hold none of the loop's text."""

import asyncio
import platform
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from redraft.cli.diagnostics import Diagnostic, DiagnosticReport, Severity
from redraft.config import resolve_config
from redraft.evaluators.context import EvaluationContext
from redraft.evaluators.judge import Criterion, Judge
from redraft.providers import ProviderError, get_default_model
from redraft.records.base import replace
from redraft.records.calls import Context
from redraft.records.chat import Reply, Request, Tool, Turn
from redraft.records.usage import Usage
from redraft.resources import WorkerResources
from redraft.spec import Loop, Role, Writer
from redraft.strategies.model_client import Answer, NoAnswerError, Prompt
from redraft.text import format_count, format_one_line

_MAX_OUTPUT_TOKENS = 2048
"""Enough for a short reply after reasoning."""
_TIMEOUT_SECONDS = 180
_PACKAGES = ("redraft", "openai", "anthropic")
_TOOL = Tool(
    name="get_code",
    description="Get the code of a door.",
    input_schema={"type": "object", "properties": {"door": {"type": "string"}}, "required": ["door"]},
)
_DOOR_CODE = "7351"
_ROLE_SETTINGS = (Role.model_fields.keys() & Request.model_fields.keys()) - {
    "instructions",
    "tools",
    "max_output_tokens",
}
"""The settings of a role that a request carries unchanged, such as `effort`."""

type _Outcome = tuple[Severity, str]


@dataclass
class _ModelProbe:
    """Tests one model with the settings of one role."""

    model: str
    role: Role
    resources: WorkerResources
    required_features: set[str] = field(default_factory=lambda: {"key"})
    """The checks whose failure would stop the loop. Any other failure is a warning."""
    replies: list[Reply] = field(default_factory=list)
    has_partial_text: bool = False

    async def run_checks(self) -> list[Diagnostic]:
        if (key := await self._run_check("key", self._check_key)).severity == "problem":
            return [key]
        return [
            key,
            self._build_diagnostic("streaming", *self._check_streaming()),
            self._build_diagnostic("usage", *self._check_usage()),
            await self._run_check("schema", self._check_schema),
            await self._run_check("tools", self._check_tools),
        ]

    async def complete(self, should_cut: Callable[[str], bool] | None = None, **fields: Any) -> Reply:
        settings = self.role.model_dump(include=_ROLE_SETTINGS)
        request = Request(max_output_tokens=_MAX_OUTPUT_TOKENS, **settings, **fields)
        # A `local:` model may be downloaded first, and a flex request may be queued for minutes.
        is_slow = self.model.startswith("local:") or request.service_tier == "flex"
        async with asyncio.timeout(None if is_slow else _TIMEOUT_SECONDS):
            self.replies.append(
                reply := await self.resources.models.complete(self.model, request, should_cut=should_cut)
            )
        if reply.finish in ("lost", "refused"):
            raise NoAnswerError(f"The reply was {reply.finish}: {reply.detail or 'no reason given'}")
        return reply

    async def _run_check(self, feature: str, check: Callable[[], Awaitable[_Outcome]]) -> Diagnostic:
        severity: Severity = "problem" if feature in self.required_features else "warning"
        try:
            return self._build_diagnostic(feature, *await check())
        except (ProviderError, NoAnswerError) as error:
            return self._build_diagnostic(feature, severity, str(error))
        except TimeoutError:
            return self._build_diagnostic(feature, severity, f"No reply ended within {_TIMEOUT_SECONDS} seconds.")

    def _build_diagnostic(self, feature: str, severity: Severity, detail: str) -> Diagnostic:
        return Diagnostic(f"{self.model} {feature}", severity, detail)

    async def _check_key(self) -> _Outcome:
        def record_partial_text(_: str) -> bool:
            self.has_partial_text = True
            return False

        turn = Turn(role="user", text="Count from 1 to 30, separated by commas. Write nothing else.")
        reply = await self.complete(record_partial_text, turns=[turn])
        if not reply.text.strip():
            return "warning", f"The request is accepted, but the reply has no text (finish: {reply.finish})."
        settings = self.role.model_dump(include=_ROLE_SETTINGS, exclude_none=True)
        return "ok", ", ".join(
            ["The request is accepted", *(f"{name}={value}" for name, value in settings.items())]
        ) + "."

    def _check_streaming(self) -> _Outcome:
        if self.has_partial_text:
            return "ok", "The text arrives incrementally."
        return "warning", "The text arrived at once. The server buffers it, or is too fast to tell."

    def _check_usage(self) -> _Outcome:
        if (usage := self.replies[0].usage).estimated:
            return "warning", "The server reports no token counts, so budgets use estimates."
        price = "The price is not known." if usage.cost_usd is None else "The price is known."
        return "ok", f"It reports {usage.input_tokens} input and {usage.output_tokens} output tokens. {price}"

    async def _check_schema(self) -> _Outcome:
        task, draft, earlier_count = "Name a colour.", "Blue.", len(self.replies)
        context = _LiveContext(draft, Context(run_id="", task=task, draft=draft), self.resources, probe=self)
        await Judge(criteria=[Criterion(name="Names a colour")]).evaluate(context)
        if (attempt_count := len(self.replies) - earlier_count) > 1:
            return "warning", f"A readable verdict took {attempt_count} attempts, so the schema is not enforced."
        return "ok", "The judge's verdict is readable at the first attempt."

    async def _check_tools(self) -> _Outcome:
        question = Turn(role="user", text="Call get_code for the front door, then reply with the code.")
        reply = await self.complete(turns=[question], tools=[_TOOL])
        if not reply.tool_calls:
            raise NoAnswerError(f"The model called no tool, and replied: {format_one_line(reply.text, 100)}")
        call_turn = Turn(role="assistant", text=reply.text, tool_calls=reply.tool_calls, opaque=reply.opaque)
        results = [Turn(role="tool", text=_DOOR_CODE, tool_call_id=call.id) for call in reply.tool_calls]
        answer = await self.complete(turns=[question, call_turn, *results], tools=[_TOOL], may_call_tools=False)
        if _DOOR_CODE not in answer.text:
            return "warning", f"The model calls a tool, but its answer omits the result (finish: {answer.finish})."
        return "ok", "The model calls a tool and uses its result."


@dataclass(frozen=True, kw_only=True)
class _LiveContext(EvaluationContext):
    """Calls the model directly, instead of through a workflow."""

    probe: _ModelProbe

    async def ask(self, role: Role, prompt: Prompt, name: str = "") -> Answer:
        return Answer(
            await self.probe.complete(
                instructions=prompt.instructions, turns=prompt.turns, output_schema=prompt.output_schema
            )
        )


async def add_live_checks(report: DiagnosticReport, loop: Loop) -> DiagnosticReport:
    """Uses this machine's keys and settings, even where a cluster's workers run the loop."""
    async with aclosing(WorkerResources.from_config(resolve_config(None))) as resources:
        probes = _build_probes(loop, resources)
        results = await asyncio.gather(*(probe.run_checks() for probe in probes))
    replies = [reply for probe in probes for reply in probe.replies]
    usage = Usage.total(reply.usage for reply in replies)
    versions = [*(f"{name} {version(name)}" for name in _PACKAGES), f"Python {platform.python_version()}"]
    diagnostics = [
        *report.diagnostics,
        *(diagnostic for result in results for diagnostic in result),
        Diagnostic("spent", "ok", f"{format_count(len(replies), 'call')}, {usage.describe()}"),
        Diagnostic("versions", "ok", ", ".join([*versions, f"{platform.system()} {platform.machine()}"])),
    ]
    return replace(report, diagnostics=diagnostics)


def _build_probes(loop: Loop, resources: WorkerResources) -> list[_ModelProbe]:
    """One for each distinct model and settings."""
    probes: dict[tuple[str, str], _ModelProbe] = {}
    for location, role in loop.get_roles():
        for model in [role.model or loop.generator.model or get_default_model(), *role.fallbacks]:
            key = model, role.model_dump_json(include=_ROLE_SETTINGS)
            probe = probes.setdefault(key, _ModelProbe(model, role, resources))
            if location.startswith("evaluators") or (loop.output and isinstance(role, Writer)):
                probe.required_features.add("schema")
            if role.tools:
                probe.required_features.add("tools")
    return list(probes.values())
