"""The paths of `run` and `compare`. It does not import LangGraph, so a refusal comes at once."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.tasks.entry import Entry
from langgraph_reflexion.cli.tasks.files import TaskFile, read_task_file
from langgraph_reflexion.cli.tasks.records import Names
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.files import check_writable
from langgraph_reflexion.core.ids import digest

_TASK_ALIASES = {
    "acronym": ["title"],
    "dialogue": ["context"],
    "translate": ["text", "source"],
    "classify": ["text", "message", "sentence", "utterance"],
}
# The first that a task has. Spider's `sql` is a parsed form of its `query`.
_REFERENCE_ALIASES = {
    "sql": ["query", "sql", "gold_sql", "sql_query", "gold_query"],
    "classify": ["label_text", "label", "category", "intent", "class", "queue"],
}
FIELD_OPTIONS = ("task_field", "reference_field", "tests_field", "id_field", "match")


def check_outputs(options: Namespace) -> None:
    out, report = options.out, getattr(options, "report", None)
    taken = [options.tasks, options.rubric, options.glossary, options.database]
    taken += [Path(options.labels)] if options.labels and "," not in options.labels else []
    for flag, path in (("--out", out), ("--report", report)):
        if path:
            check_writable(path, flag)
            if path.resolve() in [other.resolve() for other in taken if other]:
                raise InputError(f"{flag} {path} is in use by this command. Name another file.")
            taken += [path, *(Path(f"{path}.{end}") for end in ("meta", "lock", "memory"))]


def task_file(options: Namespace) -> TaskFile:
    if (options.task is None) == (options.tasks is None):
        one = ' or one "TASK", not both' if options.command == "run" else ""
        raise InputError(f"Give --tasks FILE{one}.")
    path = options.tasks
    games = options.recipe == "alfworld" and path and (path.is_dir() or path.suffix == ".tw-pddl")
    if games or not path:
        for name in (name for name in FIELD_OPTIONS if getattr(options, name)):
            raise InputError(f"--{name.replace('_', '-')} goes with a file of tasks.")
        return TaskFile([_given(x) for x in (_games(path) if games else [{"task": options.task}])])
    fields = options.reference_field, options.tests_field, options.id_field
    aliases = (table.get(options.recipe, []) for table in (_TASK_ALIASES, _REFERENCE_ALIASES))
    names = Names(options.task_field or (), *fields, *aliases)
    return read_task_file(
        path, names, encoding=options.encoding, whole=options.recipe == "translate"
    )


def _given(record: dict[str, Any]) -> Entry:
    text, id = record.pop("task"), record.pop("id", None)
    return Entry("", record, text, id, default_id=digest(text))


def _games(path: Path) -> list[dict[str, Any]]:
    from langgraph_reflexion.graphs.recipes.alfworld import find_games

    return find_games(path)
