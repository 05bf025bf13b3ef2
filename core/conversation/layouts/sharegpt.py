"""ShareGPT's turns, with tool calls as LLaMA-Factory and Hermes write them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from langgraph_reflexion.core.conversation.layouts.chat import Turn, framed_content, result

_ROLES = {
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "function_call"), "assistant"),
    **dict.fromkeys(("observation", "function_response", "function"), "tool"),
}
_CALL, _RESULT = (
    re.compile(rf"<{tag}>((?:(?!<{tag}>).)*?)</{tag}>", re.DOTALL)
    for tag in ("tool_call", "tool_response")
)


def fits(item: Turn) -> bool:
    return isinstance(item.get("from"), str) and "value" in item


def turns(item: Turn) -> Iterator[Turn]:
    """Calls have no ids here, so results follow in their order."""
    speaker, text = item["from"].strip().lower(), item["value"]
    own = {name: value for name, value in item.items() if name not in ("from", "value")}
    turn = {**own, "role": _ROLES.get(speaker, speaker), "content": text}
    if speaker == "function_call":
        yield {**turn, "content": "", "tool_calls": _calls(text)}
    elif turn["role"] == "assistant" and (written := _CALL.findall(str(text))):
        calls = [call for one in written for call in _calls(one)]
        yield {**turn, "content": _CALL.sub("", text).strip(), "tool_calls": calls}
    elif turn["role"] == "tool":
        for said in _RESULT.findall(str(text)) or [text]:
            yield result("", _unwrapped(said))
    else:
        yield turn


def framed(item: Turn, before: str, after: str) -> Turn:
    return {**item, "value": framed_content(item["value"], before, after)}


def _calls(written: Any) -> list[Turn]:
    found = _parsed(written)
    calls = found if isinstance(found, list) else [found]
    return [
        {"name": x["name"], "arguments": x.get("arguments")}
        if isinstance(x, dict)
        else {"name": "unknown", "arguments": x}
        for x in calls
    ]


def _unwrapped(said: Any) -> Any:
    found = _parsed(said)
    if isinstance(found, dict) and found.keys() - {"tool_call_id"} == {"name", "content"}:
        return found["content"]
    return said.strip() if isinstance(said, str) else said


def _parsed(text: Any) -> Any:
    with suppress(ValueError, TypeError):
        return json.loads(text)
    return text
