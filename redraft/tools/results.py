"""Converts an MCP tool result to text of bounded length."""

import json

from mcp_types import (
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

MAX_RESULT_CHARS = 50_000


def format_result(result: CallToolResult) -> str:
    parts = [_format_block(block) for block in result.content]
    has_text = any(isinstance(block, TextContent) and block.text.strip() for block in result.content)
    if result.structured_content is not None and not has_text:  # Beside text, it is a duplicate.
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(parts).strip() or "[The tool returned nothing.]"


def truncate_result(text: str) -> str:
    if len(text) <= MAX_RESULT_CHARS:
        return text
    return (
        f"{text[:MAX_RESULT_CHARS]}\n[Clipped: these are the first {MAX_RESULT_CHARS:,} of {len(text):,} characters.]"
    )


def _format_block(block: ContentBlock) -> str:
    if isinstance(block, TextContent):
        return block.text
    if isinstance(block, ResourceLink):
        return f"[Link to {block.name}: {block.uri}] {block.description or ''}".rstrip()
    if not isinstance(block, EmbeddedResource):
        return _format_binary(block.type, block.mime_type, block.data)
    if isinstance(block.resource, TextResourceContents):
        return f"[Resource {block.resource.uri}]\n{block.resource.text}"
    return _format_binary(f"resource {block.resource.uri}", block.resource.mime_type, block.resource.blob)


def _format_binary(kind: str, mime_type: str | None, base64: str) -> str:
    return f"[Not shown: {kind}, {mime_type or 'unknown type'}, {len(base64.rstrip('=')) * 3 // 4:,} bytes]"
