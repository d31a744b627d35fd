"""Derives from a loop what workflows and workers need: its `RunConfig`, and the resources that it names."""

import inspect
import sys
from functools import cache

from redraft.records.base import replace
from redraft.records.config import SECTIONS_LABEL, EvaluatorConfig, HookKind, RunConfig
from redraft.records.evaluation import Tier
from redraft.records.resources import ModelRequirement, RequiredResources
from redraft.records.usage import estimate_tokens
from redraft.spec.evaluator import Evaluator
from redraft.spec.loop import Loop
from redraft.spec.template import TemplateRenderer
from redraft.spec.writers import Hook
from redraft.text import compute_digest, count_bytes


def build_run_config(loop: Loop, default_model: str | None = None) -> RunConfig:
    """`loop` has its inputs filled in."""
    cache_keys = _compute_cache_keys(loop, default_model)
    # A section's verdict must outlast a change to another section.
    section_keys = loop.sections and _compute_cache_keys(loop.with_inputs({loop.sections.input: "{}"}), default_model)
    completeness = EvaluatorConfig(
        label=SECTIONS_LABEL, type="sections", tier=Tier.RULES, fixed_threshold=1, is_per_section=True
    )
    return RunConfig(
        title=loop.title,
        evaluators=[completeness] * bool(loop.sections)
        + [
            EvaluatorConfig(
                label=label,
                type=evaluator.type,
                tier=evaluator.tier,
                required=evaluator.required,
                weight=evaluator.weight,
                fixed_threshold=evaluator.threshold if evaluator.is_graded else evaluator.get_threshold(None),
                default_threshold=evaluator.default_threshold,
                cache_key=(section_keys if section_keys and evaluator.is_per_section else cache_keys)[label],
                activity=evaluator.activity,
                calls_models=bool(evaluator.get_roles()),
                is_per_section=bool(loop.sections) and evaluator.is_per_section,
            )
            for label, evaluator in loop.get_evaluators_by_label().items()
        ],
        stop=loop.stop,
        review=loop.review,
        candidates=loop.strategy.candidates,
        section_concurrency=loop.sections.concurrency if loop.sections else 0,
        output_type=loop.output and (loop.output.python_type or ""),
        runs_every_tier=bool(loop.evaluate_only),
        memory_rounds=0 if loop.strategy.memory == "flat" else loop.strategy.memory_rounds,
        prompt_tokens=min(
            estimate_tokens(len(loop.task)), 2 * loop.sections.max_words if loop.sections else sys.maxsize
        ),
        # Without a hook of the user's, that step runs the commands on the unchanged project.
        initialize=_get_hook_kind(loop.initialize) or ("function" if _needs_baseline(loop) else None),
        finalize=_get_hook_kind(loop.finalize),
    )


def _compute_cache_keys(loop: Loop, default_model: str | None) -> dict[str, str]:
    task_digest, model = (
        compute_digest(f"{loop.task}{sorted(loop.inputs.items())}{loop.project or ''}"),
        loop.generator.model or default_model,
    )
    return {
        label: _compute_cache_key(evaluator, loop, task_digest, model)
        for label, evaluator in loop.get_evaluators_by_label().items()
    }


def _compute_cache_key(evaluator: Evaluator, loop: Loop, task_digest: str, generator_model: str | None) -> str:
    # A function or a command can depend on any file of the worker, and running it again costs no tokens.
    if evaluator.tier == Tier.PROGRAMS:
        return ""
    options = evaluator.model_dump_json(exclude={"required", "weight", "threshold"}, exclude_defaults=True)
    model = any(role.model is None for role in evaluator.get_roles()) and generator_model
    source = _get_plugin_source(type(evaluator))
    return compute_digest(f"{evaluator.type} {options} {task_digest} {model}{loop.writer_guidance}{source}")


@cache
def _get_plugin_source(evaluator_class: type) -> str:
    if evaluator_class.__module__.startswith("redraft."):
        return ""
    return inspect.getsource(inspect.getmodule(evaluator_class) or evaluator_class)


def _needs_baseline(loop: Loop) -> bool:
    has_commands = any(evaluator.get_resources().commands for evaluator in loop.evaluators)
    return bool(loop.project and has_commands and not loop.draft)


def _get_hook_kind(hook: Hook | None) -> HookKind | None:
    return None if hook is None else "function" if hook.function else "prompt"


def get_required_resources(loop: Loop) -> RequiredResources:
    """`loop` is as it was declared, before its inputs are filled in."""
    roles, of_evaluators = loop.get_roles(), [evaluator.get_resources() for evaluator in loop.evaluators]
    models: dict[tuple[str | None, float | None], ModelRequirement] = {}
    attachments = [replace(attachment, data="") for attachment in loop.get_attachments()]
    for location, role in roles:
        for model in [role.model or loop.generator.model, *role.fallbacks]:
            requirement = ModelRequirement(
                location=location, model=model, temperature=role.temperature, attachments=attachments
            )
            models.setdefault((model, role.temperature), requirement)
    writers = [*(writer for _, writer in loop.get_writers()), loop.initialize, loop.finalize]
    functions = list(dict.fromkeys(writer.function for writer in writers if writer and writer.function))
    if loop.output and loop.output.has_validators and not loop.output.adapter:
        functions.append(loop.output.function_name)
    return RequiredResources(
        models=list(models.values()),
        tools=sorted({tool for _, role in roles for tool in role.tools}),
        commands=[
            replace(command, workspace=command.workspace or (loop.project and loop.project.workspace_name))
            for resources in of_evaluators
            for command in resources.commands
        ],
        functions=[name for resources in of_evaluators for name in resources.functions] + functions,
        notify=loop.review.notify,
        prices=loop.stop.max_cost_usd is not None,
        loop_bytes=count_bytes(loop.to_json()),
        draft_bytes=count_bytes(TemplateRenderer(loop.template_values)(loop.draft or "")),
    )
