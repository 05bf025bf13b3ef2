"""Gemini's contents: alone, in a whole response, or in an event of Google's ADK."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic.alias_generators import to_snake

from langgraph_reflexion.core.conversation.chat import Turn, call, result, spoken

_MEDIA = {"inline_data", "file_data"}
_UNREAD = {"text", "thought", "thought_signature", "tool_call", "tool_response"}
_RELAYED = "For context:"  # ADK opens another agent's turn with this, in the user's role


def is_gemini(item: Turn) -> bool:
    """Of all the layouts with `parts`, only this one gives them no type."""
    candidates = item.get("candidates")
    if isinstance(candidates, list) and candidates and "role" not in item:
        item = candidates[0]
    if isinstance(item, Mapping) and "role" not in item and "parts" not in item:
        item = item.get("content", {})
    if not isinstance(item, Mapping) or item.get("content"):
        return False
    if not (parts := _parts(item)):
        return item.get("role") == "model" and "content" not in item
    if not all(isinstance(x, Mapping) and "type" not in x for x in parts):
        return False
    # The role is optional, but an agent's own data may have "parts" too.
    return "role" in item or (parts == item["parts"] and any("text" in x for x in parts))


def read_gemini(item: Turn) -> Iterator[Turn]:
    """A call needs no id. Its result then names the function."""
    own = _set(item)
    own |= _set(own.pop("candidates", [{}])[0])
    own |= _set(own.pop("content", None) or {})
    if own.get("partial"):  # ADK repeats a streamed reply as a whole
        return
    parts = list(map(_set, _parts(own)))
    own.pop("parts", None)
    own["role"] = {"model": "assistant", "": "user"}.get(role := own.get("role", ""), role)
    if parts and parts[0].get("text") == _RELAYED:
        own["lc_source"] = "adk"
    said: list[Turn] = []
    for part in parts:
        if asked := part.get("function_call"):
            said.append(call(asked.get("id") or asked["name"], asked["name"], asked.get("args")))
        elif answer := part.get("function_response"):
            said.append(_result(answer.get("id") or answer["name"], answer.get("response")))
        elif code := part.get("executable_code"):
            said.append(call("code", "code_execution", {"code": code["code"]}))
        elif ran := part.get("code_execution_result"):
            said.append(result("code", ran.get("output"), failed=ran["outcome"] != "OUTCOME_OK"))
        elif part.keys() & _MEDIA:
            said.append({"type": "media", **part})
        elif part.get("text") and not part.get("thought"):
            said.append({"type": "text", "text": part["text"]})
        elif part and not part.keys() & _UNREAD:
            raise ValueError(f"it has a part of an unknown kind: {', '.join(part)}.")
    yield from spoken(own, said)


def frame_gemini(item: Turn, before: str, after: str) -> Turn:
    if "parts" not in item:
        return {**item, "content": frame_gemini(item["content"], before, after)}
    first, last = ([{"text": text}] if text else [] for text in (before, after))
    return {**item, "parts": [*first, *_parts(item), *last]}


def _parts(content: Turn) -> list[Any]:
    """The API takes a lone part for a list, and its Python SDK takes bare text for a part."""
    given = content.get("parts") or []
    parts = given if isinstance(given, list) else [given]
    return [{"text": x} if isinstance(x, str) else x for x in parts]


def _set(fields: Turn) -> dict[str, Any]:
    """The fields that are set, as Python's SDK names them. The REST API uses camel case."""
    return {to_snake(name): value for name, value in fields.items() if value is not None}


def _result(id: str, response: Any) -> Turn:
    """A response must be an object, so a plain value or an error is wrapped in one."""
    if isinstance(response, Mapping) and len(response) == 1:
        ((name, value),) = response.items()
        if name in ("output", "result") or (name == "error" and value):
            return result(id, value, failed=name == "error")
    return result(id, response)
