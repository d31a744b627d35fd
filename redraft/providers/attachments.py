"""Token counts of PDFs and images, and the errors of models that do not accept them."""

import re
from collections.abc import Sequence
from math import ceil

from redraft.records.chat import Attachment

# Upper bounds. The finest tokenization has one token per 16x16 pixels, some models spend about 2,900 tokens on even the
# smallest image, and servers scale a large one down. A PDF page is sent as both its text and an image.
_PATCH_PIXELS = 16
_MIN_IMAGE_BOUND = 3000
_MAX_IMAGE_BOUND = 16_500
_PAGE_BOUND = 10_000

_TYPICAL_PAGE_TOKENS = 2000
_TYPICAL_IMAGE_TOKENS = 1600
_TYPICAL_PIXELS_PER_TOKEN = 750

_MAX_SCANNED_CHARS = 4000
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]{12,}={0,2}")


def estimate_attachment_tokens(attachment: Attachment) -> int:
    if attachment.is_pdf:
        return attachment.page_count * _TYPICAL_PAGE_TOKENS
    if attachment.pixel_size is None:
        return _TYPICAL_IMAGE_TOKENS
    width, height = attachment.pixel_size
    return min(ceil(width * height / _TYPICAL_PIXELS_PER_TOKEN), _TYPICAL_IMAGE_TOKENS)


def get_max_attachment_tokens(attachment: Attachment) -> int:
    if attachment.is_pdf:
        return attachment.page_count * _PAGE_BOUND
    if attachment.pixel_size is None:
        return _MAX_IMAGE_BOUND
    column_count, row_count = (ceil(pixels / _PATCH_PIXELS) for pixels in attachment.pixel_size)
    return min(max((column_count + 1) * row_count, _MIN_IMAGE_BOUND), _MAX_IMAGE_BOUND)


def redact_attachment_data(message: str, attachments: Sequence[Attachment]) -> str:
    """A server's validation error may quote the request, in full or abbreviated."""
    if not attachments:
        return message
    return _BASE64_RUN.sub(
        lambda run: "[data]" if any(run[0] in attachment.data for attachment in attachments) else run[0],
        message[:_MAX_SCANNED_CHARS],
    )


def format_attachment_error(model: str, attachments: Sequence[Attachment], reason: str) -> str:
    names = ", ".join(f"'{attachment.name}'" for attachment in attachments)
    kinds = " and ".join(sorted({"PDFs" if attachment.is_pdf else "images" for attachment in attachments}))
    return (
        f"{model} cannot read {names}: {reason}. "
        f"Use a model that accepts {kinds} of this size and format, or pass the content as a text input."
    )
