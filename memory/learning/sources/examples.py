"""Examples: a task with its right answer. Wrong ones mislead a model even when marked as wrong.

Where tools served it, it is a procedure: the request and its calls, with placeholders that show
where each argument came from. Without those, a model cannot see that a search finds the next id.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from string import ascii_lowercase
from typing import Any

from langgraph_reflexion.core.conversation import ToolCall, as_json, found_nothing
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.text import headline, without_numbers
from langgraph_reflexion.core.trace import right_answer
from langgraph_reflexion.memory.learning.context import Episode, Learning, Solved
from langgraph_reflexion.memory.lesson import PLACEHOLDER, call_line
from langgraph_reflexion.memory.masking import OwnValues, leaves

EXAMPLE_CHARACTERS = 4000  # of task and answer: an example cut short would be a wrong one
REPORT_CHARACTERS = 300
_SPEAKERS = {"ai": "You said", "human": "The user said"}

STEPS, STEP_CHARACTERS = 12, 240
REPEATS = 3  # of one call on other values: enough to show that each row gets its own
NOTHING = "nothing found"
AMONG_OTHERS = ", among others"  # follows a result's values, where the run picked them from more
_FIELD = re.compile(r'"([a-z][A-Za-z_]{0,40})": ?"?([^",{}\[\]\n]+)')


def keep_example(learning: Learning) -> None:
    """Keep a task's one example. A correction replaces it, and a failure withdraws it."""
    trace, correction = learning.trace, learning.trace["correction"]
    if not (learning.keeps_examples or correction):
        return
    known = learning.records.lesson(id := digest("example", trace["task_id"], trace["task"]))
    refuted = known and trace["passed"] is False and known.text == _told(learning)
    if known and refuted and known.author == "model" and trace.get("trust") != "shared":
        known = learning.change(known, "the same answer failed", status="retired")

    if not (solved := solved_by(learning)):
        return
    if learning.holds_back and known and known.text != solved.text and correction:
        id = digest(id, correction)  # the earlier one stays until this one is approved
    fits = solved.task.strip() and len(solved.task + solved.text) <= EXAMPLE_CHARACTERS
    if learning.keeps_examples and fits:
        if correction or not known or (known.status == "retired" and known.text != solved.text):
            author, status = ("person", "proven") if correction else ("model", "trial")
            fields = {"id": id, "kind": "example", **solved._asdict()}
            _replace(learning, author=author, status=status, **fields)
    elif correction:  # so that it is not lost, it becomes a note for its own task alone
        id, text = digest("correction", trace["task_id"]), f"The right answer is: {correction}"
        id = digest(id, correction) if learning.holds_back else id
        _replace(learning, id=id, kind="reflection", text=text, author="person", status="candidate")


def solved_by(learning: Learning) -> Solved | None:
    """What this run shows to be right, as another user may see it."""
    trace, episode, last = learning.trace, learning.episode, learning.trace["attempts"][-1:]
    if trace["correction"]:
        text = learning.general(trace["correction"])
    elif trace.get("closing"):  # an evaluator has seen only the pleasantry
        text = _told(learning) if trace["passed"] and not any(x["scores"] for x in last) else ""
    else:
        by_tool = trace["passed"] and trace["answer"] == "" and not trace.get("form_only")
        text = _told(learning) if right_answer(trace) or by_tool else ""
    if not text or not episode.turns:
        return None
    worked = [call for call in episode.calls if not call.failed and trace["passed"]]
    if worked and _is_lucky(episode):
        return None
    procedure = Procedure(trace["task"], worked, learning.values) if worked else None
    task = learning.general(procedure.request() if procedure else trace["task"])
    task = without_numbers(task) if episode.calls and not episode.is_one_turn else task
    calls = tuple(procedure.calls()) if procedure else ()
    steps = [call_line(call, STEP_CHARACTERS) for call in calls] or _turns(learning)
    return Solved(task, text, "\n".join(steps) or None, calls)


def _is_lucky(episode: Episode) -> bool:
    """Whether it may have passed by luck, as a wrong search does where nothing is to be done."""
    *earlier, last = episode.calls
    return found_nothing(last.result) or (last in earlier and not episode.answer)


def _told(learning: Learning) -> str:
    """The answer to keep: the last reply or tool result, cut short after a long chat."""
    episode = learning.episode
    ending = [call.result for call in episode.calls[-1:] if not call.failed]
    text = learning.general(episode.answer or "".join(ending))
    is_report = episode.calls and not (episode.is_one_turn and episode.answer)
    return headline(without_numbers(text), REPORT_CHARACTERS) if is_report else text


def _turns(learning: Learning) -> list[str]:
    """What was said since the request."""
    turns = [x for x in learning.episode.turns[1:] if x["role"] in _SPEAKERS and x["text"]]
    turns = turns[:-1] if learning.trace.get("closing") else turns
    lines = [f"{_SPEAKERS[x['role']]}: {learning.general(x['text'])}" for x in turns]
    return [headline(line, STEP_CHARACTERS) for line, _ in groupby(lines)][-STEPS:]


