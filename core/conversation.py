"""What a list of messages says: the task, and what an agent did about it."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
)
from pydantic import BaseModel

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import Move
from langgraph_reflexion.core.text import clip, headline, without_thinking


def as_messages(given: object) -> list[BaseMessage]:
    """From a task's text, LangChain's messages or OpenAI's."""
    items = [given] if isinstance(given, str | BaseMessage) else given
    if not isinstance(items, Sequence):
        raise InputError(f"The conversation is {clip(repr(given), 80)}. Use a list of messages.")
    messages = []
    for number, item in enumerate(items, 1):
        foreign = isinstance(item, BaseModel) and not isinstance(item, BaseMessage)
        try:
            messages += convert_to_messages([item.model_dump() if foreign else item])
        except (ValueError, KeyError, TypeError, NotImplementedError) as error:
            raise InputError(
                f"Message {number} is unreadable: {headline(str(error), 200)}"
            ) from None
    return messages


def last_request(messages: Sequence[BaseMessage]) -> int:
    """The place of the last human message."""
    asked = [place for place, message in enumerate(messages) if isinstance(message, HumanMessage)]
    if not asked:
        raise InputError('There is no task: "messages" needs a human message.')
    return asked[-1]


def task_of(messages: Sequence[BaseMessage]) -> str:
    request = messages[last_request(messages)]
    if not (request.content.strip() if isinstance(request.content, str) else request.content):
        raise InputError("There is no task: the last human message is empty.")
    return str(request.text)


def task_id_of(messages: Sequence[BaseMessage], given: object = None) -> str:
    if given is None:
        return digest(*(message.content for message in messages))
    if type(given) not in (str, int) or given == "":
        raise InputError(f"task_id is {given!r}. Use text or a whole number.")
    return str(given)


def trajectory(messages: Sequence[BaseMessage]) -> list[Move]:
    """Each tool call as `name({"argument": ...})`, with the text before it and its result."""
    results = {m.tool_call_id: m for m in messages if isinstance(m, ToolMessage)}
    moves: list[Move] = []
    for message in messages:
        for position, call in enumerate(
            message.tool_calls if isinstance(message, AIMessage) else ()
        ):
            result = results.get(call["id"] or "")
            move: Move = {
                "thought": without_thinking(str(message.text)) if position == 0 else "",
                "action": f"{call['name']}({as_json(call['args'])})",
                "observation": str(result.text) if result else "",
            }
            moves.append(
                {**move, "status": "error"} if result and result.status == "error" else move
            )
    return moves


def as_json(value: Any) -> str:
    value = value.model_dump(mode="json") if hasattr(value, "model_dump") else value
    return json.dumps(value, ensure_ascii=False, default=lambda x: getattr(x, "__dict__", str(x)))
