"""Dispatches a step's input to the writer, the evaluators or a hook."""

import asyncio
from dataclasses import dataclass

from temporalio import activity

from redraft import limits
from redraft.activities.loops import LoadedLoop
from redraft.errors import InputError, RedraftError
from redraft.evaluators.context import EvaluationContext
from redraft.records.base import replace
from redraft.records.calls import (
    Candidate,
    Context,
    DivideInput,
    EvaluateInput,
    HookInput,
    SectionInput,
    Snapshot,
    StepOutput,
    StepRequest,
    WriteInput,
)
from redraft.records.evaluation import Verdict
from redraft.records.state import StepFailedError
from redraft.redaction import redact_secrets
from redraft.resources import WorkerResources
from redraft.spec import Hook
from redraft.spec.evaluator import Evaluator
from redraft.strategies.model_client import ModelClient, NoAnswerError, Prompt, gather_calls
from redraft.strategies.prompts import list_requirements, render_template
from redraft.strategies.span_repair import locate_findings
from redraft.strategies.writer import CandidateWriter
from redraft.strategies.writer_client import AttachingClient, WriterClient
from redraft.temporal.payloads import get_size_limits
from redraft.text import count_bytes, join_paragraphs
lazy from redraft.documents.file_sets import get_changed_files
lazy from redraft.evaluators.project import describe_baseline, evaluate_patch
lazy from redraft.strategies.project_writer import ProjectWriter
lazy from redraft.strategies.section_divider import divide_draft
lazy from redraft.strategies.section_loop import build_section_loop
lazy from redraft.strategies.section_planner import SectionPlanner
lazy from redraft.strategies.section_writer import SectionWriter

