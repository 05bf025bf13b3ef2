"""pydantic-ai's requests and responses, as `all_messages()` and `all_messages_json()` give them."""

from collections.abc import Iterator
from typing import Any

from langgraph_reflexion.core.conversation.layouts.chat import Turn, call, framed_content, result

_UNREAD = ("thinking", "file", "compaction", "instruction")


def fits(item: Turn) -> bool:
    return item.get("kind") in ("request", "response") and "parts" in item


def turns(item: Turn) -> Iterator[Turn]:
    texts, calls = [], []
    for part in item["parts"]:
        kind, id, content = part["part_kind"], part.get("tool_call_id"), part.get("content")
        if kind == "text":
            texts.append(content)
        elif kind == "tool-call":
            calls += call(id, part["tool_name"], part.get("args"))["tool_calls"]
        elif kind == "builtin-tool-call":
            yield call(id, part["tool_name"], part.get("args"))
        elif kind in ("tool-return", "builtin-tool-return"):
            yield result(id, content, failed=part.get("outcome", "success") != "success")
        elif kind == "retry-prompt" and part.get("tool_name"):
            yield result(id, content, failed=True)
        elif kind == "retry-prompt":  # a validator's complaint, and no word of the user's
            yield {"role": "user", "content": str(content), "lc_source": kind}
        elif kind in ("user-prompt", "system-prompt"):
            yield {"role": kind.partition("-")[0], "content": _text(content)}
        elif kind not in _UNREAD:
            raise ValueError(f"it has a part of an unknown kind: {kind}.")
    if item["kind"] == "response":
        reply = {"role": "assistant", "content": "".join(texts), "tool_calls": calls}
        yield {**reply, "finish_reason": item.get("finish_reason")}


def framed(item: Turn, before: str, after: str) -> Turn:
    parts = list(item["parts"])
    place = max(n for n, part in enumerate(parts) if part["part_kind"] == "user-prompt")
    said = parts[place]["content"]
    texts = [x for x in (before, *said, after) if x] if isinstance(said, list) else None
    parts[place] = {**parts[place], "content": texts or framed_content(said, before, after)}
    return {**item, "parts": parts}


def _text(content: Any) -> str:
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("content") if isinstance(part, dict) else part for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))
