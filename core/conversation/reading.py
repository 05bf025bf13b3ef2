"""From a conversation in any known layout to LangChain's messages."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    BaseMessageChunk,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    message_chunk_to_message,
)
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from langgraph_reflexion.core.conversation.chat import chat_messages, hides_tools
from langgraph_reflexion.core.conversation.layouts import LAYOUTS, Layout
from langgraph_reflexion.core.documents import bounded
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip, headline

ARGUMENT_DEPTH = 100


def as_messages(given: object) -> list[BaseMessage]:
    """LangChain's messages from a task's text, or from items in any layouts."""
    items = [given] if isinstance(given, str | BaseMessage) else given
    if not isinstance(items, Sequence):
        raise InputError(f"The conversation is {clip(repr(given), 80)}. Use a list of messages.")
    messages: list[BaseMessage] = []
    for number, item in enumerate(items, 1):
        try:
            messages += map(_shallow, _read(item))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            raise InputError(f"Message {number} is unreadable: {headline(cause, 200)}") from None
    return messages


def is_message(item: object) -> bool:
    return isinstance(item, Mapping) and any(layout.fits(item) for layout in LAYOUTS)


def layout_of(fields: Mapping[str, Any]) -> Layout:
    if not (layout := next((x for x in LAYOUTS if x.fits(fields)), None)):
        raise ValueError(f"its layout is unknown. Its fields are {', '.join(map(repr, fields))}.")
    return layout


def _read(item: Any) -> Iterator[BaseMessage]:
    item = message_chunk_to_message(item) if isinstance(item, BaseMessageChunk) else item
    usual = isinstance(item, HumanMessage | AIMessage | ToolMessage | SystemMessage)
    if usual and not hides_tools(item):
        yield item
        return
    fields = _as_mapping(item)
    for turn in layout_of(fields).turns(fields):
        yield from chat_messages(turn)


def _shallow(message: BaseMessage) -> BaseMessage:
    """The message, unless a call's arguments are nested too deeply for learning to walk them."""
    for call in getattr(message, "tool_calls", ()):
        bounded(call["args"], "its call's input", ARGUMENT_DEPTH)
    return message


def _as_mapping(item: Any) -> Mapping[str, Any]:
    if isinstance(item, str):
        return {"role": "user", "content": item}
    if isinstance(item, list | tuple) and len(item) == 2:
        return {"role": item[0], "content": item[1]}
    if not isinstance(item, Mapping | BaseModel) and not dataclasses.is_dataclass(item):
        raise ValueError(f"it is {clip(repr(item), 60)}, and no message.")
    # An SDK's objects may also stand inside a plain dict.
    fields: Mapping[str, Any] = to_jsonable_python(
        item if dataclasses.is_dataclass(item) else dict(item),
        bytes_mode="base64",
        fallback=str,
    )
    return fields
