"""LangChain's messages, as `model_dump`, `messages_to_dict` and `dumpd` save them."""

from collections.abc import Iterator

from langgraph_reflexion.core.conversation.layouts import chat
from langgraph_reflexion.core.conversation.layouts.chat import ROLES, Turn


def fits(item: Turn) -> bool:
    return _kind(item) in (*ROLES, "chat") and (
        "role" not in item or item.get("type") in ("chat", "ChatMessageChunk")
    )


def turns(item: Turn) -> Iterator[Turn]:
    fields = {"role": _kind(item), **(item.get("kwargs") or item.get("data") or item)}
    chunks = fields.pop("tool_call_chunks", None)
    if chunks and not fields.get("tool_calls") and not fields.get("invalid_tool_calls"):
        fields["tool_calls"] = chunks
    yield fields


def framed(item: Turn, before: str, after: str) -> Turn:
    for name in (name for name in ("kwargs", "data") if item.get(name)):
        return {**item, name: chat.framed(item[name], before, after)}
    return chat.framed(item, before, after)


def _kind(item: Turn) -> str:
    """`AIMessageChunk` and `ai` are both `ai`."""
    name = item.get("type")
    if name == "constructor" and isinstance(path := item.get("id"), list) and path:
        name = path[-1] if "Message" in str(path[-1]) else None
    return str(name).partition("Message")[0].lower()
