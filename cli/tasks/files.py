"""From a path to tasks."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.tasks import promptfoo, tables
from langgraph_reflexion.cli.tasks.chats import is_chat
from langgraph_reflexion.cli.tasks.entry import Entry, filled, folded
from langgraph_reflexion.cli.tasks.layouts import give_roles
from langgraph_reflexion.cli.tasks.records import OTHER_NAMES, TASK_NAMES, Names, entry_from
from langgraph_reflexion.core.documents import parse_json, parse_yaml, read_text
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.text import clip

MAX_TASKS = 100_000
MAX_TASK_CHARACTERS = 1_000_000
_LISTS = ("tasks", "data", "items")
# A single task may have a field of these names too.
_OTHER_LISTS = ("examples", "tests", "questions", "rows", "records", "samples", "instances")

Records = Iterator[tuple[str, Any]]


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
    if long and any(islice(_records(path, text, names, whole, file), MAX_TASKS, None)):
        raise _too_many(path)
    for where, record in _records(path, text, names, whole, file):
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


def _records(path: Path, text: str, names: Names, whole: bool, file: TaskFile) -> Records:
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    first = text[:100_000].lstrip().partition("\n")[0]
    if kind in (".csv", ".tsv"):
        return tables.rows(text, path, names)
    if kind in (".yaml", ".yml"):
        return _items(parse_yaml(text, path), path, names, file)
    if kind in (".json", ".jsonl", ".ndjson"):
        return _json(text, path, names, file)
    if whole and not names.task:
        return iter([(str(path), text)])
    if first.replace(" ", "").startswith(('{"', '[{"')) or first.strip() in ("[", "{"):
        return _json(text, path, names, file)
    cells = {folded(cell) for cell in first.split("\t")}  # Excel's "Unicode Text"
    if cells & set(TASK_NAMES) or names.task or (len(cells) > 1 and cells & set(OTHER_NAMES)):
        return tables.rows(text, path, names)
    return ((where, line) for where, line, _ in _lines(text, path))


def _json(text: str, path: Path, names: Names, file: TaskFile) -> Records:
    """One value a line if the first line is a whole value, whatever the file's ending."""
    opens = [line.endswith(("[", "{", ",")) for _, line, _ in islice(_lines(text, path), 2)]
    if len(opens) == 1 or any(opens[:1]):
        return _items([parse_json(text, path, max_items=MAX_TASKS)], path, names, file)
    return ((where, parse_json(line, path, n)) for where, line, n in _lines(text, path))


def _lines(text: str, path: Path) -> Iterator[tuple[str, str, int]]:
    number, position = 1, 0
    for found in re.finditer(r"[^\s\ufeff].*", text):  # joined files keep their byte-order marks
        number += text.count("\n", position, position := found.start())
        yield f"{path}, line {number}", found[0].rstrip(), number


def _items(documents: list[Any], path: Path, names: Names, file: TaskFile) -> Records:
    """A document is a list of tasks, an object around such a list, or one task."""
    items = []
    for document in documents:
        if isinstance(document, dict) and (name := _list_in(document, names)):
            around, document = document, document.pop(name)
            try:
                document = promptfoo.cases_of(around, document) if name == "tests" else document
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            file.unused |= {str(key): None for key, value in around.items() if filled(value)}
        items += document if isinstance(document, list) and not is_chat(document) else [document]
    numbered = enumerate((one for item in items for one in _questions(item)), 1)
    return ((f"{path}, item {number}", item) for number, item in numbered if item is not None)


def _list_in(document: dict[Any, Any], names: Names) -> Any:
    """The key of its list of tasks, unless it is a task itself."""
    keys = {folded(key): key for key in document}
    if keys.keys() & {*TASK_NAMES, *(folded(path).partition(".")[0] for path in names.task)}:
        return None
    lists = [
        key
        for name, key in keys.items()
        if name in _LISTS
        or (
            name in _OTHER_LISTS
            and isinstance(document[key], list)
            and not keys.keys() & set(OTHER_NAMES)
        )
    ]
    return min(lists, key=lambda key: folded(key) not in _LISTS, default=None)


def _questions(item: Any) -> Iterator[Any]:
    """SQuAD's articles hold paragraphs, which hold questions."""
    for key in ("paragraphs", "qas"):
        parts = item.get(key) if isinstance(item, dict) and "question" not in item else None
        if (
            parts
            and isinstance(parts, list)
            and all(isinstance(x, dict) and x.keys() & {"qas", "question"} for x in parts)
        ):
            shared = {name: value for name, value in item.items() if name != key}
            for part in parts:
                yield from _questions(shared | part)
            return
    yield item
