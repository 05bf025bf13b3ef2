"""From a path to tasks."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.tasks.entry import Entry, folded
from langgraph_reflexion.cli.tasks.formats import MAX_TASKS, records_in
from langgraph_reflexion.cli.tasks.layouts import give_roles
from langgraph_reflexion.cli.tasks.records import Names, entry_from
from langgraph_reflexion.core.documents import read_text
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.text import clip

MAX_TASK_CHARACTERS = 1_000_000


@dataclass
class TaskFile:
    """`unused` names what stands around the list of tasks. `plain` tasks have no fields."""

    entries: list[Entry] = field(default_factory=list)
    unused: dict[str, None] = field(default_factory=dict)
    plain: bool = True


def read_tasks(
    path: Path, *, encoding: str | None = None, aliases: Sequence[str] = (), whole: bool = False
) -> list[dict[str, Any]]:
    """Each task as `task`, an optional `id`, and the rest."""
    found = read_task_file(path, Names(aliases=aliases), encoding=encoding, whole=whole)
    return [entry.record for entry in found.entries]


def read_task_file(
    path: Path, names: Names, *, encoding: str | None = None, whole: bool = False
) -> TaskFile:
    """With `whole`, a plain text file is one task, instead of one a line."""
    text, file = read_text(path, encoding), TaskFile()
    # Counting first keeps none of them in memory.
    long = text.count("\n") >= MAX_TASKS
    if long and any(islice(records_in(path, text, names, whole, {}), MAX_TASKS, None)):
        raise _too_many(path)
    for where, record in records_in(path, text, names, whole, file.unused):
        if len(file.entries) == MAX_TASKS:
            raise _too_many(path)
        file.plain &= isinstance(record, str)
        file.entries.append(entry := entry_from(_as_json(record, where), names, where))
        _check_size(entry)
    if not file.entries:
        raise InputError(f"{path} has no tasks.")
    _check_names(file.entries, names, path)
    give_roles(file.entries, names)
    _check_ids(file.entries)
    return file


def _too_many(path: Path) -> InputError:
    return InputError(f"{path} has more than {MAX_TASKS:,} tasks. Split it.")


def _as_json(record: Any, where: str) -> Any:
    try:
        json.dumps(record if isinstance(record, dict) else None, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{where} has a value that JSON lacks ({error}). Quote it.") from None
    return record


def _check_size(entry: Entry) -> None:
    if len(entry.text) > MAX_TASK_CHARACTERS:
        raise InputError(f"{entry.where}: the task is over {MAX_TASK_CHARACTERS:,} characters.")


def _check_names(entries: list[Entry], names: Names, path: Path) -> None:
    """A field that a user names is in at least one record."""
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
