"""OpenTelemetry's spans, and those that follow OpenInference's conventions."""

import re
from collections.abc import Iterator
from typing import Any

from langgraph_reflexion.cli.tasks.entry import decoded, filled

Fields = dict[str, Any]

_KIND = "openinference.span.kind"
_COPIED = ("input.value", "output.value", "user.id", "metadata")
_MESSAGES = ("llm.input_messages", "llm.output_messages")
_INDEXED = re.compile(r"(\d{1,9})\.(.+)")


def span_fields(record: Fields) -> Fields:
    """A span's attributes and its id, as an SDK or OTLP writes them."""
    found = _group(record, "attributes") | _group(record, "context")
    return {name: value for name, value in found.items() if "." in str(name) or name == "span_id"}


def openinference_fields(record: Fields) -> Fields:
    """A span's messages and kind. Phoenix's tables have a column for each attribute."""
    given = _group(record, "attributes") | {
        name.removeprefix("attributes."): value
        for name, value in record.items()
        if name.startswith("attributes.")
    }
    flat = dict(_flattened(given))
    if not (kind := flat.get(_KIND) or (given and record.get("span_kind"))):
        return {}
    status = record.get("status_code") or record.get("status")
    status = status.get("code") or status.get("status_code") if isinstance(status, dict) else status
    return {
        **{name: flat.get(name) for name in _COPIED},
        **{name: list(map(_message, _listed(flat, name))) for name in _MESSAGES},
        "attributes.input.value": None,
        "run_type": kind,
        "span_id": record.get("context.span_id") or record.get("span_id"),
        "error": status in (2, "ERROR", "STATUS_CODE_ERROR"),
    }


def _group(record: Fields, name: str) -> Fields:
    inner = decoded(record.get(name))
    inner = _otlp({"kvlistValue": {"values": inner}}) if isinstance(inner, list) else inner
    return inner if isinstance(inner, dict) else {}


def _otlp(value: Any) -> Any:
    """Unwrap a value of OTLP's JSON, which puts each under the name of its type."""
    match value:
        case {"kvlistValue": {"values": list(pairs)}}:
            named = (x for x in pairs if isinstance(x, dict))
            return {str(pair.get("key")): _otlp(pair.get("value")) for pair in named}
        case {"arrayValue": {"values": list(items)}}:
            return list(map(_otlp, items))
        case dict():
            return next(iter(value.values()), None)
    return value


def _flattened(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Attributes under dotted names, as on the wire. Exports nest them in several ways."""
    value = decoded(value) if path in _MESSAGES else value
    if isinstance(value, dict | list) and path not in _COPIED and not path.endswith(".arguments"):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(inner, f"{path}.{name}" if path else str(name))
    elif filled(value) and value == value:  # pandas writes NaN for an empty cell
        yield path, value


def _listed(flat: Fields, name: str) -> list[Fields]:
    """The items of a flattened list, each still flat."""
    items: dict[int, Fields] = {}
    for path, value in flat.items():
        if path.startswith(f"{name}.") and (found := _INDEXED.fullmatch(path, len(name) + 1)):
            items.setdefault(int(found[1]), {})[found[2]] = value
    return [items[number] for number in sorted(items)]


def _message(flat: Fields) -> Fields:
    texts = (
        part.get("message_content.text")
        for part in _listed(flat, "message.contents")
        if part.get("message_content.type", "text") == "text"
    )
    calls = [
        {"id": x.get("tool_call.id"), "name": x.get("tool_call.function.name")}
        | {"arguments": x.get("tool_call.function.arguments")}
        for x in _listed(flat, "message.tool_calls")
    ]
    if name := flat.get("message.function_call_name"):
        calls.append({"name": name, "arguments": flat.get("message.function_call_arguments_json")})
    role, answers = flat.get("message.role", "assistant"), flat.get("message.tool_call_id")
    message = {
        "role": "tool" if answers else "assistant" if role == "model" else role,
        "content": flat.get("message.content") or "\n".join(str(x) for x in texts if x),
    }
    return message | ({"tool_calls": calls} if calls else {"tool_call_id": answers})
