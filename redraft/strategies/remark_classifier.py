# ruff: noqa: RUF001
"""Decides whether one line of a reply is a remark or content. An ambiguous line is content."""

import re
from functools import cached_property

lazy from redraft.strategies import remark_patterns as patterns

MAX_REMARK_CHARS = 600
_MESSAGE_EDGE_CHARS = 200
_MAX_SOURCE_CHARS = 2000
_DECORATION = re.compile(r"(?:#{1,6} |[_(\[（【])*")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?:])\s+|(?<=[。！？：])|\n")
_INTRODUCTION = re.compile(r"(?:[^:：.!?。]|[.!?](?=\S))*(?:[.!] i(?:'ve| have|'ll) [^:.]*)?(?:[:：]|[.!。]$)")
_QUOTATION = re.compile(r"""["“«「]([^"“”«»「」\n]{3,200})["”»」]|(?<!\w)'([^"\n]{3,200}?)'(?!\w)""")
_NEGATION = re.compile(r"\b(?:not|never|no|avoid|without|remove|drop|don't)\b[^.\n]*$")


def normalize_line(line: str) -> str:
    """Lowercase, and without Markdown emphasis, heading marks or opening brackets."""
    line = _normalize_text(line[: MAX_REMARK_CHARS + 1])
    return line[match.end() :] if (match := _DECORATION.match(line)) else line


def _normalize_text(text: str) -> str:
    return text.lower().replace("’", "'").replace("*", "").replace("\xa0", " ")


