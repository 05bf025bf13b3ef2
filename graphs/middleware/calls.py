"""Decide whether a tool's call runs or goes back to the model, and advise after its error."""

from collections import OrderedDict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.tools import BaseTool

from langgraph_reflexion.core.conversation import ToolCall, trajectory
from langgraph_reflexion.core.conversation.messages import KEY, NOT_CALLED
from langgraph_reflexion.core.result import AttemptRecord
from langgraph_reflexion.core.steps import Steps, bounded
from langgraph_reflexion.core.text import plain
from langgraph_reflexion.graphs.middleware.backlog import log_failure
from langgraph_reflexion.memory import Lesson, LessonStore
from langgraph_reflexion.memory.checking import check_call, lessons_for_an_error, refusal
from langgraph_reflexion.memory.learning.context import answered
from langgraph_reflexion.memory.recall.thread import Thread
from langgraph_reflexion.nodes.actors.effects import is_read_only

TOOLS_REMEMBERED = 4096
_UNCHECKED = f"{NOT_CALLED}, as its rules cannot be checked just now. Tell the user to try later."


class Gate:
    """Checks calls. While the store is down, people's guards hold as they were last read."""

    def __init__(self, irreversible_tools: Collection[str], timeout: float) -> None:
        self._irreversible, self._timeout = irreversible_tools, timeout
        self._forbidding = OrderedDict[tuple[str, str], list[Lesson]]()

    def checking(
        self,
        memory: LessonStore,
        user: str | None,
        messages: Sequence[BaseMessage],
        asked: Mapping[str, Any],
    ) -> Steps[ToolMessage | None]:
        """The result that sends the call back, or `None` if it may run."""
        call, key = ToolCall(asked["name"], plain(asked["args"])), (memory.namespace, asked["name"])
        is_irreversible = call.tool in self._irreversible
        weighed = _weighed(messages) if is_irreversible else None
        work = partial(check_call, memory, messages, call, user=user, run_id=None, weighed=weighed)
        try:
            found, self._forbidding[key] = yield from bounded(self._timeout, work)
        except Exception as error:
            log_failure("A call is checked without the store", error)
            if is_irreversible and key not in self._forbidding:
                return sent_back(asked, _UNCHECKED)
            found = refusal(self._forbidding.get(key, []), messages, call)
        if len(self._forbidding) > TOOLS_REMEMBERED:
            self._forbidding.popitem(last=False)
        return None if found.ok else sent_back(asked, found.message, [x.id for x in found.lessons])

    def advising(
        self, memory: LessonStore, user: str | None, thread: Thread
    ) -> Steps[list[Lesson]]:
        """The lessons for a call of the model's last reply that has just failed."""
        messages = thread.messages
        last = max((place for place, x in enumerate(messages) if x.type == "ai"), default=0)
        made = answered(trajectory(messages[last:])) if messages[-1].type == "tool" else []
        for call in [x for x in made if x.failed][-1:]:
            try:
                return (
                    yield from bounded(
                        self._timeout, partial(lessons_for_an_error, memory, thread, call, user)
                    )
                )
            except Exception as error:
                log_failure("An error goes without its lessons", error)
        return []


def repeated(
    call: Mapping[str, Any], tool: BaseTool | None, failed: Sequence[AttemptRecord]
) -> ToolMessage | None:
    """The earlier result of a call that took effect before an answer was sent back."""
    if not failed or (tool and is_read_only(tool.metadata or {})):
        return None
    same = (
        x
        for x in answered(failed[-1]["trajectory"])
        if (x.tool, x.arguments) == (call["name"], plain(call["args"]))
    )
    for done in (x for x in same if not x.failed):
        return sent_back(call, f"{NOT_CALLED} again, as it has already run. It gave: {done.result}")
    return None


def sent_back(call: Mapping[str, Any], why: str, lessons: Sequence[str] = ()) -> ToolMessage:
    noted = {KEY: {"weighed": list(lessons)}} if lessons else {}
    return ToolMessage(
        why, tool_call_id=call["id"], name=call["name"], status="error", response_metadata=noted
    )


def _weighed(messages: Sequence[BaseMessage]) -> set[str]:
    """The ids of the lessons that calls were sent back with, before the model's last reply."""
    last = max((place for place, x in enumerate(messages) if x.type == "ai"), default=0)
    notes = (x.response_metadata.get(KEY) for x in messages[:last] if x.type == "tool")
    listed = (note.get("weighed") for note in notes if isinstance(note, dict))
    return {str(id) for ids in listed if isinstance(ids, list) for id in ids}
