"""The logic of the write step: plan the round, call the writer, parse its reply, and apply the free fixes."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property

from redraft.documents.boundaries import TextSpan
from redraft.documents.docstrings import has_stub_docstring, restore_docstrings, strip_docstrings
from redraft.documents.omissions import compare_revision, has_placeholder
from redraft.labels import OUTPUT_LIMIT_ERROR
from redraft.policy.parts import merge_remarks
from redraft.records.base import replace
from redraft.records.calls import Candidate, Snapshot
from redraft.records.chat import Reply, Turn
from redraft.records.config import RunConfig
from redraft.records.evaluation import Evaluation, Finding, Tier
from redraft.records.round import Draft, Move
from redraft.records.state import StepFailedError, Termination
from redraft.records.usage import estimate_tokens
from redraft.spec import Loop
from redraft.spec.evaluator import Evaluator
from redraft.strategies import edits
from redraft.strategies.auto_fix import apply_fixes
from redraft.strategies.guard import guard_revision
from redraft.strategies.model_client import ModelClient, NoAnswerError, Prompt
from redraft.strategies.planner import Plan, estimate_rewrite_chars, plan_round
from redraft.strategies.prompts import build_writer_prompt, format_notes, format_task
from redraft.strategies.reply_parser import ParsedReply, get_stable_prefix, parse_reply
from redraft.strategies.rule_checker import CheckedText, RuleChecker
from redraft.strategies.source_reply import remove_echoed_tags, restore_source_blocks
from redraft.strategies.span_repair import SpanRepairer
from redraft.text import count_bytes, format_one_line, join_paragraphs

_MAX_UNUSABLE_REPLIES = 3
_MAX_TRUNCATED_ROUNDS = 3
_MODEL_LIMIT_ERROR = "The reply reached the model's own output limit. Use `sections`, or another model."
_EDITS_FAILED = "edits failed"
_TRUNCATED = Evaluation(
    name="output limit",
    type="output_limit",
    tier=Tier.NONE,
    status="failed",
    feedback=OUTPUT_LIMIT_ERROR,
    findings=[Finding(message="The reply reached the output limit before it was complete.")],
)


@dataclass
class CandidateWriter:
    loop: Loop
    config: RunConfig
    snapshot: Snapshot
    client: ModelClient
    run_fixer: Callable[[Evaluator, str], Awaitable[str | None]]
    """Calls an evaluator's `fix_draft`."""

    async def write(self) -> Candidate:
        base, fixes = self.snapshot.base, list[str]()
        # A model's drafts have had the free fixes already.
        if (
            base
            and base.move in ("supplied", "edit")
            and not base.passed
            and base.number == self.snapshot.next_round - 1
        ):
            checked, fixes = await self._apply_free_fixes(self.snapshot.base_text)
            if fixes and not (checked.failed_labels or self.snapshot.has_queued_note):
                return self._build_candidate("fix", None, checked, fixes)
            if fixes:
                self._replace_base(checked)
        if base and self._omits_docstrings and not any(finding.span for finding in base.findings):
            stripped = strip_docstrings(self.snapshot.base_text, self.loop.task)
            self.snapshot = replace(self.snapshot, drafts=self.snapshot.drafts | {self.snapshot.base_round: stripped})
        plan = plan_round(self.loop, self.snapshot, may_patch=not self.client.strategy_state.get(_EDITS_FAILED))
        candidate = await (self._repair_spans if plan.move == "spans" else self._write_text)(plan)
        return replace(candidate, fixes=fixes + candidate.fixes)

    @cached_property
    def _rules(self) -> RuleChecker:
        return RuleChecker(self.loop, self.config)

    @cached_property
    def _given_text(self) -> str:
        """All that the user told the writer. Text that stands there is content, and never a remark or markup."""
        return join_paragraphs(self.loop.writer_guidance, format_task(self.loop, self.snapshot), *self.snapshot.notes)

    @cached_property
    def _omits_docstrings(self) -> bool:
        """Whether the task's docstrings are restored instead of copied. A note or a user's draft may change them."""
        loop, snapshot = self.loop, self.snapshot
        is_python = any(name.endswith(".py") for name in loop.draft_filenames)
        is_allowed = loop.strategy.auto_fix and not (snapshot.notes or snapshot.has_user_draft)
        return is_python and is_allowed and has_stub_docstring(loop.task)

    @property
    def _role_label(self) -> str:
        return "generator" if self.snapshot.next_round == 1 else "optimizer"

    async def _repair_spans(self, plan: Plan) -> Candidate:
        snapshot, task = self.snapshot, join_paragraphs(self.loop.task, self.snapshot.briefing)
        repairer = SpanRepairer(
            self.client,
            plan.writer,
            self._rules,
            task,
            format_notes(snapshot.notes),
            estimate_rewrite_chars(self.loop, snapshot),
            self.loop.strategy.cut_streams,
        )
        repaired = await repairer.repair(await self._rules.check_text(snapshot.base_text), plan.targets)
        checked, fixes = await self._apply_free_fixes(repaired.text)
        return self._build_candidate("spans", repairer.model, checked, fixes, join_paragraphs(*repairer.remarks))

    async def _write_text(self, plan: Plan) -> Candidate:
        for attempt in range(1, _MAX_UNUSABLE_REPLIES + 1):
            prompt = build_writer_prompt(self.loop, self.snapshot, plan, omit_docstrings=self._omits_docstrings)
            reply = await self._ask_writer(plan, prompt)
            if reply.finish != "complete":
                return self._build_incomplete_candidate(plan, reply)
            parsed = await self._interpret_reply(plan, prompt, reply.text)
            if not parsed.is_refusal and _has_content(parsed.text, is_code=bool(self.loop.draft_filenames)):
                checked, fixes = await self._apply_free_fixes(parsed.text)
                return self._build_candidate(plan.move, reply.model, checked, fixes, parsed.remarks, reply.thoughts)
            if parsed.is_refusal and attempt > 1:
                raise StepFailedError(
                    "refused", f"The {self._role_label} ({reply.model}) refused. {format_one_line(reply.text, 300)}"
                )
            if plan.move == "patch":
                self.client.strategy_state_changes[_EDITS_FAILED] = True
                plan = replace(plan, move="repair")
        raise NoAnswerError(
            f"The {self._role_label} gave {_MAX_UNUSABLE_REPLIES} replies without a draft. Try another model."
        )

    async def _ask_writer(self, plan: Plan, prompt: Prompt) -> Reply:
        def should_cut(streamed: str) -> bool:
            return bool(self._check_stream(streamed))

        # A translation or a rewrite is about as long as its input, and other scripts take more tokens.
        expected_tokens = 2 * estimate_tokens(max(count_bytes(self.loop.task), count_bytes(self.snapshot.base_text)))
        answer = await self.client.ask(
            plan.writer, prompt, self._role_label, should_cut if plan.may_cut else None, expected_tokens
        )
        return answer.reply

    def _check_stream(self, streamed: str) -> list[Evaluation]:
        return self._rules.check_prefix(get_stable_prefix(streamed, task=self._given_text))

    async def _interpret_reply(self, plan: Plan, prompt: Prompt, reply: str) -> ParsedReply:
        """Accepts edits or a whole text, whichever was asked for. The `text` is empty if the reply is unusable."""
        base, base_text = self.snapshot.base, self.snapshot.base_text
        has_instruction = bool(self.snapshot.notes or self.loop.refinement_instruction or plan.writer.prompt)
        has_edits = plan.move == "patch" and edits.parse_edits(reply)
        if has_edits or edits.has_edit_markup(reply, f"{self._given_text} {base_text} {'@@ ' * self._expects_diff}"):
            parsed = ParsedReply(await self._apply_edits(plan, reply), "", False)
            # An edit omits nothing by accident, but it can change a passage that no rule has faulted.
            needs_guard = base and base.tier == Tier.RULES and not has_instruction
        else:
            is_revision = plan.move in ("repair", "patch", "rewrite")
            if source := self.loop.source_text:
                reply = remove_echoed_tags(reply, self.loop.task, source)
            filenames = self._list_filenames(reply)
            parsed = parse_reply(
                reply, task=self._given_text, base=base_text if is_revision else "", filenames=filenames
            )
            parsed = restore_source_blocks(parsed, reply, source) if source else parsed
            # A generator function decides for itself whether to revise or to start again.
            is_fresh = plan.move == "rewrite" or (
                plan.writer.function
                and not compare_revision(base_text, parsed.text, is_code=bool(filenames)).is_related
            )
            needs_guard = is_revision and (not is_fresh or has_placeholder(parsed.text, base_text))
        if base is None or parsed.is_refusal or not (parsed.text and needs_guard):
            return parsed

        async def ask_follow_up(question: str) -> str:
            if plan.writer.function or self.loop.output:  # Neither can take a question, and validators check data.
                return "all"
            turns = [*prompt.turns, Turn(role="assistant", text="(the revision)"), Turn(role="user", text=question)]
            return (await self._ask_writer(plan, replace(prompt, turns=turns))).text

        is_code = bool(self.loop.draft_filenames)
        return parsed._replace(
            text=await guard_revision(
                parsed.text, base_text, base, is_code=is_code, has_instruction=has_instruction, ask=ask_follow_up
            )
        )

    def _list_filenames(self, reply: str) -> list[str]:
        # An advisory evaluator does not justify dropping prose, only a fence around the whole reply.
        if self.loop.draft_filenames or not re.fullmatch(r"\s*```((?!```).)*```\s*", reply, re.DOTALL):
            return self.loop.draft_filenames
        return [name for evaluator in self.loop.evaluators if (name := evaluator.draft_filename)]

    @property
    def _expects_diff(self) -> bool:
        names = " ".join([*self.loop.draft_filenames, self.loop.task[:2000]]).lower()
        return "diff" in names or "patch" in names

    async def _apply_edits(self, plan: Plan, reply: str) -> str:
        """Edits that match are applied, and only the others are asked for again. Empty if none has applied."""
        base, base_text = self.snapshot.base, self.snapshot.base_text
        spans = [TextSpan(*finding.span) for finding in base.findings if finding.span] if base else []
        text, missed = edits.apply_edits(base_text, self._parse_edits(reply), spans)
        if missed and base:
            retry = await self._ask_writer(
                replace(plan, may_cut=False), Prompt.from_text("", edits.format_retry_request(text, missed))
            )
            text = edits.apply_edits(text, self._parse_edits(retry.text)).text
        return "" if text == base_text else text

    def _parse_edits(self, reply: str) -> list[edits.Edit]:
        # An edit whose new text stands for omitted text would delete that text.
        return [edit for edit in edits.parse_edits(reply) if not has_placeholder(edit.new, self.snapshot.base_text)]

    async def _apply_free_fixes(self, text: str) -> tuple[CheckedText, list[str]]:
        checked = await self._rules.check_text(text)
        if not self.loop.strategy.auto_fix:
            return checked, []
        checked, fixes = (checked, []) if self.loop.draft_filenames else await apply_fixes(checked, self._rules)
        if self._omits_docstrings and (restored := restore_docstrings(text, self.loop.task)) != text:
            changed = await self._rules.check_text(restored)
            if checked.is_acceptable_change(changed, []):
                checked, fixes = changed, ["Restored the task's docstrings."]
        for label, evaluator in self.loop.get_evaluators_by_label().items():
            if (fixed := await self.run_fixer(evaluator, checked.text)) and checked.is_acceptable_change(
                changed := await self._rules.check_text(fixed), []
            ):
                checked = changed
                fixes.append(f"Applied the `fix` of '{label}'.")
        return checked, fixes

    def _replace_base(self, checked: CheckedText) -> None:
        snapshot, evaluations = self.snapshot, list(checked.evaluations.values())
        rounds = [
            replace(round_, evaluations=evaluations) if round_ is snapshot.base else round_
            for round_ in snapshot.rounds
        ]
        self.snapshot = replace(snapshot, rounds=rounds, drafts=snapshot.drafts | {snapshot.base_round: checked.text})

    def _build_candidate(
        self,
        move: Move,
        model: str | None,
        checked: CheckedText,
        fixes: list[str],
        remarks: str = "",
        thoughts: str = "",
    ) -> Candidate:
        # A caveat about the draft still holds after a change to a part of it.
        earlier_remarks = self.snapshot.base_remarks if move in ("fix", "spans", "patch") else ""
        remarks = merge_remarks(earlier_remarks, remarks)
        draft = Draft(text=checked.text, thoughts=thoughts, remarks=remarks)
        return Candidate(
            move=move, model=model, draft=draft, fixes=fixes, evaluations=list(checked.evaluations.values())
        )

    def _build_incomplete_candidate(self, plan: Plan, reply: Reply) -> Candidate:
        """It uses up a round and informs the next prompt, but it is never a draft."""
        candidate = Candidate(move=plan.move, model=reply.model, draft=Draft(text=reply.text, thoughts=reply.thoughts))
        if reply.finish == "cut":
            return replace(candidate, broken_off="rule", evaluations=self._check_stream(reply.text))
        # Without a `max_output_tokens` of the user's own, the default limit has already been raised once.
        earlier = [round_.broken_off for round_ in self.snapshot.rounds[1 - _MAX_TRUNCATED_ROUNDS :]]
        is_final = not plan.writer.max_output_tokens or earlier == ["length"] * (_MAX_TRUNCATED_ROUNDS - 1)
        error = _MODEL_LIMIT_ERROR if reply.is_at_model_limit else OUTPUT_LIMIT_ERROR
        failure = Termination(reason="error", error=error) if is_final else None
        return replace(candidate, broken_off="length", evaluations=[_TRUNCATED], failure=failure)


def _has_content(text: str, *, is_code: bool) -> bool:
    """Punctuation alone is no draft, but an emoji or an empty JSON list can be."""
    return bool(text.strip() if is_code else text.strip(" \t\r\n.,;:!?…-–—*_`'\"“”()"))  # noqa: RUF001
