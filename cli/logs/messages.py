"""Find the conversation in one record of a log, whoever wrote it."""

from collections.abc import Iterator
from typing import Any

from langgraph_reflexion.cli.tasks.entry import decoded, filled, folded
from langgraph_reflexion.core.conversation import as_json

Message = dict[str, Any]

_ASKED = ("messages", "conversation", "chat", "request", "inputs", "input", "question", "prompt")
_ANSWERED = ("response", "outputs", "output", "answer", "completion", "reply")
_INSIDE = ("body", "messages", "generations", "choices", "message")
_TEXTS = ("input", "question", "query", "prompt", "output", "answer", "response", "result", "text")
_ROLES = {"human": "user", "ai": "assistant", "developer": "system", "function": "tool"}


def conversation_in(record: dict[str, Any]) -> list[Message]:
    """What was asked, then what was answered."""
    record = {"response": {"choices": record.get("choices")}, **record}
    asked = _first(record, _ASKED, "user")
    answered = _first(record, (*_ANSWERED, "non_preferred_output"), "assistant")
    if requests := [x["content"] for x in answered if x["role"] == "user"]:
        # A graph's output repeats its input, unless the graph returns only what it added.
        if all(x["content"] in requests for x in asked if x["role"] == "user"):
            return answered
    elif asked and answered and asked[-1]["role"] == "assistant":
        return asked if asked[-1]["content"] == answered[-1]["content"] else asked + answered
    return asked + answered


def messages_in(value: Any, role: str) -> Iterator[Message]:
    """As LangChain's converter takes them. Bare text is `role`'s."""
    if isinstance(value, str) and isinstance(parsed := decoded(value), list | dict):
        yield from list(messages_in(parsed, role)) or [{"role": role, "content": value}]
    elif isinstance(value, str) and value.strip():
        yield {"role": role, "content": value}
    elif _is_pair(value):
        yield _plain({"role": value[0], "content": value[1]})
    elif isinstance(value, list):
        for item in value:
            yield from messages_in(item, role)
    elif is_message(value):
        yield _plain(value)
    elif isinstance(value, dict) and value.get("type") != "reasoning":
        name = next((x for x in (*_INSIDE, *_TEXTS) if filled(value.get(x))), None)
        if name in ("generations", "choices") and isinstance(value[name], list):
            yield from messages_in(value[name][0], role)  # the others are alternatives
        elif name:
            yield from messages_in(value[name], role)


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if value.get("type") == "constructor":
        return "Message" in str(value.get("id")) and isinstance(value.get("kwargs"), dict)
    kinds = ("human", "ai", "system", "tool", "function_call", "function_call_output")
    return isinstance(value.get("role"), str) or value.get("type") in kinds


def _first(record: dict[str, Any], names: tuple[str, ...], role: str) -> list[Message]:
    found = (messages_in(record.get(name), role) for name in names)
    return next(filter(None, map(list, found)), [])


def _is_pair(value: Any) -> bool:
    speakers = ("user", "assistant", "system", *_ROLES)
    return isinstance(value, list) and len(value) == 2 and value[0] in speakers


def _plain(given: Message) -> Message:
    match given:
        case {"type": "constructor", "id": [*_, str(name)], "kwargs": dict(fields)}:
            given = {**fields, "role": name.partition("Message")[0].lower()}
        case {"type": kind, "data": dict(fields)}:
            given = {**fields, "role": kind}
        case {"type": "function_call"}:  # this and the next are the Responses API's
            call = {"id": given.get("call_id"), "type": "function", "function": given}
            given = {"role": "assistant", "tool_calls": [call]}
        case {"type": "function_call_output"}:
            result = {"tool_call_id": given.get("call_id"), "content": given.get("output")}
            given = {"role": "tool", **result}
    role, content = str(given.get("role") or given.get("type")), given.get("content") or ""
    if isinstance(content, list):  # only text is learned from
        parts = (x.get("text") if isinstance(x, dict) else x for x in content)
        content = "\n".join(part for part in parts if isinstance(part, str))
    role = folded(role)
    text = content if isinstance(content, str) else as_json(content)
    return {**given, "role": _ROLES.get(role, role), "content": text}
