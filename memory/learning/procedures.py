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

from langgraph_reflexion.core.conversation import ToolCall, as_json, found_nothing
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.core.words import without_numbers
from langgraph_reflexion.memory.lesson import PLACEHOLDER
from langgraph_reflexion.memory.masking import OwnValues, leaves

STEPS, STEP_CHARACTERS = 12, 240
REPEATS = 3  # of one call on other values: enough to show that each row gets its own
NOTHING = "nothing found"
AMONG_OTHERS = ", among others"  # follows a result's values, where the run picked them from more
_FIELD = re.compile(r'"([a-z][A-Za-z_]{0,40})": ?"?([^",{}\[\]\n]+)')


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
