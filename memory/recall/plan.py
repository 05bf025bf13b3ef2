"""Tell a small model each next call of a procedure. After a lookup, it reports the work as done."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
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
    plan, found = [], stand_ins(call.get("result", "") for call in calls)
    steps = ((_step(task, call, calls[:n]), call["args"]) for n, call in enumerate(calls))
    for step, alike in groupby(steps, itemgetter(0)):
        first, *others = (given for _, given in alike)
        plan.append(step._replace(repeated=bool(others)))
        for given in others:
            differing = {name: x for name, x in given.items() if x != first[name]}
            if not stand_ins([as_json(differing)]) & found:
                named = (f"the other {x}" if x in differing else x for x in step.arguments)
                plan.append(step._replace(arguments=tuple(named)))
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
    """The steps that are left, the calls that worked, and how many served the first step."""

    steps: list[Step]
    worked: list[Call] = field(default_factory=list)
    made: int = 0

    def hint_after(self, calls: Sequence[Call]) -> str | None:
        """None pushes on to a change after a call that failed or found nothing."""
        for call in calls:
            if not call.failed:
                self._note(call)
        if not self.steps or any(call.failed for call in calls):
            return None
        step, last = self.steps[0], calls[-1].tool
        if last in step.needs and all(
            found_nothing(x.result) for x in self.worked if x.tool == last
        ):
            return NOTHING_TO_DO
        return step.hint("Next", self._rows(step), self.made)

    def _note(self, call: Call) -> None:
        tools = [step.tool for step in self.steps]
        if call.tool in tools:
            place, self.made = tools.index(call.tool), self.made + 1
            if place or not self.steps[0].repeated or self.made >= self._rows(self.steps[0]):
                self.steps, self.made = self.steps[place + 1 :], 0
        self.worked.append(call)

    def _rows(self, step: Step) -> int:
        results = {call.result for call in self.worked if call.tool in step.needs}
        return sum(result.count(step.rows) for result in results) if step.rows else 0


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
