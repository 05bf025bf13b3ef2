"""OpenTelemetry's GenAI messages: a role, and its `parts`."""

from collections.abc import Iterator

from langgraph_reflexion.core.conversation.layouts.chat import Turn, call, result

_CALLS = ("tool_call", "server_tool_call")
_RESULTS = ("tool_call_response", "server_tool_call_response")
_UNREAD = ("reasoning", "thinking", "blob", "file", "uri", "binary", "image-url", "compaction")


def fits(item: Turn) -> bool:
    return "role" in item and isinstance(item.get("parts"), list) and not item.get("content")


def turns(item: Turn) -> Iterator[Turn]:
    texts, calls, results = [], [], []
    for part in item["parts"]:
        kind, id = part.get("type"), part.get("id")
        if kind == "text":
            texts.append(part["content"] if "content" in part else part["text"])
        elif kind in _CALLS:
            calls += call(id, part["name"], part.get("arguments", part.get(kind)))["tool_calls"]
        elif kind in _RESULTS:
            said = (part[name] for name in ("response", "result", kind) if name in part)
            results.append(result(id, next(said, None)))
        elif kind not in _UNREAD:
            raise ValueError(f"it has a part of an unknown kind: {kind or ', '.join(part)}.")
    own = {name: value for name, value in item.items() if name != "parts"}
    if calls and results:  # the provider ran them, and then the model went on
        yield {"role": "assistant", "tool_calls": calls}
        calls = []
    yield from results
    if texts or calls or not results:
        yield {**own, "content": "\n".join(texts)} | ({"tool_calls": calls} if calls else {})


def framed(item: Turn, before: str, after: str) -> Turn:
    first, last = ([{"type": "text", "content": text}] if text else [] for text in (before, after))
    return {**item, "parts": [*first, *item["parts"], *last]}
