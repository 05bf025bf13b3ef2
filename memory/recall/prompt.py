"""Where advice goes in a prompt."""

import re
from collections.abc import Collection, Sequence
from typing import NotRequired

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from typing_extensions import TypedDict

from langgraph_reflexion.core.conversation.wording import EXAMPLES, LESSONS, NOTES, TASK
from langgraph_reflexion.core.mistakes import tool_of
from langgraph_reflexion.core.prompting import (
    STABLE_UP_TO_HERE,
    advice_lines,
    framed,
    inert,
    paragraphs,
    section,
)
from langgraph_reflexion.core.result import Recalled, RecalledExample
from langgraph_reflexion.core.text import as_json
from langgraph_reflexion.core.words import without_numbers
from langgraph_reflexion.memory.lesson import ON_CALLING, Lesson
from langgraph_reflexion.memory.recall.procedures import ShownCall, as_tool_turns, calls_of

_QUOTE = re.compile(r"""[`"]|(?<!\w)'[^']*'(?!\w)""")
_QUOTE_OR_NAME = re.compile(rf"{_QUOTE.pattern}|[a-z]_[a-z]")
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
    """

    opening: list[str]
    cases: NotRequired[int]
    calls: NotRequired[list[list[ShownCall]]]
    before: str
    after: str
    retry: NotRequired[list[str]]
    tools: NotRequired[dict[str, str]]


def as_turns(example: RecalledExample) -> Example:
    """The steps stand with the task. In the answer, a model would write them and call no tool."""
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
    """A procedure shows how a request was served, so not even a short number of its own."""
    texts = example.task or "", example.text
    task, text = map(without_numbers, texts) if example.is_procedure else texts
    record: RecalledExample = {"id": example.id, "task": task, "text": text}
    return {**record, "steps": example.steps} if example.steps else record


def advice_section(lessons: Sequence[str]) -> str:
    """One line each, so that a lesson cannot pose as another part of the prompt."""
    return section(LESSONS, advice_lines(lessons))


def tool_notes(lessons: Sequence[Lesson]) -> dict[str, str]:
    notes: dict[str, dict[str, None]] = {}
    for rule in lessons:
        if tool := tool_of(rule.check):
            said = rule.prompt_text.removeprefix(ON_CALLING.format(tool))
            note = said.partition(" So {")[0]  # format 2 went on with values
            notes.setdefault(tool, {})[note] = None
    return {tool: " ".join(own) for tool, own in notes.items()}


def addition_of(
    lessons: Sequence[str],
    examples: Sequence[Example],
    cases: Sequence[Example] = (),
    *,
    opens: bool,
) -> Addition:
    """Examples open a chat as earlier turns. Once it is under way, they stand in the user's turn.

    Lessons follow the task, but those that quote something go ahead of it all. Read last, a small
    model copies their values. It even takes a name such as `state_name` over those of the casebook.
    Only that stands before them, and only where a chat opens.
    """
    copied = _QUOTE_OR_NAME if cases else _QUOTE
    quoting = [lesson for lesson in lessons if copied.search(lesson)]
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
    """With the opening's procedures as real turns, unless one calls a tool that the agent lacks."""
    steps = {as_turns(x)[0]: x["steps"] for x in examples if "steps" in x}
    calls = [
        calls_of(next((own for task, own in steps.items() if asked.endswith(task)), ""))
        for asked in addition["opening"][::2]
    ]
    called = {call["name"] for own in calls for call in own}
    fits = called and (tools is None or called.issubset(tools))
    return {**addition, "calls": calls} if fits else addition


def with_additions(
    messages: Sequence[BaseMessage], additions: Sequence[tuple[int, Addition]]
) -> list[BaseMessage]:
    """Each addition comes with the place of the user's message that it belongs to."""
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
                at = 2 * pair
                turns[start][at : at + 1] = as_tool_turns(turns[start][at], calls, pair)
    return [message for turn in turns for message in turn]


def _alternating(texts: Sequence[str], *kinds: type[BaseMessage]) -> list[BaseMessage]:
    return [kinds[number % 2](text) for number, text in enumerate(texts)]
