"""Show a procedure as real tool turns, with stand-ins for its run's values.

Told of the calls in words, a small model reports the work as done and calls nothing.
"""

import calendar
import json
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage

from langgraph_reflexion.core.conversation import as_json, full_text
from langgraph_reflexion.core.conversation.messages import TASK
from langgraph_reflexion.core.prompting import inert
from langgraph_reflexion.core.result import ShownCall
from langgraph_reflexion.core.text import words
from langgraph_reflexion.memory.lesson import DATE, PLACEHOLDER, Lesson, call_line

RESULT = "<result>"  # the real one was another customer's

_NAMES = [
    "Alice",
    "Bruno",
    "Chiara",
    "Dmitri",
    "Elif",
    "Farid",
    "Greta",
    "Hugo",
    "Ingrid",
    "Jonas",
    "Keiko",
    "Luca",
]
_PLACES = range(len(_NAMES))
_SAMPLES = {
    "name": _NAMES,
    # An address that followed from the name would teach a model to guess addresses.
    "email": [f"u{(41 + 37 * n) % 100}@example.com" for n in _PLACES],
    "number": [str(9000 + (212 + 137 * n) % 1000) for n in _PLACES],
}
_ANY = re.compile(
    rf"{PLACEHOLDER.pattern}|{RESULT}|{DATE}"
    rf"|\b(?:{'|'.join(re.escape(x) for kind in _SAMPLES.values() for x in kind)})\b"
)
_MONTHS = list(calendar.month_name)
_DAY = re.compile(rf"\b({'|'.join(_MONTHS[1:])}) <number>")
_ISO_DATE = re.compile(r"\b\d{4}-\d\d-\d\d\b")
_SAMPLE_DAY, _EACH_EXAMPLE = 14, 3

Exchange = list[BaseMessage]  # from a user's message up to the next


def calls_of(example: Lesson) -> list[ShownCall]:
    """A procedure's calls as turns. There are none if its steps were cut short or edited."""
    if "\n".join(map(call_line, example.calls)) != example.steps:
        return []
    shown = [
        {"name": x.tool, "args": x.arguments, "result": x.result or RESULT} for x in example.calls
    ]
    calls: list[ShownCall] = json.loads(inert(as_json(shown)))
    return calls


def is_shown(call: ToolCall) -> bool:
    """Whether a call in a prompt is an example's, and so was never made."""
    return bool(re.fullmatch(r"ex\d{7}", call["id"] or ""))


def as_tool_turns(calls: Sequence[ShownCall], place: int) -> list[BaseMessage]:
    """Each call and its result, for the example at this place in a prompt."""
    turns: list[BaseMessage] = []
    for number, call in enumerate(calls):
        id = f"ex{place:04}{number:03}"  # Mistral takes only nine letters and digits
        turns += [
            AIMessage("", tool_calls=[{"name": call["name"], "args": call["args"], "id": id}]),
            ToolMessage(call.get("result", RESULT), tool_call_id=id, name=call["name"]),
        ]
    return turns


def with_samples(
    prompt: Sequence[BaseMessage], chat: Sequence[BaseMessage], instructions: str
) -> list[BaseMessage]:
    """The prompt with sample values in its procedures, for a model that copies placeholders.

    Nothing in it depends on a later turn, so each prompt still begins with the one before.

    Args:
        prompt: The `chat`, opened by examples.
    """
    exchanges = _exchanges(prompt)
    request = len(exchanges) - len(_exchanges(chat)) + 1
    if shown := [n for n in range(request) if any(map(is_shown, _calls(exchanges[n])))]:
        samples = Samples(full_text(exchanges[request][0]), instructions)
        for place in shown:
            exchanges[place] = _together(_sampled(exchanges[place], samples, place))
    return [message for exchange in exchanges for message in exchange]


class Samples:
    """Stand-ins that look real. Names in the request are avoided, or they would seem looked up."""

    def __init__(self, request: str, instructions: str) -> None:
        taken = set(words(request))
        names = [name for name in _NAMES if name.lower() not in taken]
        self._values = {**_SAMPLES, "name": names or _NAMES}
        self._today = str(next(iter(_ISO_DATE.findall(instructions)), date.today()))

    def filler(self, task: str, example: int) -> Callable[[str], str]:
        """A function that replaces an example's placeholders, each with one value throughout.

        A date is the day that the task names, in this year, or else today.
        """
        day = self._today
        if named := _DAY.search(task):
            day = f"{day[:4]}-{_MONTHS.index(named[1]):02}-{_SAMPLE_DAY}"

        def sample(found: re.Match[str]) -> str:
            kind, _, letter = found[0].strip("<>").partition("_")
            place = _EACH_EXAMPLE * example + ord(letter or "a") - ord("a")
            values = self._values.get(kind, [found[0]])
            return values[place % len(values)]

        def filled(text: str) -> str:
            text = _DAY.sub(rf"\1 {_SAMPLE_DAY}", text).replace(DATE, day)
            return PLACEHOLDER.sub(sample, text).replace(RESULT, "OK")

        return filled


def stand_ins(texts: Iterable[str]) -> set[str]:
    """The placeholders and sample values in these."""
    return {found for text in texts for found in _ANY.findall(text)}


def _exchanges(messages: Sequence[BaseMessage]) -> list[Exchange]:
    exchanges: list[Exchange] = [[]]
    for message in messages:
        if isinstance(message, HumanMessage):
            exchanges.append([])
        exchanges[-1].append(message)
    return exchanges


def _calls(exchange: Exchange) -> list[ToolCall]:
    return [call for x in exchange if isinstance(x, AIMessage) for call in x.tool_calls]


def _sampled(example: Exchange, samples: Samples, place: int) -> Exchange:
    """An example with stand-ins. Lessons before its task keep their placeholders."""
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
