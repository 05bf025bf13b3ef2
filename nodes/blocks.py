"""Which content blocks a server takes from strangers: any that point at nothing.

A model's client or server would fetch what a block points at, with the operator's rights.
"""

import re
from collections.abc import Iterator
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip

_WORDS = {
    *("text", "input_text", "output_text", "refusal", "reasoning", "thinking", "redacted_thinking"),
    *("tool_call", "tool_use", "function_call", "tool_result"),
}
_IMAGES = {"image", "image_url", "input_image", "media"}
_FILES = {"file", "input_file", "document", "text-plain", "audio", "input_audio", "video"}
_NEVER_FETCHED = {"input", "args", "annotations", "citations"}
_POINTER = re.compile(r"url|uri|path|location|file_?id", re.IGNORECASE)
_PAYLOAD = {"data", "base64", "file_data"}
_INLINE = re.compile(r"(?:data:[\w.+/=;-]+;base64,)?([A-Za-z0-9+/\r\n]*+={0,2})\s*")
_LINK = "This server takes text and inline data, not links to files or URLs."


def image_characters(content: str | list[Any]) -> int:
    """How much of the content is inline images. It raises for a link or an unknown block."""
    total = 0
    for block in [] if isinstance(content, str) else content:
        if not isinstance(block, dict):
            continue
        kind = str(block.get("type"))
        if kind not in _WORDS | _IMAGES | _FILES:
            raise InputError(f"A content block has the type {clip(kind, 40)!r}. {_LINK}")
        if kind == "tool_result" and isinstance(block.get("content"), list):
            total += image_characters(block["content"])
            block = {**block, "content": None}
        payloads = list(_payloads(block))
        if kind in _IMAGES and str(block.get("mime_type", "image/")).startswith("image/"):
            # Ollama's client opens a file if the data is its path. A JPEG starts with /9j/.
            if not payloads or any(re.match("/(?!9j/)", data) for data in payloads):
                raise InputError(_LINK)
            total += sum(map(len, payloads))
    return total


def _payloads(value: Any) -> Iterator[str]:
    """The base64 data at any depth, since each provider has its own layout."""
    if isinstance(value, list):
        for item in value:
            yield from _payloads(item)
    if not isinstance(value, dict):
        return
    if value.get("source_type") not in (None, "base64", "text"):
        raise InputError(_LINK)
    for key, item in value.items():
        if not item or key in _NEVER_FETCHED or (key == "data" and value.get("type") == "text"):
            continue
        points = _POINTER.search(key)
        if isinstance(item, dict) or not (points or key in _PAYLOAD):
            yield from _payloads(item)
        elif (inline := _INLINE.fullmatch(str(item))) and (inline.start(1) or not points):
            yield inline[1]
        else:
            raise InputError(_LINK)
