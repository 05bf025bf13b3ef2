"""Find the conversation in one record of a log."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_reflexion.cli.logs.layouts import REPLIES, REQUESTS, Record
from langgraph_reflexion.cli.tasks.entry import decoded, filled
from langgraph_reflexion.core.conversation import as_json, as_messages, full_text
from langgraph_reflexion.core.conversation.chat import ROLES
from langgraph_reflexion.core.conversation.messages import TEXT_BLOCKS, media_in
from langgraph_reflexion.core.conversation.reading import is_message
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip

Fields = Mapping[str, Any]

_NONE: Fields = {}
# Where an object of inputs or outputs holds each side's words. Outputs often repeat the inputs.
_INSIDE = {
    "user": (
        *("body", "messages", "message", "input", "inputs", "question", "query", "prompt", "text"),
        *("contents", "new_message", "kwargs", "args", "variables"),
    ),
    "assistant": (
        *("body", "messages", "generations", "choices", "message"),
        *("output", "answer", "response", "result", "content", "text"),
    ),
}


def conversation_in(record: Record) -> list[BaseMessage]:
    """The messages of a record's request, then those of its reply. Only text is kept."""
    given = (_decoded(record.get(name)) for name in REQUESTS)
    inputs = next((value for value in given if isinstance(value, dict)), {})
    asked = _first(record, REQUESTS, "user")
    answered = _first(record, REPLIES, "assistant", repeated=inputs)
    if requests := [x.text for x in answered if x.type == "human"]:
        # A graph's output repeats its input, unless the graph returns only what it added.
        if all(x.text in requests for x in asked if x.type == "human"):
            return answered
    elif asked and answered and asked[-1].type == "ai" and asked[-1].text == answered[-1].text:
        return asked
    return asked + answered


def messages_in(value: Any, role: str, repeated: Fields = _NONE) -> list[BaseMessage]:
    """The messages in a run's inputs or outputs.

    Args:
        role: Who said any bare text.
        repeated: For outputs, the run's inputs. A field that only repeats one is passed over.
    """
    return list(map(_as_text, as_messages(list(_items(value, role, repeated)))))


def _first(
    record: Record, names: Sequence[str], role: str, repeated: Fields = _NONE
) -> list[BaseMessage]:
    return next(filter(None, (messages_in(record.get(x), role, repeated) for x in names)), [])


def _items(value: Any, role: str, repeated: Fields) -> Iterator[Any]:
    """Yield the messages in a value of any type, as the conversation reader takes them."""
    if isinstance(value, str):
        yield from _in_text(value, role, repeated)
    elif isinstance(value, int | float):
        yield {"role": role, "content": as_json(value)}
    elif is_message(value) or _is_pair(value):
        yield value
    elif isinstance(value, dict):
        yield from _in_object(value, role, repeated)
    elif isinstance(value, list) and any(map(is_message, value)):
        yield from value
    elif isinstance(value, list) and any(map(_is_text_block, value)):
        yield {"role": role, "content": value}
    elif isinstance(value, list):
        for item in value:
            if isinstance(item, dict):  # if nothing is found in it, the reader names its fields
                yield from list(_in_object(item, role, repeated, lone=False)) or [item]
            else:
                yield from _items(item, role, repeated)


def _in_text(text: str, role: str, repeated: Fields) -> list[Any]:
    """A cell may hold messages as JSON. Any other JSON is what was said."""
    value = _decoded(text)
    if isinstance(value, dict) and not is_message(value):
        echoes = any(name in repeated for name in value)
        found = list(_in_object(value, role, repeated, lone=echoes))
    elif isinstance(value, list) and not _holds_messages(value):
        found = []
    else:
        found = [] if isinstance(value, str) else list(_items(value, role, repeated))
    said = value if isinstance(value, str) else text
    return found or ([{"role": role, "content": said}] if said.strip() else [])


def _in_object(
    fields: dict[str, Any], role: str, repeated: Fields, *, lone: bool = True
) -> Iterator[Any]:
    """Yield the messages in a field with a usual name, or with `lone`, in the only text field."""
    own = {x: value for x, value in fields.items() if filled(value)}
    usual = [x for x in _INSIDE[role] if x in own and own[x] != repeated.get(x)]
    for name in usual[:1]:
        inner = own[name]
        if name in ("generations", "choices") and isinstance(inner, list):
            inner = inner[0][0] if isinstance(inner[0], list) and inner[0] else inner[0]
        elif name == "variables" and isinstance(inner, dict) and len(inner) > 1:  # of a prompt
            inner = "\n".join(f"{x}: {value}" for x, value in inner.items())
        for item in _items(inner, role, repeated):
            ending = {x: own[x] for x in ("finish_reason", "stop_reason") if x in own}
            yield {**ending, **item} if isinstance(item, dict) else item
    new = {x: value for x, value in own.items() if x not in repeated}
    if lone and new and not usual:
        texts = [value for value in new.values() if isinstance(value, str)]
        if len(texts) != 1:
            what, name = ("request", "input") if role == "user" else ("answer", "output")
            found = clip(", ".join(map(repr, new)), 200)
            raise InputError(f"It is unclear which of {found} is the {what}. Name it {name!r}.")
        yield {"role": role, "content": texts[0]}


def _decoded(value: Any) -> Any:
    """Parse a cell. Langfuse encodes a value as JSON, and its download encodes that again."""
    for _ in range(2):
        if isinstance(value, str) and value.startswith('"'):
            with suppress(ValueError):
                value = json.loads(value)
    return decoded(value)


def _holds_messages(items: list[Any]) -> bool:
    inner = (x for item in items for x in (item if isinstance(item, list) else [item]))
    return any(map(_is_pair, items)) or any(is_message(x) or _is_text_block(x) for x in inner)


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and str(value[0]) in ROLES


def _is_text_block(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in TEXT_BLOCKS


def _as_text(message: BaseMessage) -> BaseMessage:
    """Join a message's texts into one, unless its blocks hold a refusal or a provider's tool."""
    if isinstance(message.content, str):
        return message
    kinds = {block["type"] for block in message.content_blocks}
    if not kinds.isdisjoint(("server_tool_call", "refusal")):
        return message
    texts = (full_text(message.model_copy(update={"content": [x]})) for x in message.content)
    text, media = "\n".join(filter(None, texts)), media_in([message])
    content = [*media, {"type": "text", "text": text}] if media else text
    return message.model_copy(update={"content": content})
