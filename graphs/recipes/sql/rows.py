"""Grade a query by the rows that it returns."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import FORM_ONLY
from langgraph_reflexion.core.text import clip
from langgraph_reflexion.graphs.recipes.sql.database import Database, QueryError, Row, rounded
from langgraph_reflexion.graphs.recipes.sql.syntax import (
    Ordering,
    compared,
    ordering,
    quoted,
    texts,
)
from langgraph_reflexion.nodes import Attempt, Score
from langgraph_reflexion.nodes.evaluators.exact_match import references_in

MOST_VALUES = 3
MISSPELT = {"hint": "spelling"}  # the details of a score whose feedback names the exact edit


class SameRows:
    """Compares rows, ignoring repeats and column names. Order counts if the reference sorts."""

    name = "rows"

    def __init__(self, database: Database, *, hints: bool) -> None:
        self._database, self._hints = database, hints

    def check_data(self, data: Mapping[str, Any]) -> None:
        self._wanted(data)

    def __call__(self, attempt: Attempt) -> Score:
        try:
            rows = _distinct(self._database.rows(attempt.answer))
        except QueryError as error:
            return Score(False, str(error))
        references = self._wanted(attempt.data)
        if invented := self._invented(attempt.answer, references):
            advice = "If it is a text, put it in single quotes."
            return Score(False, f"no such column: {clip(invented[0], 200)}. {advice}")
        for query, wanted in references.items():
            if self._same(rows, query, wanted):
                # Many wrong queries find nothing, so an empty result does not prove this right.
                return Score(True, details=None if rows else FORM_ONLY)
        if self._hints and (references or not rows) and (said := self._misspelt(attempt.answer)):
            return Score(False, said, details=MISSPELT)
        if not references:
            found = repr(sorted(map(repr, rows))) if rows else None
            return Score(True, details=FORM_ONLY, outcome=found)
        said = f"The query ran, but returned {'the wrong' if rows else 'no'} rows."
        shape = (
            f"Its result has {len(rows)} different rows, of {len(rows[0])} columns." if rows else ""
        )
        return Score(False, said, facts=shape)

    def _wanted(self, data: Mapping[str, Any]) -> dict[str, list[Row]]:
        """Run the references. They are not cached, since the database may change."""
        found = {}
        for query in references_in(data):
            try:
                if not isinstance(query, str):
                    raise QueryError("It is not text.")
                found[query] = self._database.rows(query)
            except QueryError as error:
                raise InputError(f"Its reference {clip(repr(query), 80)} fails: {error}") from None
        return found

    def _same(self, rows: list[Row], reference: str, wanted: list[Row]) -> bool:
        if not (order := ordering(reference)):
            return set(rows) == set(_distinct(wanted))
        return rows == _distinct(wanted) or is_valid_order(self._database, order, wanted, rows)

    def _invented(self, query: str, references: Iterable[str]) -> list[str]:
        """Return double-quoted non-columns, except texts that a reference or the data has."""
        database = self._database
        if not (unknown := database.unknown_names(query)):
            return []
        known = [x for own in references for x in (*texts(own, "'"), *database.unknown_names(own))]
        known += [x for name, x in compared(query) if x in unknown and database.spellings(name, x)]
        return [name for name in unknown if name.lower() not in map(str.lower, known)]

    def _misspelt(self, query: str) -> str:
        """Return hints for values in the wrong case, for which SQLite raises no error."""
        lines, values = [], {*texts(query, "'"), *self._database.unknown_names(query)}
        for column, value in [pair for pair in compared(query) if pair[1] in values][:MOST_VALUES]:
            if (stored := self._database.spellings(column, value)) and value not in stored:
                wrong, right = quoted(value, "'"), quoted(stored[0], "'")
                lines.append(f"Replace {wrong} with {right}, which is how the database spells it.")
        return "\n".join(dict.fromkeys(lines))


def _distinct(rows: list[Row]) -> list[Row]:
    return list(dict.fromkeys(map(rounded, rows)))


def is_valid_order(
    database: Database, ordering: Ordering, wanted: list[Row], rows: list[Row]
) -> bool:
    """True if the distinct `rows` differ from the reference's `wanted` only within ties.

    To find the ties, SQLite sorts twice, breaking them one way and then the other. So this code
    need not understand the sort keys, with their aliases, collations and NULLs.
    """
    if not 0 < len(rows) <= len(wanted):
        return False

    def sorted_by_all(direction: str) -> str:
        keys = (f", {n} COLLATE BINARY {direction}" for n in range(1, len(wanted[0]) + 1))
        return ordering.unlimited + "".join(keys)

    try:
        [(offset,)] = database.rows(f"SELECT max(0, CAST(({ordering.offset}) AS INTEGER))")
        with (
            closing(database.stream(sorted_by_all("ASC"))) as up,
            closing(database.stream(sorted_by_all("DESC"))) as down,
        ):
            return _fills(rows, _ties(map(rounded, up), map(rounded, down)), offset, len(wanted))
    except QueryError:  # a tie too large to read: only the reference's own order is known
        return False


def _ties(up: Iterable[Row], down: Iterable[Row]) -> Iterator[Counter[Row]]:
    """Yield each group of tied rows. A group ends where both orders have given the same rows."""
    tie: Counter[Row] = Counter()
    lead: Counter[Row] = Counter()
    for one, other in zip(up, down, strict=False):
        tie[one] += 1
        for row, step in ((one, 1), (other, -1)):
            lead[row] += step
            if not lead[row]:
                del lead[row]
        if not lead:
            yield tie
            tie = Counter()


def _fills(rows: list[Row], ties: Iterable[Counter[Row]], offset: int, count: int) -> bool:
    """True if `rows`, with repeats, can fill the ties' `count` places after `offset`."""
    used: set[Row] = set()
    start, end = 0, offset + count
    for tie in ties:
        places = min(start + tie.total(), end) - max(start, offset)
        for row in rows[len(used) : len(used) + max(places, 0)]:
            if row not in tie:
                break
            used.add(row)
        if sum(times for row, times in tie.items() if row in used) < places:
            return False
        if (start := start + tie.total()) >= end:
            return len(used) == len(rows)
    return False
