"""Which tools ran, and how each call ended."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langgraph_reflexion.core.conversation.failures import reports_failure
from langgraph_reflexion.core.conversation.wording import NOT_CALLED, full_text
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import Move
from langgraph_reflexion.core.text import as_json, without_thinking

_CALL = re.compile(r"([^\s(]+)\((\{.*\})\)", re.DOTALL)


class Call(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    result: str
    failed: bool


_FINDS = r"(?:found|match(?:es|ing|ed)?|results?|rows?|records?|hits|items|entries|such)"
_NOTHING = re.compile(
    rf"\W*(?:(?:nothing|nobody) [a-z ]{{1,40}}|no (?:[a-z]+ ){{0,4}}{_FINDS}(?: [a-z]+){{0,6}}"
    rf"|(?:[a-z]+ ){{0,3}}{_FINDS}: ?0)?\W*",
    re.IGNORECASE,
)

ToolFailed = Callable[[Call], bool | None]


def trajectory(messages: Sequence[BaseMessage]) -> list[Move]:
    """Each tool call as `name({"argument": ...})`, with the text before it and its result."""
    moves, waiting = list[Move](), dict[str, deque[Move]]()

    def settle(id: str, result: str, failed: bool) -> None:
        if waiting.get(id):
            move = waiting[id].popleft()
            if result.startswith(NOT_CALLED):  # that says nothing about the tool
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
            for position, (id, action) in enumerate(calls):
                thought = without_thinking(full_text(message)) if position == 0 else ""
                moves.append(
                    {
                        "thought": thought,
                        "action": action,
                        "observation": "",
                        "status": "unanswered",
                    }
                )
                waiting.setdefault(id, deque()).append(moves[-1])
            for block in (x for x in blocks if x["type"] == "server_tool_result"):
                settle(block["tool_call_id"], _server_result(block), block["status"] == "error")
    return moves


def calls_in(moves: Sequence[Move]) -> list[Call]:
    """The moves that `trajectory` made of tool calls."""
    calls = []
    for move in moves:
        if found := _CALL.fullmatch(move["action"]):
            status, result = move.get("status"), move["observation"]
            failed = status == "error" if status else reports_failure(result)
            with suppress(ValueError, RecursionError):
                calls.append(Call(found[1], json.loads(found[2]), result, failed))
    return calls


def tool_called(move: Move) -> str | None:
    """The name of the tool, if the step is written as a call: `name(...)`."""
    name, bracket, _ = move["action"].partition("(")
    return name if bracket and name.split() == [name] else None


def found_nothing(result: str) -> bool:
    """Such as `[]`, `Rows: 0` or `No match.` A tool that only acts gives `null`."""
    return bool(result.strip() and _NOTHING.fullmatch(result[:200]))


def judged(moves: Sequence[Move], tool_failed: ToolFailed | None) -> list[Move]:
    """The moves, with the caller's own word on which calls failed."""
    return [_judged(move, tool_failed) if tool_failed else move for move in moves]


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
    """LangChain translates the tools that a provider runs itself."""
    return [] if isinstance(reply.content, str) else list(reply.content_blocks)


def _calls(reply: AIMessage, blocks: Sequence[Any]) -> Iterator[tuple[str, str]]:
    """Each call's id and action."""
    for block in (x for x in blocks if x["type"] == "server_tool_call"):
        name = block.get("extras", {}).get("tool_name") or block.get("name")
        yield block["id"], f"{name}({as_json(block.get('args') or {})})"
    for call in reply.tool_calls:
        yield call["id"] or "", f"{call['name']}({as_json(call['args'])})"
    for broken in reply.invalid_tool_calls:
        yield broken["id"] or "", f"{broken['name']}({as_json(broken['args'])})"


def _server_result(block: Any) -> str:
    output = block.get("output") or block.get("extras", {}).get("error") or ""
    if isinstance(output, list) and all(isinstance(x, dict) and "text" in x for x in output):
        return "".join(str(part["text"]) for part in output)
    return output if isinstance(output, str) else as_json(output)
