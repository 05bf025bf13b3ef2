"""Where advice goes in a prompt."""

import re
from collections.abc import Collection, Sequence
from typing import NotRequired

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from typing_extensions import TypedDict

from langgraph_reflexion.core.conversation.messages import EXAMPLES, LESSONS, NOTES, TASK
from langgraph_reflexion.core.prompting import (
    STABLE_UP_TO_HERE,
    advice_lines,
    framed,
    inert,
    paragraphs,
    section,
)
from langgraph_reflexion.core.result import Recalled, RecalledExample, ShownCall
from langgraph_reflexion.core.text import as_json
from langgraph_reflexion.memory.lesson import ON_CALLING, Lesson
from langgraph_reflexion.memory.recall.procedures import as_tool_turns, calls_of

_QUOTE_OR_NAME = re.compile(r"""([`"]|(?<!\w)'[^']*'(?!\w))|[a-z]_[a-z]""")
HEADINGS_TOKENS = 40

Example = tuple[str, str]


class Addition(TypedDict):
    """What is added to a prompt for one turn of the user's. It is plain JSON, and final text.

    Attributes:
        opening: Turns that open the chat, the user's and the model's by turns.
        cases: How many of those are the casebook's, and so worth a provider's cache.
        calls: For each example in the opening, the calls that it shows as real turns.
        before, after: Text around the user's words.
        retry: Turns that follow them, the model's first.
        tools: By tool, what its description gains.
        stand_ins: The made-up values in its procedures.
    """

    opening: list[str]
    cases: NotRequired[int]
    calls: NotRequired[list[list[ShownCall]]]
    before: str
    after: str
    retry: NotRequired[list[str]]
    tools: NotRequired[dict[str, str]]
    stand_ins: NotRequired[list[str]]


def as_turns(example: RecalledExample) -> Example:
    """An example as the user's turn and the model's.

    Its steps stand with the task. In the answer, a model would write them out and call no tool.
    """
    steps = example.get("steps") and f"({example['steps']})"
    return inert(paragraphs(example["task"], steps)), inert(example["text"])


def shown_turns(recalled: Recalled) -> tuple[list[Example], list[Example]]:
    """The casebook, and the task's own examples."""
    examples = recalled.get("examples", ())
    return [as_turns(x) for x in examples if "case" in x], [
        as_turns(x) for x in examples if "case" not in x
    ]


def as_line(example: Example) -> str:
    return f"- Task: {as_json(example[0])} Answer: {as_json(example[1])}"


def as_recalled(example: Lesson) -> RecalledExample:
    """An example as a result records it."""
    record: RecalledExample = {"id": example.id, "task": example.task or "", "text": example.text}
    if example.steps:
        record["steps"] = example.steps
    if example.stand_ins:
        record["stand_ins"] = list(example.stand_ins)
    return {**record, "calls": calls} if (calls := calls_of(example)) else record


def advice_section(lessons: Sequence[str]) -> str:
    """The lessons under their heading, one line each, so that none can pose as another part."""
    return section(LESSONS, advice_lines(lessons))


def tool_notes(lessons: Sequence[Lesson]) -> dict[str, str]:
    """By tool, the text that its rules add to its description."""
    notes: dict[str, dict[str, None]] = {}
    for rule in lessons:
        if tool := rule.tool:
            note = rule.prompt_text.removeprefix(ON_CALLING.format(tool))
            notes.setdefault(tool, {})[note] = None
    return {tool: " ".join(own) for tool, own in notes.items()}


def addition_of(
    lessons: Sequence[str],
    examples: Sequence[Example],
    cases: Sequence[Example] = (),
    *,
    opens: bool,
) -> Addition:
    """Lay advice out for one turn of the user's.

    Examples open a chat as earlier turns. Once it is under way, they stand in the user's turn.
    Lessons follow the task, except those that quote something: a small model copies the values
    that it read last, so only the casebook stands before those. Beside a casebook, a name such as
    `state_name` counts as a quote.
    """
    quoting = [x for x in lessons if any(cases or quote for quote in _QUOTE_OR_NAME.findall(x))]
    notes, after = section(NOTES, advice_lines(quoting)), [x for x in lessons if x not in quoting]
    opening = [text for example in examples for text in example] if opens else []
    if opening:
        opening[0], before = paragraphs(notes, notes and TASK, opening[0]), ""
    else:
        before = paragraphs(section(EXAMPLES, "\n".join(map(as_line, examples))), notes)
    before = before and paragraphs(before, TASK)
    book = [text for case in cases for text in case] if opening else []
    addition: Addition = {
        "opening": [*book, *opening],
        "before": before,
        "after": advice_section(after),
    }
    return {**addition, "cases": len(book)} if book else addition


def with_calls(
    addition: Addition, examples: Sequence[RecalledExample], tools: Collection[str] | None = None
) -> Addition:
    """The addition with its procedures as real turns, unless one needs a tool that is missing."""
    procedures = {as_turns(x)[0]: x["calls"] for x in examples if "calls" in x}
    calls = [
        next((own for task, own in procedures.items() if asked.endswith(task)), [])
        for asked in addition["opening"][::2]
    ]
    called = {call["name"] for own in calls for call in own}
    fits = called and (tools is None or called.issubset(tools))
    return {**addition, "calls": calls} if fits else addition


def with_stand_ins(addition: Addition, examples: Sequence[RecalledExample]) -> Addition:
    made_up = sorted({x for example in examples for x in example.get("stand_ins", ())})
    return {**addition, "stand_ins": made_up} if made_up and any(addition.values()) else addition


def with_additions(
    messages: Sequence[BaseMessage], additions: Sequence[tuple[int, Addition]]
) -> list[BaseMessage]:
    """The messages with the additions, each given with the place of its user's message."""
    turns = [[message] for message in messages]
    for place, own in additions:
        turns[place][0] = framed(own["before"], turns[place][0], own["after"])
        turns[place] += _alternating(own.get("retry", []), AIMessage, HumanMessage)
    if opening := [text for _, own in additions for text in own["opening"]]:
        start = next(n for n, x in enumerate(messages) if not isinstance(x, SystemMessage))
        turns.insert(start, _alternating(opening, HumanMessage, AIMessage))
        if cases := min(additions[0][1].get("cases", 0), len(opening)):
            turns[start][cases - 1].response_metadata[STABLE_UP_TO_HERE] = True
        for pair, calls in reversed(list(enumerate(additions[0][1].get("calls", ())))):
            if calls:
                asked = turns[start][at := 2 * pair]
                request = asked.model_copy(update={"content": asked.text.rpartition("\n\n(")[0]})
                turns[start][at : at + 1] = [request, *as_tool_turns(calls, pair)]
    return [message for turn in turns for message in turn]


def _alternating(texts: Sequence[str], *kinds: type[BaseMessage]) -> list[BaseMessage]:
    return [kinds[number % 2](text) for number, text in enumerate(texts)]
