"""Bring one record of any task file to `task`, `id` and the rest."""

from collections.abc import Iterable, Sequence
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip

TASK_NAMES = ("task", "question", "prompt", "input")
ID_NAMES = ("id", "task_id", "_id")
STRUCTURED = ("tests", "hidden_tests", "context", "glossary", "criteria")
_KNOWN = {*ID_NAMES, *STRUCTURED, "answer", "expected", "setup", "game"}


def folded(name: object) -> str:
    return "_".join(str(name).casefold().replace("-", " ").split())


def task_field(names: Iterable[str], aliases: Sequence[str], where: str) -> str | None:
    """The one field that holds the task."""
    present = set(names)
    usual = [name for name in TASK_NAMES if name in present]
    if len(usual) > 1 and "task" not in usual:
        raise InputError(f"{where} has both {usual[0]!r} and {usual[1]!r}. Name the task 'task'.")
    return next((name for name in (*usual, *aliases) if name in present), None)


def normalised(record: Any, aliases: Sequence[str], where: str) -> dict[str, Any]:
    """`aliases` are a recipe's own names for the task."""
    if isinstance(record, str):
        record = {"task": record}
    if not isinstance(record, dict):
        raise InputError(f"{where} is {clip(repr(record), 60)}. Use an object with a 'task'.")
    fields: dict[str, Any] = {}
    for name, value in record.items():
        name = folded(name) if folded(name) in {*_KNOWN, *TASK_NAMES, *aliases} else str(name)
        if name in fields:
            raise InputError(f"{where} has {name!r} twice. Remove one.")
        fields[name] = value
    if {"prompt", "entry_point", "test"} <= set(fields):
        fields = _humaneval(fields)
    if "supporting_facts" in fields:  # HotpotQA's pointers to the answer have no use here
        del fields["supporting_facts"]
    if not (field := task_field(fields, aliases, where)):
        names = ", ".join((*TASK_NAMES, *aliases))
        raise InputError(f"{where} has no task. Name its field one of {names}.")
    task = fields.pop(field)
    if not isinstance(task, str) or not task.strip():
        raise InputError(f"{where} has {clip(repr(task), 60)} as its {field!r}. Use some text.")
    id = next((fields.pop(name) for name in ID_NAMES if name in fields), None)
    if isinstance(id, dict | list | bool):
        raise InputError(f"{where} has {clip(repr(id), 60)} as its id. Use text or a number.")
    named = {} if id is None or not str(id).strip() else {"id": str(id).strip()}
    return {**named, "task": task.strip(), **fields}


def _humaneval(fields: dict[str, Any]) -> dict[str, Any]:
    """Its tests are hidden, and its solution is dropped. The prompt's helpers stay available."""
    prompt = str(fields["prompt"])
    return {
        "id": fields.get("task_id"),
        "task": f"Complete this function.\n\n```python\n{prompt.strip()}\n```",
        "setup": prompt,
        "hidden_tests": [f"{fields['test']}\n\ncheck({fields['entry_point']})"],
    }