class RemarkClassifier:
    def __init__(self, task: str, base: str) -> None:
        self.task, self.base = _normalize_text(task), _normalize_text(base)

    def is_in_task_or_base(self, text: str) -> bool:
        return text in self.task or text in self.base

    def get_preface_length(self, line: str, *, precedes_wrapper: bool) -> int:
        """The length of the preface at the start of `line`, or 0. A wrapper is a tag or fence around the text."""
        text = normalize_line(line).rstrip()
        if line.startswith("#") or not patterns.LEADING_MARKER.match(text):
            return 0
        if patterns.LENGTH_LABEL.fullmatch(text.rstrip(")]")):
            # Only an echo of the task's length limit, since a count may also be the answer.
            is_echo = any(re.search(rf"\b{count}\b[^.\n]{{0,12}}word", self.task) for count in re.findall(r"\d+", text))
            return len(line) if is_echo and not patterns.COUNT_TASK.search(self.task) else 0
        if length := self._get_introduction_length(line, text):
            return length
        is_remark = len(line) <= MAX_REMARK_CHARS and (precedes_wrapper or self._is_opening_self_report(text))
        return len(line) if is_remark and not self._is_requested_text(text) else 0

    def _get_introduction_length(self, line: str, text: str) -> int:
        acknowledgement = start[0] if (start := patterns.ACKNOWLEDGEMENTS.match(text)) else ""
        rest = text[len(acknowledgement) :]
        if not rest:  # "Absolutely." may be the answer to a question.
            is_content = self._is_message_task or "?" in self.task or self._is_requested_text(text)
            return 0 if is_content else len(line)
        if not (match := _INTRODUCTION.match(rest)) or self._is_requested_text(acknowledgement + match[0]):
            return 0
        is_inline = bool(rest[match.end() :].strip("_ "))
        if not self._is_introduction(match[0], is_acknowledged=bool(acknowledgement), is_inline=is_inline):
            return 0
        if is_inline:
            return colon.end() if (colon := re.search(r"[:：](?:\*+(?= ))?(?: |(?<=：))", line)) else 0
        return len(line) if len(line) <= MAX_REMARK_CHARS else 0

    def is_invented_tag(self, name: str) -> bool:
        """Whether a tag only labels the reply: it names the deliverable, and nothing calls for markup."""
        if patterns.MARKUP_TASK.search(self.task) or "<" in self.base:
            return False
        noun = re.split(r"[ _]", name.lower())[-1]
        return name.lower() in ("response", "answer", "output") or noun in patterns.DELIVERABLE.findall(self.task)

    def is_acknowledgement(self, line: str) -> bool:
        return bool(patterns.ACKNOWLEDGEMENTS.fullmatch(normalize_line(line).rstrip()))

    def is_closing_remark(self, line: str, preceding: str, items: str) -> bool:
        """Whether `line` and the `items` under it, which end a reply, are a remark on the `preceding` text."""
        text = normalize_line(line).rstrip(" \r_)]）】")
        if len(line) > MAX_REMARK_CHARS or not patterns.TRAILING_MARKER.match(text) or self._is_requested_text(text):
            return False
        heading, _, inline_items = text.replace("：", ":").partition(":")
        if patterns.HEADING_MARKER.fullmatch(heading.strip()) and (items or inline_items):
            return self._is_change_list(heading.strip(), _normalize_text(f"{inline_items}\n{items}").strip())
        if items or line.startswith("#"):
            return False
        if patterns.WORD_COUNT.fullmatch(text.rstrip(".")):
            is_marked = ":" in text or "：" in text or not line[0].isalnum()
            return is_marked and not patterns.COUNT_TASK.search(self.task)
        return self._is_note_on_own_work(text, preceding) or self._is_offer_of_help(text, preceding)

    def is_refusal(self, reply: str) -> bool:
        text = normalize_line(reply).strip()
        if len(reply) > MAX_REMARK_CHARS or not patterns.REFUSAL_MARKER.match(text):
            return False
        if self._is_requested_text(text) or patterns.REFUSAL_TASK.search(self.task):
            return False
        if any(map(patterns.REFUSAL_MARKER.match, self._source_sentences)):
            return False
        may_apologize = self._is_message_task or patterns.APOLOGY_TASK.search(self.task)
        if not (start := patterns.REFUSAL_START.match(text)):
            return bool(patterns.APOLOGY_ONLY.fullmatch(text)) and not may_apologize
        first, *others = _SENTENCE_BREAK.split(text[start.end() :])
        declines = patterns.REFUSED_REQUEST.match(first) or (not may_apologize and patterns.REFUSED_ACTION.match(first))
        return bool(declines) and all(patterns.REFUSAL_FOLLOW_UP.match(other) for other in others if other)

    def _is_introduction(self, text: str, *, is_acknowledged: bool, is_inline: bool) -> bool:
        if patterns.REVISION_LABEL.fullmatch(text[:-1]):
            return not is_inline and not self.is_in_task_or_base(text[:-1])
        if patterns.TRANSLATION_LABEL.fullmatch(text):
            return self._is_translation and not is_inline and not self.is_in_task_or_base(text)
        if not patterns.PRESENTATION.match(text):
            return False
        has_colon = text.endswith((":", "："))
        if patterns.FIRST_PERSON_PLURAL.search(text.partition(" for ")[0]) and not is_acknowledged:
            return False
        if patterns.NAMES_REVISION.match(text):
            return has_colon or is_acknowledged or not self._is_message_task
        if not is_acknowledged and (is_inline or not has_colon or self._has_source_introduction):
            return False
        if patterns.NAMES_MESSAGE.match(text):
            return True
        if self._is_message_task:  # "Sure, here are the steps:" is how a reply to a customer begins.
            return False
        if is_acknowledged or patterns.NAMES_GENRE.match(text):
            return True
        noun = patterns.HEAD_NOUN.match(text)
        request = r"\b(?:write|create|generate|draft|compose|make) an? (?:[\w-]+ ){0,3}"
        return bool(noun and re.search(rf"{request}{re.escape(noun[1])}\b", self.task))

    def _is_opening_self_report(self, text: str) -> bool:
        """For "I have shortened the text. Here it is:". "As requested, I..." is also how a message begins."""
        text = text[match.end() :] if (match := patterns.ACKNOWLEDGEMENTS.match(text)) else text
        if patterns.SELF_REPORT.match(text) and patterns.NAMES_REVISION.match(_SENTENCE_BREAK.split(text)[-1]):
            return True
        return not self._is_message_task and self._is_note_on_own_work(text, "")

    def _is_note_on_own_work(self, text: str, preceding: str) -> bool:
        label = patterns.NOTE_LABEL.match(text)
        text = text[label.end() :] if label else text
        is_omission, is_report = label and patterns.OMISSION.match(text), patterns.SELF_REPORT.match(text)
        if not (is_omission or is_report) or any(map(patterns.NOTE_LABEL.match, self._source_sentences)):
            return bool(is_omission and _QUOTATION.search(text) and not self._is_translation)
        has_quotation = text.startswith("i") and _QUOTATION.search(text)
        if label and (has_quotation or patterns.TEXT_PROPERTY.search(text)):
            return True
        if not label and text.startswith("the ") and not (self.base and text.startswith("the revised ")):
            return False
        is_about_writing = (
            is_omission or patterns.WRITING_CONSTRAINT.search(text) or (label and patterns.EDITED_TEXT.match(text))
        )
        return bool(is_about_writing) and not self._is_unsigned_message(preceding)

    def _is_offer_of_help(self, text: str, preceding: str) -> bool:
        if not (patterns.OFFER.match(text) or patterns.HOPE.match(text)):
            return False
        if patterns.READER_CHANNEL.search(text):
            return False
        invites_reply = patterns.ASKS_FOR_REQUESTS.search(text) or patterns.INVITES_EDITING.search(text)
        if invites_reply and patterns.TEXT_PROPERTY.search(text):
            return True
        is_offer = (
            (invites_reply and patterns.REQUEST_TOPIC.search(text))
            or patterns.INVITES_EDITING.search(text)
            or (patterns.HOPE.match(text) and patterns.HOPE_OF_HELPING.search(text))
        )
        if not is_offer or patterns.FIRST_PERSON_PLURAL.search(text) or self._is_unsigned_message(preceding):
            return False
        has_source_offer = any(patterns.OFFER.match(s) or patterns.HOPE.match(s) for s in self._source_sentences)
        return not has_source_offer or self._ends_with_sign_off(preceding)

    def _is_change_list(self, heading: str, items: str) -> bool:
        if heading == "notes":
            return all(self._is_note_on_own_work(f"note: {item.lstrip('-• ')}", "") for item in items.splitlines())
        if self.is_in_task_or_base(heading) or patterns.CHANGES_TASK.search(self.task):
            return False
        if patterns.OWN_CHANGES_HEADING.fullmatch(heading):
            return True
        # A document may list the changes to a product or a policy under the same heading.
        lists_edits = patterns.EDIT_DESCRIPTION.search(items)
        if patterns.TEXT_TOPIC.search(items):
            return bool(self.base or lists_edits)
        return bool(lists_edits and (self.base or _QUOTATION.search(items))) and heading.endswith(" made")

    def _is_unsigned_message(self, preceding: str) -> bool:
        """Whether the next line could be the last line of a message to the user's own reader."""
        is_message = self._is_message_task or patterns.SALUTATION.search(
            _normalize_text(preceding[:_MESSAGE_EDGE_CHARS])
        )
        return bool(is_message) and not self._ends_with_sign_off(preceding)

    def _ends_with_sign_off(self, preceding: str) -> bool:
        end = _normalize_text(preceding[-_MESSAGE_EDGE_CHARS:]).replace("\r", "").rstrip()
        return end.endswith(("---", "```", "[your name]")) or bool(patterns.SIGN_OFF.search(end))

    def _is_requested_text(self, text: str) -> bool:
        """Whether the base has `text`, or the task asks for it or for its first words."""
        if text.rstrip(".!:") in self.base and (len(text) > 12 or text in self.base):
            return True
        if (index := self.task.find(text)) >= 0 and not self._is_negated_in_task(index):
            return True
        first_words = re.escape(" ".join(re.split(r"\W+", text)[:2]).strip()).replace(r"\ ", r"\W+")
        if first_words.partition("\\")[0] in self.task:
            order = re.search(rf"\b(?:begin|start|open|end|clos|finish)[^.\n]{{0,40}}?\b{first_words}\b", self.task)
            if order and not self._is_negated_in_task(order.start()):
                return True
        return any(
            text.startswith(literal) or (literal in text and 2 * len(literal) > len(text))
            for literal in self._task_quotes
        )

    def _is_negated_in_task(self, index: int) -> bool:
        return bool(_NEGATION.search(self.task[max(0, index - 40) : index]))

    @cached_property
    def _task_quotes(self) -> list[str]:
        matches = _QUOTATION.finditer(self.task)
        return [match[1] or match[2] for match in matches if not self._is_negated_in_task(match.start())]

    @cached_property
    def _is_message_task(self) -> bool:
        return bool(patterns.MESSAGE_TASK.search(self.task))

    @cached_property
    def _is_translation(self) -> bool:
        return bool(patterns.TRANSLATION_TASK.search(self.task))

    @cached_property
    def _source_sentences(self) -> list[str]:
        """The ends of the text that the reply restates in other words: the base, or the text to translate."""
        source = self.task if self._is_translation else self.base
        ends = f"{source[:_MAX_SOURCE_CHARS]}\n{source[-_MAX_SOURCE_CHARS:]}"
        return [sentence.lstrip(' "“') for sentence in _SENTENCE_BREAK.split(ends)]

    @cached_property
    def _has_source_introduction(self) -> bool:
        return any(map(patterns.PRESENTATION.match, self._source_sentences[: None if self._is_translation else 1]))
