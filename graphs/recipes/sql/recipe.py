"""Write a query for a question, run it, and compare its rows with the reference's."""

import re
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.prompting import paragraphs
from langgraph_reflexion.core.result import FORM_ONLY
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.core.text import clip, fenced_blocks
from langgraph_reflexion.graphs.recipes.sql.database import SECONDS, Database, QueryError, Row
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.tuning import Model, held_to, terse
from langgraph_reflexion.nodes import Attempt, Brief, Draft, Score
from langgraph_reflexion.nodes.actors.chat import ModelActor
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, listed

INSTRUCTIONS = (
    "Answer each question with one SQLite query, and nothing else. Select only what the "
    "question asks for. The tables:\n{schema}"
)
AGAIN = "Write a different query. Check each table, column and value."
# Without it, the embedded model explains its query, and meets a complaint with an apology.
_ONE_QUERY = r'root ::= ("SELECT " | "WITH ") [^;`]+ ";"?'
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"|--[^\n]*")
_BRACKETED = re.compile(r"\([^()]*\)")


def create_sql(
    actor: Model | str,
    evaluators: Evaluators = (),
    *,
    database: str | PathLike[str] | Database,
    timeout: float = SECONDS,
    **options: Any,
) -> Graph:
    """A loop from a question to a query. The model sees the tables and their columns, and no rows.

    With a reference query in `task_data["answer"]`, both must return the same rows. Without one,
    the query must only run. A retry gets the database's complaint, or hears of wrong rows.

    Args:
        actor: A chat model or its name.
        evaluators: Further ones.
        database: A SQLite file, or a SQL script that builds one. It is only ever read.
        timeout: Seconds for each query.
        **options: As in `create_reflexion`. `instructions` follow the recipe's own.
    """
    opened = database if isinstance(database, Database) else Database(database, timeout)
    model = as_model(actor, "actor")
    orders = paragraphs(INSTRUCTIONS.format(schema=opened.schema), options.pop("instructions", ""))
    defaults: dict[str, Any] = {"instructions": orders, "model": model, "name": "sql"}
    writer = QueryWriter(held_to(terse(model, 200, stop=["\n\n"]), _ONE_QUERY), AGAIN)
    return create_reflexion(writer, [SameRows(opened), *listed(evaluators)], **defaults | options)


class QueryWriter(ModelActor):
    """Its answer is the bare query."""

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        draft = yield from super().steps(brief)
        blocks = [
            code for kind, code in fenced_blocks(draft.answer) if kind in ("", "sql", "sqlite")
        ]
        return replace(draft, answer=(blocks or [draft.answer])[-1].strip().removesuffix(";"))


class SameRows:
    """Repeated rows and the columns' names do not count. Order does, if the reference sets one."""

    name = "rows"

    def __init__(self, database: Database) -> None:
        self._database = database

    def check_data(self, data: Mapping[str, Any]) -> None:
        self._wanted(data)

    def __call__(self, attempt: Attempt) -> Score:
        try:
            rows = _distinct(self._database.rows(attempt.answer))
        except QueryError as error:
            return Score(False, str(error))
        if (wanted := self._wanted(attempt.data)) is None:
            return Score(True, details=FORM_ONLY)
        if rows == wanted or (set(rows) == set(wanted) and not _is_ordered(attempt.data["answer"])):
            return Score(True, details=None if rows else FORM_ONLY)  # many queries find nothing
        return Score(False, f"The query ran, but returned {'the wrong' if rows else 'no'} rows.")

    def _wanted(self, data: Mapping[str, Any]) -> list[Row] | None:
        if (reference := data.get("answer")) in (None, ""):
            return None
        try:
            if not isinstance(reference, str):
                raise QueryError("It is not text.")
            return _distinct(self._database.rows(reference))
        except QueryError as error:
            raise InputError(f"Its reference {clip(repr(reference), 80)} fails: {error}") from None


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
