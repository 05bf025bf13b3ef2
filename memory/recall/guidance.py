"""Show procedures to the embedded model, which copies placeholders or mixes them up."""

import json
import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall

from langgraph_reflexion.core.conversation import ToolFailed, as_json, full_text, request_places
from langgraph_reflexion.core.conversation.wording import TASK
from langgraph_reflexion.core.words import words
from langgraph_reflexion.memory.lesson import AMONG_OTHERS
from langgraph_reflexion.memory.recall.plan import picks, plan_of, with_hints
from langgraph_reflexion.memory.recall.procedures import ShownCall, is_shown
from langgraph_reflexion.memory.recall.samples import Samples, stand_ins

SAME_WORDING = 0.75
WHICH = "Several fit. Which one do you mean?"

Exchange = list[BaseMessage]  # from a user's message up to the next


def guided(
    prompt: Sequence[BaseMessage],
    chat: Sequence[BaseMessage],
    instructions: str,
    tool_failed: ToolFailed | None,
) -> list[BaseMessage]:
    """Nothing in it depends on a later turn, so each prompt still begins with the one before.

    Args:
        prompt: The `chat`, opened by examples.
    """
    exchanges = _exchanges(prompt)
    request = len(exchanges) - len(_exchanges(chat)) + 1
    places = [n for n in range(request) if _shown_calls(exchanges[n])]
    if not places:
        return list(prompt)
    samples = Samples(full_text(exchanges[request][0]), instructions)
    for place in places:
        exchanges[place] = _up_to_a_choice(exchanges[place])
    if request - 1 in places and request_places(exchanges[request]):  # and not a summary
        plan = plan_of(*_fullest([exchanges[place] for place in reversed(places)]))
        exchanges[request] = list(with_hints(exchanges[request], plan, tool_failed))
    for place in places:
        exchanges[place] = _together(_sampled(exchanges[place], samples, place))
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


def _shown_calls(example: Exchange) -> list[ShownCall]:
    return [
        ShownCall(name=call["name"], args=call["args"], result=result.text)
        for call, result in zip(_calls(example), example[2::2], strict=False)
        if is_shown(call)
    ]


def _up_to_a_choice(example: Exchange) -> Exchange:
    """No step shows how a run picked among rows, and the model would change the first or all."""
    for place, message in enumerate(example):
        if message.text.endswith(AMONG_OTHERS):
            return [*example[: place + 1], AIMessage(WHICH)]
    return example


def _fullest(examples: Sequence[Exchange]) -> tuple[str, list[ShownCall]]:
    """The best example may have had little to do. Another run of its request shows more."""
    runs = [(x[0].text.rpartition(TASK)[2], _shown_calls(x)) for x in examples]
    asked = words(runs[0][0])
    rivals = (x for x in runs if SequenceMatcher(None, asked, words(x[0])).ratio() >= SAME_WORDING)
    return max(rivals, key=lambda run: (picks(run[1][-1]), len(run[1])))


def _sampled(example: Exchange, samples: Samples, place: int) -> Exchange:
    """Lessons ahead of the task keep their placeholders, which state a form."""
    *lessons, task = re.split(f"(?<={TASK})", example[0].text)
    filled = samples.filler(task, place)
    turns = [example[0].model_copy(update={"content": "".join([*lessons, filled(task)])})]
    for message in example[1:]:
        update: dict[str, object] = {"content": filled(message.text)}
        if isinstance(message, AIMessage):
            update["tool_calls"] = json.loads(filled(json.dumps(message.tool_calls)))
        turns.append(message.model_copy(update=update))
    return turns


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
