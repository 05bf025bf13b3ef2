"""Tell what a coding agent wrote in the user's role from what the user typed."""

import re
from typing import Any

# Their tags have names of several words, unlike the HTML that a user may paste.
_ELEMENTS = re.compile(r"(?>\s*<([a-z]+[-_][\w-]+)(?: [^>]*)?>.*?</\1>)++\s*", re.DOTALL)


def is_markup(text: str) -> bool:
    """Whether the text is only elements such as `<environment_context>…</environment_context>`."""
    return bool(_ELEMENTS.fullmatch(text))


def blocks_of(content: Any) -> list[dict[str, Any]]:
    return content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
