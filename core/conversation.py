"""What a list of messages says: the task, and what an agent did about it."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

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

_ASSENT = re.compile(
    r"""(?:\W*(?:yes|yeah|yep|no|nope|ok|okay|sure|please|thanks?|you|go|ahead|on|do|it|so|that
    |that['’]?s|is|fine|right|correct|confirm(?:ed)?|proceed|continue|sounds|good|great|perfect|of
    |course|exactly|i|would|be|oui|merci|ja|bitte|danke|s[ií]|por|favor|gracias)\b
    |\W*[是好对的吧请谢可以嗯])+\W*""",
    re.IGNORECASE | re.VERBOSE,
)
_CALL = re.compile(r"([^\s(]+)\((\{.*\})\)", re.DOTALL)
# OpenAI's messages have no status, and many tools return their errors as text.
_ERROR = re.compile(r"""\s*(?:\w*error\s*[:(]|\{\s*["']error["']\s*:\s*["'{]\w*[^"'])""", re.I)


class Call(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    result: str
    failed: bool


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
        except (ValueError, KeyError, TypeError, AttributeError, NotImplementedError) as error:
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


def _request_place(messages: Sequence[BaseMessage]) -> int:
    """Where the user last asked for something, and did not just agree or supply a detail."""
    asked = [place for place, message in enumerate(messages) if isinstance(message, HumanMessage)]
    for place in reversed(asked[1:]):
        text, question = str(messages[place].text), str(messages[place - 1].text)[-200:]
        detail = len(text.split()) <= 3 and re.search(r"[\d@]", text) and "?" not in text
        answers = (detail and re.search("[?？]", question)) or (
            len(text) < 60 and _ASSENT.fullmatch(text)
        )
        if not answers:
            return place
    return asked[0]


def request_of(messages: Sequence[BaseMessage]) -> str:
    """What memory files a conversation under."""
    task = task_of(messages)
    return str(messages[_request_place(messages)].text) or task


def task_id_of(messages: Sequence[BaseMessage], given: object = None) -> str:
    if given is None:
        return digest(*(message.content for message in messages))
    if type(given) not in (str, int) or given == "":
        raise InputError(f"task_id is {given!r}. Use text or a whole number.")
    return str(given)


def run_id_of(messages: Sequence[BaseMessage]) -> str | None:
    """LangGraph gives each message an id, so a request's names its run wherever it is seen."""
    request = messages[last_request(messages)]
    return digest("run", request.id, str(request.text)) if request.id else None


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


def calls_in(moves: Sequence[Move]) -> list[Call]:
    """The moves that `trajectory` made of tool calls."""
    calls = []
    for move in moves:
        if found := _CALL.fullmatch(move["action"]):
            failed = move.get("status") == "error" or bool(_ERROR.match(move["observation"]))
            with suppress(ValueError, RecursionError):
                calls.append(Call(found[1], json.loads(found[2]), move["observation"], failed))
    return calls


def as_json(value: Any) -> str:
    value = value.model_dump(mode="json") if hasattr(value, "model_dump") else value
    return json.dumps(value, ensure_ascii=False, default=lambda x: getattr(x, "__dict__", str(x)))
