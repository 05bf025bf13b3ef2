"""Show a procedure as real tool turns.

Told of the calls in words, a small model reports the work as done and calls nothing.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NotRequired

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from typing_extensions import TypedDict

from langgraph_reflexion.core.prompting import inert
from langgraph_reflexion.memory.lesson import CALLED, GOT

RESULT = "<result>"  # the real one was another customer's
_STEP = re.compile(rf"{CALLED} ([\w.-]+)\((\{{.*\}})\)(?: {GOT} (.+))?")


class ShownCall(TypedDict):
    name: str
    args: dict[str, Any]
    result: NotRequired[str]


def calls_of(steps: str) -> list[ShownCall]:
    """None at all if a step is no call, or was cut short."""
    found = [_STEP.fullmatch(line) for line in inert(steps).split("\n")]
    try:
        calls = [
            ShownCall(name=x[1], args=json.loads(x[2]), result=x[3] or RESULT) for x in found if x
        ]
    except ValueError:
        return []
    return calls if all(found) else []


def is_shown(call: ToolCall) -> bool:
    """Whether it is an example's, and so was never made."""
    return bool(re.fullmatch(r"ex\d{7}", call["id"] or ""))


def as_tool_turns(asked: BaseMessage, calls: Sequence[ShownCall], place: int) -> list[BaseMessage]:
    """The example's request without its steps in words, then each call and its result."""
    turns = [asked.model_copy(update={"content": asked.text.rpartition("\n\n(")[0]})]
    for number, call in enumerate(calls):
        id = f"ex{place:04}{number:03}"  # Mistral takes only nine letters and digits
        turns += [
            AIMessage("", tool_calls=[{"name": call["name"], "args": call["args"], "id": id}]),
            ToolMessage(call.get("result", RESULT), tool_call_id=id, name=call["name"]),
        ]
    return turns
