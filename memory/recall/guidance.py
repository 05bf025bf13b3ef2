"""Lead a small model through a recalled procedure.

Shown placeholders, it copies them or mixes them up. After a lookup, it reports the work as done.
So it gets sample values, and is told each next call. A strong model needs neither.
"""

import json
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage

from langgraph_reflexion.core.conversation import (
    as_json,
    found_nothing,
    full_text,
    reports_failure,
    request_places,
)
from langgraph_reflexion.core.conversation.wording import TASK
from langgraph_reflexion.core.prompting import framed
from langgraph_reflexion.core.words import words
from langgraph_reflexion.memory.recall.procedures import is_shown
from langgraph_reflexion.memory.recall.samples import stand_ins, with_samples

SAME_WORDING = 0.75

Exchange = list[BaseMessage]  # from a user's message up to the next


class _Step(NamedTuple):
    tool: str
    arguments: tuple[str, ...]
    repeated: bool

    def __str__(self) -> str:
        given = f" with {', '.join(self.arguments)}" if self.arguments else ""
        return f"call {self.tool}{given}{', once for each' * self.repeated}."


def guided(prompt: Sequence[BaseMessage], chat: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Nothing in it depends on a later turn, so each prompt still begins with the one before.

    Args:
        prompt: The `chat`, opened by examples.
    """
    exchanges = _exchanges(prompt)
    request = len(exchanges) - len(_exchanges(chat)) + 1
    places = [n for n in range(request) if any(map(is_shown, _calls(exchanges[n])))]
    if request - 1 in places and request_places(exchanges[request]):  # and not a summary
        plan = _plan([exchanges[place] for place in reversed(places)])
        exchanges[request] = list(_with_hints(exchanges[request], plan))
    for place in places:
        exchanges[place] = _together([_sampled(x, place) for x in exchanges[place]])
    return [message for exchange in exchanges for message in exchange]


def _exchanges(messages: Sequence[BaseMessage]) -> list[Exchange]:
    exchanges: list[Exchange] = [[]]
    for message in messages:
        if isinstance(message, HumanMessage):
            exchanges.append([])
        exchanges[-1].append(message)
    return exchanges


def _calls(exchange: Exchange) -> list[ToolCall]:
    return [call for x in exchange if isinstance(x, AIMessage) for call in x.tool_calls]


def _plan(examples: Sequence[Exchange]) -> list[_Step]:
    """The best example may have had nothing to do. Another run of its request shows more."""
    asked = [words(x[0].text.rpartition(TASK)[2]) for x in examples]
    rivals = (
        _calls(example)
        for example, own in zip(examples, asked, strict=True)
        if SequenceMatcher(None, asked[0], own).ratio() >= SAME_WORDING
    )
    fullest = max(rivals, key=lambda calls: len({call["name"] for call in calls}))
    alike = groupby((call["name"], tuple(call["args"])) for call in fullest)
    return [_Step(*call, len(list(same)) > 1) for call, same in alike]


def _sampled(message: BaseMessage, example: int) -> BaseMessage:
    """Lessons ahead of the task keep their placeholders, which state a form."""
    *lessons, own = re.split(f"(?<={TASK})", message.text)
    update: dict[str, object] = {"content": "".join([*lessons, with_samples(own, example)])}
    if isinstance(message, AIMessage):
        update["tool_calls"] = json.loads(with_samples(json.dumps(message.tool_calls), example))
    return message.model_copy(update=update)


def _together(example: Exchange) -> Exchange:
    """Calls of one tool share a turn. One at a time, the model stops after the first."""
    asked, *steps, answer = example
    turns: list[tuple[list[ToolCall], Exchange]] = []
    for call, result in zip(_calls(steps), steps[1::2], strict=True):
        calls, results = turns[-1] if turns else ([], [])
        waits = stand_ins([as_json(call["args"])]) & stand_ins(x.text for x in results)
        if waits or call["name"] not in [x["name"] for x in calls]:
            turns.append(([], []))
        turns[-1][0].append(call)
        turns[-1][1].append(result)
    made = (x for calls, results in turns for x in (AIMessage("", tool_calls=calls), *results))
    return [asked, *made, answer]


def _with_hints(exchange: Exchange, plan: Sequence[_Step]) -> Iterator[BaseMessage]:
    """A call that failed or found nothing gets none, so that no hint pushes on to a change."""
    yield framed("", exchange[0], f"First {plan[0]}")
    done, tools = 0, [step.tool for step in plan]
    for are_results, group in groupby(exchange[1:], lambda x: isinstance(x, ToolMessage)):
        yield from (turns := list(group))
        if not are_results or not all(map(_has_worked, turns)):
            continue
        for result in turns:
            if result.name in tools[done:]:
                done = tools.index(result.name, done) + 1
        if done < len(plan):
            yield HumanMessage(f"Next {plan[done]}")


def _has_worked(result: BaseMessage) -> bool:
    text = full_text(result)
    failed = getattr(result, "status", None) == "error" or reports_failure(text)
    return not failed and not found_nothing(text)
