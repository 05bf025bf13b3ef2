"""From a path to tasks."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.tasks import tables
from langgraph_reflexion.cli.tasks.records import TASK_NAMES, folded, normalised
from langgraph_reflexion.core.documents import parse_json, parse_yaml, read_text
from langgraph_reflexion.core.errors import InputError

MAX_TASKS = 100_000
MAX_TASK_CHARACTERS = 1_000_000

Records = Iterator[tuple[str, Any]]


def read_tasks(
    path: Path, *, encoding: str | None = None, aliases: Sequence[str] = (), whole: bool = False
) -> list[dict[str, Any]]:
    """Each task as `task`, an optional `id`, and the rest.

    Args:
        aliases: A recipe's own names for the task's field.
        whole: Whether a plain text file is one task, instead of one a line.
    """
    tasks: list[dict[str, Any]] = []
    first_use: dict[str, tuple[str, str]] = {}
    for where, record in _records(path, read_text(path, encoding), aliases, whole):
        task = normalised(record, aliases, where)
        if len(task["task"]) > MAX_TASK_CHARACTERS:
            raise InputError(f"{where}: the task is over {MAX_TASK_CHARACTERS:,} characters.")
        if len(tasks) == MAX_TASKS:
            raise InputError(f"{path} has more than {MAX_TASKS:,} tasks. Split it.")
        try:
            json.dumps(task, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InputError(f"{where} has a value that JSON lacks ({error}). Quote it.") from None
        if "id" in task:
            place, text = first_use.setdefault(task["id"], (where, task["task"]))
            if text != task["task"]:
                raise InputError(f"{where} repeats the id {task['id']!r} of {place}. Change one.")
        tasks.append(task)
    if not tasks:
        raise InputError(f"{path} has no tasks.")
    return tasks


def _records(path: Path, text: str, aliases: Sequence[str], whole: bool) -> Records:
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    first = text.lstrip().partition("\n")[0]
    if kind in (".csv", ".tsv"):
        return tables.rows(text, path, aliases)
    if kind in (".yaml", ".yml"):
        return _items(parse_yaml(text, path), path)
    if kind in (".json", ".jsonl", ".ndjson"):
        return _json(text, path)
    if whole:
        return iter([(str(path), text)])
    if first.replace(" ", "").startswith(('{"', '[{"')) or first.strip() in ("[", "{"):
        return _json(text, path)
    if {folded(cell) for cell in first.split("\t")} & set(TASK_NAMES):  # Excel's "Unicode Text"
        return tables.rows(text, path, aliases)
    return ((where, line) for where, line, _ in _lines(text, path))


def _json(text: str, path: Path) -> Records:
    """One value a line if the first line is a whole value, whatever the file's ending."""
    lines = _lines(text, path)
    head = [line for _, (_, line, _) in zip(range(2), lines, strict=False)]
    opens = head and head[0].rstrip().endswith(("[", "{", ","))
    if len(head) == 1 or opens:
        return _items([parse_json(text, path)], path)
    return ((where, parse_json(line, path, n)) for where, line, n in _lines(text, path))


def _lines(text: str, path: Path) -> Iterator[tuple[str, str, int]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.strip().lstrip("\ufeff"):  # joined files keep their byte-order marks
            yield f"{path}, line {number}", line, number


def _items(documents: list[Any], path: Path) -> Records:
    """A document is a list of tasks, such a list under `tasks`, or one task."""
    items = []
    for document in documents:
        if isinstance(document, dict) and not set(map(folded, document)) & set(TASK_NAMES):
            inner = (v for k, v in document.items() if folded(k) in ("tasks", "data", "items"))
            document = next(inner, document)
        items += document if isinstance(document, list) else [document]
    numbered = enumerate(items, 1)
    return ((f"{path}, item {number}", item) for number, item in numbered if item is not None)
