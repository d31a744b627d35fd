"""Translating a model's Jinja chat template for Ollama, which recognises few, and most of those without tools."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

lazy from jinja2.sandbox import ImmutableSandboxedEnvironment

PLACEHOLDER = "REDRAFTMESSAGE"

# Tool calls in the form that most open models have learnt. Ollama reads from the template how to recognise one.
_TOOL_LIST = (
    "{{ if .Tools }}\n\nYou have these tools:\n{{ range .Tools }}{{ json .Function }}\n{{ end }}"
    'To use one, reply only with <tool_call>{"name": "its name", "arguments": {...}}</tool_call>{{ end }}'
)
_ASSISTANT = (
    "{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}"
    '<tool_call>{"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}</tool_call>'
    "{{ end }}{{ end }}"
)
# A small model echoes a result that comes in tags of its own.
_RESULT = '{{ if eq .Role "tool" }}The tool returned:\n{{ end }}{{ .Content }}'
_CONTINUE_PROMPT = '{{ if eq .Role "tool" }}\n\nNow go on with the task.{{ end }}'


class ChatFormat(NamedTuple):
    template: str
    stop: list[str]


def translate_chat_format(tokenizer: Mapping[str, Any]) -> ChatFormat | None:
    """Derive the message separators by rendering sample chats. None if there is no usable template."""
    try:
        opening, after_user, after_assistant, closing = _render_separators(tokenizer, "user", "assistant", "user")
    except Exception:  # The template is the repository's, and can fail in any way.
        return None
    try:
        before_system, after_system, _ = _render_separators(tokenizer, "system", "user")
    except Exception:  # Some models have no system role, so its text leads the first user message.
        before_system, after_system = opening, "\n\n"
    parts = (
        ("{{ if .System }}", _quote_text(before_system), "{{ .System }}", _TOOL_LIST, _quote_text(after_system)),
        ("{{ else }}", _quote_text(opening), "{{ end }}"),
        ("{{ range $i, $message := .Messages }}{{ $rest := slice $.Messages $i }}",),
        ('{{ if eq .Role "assistant" }}', _ASSISTANT, _quote_text(after_assistant)),
        ('{{ else if ne .Role "system" }}', _RESULT),
        ("{{ if eq (len $rest) 1 }}", _CONTINUE_PROMPT, _quote_text(closing)),
        ('{{ else if eq (index $rest 1).Role "assistant" }}', _CONTINUE_PROMPT, _quote_text(after_user)),
        ("{{ else }}\n{{ end }}{{ end }}{{ end }}",),
    )
    template = "".join(map("".join, parts))
    end_of_turn = re.findall(r"^\s*(<[^<>\s]+>)", after_assistant)
    return ChatFormat(template, sorted({*end_of_turn, _get_token(tokenizer, "eos_token")} - {""}))


def _render_separators(tokenizer: Mapping[str, Any], *roles: str) -> list[str]:
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    chat = jinja.from_string(tokenizer["chat_template"]).render(
        messages=[{"role": role, "content": PLACEHOLDER} for role in roles],
        add_generation_prompt=True,
        bos_token="",  # Ollama adds it for the models that want one.
        eos_token=_get_token(tokenizer, "eos_token"),
    )
    return chat.split(PLACEHOLDER)


def _get_token(tokenizer: Mapping[str, Any], name: str) -> str:
    token = tokenizer.get(name) or ""
    return str(token["content"] if isinstance(token, dict) else token)


def _quote_text(text: str) -> str:
    """A Go string constant, so that braces in the model's own text stay text."""
    return f"{{{{ {json.dumps(text, ensure_ascii=False)} }}}}"
