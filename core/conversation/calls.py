"""Which tools ran, and how each call ended."""

import ast
import json
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langgraph_reflexion.core.conversation.messages import NOT_CALLED, full_text
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import Move
from langgraph_reflexion.core.text import as_json, plain, without_thinking

# Brackets with nothing in them, or a zero with at most a short label.
_NOTHING = re.compile(r"""[\s\[\](){}"']+|(?:[^\d\n:：,]{1,40}[:：]\s*)?0\s*\}?|0 [^\d\n]{1,40}""")

# An exception's name is not enough, since a tool may have read it from a log.
_ERROR_TEXT = re.compile(
    r"\s*(?:error\s*[:(]|error (?:invoking|executing|calling) tool\b"
    r"|an error occurred while (?:running|parsing) )",
    re.IGNORECASE,
)
_ERROR_FIELD = re.compile(r"""["'](?:ok|success|is_?error|status|errors?)["']\s*:""", re.IGNORECASE)
_NO_ERROR = ("", "none", "null", "nil", "false", "no", "no error", "ok", "success", "n/a", "0")
_PYTHON_CHARACTERS = 10_000


@dataclass(frozen=True)
class ToolCall:
    """One call of a tool, and how it ended."""

    tool: str
    arguments: dict[str, Any]
    result: str = ""
    failed: bool = False

    @property
    def action(self) -> str:
        """The call as a prompt or a person reads it: `name({"argument": ...})`."""
        return f"{self.tool}({as_json(self.arguments)})"


ToolFailed = Callable[[ToolCall], bool | None]


def trajectory(messages: Sequence[BaseMessage]) -> list[Move]:
    """Each tool call as `name({"argument": ...})`, with the text before it and its result."""
    moves, waiting = list[Move](), dict[str, deque[Move]]()

    def settle(id: str, result: str, failed: bool) -> None:
        if waiting.get(id):
            move = waiting[id].popleft()
            if result.startswith(NOT_CALLED):  # that says nothing about the tool
                move["sent_back"] = True
                return
            move["observation"], move["status"] = result, "error"
            if not failed:
                del move["status"]

    for message in messages:
        if isinstance(message, ToolMessage):
            settle(message.tool_call_id, full_text(message), message.status == "error")
        elif isinstance(message, AIMessage):
            blocks = _blocks(message)
            calls = list(_calls(message, blocks))
            # Some providers number their calls afresh in each reply.
            waiting |= {id: deque() for id, _ in calls if id}
            for _, first in calls[:1]:
                first["thought"] = without_thinking(full_text(message))
            for id, move in calls:
                moves.append(move)
                waiting.setdefault(id, deque()).append(move)
            for block in (x for x in blocks if x["type"] == "server_tool_result"):
                settle(block["tool_call_id"], _server_result(block), block["status"] == "error")
    return moves


def calls_in(moves: Sequence[Move]) -> list[ToolCall]:
    """The steps that are tool calls with readable arguments."""
    return [
        ToolCall(move["tool"], move["arguments"], move["observation"], _failed(move))
        for move in moves
        if "arguments" in move
    ]


def with_call(move: Move) -> Move:
    """A step from an actor or a trace of the user's, where a call is written as `name(...)`."""
    name, bracket, rest = move["action"].partition("(")
    if "tool" in move or not bracket or name.split() != [name]:
        return move
    with suppress(ValueError, RecursionError):
        if rest.endswith(")") and isinstance(arguments := json.loads(rest[:-1]), dict):
            return {**move, "tool": name, "arguments": arguments}
    return {**move, "tool": name}


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each plain value with the keys above it. A list adds none."""
    if isinstance(value, dict):
        for name, part in value.items():
            yield from leaves(part, (*path, str(name)))
    elif isinstance(value, list):
        for part in value:
            yield from leaves(part, path)
    else:
        yield path, value


def found_nothing(result: str) -> bool:
    """Whether a result is a lone count of zero, or has collections and all are empty.

    A `null` or a blank is neither: a tool may only act.
    """
    objects, lists = [_object(result.strip())], list[list[Any]]()
    for fields in objects:
        objects += [x for x in fields.values() if isinstance(x, dict)]
        lists += [x for x in fields.values() if isinstance(x, list)]
    innermost = [x for x in objects[1:] if not any(isinstance(y, dict | list) for y in x.values())]
    held = [*lists, *innermost]
    return not any(held) if held else bool(_NOTHING.fullmatch(result.strip()))


def judged(moves: Sequence[Move], tool_failed: ToolFailed | None) -> list[Move]:
    """The moves, with the caller's own word on which calls failed."""
    return [_judged(move, tool_failed) if tool_failed else move for move in map(with_call, moves)]


