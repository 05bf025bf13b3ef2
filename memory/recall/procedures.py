"""Show a procedure as real tool turns.

Told of the calls in words, a small model reports the work as done and calls nothing.
"""

import json
from collections.abc import Collection, Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from langgraph_reflexion.core.conversation import as_json, full_text, leaves
from langgraph_reflexion.core.conversation.messages import NOT_CALLED
from langgraph_reflexion.core.prompting import inert
from langgraph_reflexion.core.result import ShownCall
from langgraph_reflexion.memory.lesson import Lesson, call_line
from langgraph_reflexion.memory.privacy.values import pieces

NO_RESULT = "OK"  # some providers refuse an empty one


def calls_of(example: Lesson) -> list[ShownCall]:
    """A procedure's calls as turns. There are none if its steps were cut short or edited."""
    if "\n".join(map(call_line, example.calls)) != example.steps:
        return []
    shown = [
        {"name": x.tool, "args": x.arguments, "result": x.result or NO_RESULT}
        for x in example.calls
    ]
    calls: list[ShownCall] = json.loads(inert(as_json(shown)))
    return calls


def as_tool_turns(calls: Sequence[ShownCall], place: int) -> list[BaseMessage]:
    """Each call and its result, for the example at this place in a prompt.

    Calls of one tool share a turn, since one at a time a small model stops after the first.
    """
    turns: list[tuple[list[ToolCall], list[ToolMessage]]] = []
    for number, call in enumerate(calls):
        made, results = turns[-1] if turns else ([], [])
        given = {str(x) for own in made for _, x in leaves(own["args"])}
        needed = {str(x) for _, x in leaves(call["args"])} - given
        waits = any(x in result.text for x in needed for result in results)
        if waits or call["name"] not in [x["name"] for x in made]:
            turns.append(([], []))
        id = f"ex{place:04}{number:03}"  # Mistral takes only nine letters and digits
        turns[-1][0].append({"name": call["name"], "args": call["args"], "id": id})
        turns[-1][1].append(
            ToolMessage(call.get("result", NO_RESULT), tool_call_id=id, name=call["name"])
        )
    return [x for made, results in turns for x in (AIMessage("", tool_calls=made), *results)]


def copied(text: str, stand_ins: Collection[str]) -> set[str]:
    """The stand-ins in a text. One in angle brackets is a placeholder."""
    own = pieces(text) if stand_ins else set()
    return {x for x in stand_ins if (x in text if x.startswith("<") else x in own)}


def refusal(call: ToolCall, stand_ins: Collection[str], chat: Sequence[BaseMessage]) -> str | None:
    """The error for a call that copies a stand-in, which nobody in the chat has really said.

    It omits the value, which would then seem real.
    """
    for name, value in call["args"].items():
        own = copied(as_json(value), stand_ins)
        if own and own - copied("\n".join(full_text(x) for x in chat if x.type != "ai"), own):
            return f"{NOT_CALLED}, as a value came from an example. Find the real value of {name}."
    return None
