"""Grade a query by the rows that it returns."""

import re
from collections.abc import Mapping
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import FORM_ONLY
from langgraph_reflexion.core.text import clip
from langgraph_reflexion.graphs.recipes.references import references_in
from langgraph_reflexion.graphs.recipes.sql.database import Database, QueryError, Row
from langgraph_reflexion.nodes import Attempt, Score

_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"|--[^\n]*")
_BRACKETED = re.compile(r"\([^()]*\)")
_COMPARED = re.compile(r"(\w+)\"?\s*(?:=|<>|!=|\bIN\s*\()\s*'((?:[^']|'')+)'", re.IGNORECASE)
MOST_VALUES = 3
SPELLING = "which is how the database spells it."


class SameRows:
    """Repeated rows and the columns' names do not count. Order does, if the reference sets one."""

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
        for query, wanted in references.items():
            if rows == wanted or (set(rows) == set(wanted) and not _is_ordered(query)):
                return Score(True, details=None if rows else FORM_ONLY)  # many queries find nothing
        if self._hints and (references or not rows) and (said := self._misspelt(attempt.answer)):
            return Score(False, said)
        if not references:
            return Score(True, details=FORM_ONLY)
        return Score(False, f"The query ran, but returned {'the wrong' if rows else 'no'} rows.")

    def _wanted(self, data: Mapping[str, Any]) -> dict[str, list[Row]]:
        """Read afresh each time, since the file may be in use."""
        found = {}
        for query in references_in(data):
            try:
                if not isinstance(query, str):
                    raise QueryError("It is not text.")
                found[query] = _distinct(self._database.rows(query))
            except QueryError as error:
                raise InputError(f"Its reference {clip(repr(query), 80)} fails: {error}") from None
        return found

    def _misspelt(self, query: str) -> str:
        """A value in the wrong case raises no error, and a model seldom thinks of it."""
        lines = []
        for column, value in list(dict.fromkeys(_COMPARED.findall(query)))[:MOST_VALUES]:
            stored = self._database.spellings(column, value.replace("''", "'"))
            if (quoted := [x.replace("'", "''") for x in stored]) and value not in quoted:
                lines.append(f"Replace '{value}' with '{quoted[0]}', {SPELLING}")
        return "\n".join(dict.fromkeys(lines))


def _distinct(rows: list[Row]) -> list[Row]:
    """Sums of floats differ in their last digits with the order of adding."""
    rounded = (
        tuple(float(f"{x:.12g}") if isinstance(x, float) else x for x in row) for row in rows
    )
    return list(dict.fromkeys(rounded))


def _is_ordered(query: str) -> bool:
    outer, inner = _QUOTED.sub(" ", query), 1
    while inner:
        outer, inner = _BRACKETED.subn(" ", outer)
    return bool(re.search(r"\border\s+by\b", outer, re.IGNORECASE))
