"""Write a query for a question, run it, and compare its rows with the reference's."""

from dataclasses import replace
from os import PathLike
from typing import Any

from langgraph_reflexion.core.prompting import paragraphs
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.core.text import fenced_blocks
from langgraph_reflexion.graphs.recipes.sql.database import SECONDS, Database
from langgraph_reflexion.graphs.recipes.sql.rows import MISSPELT, SameRows
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.models.embedded import held_to, terse
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes import Brief, Draft
from langgraph_reflexion.nodes.actors.protocol import ModelActor
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, listed

INSTRUCTIONS = (
    "Answer each question with one SQLite query, and nothing else. Select only what the "
    "question asks for. The tables:\n{schema}"
)
AGAIN = "Write a different query. Check each table, column and value."
# A grammar for the embedded model, which otherwise explains its query or apologizes.
_ONE_QUERY = r'root ::= ("SELECT " | "WITH ") [^;`]+ ";"?'


def create_sql(
    actor: Model | str,
    evaluators: Evaluators = (),
    *,
    database: str | PathLike[str] | Database,
    timeout: float = SECONDS,
    hints: bool = True,
    **options: Any,
) -> Graph:
    """A loop from a question to a query. The model sees the tables and their columns, and no rows.

    With a reference query in `task_data["answer"]`, both must return the same rows. Without one,
    the query must only run. A retry is told SQLite's error, or that the rows were wrong.

    Args:
        actor: A chat model or its name.
        evaluators: Further ones.
        database: A SQLite file, or a SQL script that builds one. It is only ever read.
        timeout: Seconds for each query.
        hints: Whether to tell a retry that the database has one of its values in another case.
        **options: As in `create_reflexion`. `instructions` follow the recipe's own.
    """
    opened = database if isinstance(database, Database) else Database(database, timeout)
    model = as_model(actor, "actor")
    orders = paragraphs(INSTRUCTIONS.format(schema=opened.schema), options.pop("instructions", ""))
    defaults: dict[str, Any] = {"instructions": orders, "model": model, "name": "sql"}
    writer = QueryWriter(held_to(terse(model, 200, stop=["\n\n"]), _ONE_QUERY))
    checks = [SameRows(opened, hints=hints), *listed(evaluators)]
    return create_reflexion(writer, checks, **defaults | options)


class QueryWriter(ModelActor):
    """Asks the model, and takes the bare query from its reply."""

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        # Told to write a different query, a small model overlooks the one edit that it needs.
        scores = brief.previous["scores"] if brief.previous else []
        told_how = any(score["details"] == MISSPELT for score in scores)
        draft = yield from ModelActor(self.model, "" if told_how else AGAIN).steps(brief)
        blocks = [
            code for kind, code in fenced_blocks(draft.answer) if kind in ("", "sql", "sqlite")
        ]
        return replace(draft, answer=(blocks or [draft.answer])[-1].strip().removesuffix(";"))