def _replace(learning: Learning, **fields: Any) -> None:
    known = learning.records.lesson(fields["id"])
    if not learning.is_new("example", fields["text"]) and not known:  # it has been deleted since
        return
    differs = known and (known.text, known.author) != (fields["text"], fields["author"])
    if known and differs and not (learning.holds_back and known.text == fields["text"]):
        learning.records.delete([known.id])
    learning.create("a correction" if fields["author"] == "person" else "a pass", **fields)


class Procedure:
    """A request, and the calls that served it."""

    def __init__(self, request: str, calls: Sequence[ToolCall], values: OwnValues) -> None:
        self._request, self._values = request, values
        self._shown = without_numbers(values.general(request))
        self._calls = list(self._without_repeats(_without_dead_ends(calls)))[-STEPS:]
        self._placeholders = self._lettered()
        self._used = {value for call in calls for value in _plain_values(call)}

    def request(self) -> str:
        """The request with the calls' placeholders. Its other values are not yet masked."""
        text = self._request
        for value, placeholder in sorted(self._placeholders.items(), key=lambda x: -len(x[0])):
            if self._values.has_any(value) or not _whole(value).search(self._shown):
                text = placeholder.join(_whole(value).split(text))
        return text

    def calls(self) -> Iterator[ToolCall]:
        """Each call with placeholders. Its result is only what later calls took from it."""
        unexplained = [x for x in self._placeholders if not _whole(x).search(self._request)]
        for call in self._calls:
            unexplained = [x for x in unexplained if x not in _plain_values(call)]
            found = [x for x in unexplained if _whole(x).search(call.result)]
            unexplained = [x for x in unexplained if x not in found]
            got = ", ".join(self._as_field(value, call.result) for value in found)
            got = got or (NOTHING if found_nothing(call.result) else "")
            got = headline(got, STEP_CHARACTERS) + AMONG_OTHERS * self._picks(found, call.result)
            yield ToolCall(call.tool, self._arguments(call), got)

    def _without_repeats(self, calls: Sequence[ToolCall]) -> Iterator[ToolCall]:
        for _, alike in groupby(calls, lambda x: (x.tool, self._shape(x.arguments))):
            yield from list({as_json(x.arguments): x for x in alike}.values())[:REPEATS]

    def _lettered(self) -> dict[str, str]:
        """What stands for each value that must not be shown, lettered in the request's order."""
        by_shape = defaultdict(list)
        given = dict.fromkeys(x for call in self._calls for x in _plain_values(call))
        for value in sorted(given, key=lambda x: len(self._request.partition(x)[0])):
            if (shape := self._shape(value)) != value and PLACEHOLDER.search(shape):
                by_shape[shape].append(value)
        return {
            value: f"_{letter}>".join(shape.rsplit(">", 1)) if own[1:] else shape
            for shape, own in by_shape.items()
            for letter, value in zip(ascii_lowercase, own, strict=False)
        }

    def _shape(self, value: Any) -> Any:
        """A value's shape. A phrase from the request keeps the wording that it has there."""
        shape = self._values.shape(value, beside=self._shown)
        phrase = shape == "<text>" and without_numbers(self._values.general(str(value)))
        return phrase if phrase and _whole(phrase).search(self._shown) else shape

    def _arguments(self, call: ToolCall) -> Any:
        return {
            self._values.general(name): self._placeholders.get(str(x)) or self._shape(x)
            for name, x in call.arguments.items()
            if x != ""
        }

    def _as_field(self, value: str, result: str) -> str:
        """A value's placeholder, under its field's name where the result is JSON."""
        placeholder = self._placeholders[value]
        name = next((name for name, own in _FIELD.findall(result) if own == value), None)
        return as_json({self._values.general(name): placeholder}) if name else placeholder

    def _picks(self, found: Sequence[str], result: str) -> bool:
        """Whether a field that gave one of these values has others, which no call used."""
        fields = _FIELD.findall(result)
        names = {name for name, value in fields if value in found}
        return any(name in names and value not in self._used for name, value in fields)


def _without_dead_ends(calls: Sequence[ToolCall]) -> list[ToolCall]:
    """The calls, without those that found nothing where other arguments then found something."""

    def names(call: ToolCall) -> set[str]:
        return {x for path, value in leaves(call.arguments) if value != "" for x in path}

    fruitful = {call.tool: names(call) for call in calls if not found_nothing(call.result)}
    return [
        x for x in calls if not found_nothing(x.result) or fruitful.get(x.tool) in (None, names(x))
    ]


def _plain_values(call: ToolCall) -> list[str]:
    return [
        str(x) for x in call.arguments.values() if type(x) in (str, int, float) and str(x).strip()
    ]


def _whole(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w<]){re.escape(text)}(?![\w>])", re.IGNORECASE)
