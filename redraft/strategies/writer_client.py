"""Wrappers of `ModelClient` that apply a loop's attachments, masks and generator function to every call."""

import re
from collections.abc import Callable

from redraft.documents.masks import MARKER, Masker
from redraft.records.base import replace
from redraft.records.calls import FUNCTION_MODEL_PREFIX, Context
from redraft.spec import Loop
from redraft.spec.evaluator import Rule
from redraft.spec.roles import Role
from redraft.spec.writers import Writer
from redraft.strategies.model_client import Answer, ModelClient, Prompt
from redraft.text import join_paragraphs

_MARKER_INSTRUCTION = "A marker such as {marker} stands for a code block. Copy each one unchanged to its place."


class AttachingClient(ModelClient):
    """Sends the loop's attachments with every request."""

    def __init__(self, client: ModelClient, loop: Loop) -> None:
        self.strategy_state, self.strategy_state_changes = client.strategy_state, client.strategy_state_changes
        self._client, self._loop = client, loop

    async def ask(
        self,
        role: Role,
        prompt: Prompt,
        label: str,
        should_cut: Callable[[str], bool] | None = None,
        expected_tokens: int = 0,
    ) -> Answer:
        if attachments := self._loop.get_attachments():
            prompt = replace(prompt, turns=[replace(prompt.turns[0], attachments=attachments), *prompt.turns[1:]])
        return await self._client.ask(role, prompt, label, should_cut, expected_tokens)


class WriterClient(AttachingClient):
    """Hides what the rules preserve from the writer, and calls the generator function where the loop has one."""

    def __init__(self, client: ModelClient, loop: Loop, build_context: Callable[[str], Context]) -> None:
        super().__init__(client, loop)
        self._build_context, self._masker = build_context, build_masker(loop)

    async def ask(
        self,
        role: Role,
        prompt: Prompt,
        label: str,
        should_cut: Callable[[str], bool] | None = None,
        expected_tokens: int = 0,
    ) -> Answer:
        if isinstance(role, Writer) and role.function:
            answer = await self._call_function(role.function, prompt, label)
        else:
            answer = await super().ask(role, self._mask_prompt(prompt), label, should_cut, expected_tokens)
        text, source = answer.reply.text, self._loop.source_text
        if source.count("\r\n") * 2 > source.count("\n"):
            text = re.sub(r"\r?\n", "\r\n", text)
        return replace(
            answer, reply=replace(answer.reply, text=self._masker.unmask_text(text) if self._masker else text)
        )

    def _mask_prompt(self, prompt: Prompt) -> Prompt:
        if (masker := self._masker) is None:
            return prompt
        turns = [
            replace(
                turn,
                text=masker.mask_text(turn.text),
                stable_chars=len(masker.mask_text(turn.text[: turn.stable_chars])),
            )
            for turn in prompt.turns
        ]
        markers = MARKER.finditer(turns[0].text) if turns[0].text != prompt.turns[0].text else ()
        marker = next((marker for marker in markers if marker["code"]), None)
        instruction = marker and _MARKER_INSTRUCTION.format(marker=marker[0])
        return replace(
            prompt, instructions=join_paragraphs(masker.mask_text(prompt.instructions), instruction), turns=turns
        )

    async def _call_function(self, name: str, prompt: Prompt, label: str) -> Answer:
        """As a call to a model, so that it is recorded, retried and budgeted like one."""
        text = join_paragraphs(prompt.instructions, *(turn.text for turn in prompt.turns))
        request = Prompt.from_text("", self._build_context(text).model_dump_json())
        # Its usage is unknown beforehand, so it reserves one token: it starts whenever any budget is left.
        role = Role.model_construct(model=FUNCTION_MODEL_PREFIX + name, max_output_tokens=1)
        return await self._client.ask(role, request, label)


def build_masker(loop: Loop) -> Masker | None:
    contents = [
        content for rule in loop.evaluators if isinstance(rule, Rule) and (content := rule.get_masked_content())
    ]
    return Masker(*contents[0]) if contents else None