def _judged(move: Move, tool_failed: ToolFailed) -> Move:
    for call in calls_in([move]) if move.get("status") != "unanswered" else ():
        try:
            failed = tool_failed(call)
        except Exception as error:  # its message may quote a user
            raise InputError(f"tool_failed raised {type(error).__name__}.") from error
        if failed is not None and bool(failed) != call.failed:
            return {**move, "status": "error" if failed else "success"}
    return move


def _blocks(reply: AIMessage) -> list[Any]:
    """A reply's blocks in LangChain's form, which include the tools that a provider ran."""
    return [] if isinstance(reply.content, str) else list(reply.content_blocks)


def _failed(move: Move) -> bool:
    status = move.get("status")
    return status == "error" if status else reports_failure(move["observation"])


def _calls(reply: AIMessage, blocks: Sequence[Any]) -> Iterator[tuple[str, Move]]:
    """Each call's id, and its step as it is before the result."""
    hosted = [
        (x["id"], x.get("extras", {}).get("tool_name") or x.get("name"), x.get("args") or {})
        for x in blocks
        if x["type"] == "server_tool_call"
    ]
    own = [(x["id"], x["name"], x["args"]) for x in (*reply.tool_calls, *reply.invalid_tool_calls)]
    for id, name, arguments in (*hosted, *own):
        action = f"{name}({as_json(arguments)})"
        move: Move = {"thought": "", "action": action, "observation": "", "status": "unanswered"}
        move["tool"] = str(name)
        if isinstance(arguments, dict):
            move["arguments"] = plain(arguments)
        yield id or "", move


def _server_result(block: Any) -> str:
    output = block.get("output") or block.get("extras", {}).get("error") or ""
    if isinstance(output, list) and all(isinstance(x, dict) and "text" in x for x in output):
        return "".join(str(part["text"]) for part in output)
    return output if isinstance(output, str) else as_json(output)


def reports_failure(result: str) -> bool:
    """Whether a tool's result reports a failure. Many tools return errors and raise none."""
    if not (result.lstrip().startswith("{") and _ERROR_FIELD.search(result)):
        return bool(_ERROR_TEXT.match(result))
    fields = {str(name).lower().replace("_", ""): x for name, x in _object(result.strip()).items()}
    for name, means_failure in (("ok", False), ("success", False), ("iserror", True)):
        if isinstance(flag := fields.get(name), bool):
            return flag is means_failure
    status = str(fields.get("status")).lower()
    if status in ("ok", "success", "error"):
        return status == "error"
    errors = fields.get("errors")  # GraphQL's, which may stand beside data. A number is a count.
    error = fields.get("error") or (isinstance(errors, list) and not fields.get("data") and errors)
    return bool(error) and not isinstance(error, float) and str(error).lower() not in _NO_ERROR


def _object(text: str) -> dict[Any, Any]:
    """The object in a text, written as JSON or as Python prints it."""
    value = None
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
    if value is None and len(text) < _PYTHON_CHARACTERS:
        with (
            warnings.catch_warnings(action="ignore"),
            suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError),
        ):
            value = ast.literal_eval(text)
    return value if isinstance(value, dict) else {}