HOOK_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class StepLogic:
    step: StepRequest
    loaded: LoadedLoop
    client: ModelClient
    resources: WorkerResources

    async def run(self) -> StepOutput:
        loop, config, _ = self.loaded
        match step_input := self.step.input:
            case WriteInput() if loop.sections:
                return await SectionPlanner(loop, config, step_input.snapshot, self.client).plan()
            case WriteInput():
                return StepOutput(candidate=await self._write_candidate(step_input.snapshot))
            case DivideInput(draft=draft):
                assert loop.sections
                return StepOutput(
                    draft=await asyncio.to_thread(divide_draft, draft, loop.source_text, loop.sections.max_words)
                )
            case SectionInput(source_span=span):
                section, source = await self._narrow_to_section(span), loop.source_text[slice(*span)]
                writer = SectionWriter(
                    section.loaded.loop, step_input, source, self.step.round, section._write_candidate
                )
                return StepOutput(candidate=await writer.write())
            case EvaluateInput(labels=labels, source_span=source_span):
                logic = await self._narrow_to_section(source_span) if source_span else self
                verdicts = await gather_calls(logic._run_evaluator(label, step_input) for label in labels)
                return StepOutput(verdicts=dict(zip(labels, verdicts, strict=True)))
            case HookInput(kind="initialize") if not loop.initialize:
                context = EvaluationContext("", self._build_context(), self.resources, project=loop.project)
                return StepOutput(text=await describe_baseline(loop, context))
            case HookInput():
                hook: Hook = getattr(loop, step_input.kind)
                return StepOutput(
                    text=await (self._call_hook if hook.function else self._prompt_hook)(hook, step_input)
                )

    async def _narrow_to_section(self, source_span: tuple[int, int]) -> StepLogic:
        loop = await asyncio.to_thread(build_section_loop, self.loaded.loop, source_span)
        return replace(self, loaded=self.loaded._replace(loop=loop))

    async def _write_candidate(self, snapshot: Snapshot) -> Candidate:
        (loop, config, _), base = self.loaded, snapshot.base

        def build_context(prompt: str) -> Context:
            """Called only for a generator function."""
            outcome = {"draft": snapshot.base_text, "findings": base.findings, "score": base.score} if base else {}
            return self._build_context(
                round=snapshot.next_round,
                notes=snapshot.notes,
                requirements=list_requirements(loop),
                prompt=prompt,
                **outcome,
            )

        writer_class = ProjectWriter if loop.project else CandidateWriter
        client = WriterClient(self.client, loop, build_context)
        candidate = await writer_class(loop, config, snapshot, client, self._fix_draft).write()
        _check_size("The draft", candidate.draft.text, get_size_limits(activity.client()))
        return candidate

    async def _fix_draft(self, evaluator: Evaluator, draft: str) -> str | None:
        run = self._build_context(round=self.step.round, draft=draft)
        return await evaluator.fix_draft(
            EvaluationContext(draft, run, self.resources, project=self.loaded.loop.project)
        )

    async def _run_evaluator(self, label: str, step_input: EvaluateInput) -> Verdict:
        """An evaluator that fails gives no verdict."""
        loop, evaluator = self.loaded.loop, self.loaded.loop.get_evaluators_by_label()[label]
        context = EvaluationContext(
            draft=step_input.draft,
            run=self._build_context(round=self.step.round, draft=step_input.draft, notes=step_input.notes),
            resources=self.resources,
            label=label,
            threshold=evaluator.get_threshold(loop.stop.final_threshold),
            writer_guidance=join_paragraphs(loop.writer_guidance, step_input.briefing),
            open_findings=step_input.open_findings,
            earlier_criteria=step_input.earlier_criteria,
            client=AttachingClient(self.client, loop) if evaluator.get_roles() else None,
            project=loop.project,
        )
        try:
            verdict = await (evaluate_patch(evaluator, context) if loop.project else evaluator.evaluate(context))
        except StepFailedError:
            raise
        except (NoAnswerError, RedraftError) as error:
            return Verdict.none(str(error))
        except Exception as error:
            return Verdict.none(redact_secrets(f"The evaluator raised {type(error).__name__}: {error}"))
        if not isinstance(verdict, Verdict) or not 0 <= (verdict.score or 0) <= 1:
            return Verdict.none("The evaluator must return a Verdict whose `score` is from 0 to 1, or None.")
        return replace(verdict, findings=locate_findings(verdict.findings, step_input.draft))

    async def _call_hook(self, hook: Hook, step_input: HookInput) -> str:
        snapshot, base, name = step_input.snapshot, step_input.snapshot.base, hook.function or ""
        outcome = (
            {"draft": snapshot.base_text, "round": base.number, "passed": base.passed, "score": base.score}
            if base
            else {}
        )
        context = self._build_context(notes=snapshot.notes, stop_reason=step_input.stop_reason, **outcome)
        self.resources.check_function(name)
        text = await self.resources.functions.call(name, context, seconds=HOOK_TIMEOUT_SECONDS)
        if not isinstance(text, str | None):
            raise InputError(f"The {step_input.kind} function returned a {type(text).__name__}. Return text, or None.")
        _check_size(f"What the {step_input.kind} function returned", text or "", limits.INLINE)
        return text or ""

    async def _prompt_hook(self, hook: Hook, step_input: HookInput) -> str:
        snapshot, label = step_input.snapshot, f"{step_input.kind} step"
        outcome = {
            "stop_reason": step_input.stop_reason or "",
            "passed": str(bool(snapshot.base and snapshot.base.passed)),
        }
        text = render_template(
            hook.prompt or "", self.loaded.loop, snapshot, **outcome if step_input.stop_reason else {}
        )
        client = AttachingClient(self.client, self.loaded.loop)
        reply = (await client.ask(hook, Prompt.from_text(hook.instructions or "", text), label)).reply
        if reply.finish == "length":
            raise StepFailedError("error", f"The {label}'s reply was cut off. Raise its `max_output_tokens`.")
        return reply.text

    def _build_context(self, **fields: object) -> Context:
        loop = self.loaded.loop
        if loop.project:
            fields["files"] = loop.project.originals | get_changed_files(loop.project, str(fields.get("draft", "")))
        return Context.model_validate(
            {"run_id": activity.info().workflow_id, "task": loop.task, "inputs": loop.inputs} | fields
        )


def _check_size(subject: str, text: str, sizes: limits.SizeLimits) -> None:
    if (size := count_bytes(text)) > sizes.draft:
        raise InputError(limits.format_size_error(subject, size, sizes.draft, sizes))
