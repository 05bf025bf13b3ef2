"""A procedure's calls, with placeholders that show where each argument came from.

With every value a bare `<name>` and every result hidden, a model cannot see that a search finds
the id that the next call needs.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from string import ascii_lowercase
from typing import Any

from langgraph_reflexion.core.conversation import Call, as_json, found_nothing
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.core.words import without_numbers
from langgraph_reflexion.memory.learning.values import OwnValues, leaves
from langgraph_reflexion.memory.lesson import AMONG_OTHERS, CALLED, GOT, PLACEHOLDER

STEPS, STEP_CHARACTERS = 12, 240
REPEATS = 3  # of one call on other values: enough to show that each row gets its own
NOTHING = "nothing found"
_FIELD = re.compile(r'"([a-z][A-Za-z_]{0,40})": ?"?([^",{}\[\]\n]+)')


class Procedure:
    """A request, and the calls that served it."""

    def __init__(self, request: str, calls: Sequence[Call], values: OwnValues) -> None:
        self._request, self._values = request, values
        self._shown = without_numbers(values.general(request))
        self._calls = list(self._without_repeats(_without_dead_ends(calls)))[-STEPS:]
        self._placeholders = self._lettered()
        self._used = {value for call in calls for value in _plain_values(call)}

    def request(self) -> str:
        """With the calls' placeholders, however it spells their values. It is not yet general."""
        text = self._request
        for value, placeholder in sorted(self._placeholders.items(), key=lambda x: -len(x[0])):
            if self._values.has_any(value) or not _whole(value).search(self._shown):
                text = placeholder.join(_whole(value).split(text))
        return text

    def steps(self) -> Iterator[str]:
        unexplained = [x for x in self._placeholders if not _whole(x).search(self._request)]
        for call in self._calls:
            unexplained = [x for x in unexplained if x not in _plain_values(call)]
            found = [x for x in unexplained if _whole(x).search(call.result)]
            unexplained = [x for x in unexplained if x not in found]
            line = f"{CALLED} {call.tool}({as_json(self._arguments(call))})"
            got = ", ".join(self._as_field(value, call.result) for value in found)
            got = got or (NOTHING if found_nothing(call.result) else "")
            line, got = (headline(part, STEP_CHARACTERS) for part in (line, got))
            got += AMONG_OTHERS if self._picks(found, call.result) else ""
            yield f"{line} {GOT} {got}" if got else line

    def _without_repeats(self, calls: Sequence[Call]) -> Iterator[Call]:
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
        """A phrase from the request reads as it does there."""
        shape = self._values.shape(value, beside=self._shown)
        phrase = shape == "<text>" and without_numbers(self._values.general(str(value)))
        return phrase if phrase and _whole(phrase).search(self._shown) else shape

    def _arguments(self, call: Call) -> Any:
        if not isinstance(call.arguments, dict):
            return self._shape(call.arguments)
        return {
            self._values.general(name): self._placeholders.get(str(x)) or self._shape(x)
            for name, x in call.arguments.items()
            if x != ""
        }

    def _as_field(self, value: str, result: str) -> str:
        """Under its name, where the result is JSON."""
        placeholder = self._placeholders[value]
        name = next((name for name, own in _FIELD.findall(result) if own == value), None)
        return as_json({self._values.general(name): placeholder}) if name else placeholder

    def _picks(self, found: Sequence[str], result: str) -> bool:
        """Whether a field that gave one of these values has others, which no call used."""
        fields = _FIELD.findall(result)
        names = {name for name, value in fields if value in found}
        return any(name in names and value not in self._used for name, value in fields)


def _without_dead_ends(calls: Sequence[Call]) -> list[Call]:
    """Such a call found nothing, and its tool found something when asked by other arguments."""

    def names(call: Call) -> set[str]:
        return {x for path, value in leaves(call.arguments) if value != "" for x in path}

    fruitful = {call.tool: names(call) for call in calls if not found_nothing(call.result)}
    return [
        x for x in calls if not found_nothing(x.result) or fruitful.get(x.tool) in (None, names(x))
    ]


def _plain_values(call: Call) -> list[str]:
    given = call.arguments.values() if isinstance(call.arguments, dict) else ()
    return [str(x) for x in given if type(x) in (str, int, float) and str(x).strip()]


def _whole(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w<]){re.escape(text)}(?![\w>])", re.IGNORECASE)
