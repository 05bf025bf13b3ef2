"""Tell a small model each next call of a procedure. After a lookup, it reports the work as done."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from langgraph_reflexion.core.conversation import (
    Call,
    ToolFailed,
    as_json,
    calls_in,
    found_nothing,
    judged,
    trajectory,
)
from langgraph_reflexion.core.prompting import framed
from langgraph_reflexion.core.words import words
from langgraph_reflexion.memory.lesson import AMONG_OTHERS
from langgraph_reflexion.memory.recall.procedures import ShownCall
from langgraph_reflexion.memory.recall.samples import stand_ins

NOTHING_TO_DO = "Nothing was found. Say so, and call no tool."
ASK = "Ask which one is meant, and call no tool."


class Step(NamedTuple):
    """With no tool, it asks the user.

    Attributes:
        needs: The tools whose results give its values.
        rows: The field of theirs that it takes a value from, such as `"id":`.
    """

    tool: str
    arguments: tuple[str, ...] = ()
    needs: frozenset[str] = frozenset()
    rows: str = ""
    repeated: bool = False

    def hint(self, when: str, rows: int = 0, made: int = 0) -> str:
        given = f" with {', '.join(self.arguments)}" if self.arguments else ""
        each = ", once for each" if self.repeated else ", once for each that is meant" * (rows > 1)
        each = ", for each that is left" if made else each
        return f"{when} call {self.tool}{given}{each}." if self.tool else ASK


def plan_of(task: str, calls: Sequence[ShownCall]) -> list[Step]:
    """Calls on the rows of a result are one step, since the next result will have more or fewer."""
    plan = []
    for step, alike in groupby(_step(task, call, calls[:n]) for n, call in enumerate(calls)):
        more = len(list(alike)) - 1
        other = step._replace(arguments=tuple(f"the other {x}" for x in step.arguments))
        plan += [step._replace(repeated=bool(more)), *[other] * (0 if step.needs else more)]
    return [*plan, Step("", needs=frozenset([plan[-1].tool]))] if picks(calls[-1]) else plan


def picks(call: ShownCall) -> bool:
    """Whether the run went on with only some of what this call found."""
    return call.get("result", "").endswith(AMONG_OTHERS)


def with_hints(
    exchange: Sequence[BaseMessage], plan: Sequence[Step], tool_failed: ToolFailed | None
) -> Iterator[BaseMessage]:
    yield framed("", exchange[0], plan[0].hint("First"))
    progress, reply = _Progress(list(plan)), list[BaseMessage]()
    for are_results, group in groupby(exchange[1:], lambda x: isinstance(x, ToolMessage)):
        yield from (turns := list(group))
        calls = calls_in(judged(trajectory([*reply, *turns]), tool_failed)) if are_results else []
        if calls and (hint := progress.hint_after(calls)):
            yield HumanMessage(hint)
        reply = turns


@dataclass
class _Progress:
    """The steps that are left, the rows found for the first, and the calls made for it."""

    steps: list[Step]
    rows: int = 0
    made: int = 0

    def hint_after(self, calls: Sequence[Call]) -> str | None:
        """None pushes on to a change after a call that failed or found nothing."""
        for call in calls:
            if not call.failed:
                self._note(call)
        if not self.steps or any(call.failed for call in calls):
            return None
        step = self.steps[0]
        if all(call.tool in step.needs and found_nothing(call.result) for call in calls):
            return NOTHING_TO_DO
        return step.hint("Next", self.rows, self.made)

    def _note(self, call: Call) -> None:
        tools = [step.tool for step in self.steps]
        if call.tool in tools:
            place, self.made = tools.index(call.tool), self.made + 1
            if place or not self.steps[0].repeated or self.made >= self.rows:
                self.steps, self.rows, self.made = self.steps[place + 1 :], 0, 0
        for step in self.steps[:1]:
            if step.rows and call.tool in step.needs:
                self.rows += call.result.count(step.rows)


def is_at_its_end(prompt: Sequence[BaseMessage]) -> bool:
    """Told to call no tool, the model still does, unless it is given no choice."""
    return any(x.type == "human" and x.text in (NOTHING_TO_DO, ASK) for x in prompt[-1:])


def _step(task: str, call: ShownCall, earlier: Sequence[ShownCall]) -> Step:
    given = stand_ins([as_json(call["args"])])
    sources = [x for x in earlier if given & stand_ins([x.get("result", "")])]
    rows = re.findall(r'"\w+":', "".join(x.get("result", "") for x in sources))
    arguments = (_argument(task, *pair) for pair in call["args"].items())
    needs = frozenset(x["name"] for x in sources)
    return Step(call["name"], tuple(arguments), needs, "".join(rows[-1:]))


def _argument(task: str, name: str, value: Any) -> str:
    """A value that no request gives is what the procedure has to teach."""
    shown = as_json(value)
    varies = stand_ins([shown]) or set(words(shown)) <= set(words(task))
    return name if varies else f"{name}={shown}"
