"""Codex's rollouts: the Responses API's items, between the events that the user was shown."""

import re
from collections.abc import Iterator
from typing import Any

from langgraph_reflexion.cli.logs.agents.markup import blocks_of, is_markup
from langgraph_reflexion.cli.tasks.entry import decoded
from langgraph_reflexion.core.conversation.chat import Turn, result
from langgraph_reflexion.core.conversation.reading import is_message
from langgraph_reflexion.core.text import as_json

Entry = dict[str, Any]

_KINDS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_INSTRUCTIONS = "# AGENTS.md instructions"
_AFTER_CONTEXT = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)  # an editor adds it
_IMAGE_LABEL = re.compile(r"</?image\b[^>]*>")
# A command's output follows some lines about its run, whose timings would make each one unique.
_HEADER = re.compile(r"((?:.+\n){1,8}?)Output:(?:\n|\Z)")
_EXIT = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,10})$", re.MULTILINE)
# A rollout does not keep the flag of a call that Codex refused, only these fixed words.
_REFUSED = ("apply_patch verification failed", "failed to parse function arguments")


def codex_entry(record: Entry, *, within: bool) -> Entry | None:
    """A rollout's line, or `None` for a record of another layout.

    Args:
        within: Whether a rollout has begun. Early ones have a bare header, and then bare items.
    """
    if record.get("type") in _KINDS and isinstance(record.get("payload"), dict):
        return record
    if record.keys() - {"git"} == {"id", "timestamp", "instructions"}:
        return {"type": "session_meta", "payload": record, "timestamp": record["timestamp"]}
    if within and ("record_type" in record or ("type" in record and is_message(record))):
        return {"type": "response_item", "payload": record}
    return None


def codex_messages(entries: list[Entry]) -> list[Turn]:
    """The user's conversation. A subagent's rollout has none."""
    if isinstance(source := entries[0]["payload"].get("source"), dict) and "subagent" in source:
        return []
    events = [x["payload"] for x in entries if x["type"] == "event_msg"]
    typed = {x["message"].strip() for x in events if x.get("type") == "user_message"}
    failed = {x["call_id"] for x in events if _is_failed_mcp_call(x)}
    messages: list[Turn] = []
    for entry in entries:
        item, kind = entry["payload"], entry["payload"].get("type")
        last = messages[-1].get("role") if messages else None
        at = {"timestamp": entry.get("timestamp") or entries[0].get("timestamp")}
        if kind == "turn_aborted" and last == "assistant":
            messages[-1] = {**messages[-1], "finish_reason": "cancelled"}
        elif kind == "thread_rolled_back" and item["num_turns"] > 0:
            asked = [n for n, x in enumerate(messages) if x.get("role") == "user"]
            del messages[min(asked[-item["num_turns"] :], default=0) :]
        elif entry["type"] != "response_item":
            continue
        elif item.get("role") == "user":
            if said := list(_typed(item["content"], typed, after_result=last == "tool")):
                messages.append({"role": "user", "content": said, **at})
        elif str(kind).endswith("_call_output"):
            text, has_failed = _output(item.get("output"))
            id = item.get("call_id")
            messages.append(result(id, text, failed=has_failed or id in failed))
        elif item.get("role", "assistant") == "assistant" and is_message(item):
            messages.append({**item, **at})
    return messages


def _typed(content: Any, typed: set[str], *, after_result: bool) -> Iterator[Turn]:
    """The blocks that are the user's own. An event repeats each, where the rollout has events."""
    for block in blocks_of(content):
        if "text" not in block:
            yield block
            continue
        text = block["text"].strip()
        is_context = is_markup(text) or text.startswith(_INSTRUCTIONS) or (typed and after_result)
        if text in typed or not (is_context or _IMAGE_LABEL.fullmatch(text)):
            yield {"type": "text", "text": _AFTER_CONTEXT.split(text)[-1].strip()}


def _output(given: Any) -> tuple[str, bool]:
    """A result's text, and whether it failed. A command's begins with its exit code."""
    match decoded(given):
        case {"output": str(text), "metadata": {"exit_code": int(code)}}:
            return f"Exit code {code}\n{text}", code != 0
        case {"content": str(text), "success": worked}:
            text, has_failed = _output(text)
            return text, has_failed or worked is False
    if isinstance(given, list):
        given = "\n".join(block["text"] for block in given if "text" in block)
    text = given if isinstance(given, str) else as_json(given)
    if (header := _HEADER.match(text)) and (ended := _EXIT.search(header[1])):
        return f"Exit code {ended[1]}\n{text[header.end() :]}", int(ended[1]) != 0
    return text, text.startswith(_REFUSED)


def _is_failed_mcp_call(event: Entry) -> bool:
    match event:
        case {"type": "mcp_tool_call_end", "result": {"Err": _} | {"Ok": {"isError": True}}}:
            return True
    return False
