"""Tell a small model each next call of a procedure. After a lookup, it reports the work as done."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from langgraph_reflexion.core.conversation import (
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

    def hint(self, when: str, results: str = "") -> str:
        given = f" with {', '.join(self.arguments)}" if self.arguments else ""
        several = results.count(self.rows) > 1 if self.rows else False
        each = ", once for each" if self.repeated else ", once for each that is meant" * several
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
    """No hint pushes on to a change after a call that failed or found nothing."""
    yield framed("", exchange[0], plan[0].hint("First"))
    done, tools, reply = 0, [step.tool for step in plan], list[BaseMessage]()
    for are_results, group in groupby(exchange[1:], lambda x: isinstance(x, ToolMessage)):
        yield from (turns := list(group))
        if not are_results:
            reply = turns
            continue
        calls = calls_in(judged(trajectory([*reply, *turns]), tool_failed))
        for tool in (call.tool for call in calls if not call.failed):
            done = tools.index(tool, done) + 1 if tool in tools[done:] else done
        if done < len(plan) and calls and not any(call.failed for call in calls):
            empty = all(x.tool in plan[done].needs and found_nothing(x.result) for x in calls)
            hint = plan[done].hint("Next", "".join(call.result for call in calls))
            yield HumanMessage(NOTHING_TO_DO if empty else hint)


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
