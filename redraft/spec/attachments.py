"""PDFs and images as inputs. An attachment is an input whose value is a data URL, so it travels like any other."""

import base64
import binascii
import io
import re
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, unquote

lazy from PIL import Image
lazy from pypdf import PdfReader

from redraft import limits
from redraft.errors import InputError
from redraft.fields import read_text
from redraft.records.chat import Attachment

MAX_ATTACHMENT_BYTES = 5_000_000
"""In base64 it still fits a loop, and it is what Anthropic allows for an image."""

_PDF = "application/pdf"
_IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
_SUFFIXES = {".pdf", ".png", ".jpg", ".jpeg", ".webp", ".gif", ".heic", ".tif", ".tiff", ".bmp", ".avif"}
_DATA_URL = re.compile(r"data:(?:application/pdf|image/(?:png|jpeg|webp|gif))(?:;name=([^;,]{1,1000}))?;base64,")


def is_attachment(value: str) -> bool:
    return _DATA_URL.match(value) is not None


def describe_input(value: str) -> str:
    """A short label for an attachment, and any other value unchanged."""
    return f"[attached file: {unquote(match[1] or 'unnamed')}]" if (match := _DATA_URL.match(value)) else value


def read_input_file(path: Path) -> str:
    """A text file's contents, or the data URL of a PDF or an image."""
    if path.suffix.lower() not in _SUFFIXES:
        return read_text(path)
    try:
        if (size := path.stat().st_size) > MAX_ATTACHMENT_BYTES:
            raise InputError(limits.format_size_error(str(path), size, MAX_ATTACHMENT_BYTES))
        attachment = _build_attachment(str(path), path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    return f"data:{attachment.media_type};name={quote(path.name, errors='replace')};base64,{attachment.data}"


@lru_cache(maxsize=8)
def parse_attachment(data_url: str) -> Attachment:
    """Raises InputError if it does not hold a readable PDF or image."""
    match = _DATA_URL.match(data_url)
    assert match, "Call `is_attachment` first."
    name = unquote(match[1] or "unnamed")
    try:
        return _build_attachment(name, base64.b64decode(data_url[match.end() :], validate=True))
    except binascii.Error, ValueError:
        raise InputError(f"The attachment {name} is not valid base64. Encode the file again.") from None


def _build_attachment(name: str, content: bytes) -> Attachment:
    """The content decides the media type: vendors refuse a JPEG that is declared as a PNG."""
    data = base64.b64encode(content).decode()
    is_pdf = b"%PDF-" in content[:1024] or name.lower().endswith(".pdf")
    try:
        if is_pdf:
            if page_count := len(PdfReader(io.BytesIO(content)).pages):
                return Attachment(name=name, media_type=_PDF, data=data, page_count=page_count)
        else:
            with Image.open(io.BytesIO(content), formats=_IMAGE_FORMATS) as image:
                image.load()
                # A photograph with a depth map is an MPO, which is a valid JPEG.
                media_type = f"image/{(image.format or '').lower().replace('mpo', 'jpeg')}"
                return Attachment(name=name, media_type=media_type, data=data, pixel_size=image.size)
    except Exception:  # Both libraries raise many types for damaged files.
        pass
    if is_pdf:
        raise InputError(f"{name} is not a readable PDF: it is damaged, empty or needs a password. Export it again.")
    raise InputError(f"{name} is not a readable PNG, JPEG, WebP or GIF image. Save it again in one of those formats.")
