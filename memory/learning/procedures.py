"""Shorten the calls of a passed run to a procedure. It keeps the rows among which the run chose."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from langgraph_reflexion.core.conversation import ToolCall, as_json, found_nothing, leaves
from langgraph_reflexion.memory.privacy.masks import GAP
from langgraph_reflexion.memory.privacy.values import LABEL_WORDS, rows_of

STEPS = 12
REPEATS = 3  # of one tool in a row, in a longer run: enough to show that each row gets its own call
RESULT_CHARACTERS = 2000  # for all of a procedure's results
TEXT_CHARACTERS = 240
FIELDS = 2  # of a row, that stay beside those in use


def procedure_of(request: str, calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    whole = kept = _without_dead_ends(calls)
    if len(kept) > STEPS:
        runs = (list(run) for _, run in groupby(kept, lambda x: x.tool))
        kept = [call for run in runs for call in run[:REPEATS]][-STEPS:]
    skipped = _values(whole) - _values(kept)
    share = RESULT_CHARACTERS // max(1, sum(len(x.result) > TEXT_CHARACTERS / 4 for x in kept))
    shortened = []
    for place, call in enumerate(kept):
        excerpt = Excerpt(request, _values(kept[place + 1 :]) - _values([call]), skipped)
        arguments = {name: _cut_texts(x) for name, x in call.arguments.items() if x != ""}
        shortened.append(replace(call, arguments=arguments, result=excerpt.of(call.result, share)))
    return tuple(shortened)


def cut(text: str, limit: int = TEXT_CHARACTERS) -> str:
    """A text's opening. It ends between two words, since half of a value would go unmasked."""
    if len(text) <= limit:
        return text
    ends = (n for n in reversed(range(limit)) if text[n].isspace() or text[n] in "。，、")
    return text[: next(ends, 0)] + GAP


class Excerpt:
    """Shortens a result.

    Args:
        wanted: The values that later calls took.
        skipped: Those of calls that are left out. Their rows go too, or would seem passed over.
    """

    def __init__(self, request: str, wanted: set[str], skipped: set[str]) -> None:
        self._request, self._wanted, self._skipped = request.casefold(), wanted, skipped

    def of(self, result: str, limit: int) -> str:
        """The fullest excerpt within the limit. Unused rows go first, and then unused fields."""
        rows = rows_of(result)
        for spare in (4, 1, 0):
            lines = (
                cut(x) if isinstance(x, str) else as_json(self._part(x, spare))
                for x in self._rows(rows, max(1, spare))
            )
            if len(text := "\n".join(lines)) <= limit:
                break
        return text if len(text) <= 2 * limit else GAP

    def _part(self, value: Any, spare: int) -> Any:
        if isinstance(value, list):
            return [self._part(x, spare) for x in self._rows(value, spare) or value[:1]]
        if isinstance(value, dict):
            pairs = [{name: part} for name, part in value.items()]
            if all(isinstance(x, dict) for x in value.values()):  # rows, by their ids
                kept = self._rows(pairs, spare) or pairs[:1]
            else:
                flat = [
                    x for x in pairs if not any(isinstance(y, dict | list) for y in x.values())
                ][:FIELDS]
                kept = pairs if spare else [x for x in pairs if x in flat or self._rows([x], 0)]
            return {name: self._part(part, spare) for pair in kept for name, part in pair.items()}
        is_prose = isinstance(value, str) and (len(value.split()) > LABEL_WORDS or len(value) > 80)
        is_idle = is_prose and value not in self._wanted and value.casefold() not in self._request
        return GAP if is_idle else value

    def _rows(self, rows: list[Any], spare: int) -> list[Any]:
        """The rows that later calls used, and the first `spare` others."""
        kept = []
        for row in rows:
            own = {str(x) for path, value in leaves(row) for x in (*path, value)}
            own |= {word.strip(".,;'\"") for word in row.split()} if isinstance(row, str) else set()
            if not own & self._skipped and (own & self._wanted or (spare := spare - 1) >= 0):
                kept.append(row)
        return kept[: 2 * STEPS]


def _cut_texts(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _cut_texts(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_cut_texts, value[:STEPS]))
    return cut(value) if isinstance(value, str) else value


def _values(calls: Sequence[ToolCall]) -> set[str]:
    return {str(x) for call in calls for _, x in leaves(call.arguments) if x not in ("", None)}


def _without_dead_ends(calls: Sequence[ToolCall]) -> list[ToolCall]:
    """The calls, without those that found nothing where other arguments then found something."""

    def names(call: ToolCall) -> set[str]:
        return {x for path, value in leaves(call.arguments) if value != "" for x in path}

    fruitful = {call.tool: names(call) for call in calls if not found_nothing(call.result)}
    return [
        x for x in calls if not found_nothing(x.result) or fruitful.get(x.tool) in (None, names(x))
    ]
