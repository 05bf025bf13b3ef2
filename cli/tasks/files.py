"""From a path to its tasks. This does not import LangGraph, so a bad file is refused at once."""

import json
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.tasks import promptfoo
from langgraph_reflexion.cli.tasks.entry import (
    OTHER_TASK_NAMES,
    RECIPE_FIELDS,
    TASK_NAMES,
    Entry,
    Names,
    RecipeFields,
    filled,
    folded,
)
from langgraph_reflexion.cli.tasks.formats import MAX_RECORDS, format_of, records_in
from langgraph_reflexion.cli.tasks.layouts import entry_from, give_roles, is_chat
from langgraph_reflexion.core.documents import read_text
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.text import clip

MAX_TASK_CHARACTERS = 1_000_000
FIELD_OPTIONS = ("task_field", "reference_field", "tests_field", "id_field", "match")
# The keys under which a document lists its tasks. A single task may have one of the others too.
_LISTS = ("tasks", "data", "items")
_OTHER_LISTS = ("examples", "tests", "questions", "rows", "records", "samples", "instances")


@dataclass
class TaskFile:
    """A file's tasks.

    Attributes:
        unused: The fields that stand around the list of tasks.
        plain: Whether every task is only a text.
    """

    entries: list[Entry] = field(default_factory=list)
    unused: dict[str, None] = field(default_factory=dict)
    plain: bool = True


def read_tasks(path: Path, *, encoding: str | None = None) -> list[dict[str, Any]]:
    """Read each task as `task`, an optional `id`, and the rest."""
    return [entry.record for entry in _read(path, Names(), encoding).entries]


def task_file(options: Namespace) -> TaskFile:
    """Read the tasks that the options of `run` or `compare` name."""
    if (options.task is None) == (options.tasks is None):
        one = ' or one "TASK", not both' if options.command == "run" else ""
        raise InputError(f"Give --tasks FILE{one}.")
    path = options.tasks
    games = options.recipe == "alfworld" and path and (path.is_dir() or path.suffix == ".tw-pddl")
    if games or not path:
        for name in (name for name in FIELD_OPTIONS if getattr(options, name)):
            raise InputError(f"--{name.replace('_', '-')} goes with a file of tasks.")
        return TaskFile([_given(x) for x in (_games(path) if games else [{"task": options.task}])])
    known = RECIPE_FIELDS.get(options.recipe, RecipeFields())
    named = options.reference_field, options.tests_field, options.id_field
    names = Names(options.task_field or (), *named, known.task, known.reference)
    return _read(path, names, options.encoding, whole=options.recipe == "translate")


def _given(record: dict[str, Any]) -> Entry:
    text, id = record.pop("task"), record.pop("id", None)
    return Entry("", record, text, id, default_id=digest(text))


def _games(path: Path) -> list[dict[str, Any]]:
    from langgraph_reflexion.graphs.recipes.alfworld import find_games

    return find_games(path)


def _read(path: Path, names: Names, encoding: str | None, *, whole: bool = False) -> TaskFile:
    """With `whole`, a plain text file is one task, instead of one a line."""
    text, file = read_text(path, encoding), TaskFile()
    items_in = partial(_items, path, names, file.unused)
    advice = "Call that column 'task', or name it with --task-field."
    records = partial(records_in, path, text, names, items_in, advice)
    whole = whole and not names.task and not format_of(path)
    # Counting first keeps none of them in memory.
    if not whole and text.count("\n") >= MAX_RECORDS and any(islice(records(), MAX_RECORDS, None)):
        raise _too_many(path)
    for where, record in [(str(path), text)] if whole else records():
        if len(file.entries) == MAX_RECORDS:
            raise _too_many(path)
        file.plain &= isinstance(record, str)
        file.entries.append(entry := entry_from(_checked(record, where), names, where))
        if len(entry.text) > MAX_TASK_CHARACTERS:
            raise InputError(f"{where}: the task is over {MAX_TASK_CHARACTERS:,} characters.")
    if not file.entries:
        raise InputError(f"{path} has no tasks.")
    _check_names(file.entries, names, path)
    give_roles(file.entries, names)
    _check_ids(file.entries)
    return file


def _items(path: Path, names: Names, unused: dict[str, None], document: Any) -> Iterator[Any]:
    """The records of a document: a list of tasks, an object around such a list, or one task."""
    if isinstance(document, dict) and (key := _list_key(document, names)):
        around, document = document, document.pop(key)
        try:
            document = promptfoo.cases_of(around, document) if key == "tests" else document
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        unused |= {str(name): None for name, value in around.items() if filled(value)}
    for item in document if isinstance(document, list) and not is_chat(document) else [document]:
        yield from _squad_questions(item)


def _list_key(document: dict[Any, Any], names: Names) -> Any:
    """The key of a document's list of tasks, or `None` if the document is a task itself."""
    keys = {folded(key): key for key in document}
    if keys.keys() & {*TASK_NAMES, *(folded(path).partition(".")[0] for path in names.task)}:
        return None
    found = [key for name, key in keys.items() if name in _LISTS]
    if keys.keys().isdisjoint(OTHER_TASK_NAMES):
        others = (key for name, key in keys.items() if name in _OTHER_LISTS)
        found += [key for key in others if isinstance(document[key], list)]
    return found[0] if found else None


def _squad_questions(item: Any) -> Iterator[Any]:
    """SQuAD's articles hold paragraphs, which hold questions. Any other item stays whole."""
    for key in ("paragraphs", "qas"):
        parts = item.get(key) if isinstance(item, dict) and "question" not in item else None
        if (
            parts
            and isinstance(parts, list)
            and all(isinstance(x, dict) and x.keys() & {"qas", "question"} for x in parts)
        ):
            shared = {name: value for name, value in item.items() if name != key}
            for part in parts:
                yield from _squad_questions(shared | part)
            return
    yield item


def _too_many(path: Path) -> InputError:
    return InputError(f"{path} has more than {MAX_RECORDS:,} tasks. Split it.")


def _checked(record: Any, where: str) -> Any:
    """Refuse an unreadable line, and values that a results file could not hold, such as NaN."""
    if isinstance(record, InputError):
        raise record
    try:
        json.dumps(record if isinstance(record, dict) else None, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{where} has a value that JSON lacks ({error}). Quote it.") from None
    return record


def _check_names(entries: list[Entry], names: Names, path: Path) -> None:
    """Refuse a field that the user names and no record has."""
    taken = {(role, folded(x)) for one in entries for role, own in one.roles.items() for x in own}
    named = [("reference", names.reference), ("tests", names.tests), ("id", names.id)]
    for role, name in (*named, *(("task", name) for name in names.task)):
        if name and (role, folded(name)) not in taken:
            first = entries[0]
            present = [*(x for own in first.roles.values() for x in own), *first.fields]
            raise InputError(
                f"--{role}-field names {name!r}, which no task in {path} has for that use. "
                f"The first has {clip(', '.join(map(repr, present)), 200)}."
            )


def _check_ids(entries: list[Entry]) -> None:
    """Refuse an id that two different tasks have. A default id is made distinct."""
    first_use: dict[str, Entry] = {}
    for entry in entries:
        first = first_use.setdefault(entry.id or entry.default_id, entry)
        if (first.text, first.chat) == (entry.text, entry.chat):
            continue
        if entry.id:
            raise InputError(
                f"{entry.where} repeats the id {entry.id!r} of {first.where}. Change one."
            )
        entry.default_id = digest(entry.text, entry.chat)  # one question, with other options
