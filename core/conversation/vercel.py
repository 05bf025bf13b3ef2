"""The Vercel AI SDK's model messages, with parts in `content`, and its UI messages, in `parts`."""

from collections.abc import Iterator, Mapping
from typing import Any

from langgraph_reflexion.core.conversation.chat import Turn, call, framed_content, result, spoken

_UNREAD = ("reasoning", "redacted-", "source", "data-", "step-", "tool-approval-", "custom")
_OPENTELEMETRYS = ("thinking", "blob", "uri", "binary", "image-url", "compaction")


def is_vercel_model(item: Turn) -> bool:
    """Without a tool's part, a model message is one of OpenAI's."""
    return "role" in item and any(x.startswith("tool-") for x in _kinds(item.get("content")))


def is_vercel_ui(item: Turn) -> bool:
    """OpenTelemetry's parts keep their text in `content`, and join a type's words with `_`."""
    if "role" not in item or not (kinds := _kinds(item.get("parts"))):
        return bool("role" in item and item.get("toolInvocations"))
    if any("_" in x and "-" not in x for x in kinds) or not {*kinds}.isdisjoint(_OPENTELEMETRYS):
        return False
    return not any(isinstance(x, Mapping) and "content" in x for x in item["parts"])


def read_vercel(item: Turn) -> Iterator[Turn]:
    """One UI message holds all the steps of a reply, each call with its result."""
    own = {x: item[x] for x in item if x not in ("parts", "content", "toolInvocations")}
    parts = item.get("parts") or item.get("content") or []
    if not isinstance(parts, list) or not parts:  # before version 4.2, the calls stood apart
        calls = item["toolInvocations"]
        parts = [{"type": "tool-invocation", "toolInvocation": x} for x in calls]
        parts += [{"type": "text", "text": item.get("content") or ""}]
    if any(x["type"] == "text" and x.get("state") == "streaming" for x in parts):
        own["finish_reason"] = "incomplete"
    yield from spoken(own, [turn for part in parts for turn in _read_part(part)])


def frame_vercel(item: Turn, before: str, after: str) -> Turn:
    """Version 4 keeps a UI message's text in both fields."""
    names = (name for name in ("parts", "content") if item.get(name))
    return {**item, **{name: framed_content(item[name], before, after) for name in names}}


def _kinds(parts: Any) -> list[str]:
    listed = parts if isinstance(parts, list) else ()
    return [str(x["type"]) for x in listed if isinstance(x, Mapping) and "type" in x]


def _read_part(part: Turn) -> Iterator[Turn]:
    kind = part["type"]
    if kind in ("text", "file", "image"):
        yield {"type": "text", "text": part["text"]} if kind == "text" else part
    elif "toolInvocation" in part:
        yield from _invocation(part["toolInvocation"])
    elif "state" in part and kind.startswith(("tool-", "dynamic-tool")):
        yield from _invocation({"toolName": kind.removeprefix("tool-"), **part})
    elif kind == "tool-call":
        yield _call(part)
    elif kind == "tool-error":
        yield result(part["toolCallId"], part.get("error"), failed=True)
    elif kind == "tool-result":
        yield from _model_result(part)
    elif not kind.startswith(_UNREAD):
        raise ValueError(f"it has a part of an unknown kind: {kind}.")


def _call(part: Turn) -> Turn:
    given = (part[x] for x in ("input", "args", "rawInput") if part.get(x) is not None)
    return call(part["toolCallId"], part["toolName"], next(given, None))


def _invocation(part: Turn) -> Iterator[Turn]:
    """A call that waits, or that the user denied, has no result: its tool never ran."""
    yield _call(part)
    if part.get("state") == "output-error":
        yield result(part["toolCallId"], part.get("errorText"), failed=True)
    elif part.get("state") in ("output-available", "result") and not part.get("preliminary"):
        yield result(part["toolCallId"], part.get("output", part.get("result")))


def _model_result(part: Turn) -> Iterator[Turn]:
    output, failed = part.get("output", part.get("result")), part.get("isError")
    match output:
        case {"type": "execution-denied"}:
            return
        case {"type": "text" | "json" | "content" | "error-text" | "error-json", "value": value}:
            output, failed = value, output["type"].startswith("error")
    yield result(part["toolCallId"], output, failed=failed)
