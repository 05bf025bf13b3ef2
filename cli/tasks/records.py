"""Find the task and the id in one record of any task file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langgraph_reflexion.cli.tasks import chats
from langgraph_reflexion.cli.tasks.entry import INPUTS, Entry, decoded, filled, folded
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.text import clip

TASK_NAMES = ("task", "question", "prompt", "input")
# These hold the task only where no field has one of the usual names.
OTHER_NAMES = ("instruction", "problem", "query", "messages", "stem", "inputs", "text", "turns")
ID_NAMES = ("id", "task_id", "_id")
STRUCTURED = ("tests", "hidden_tests", "context", "glossary", "criteria")
_KNOWN = {*ID_NAMES, *STRUCTURED, *TASK_NAMES, "answer", "expected", "setup", "game"}


@dataclass(frozen=True)
class Names:
    """The fields that a user names, and a recipe's own names for the task and the reference."""

    task: Sequence[str] = ()
    reference: str | None = None
    tests: str | None = None
    id: str | None = None
    aliases: Sequence[str] = ()
    reference_aliases: Sequence[str] = ()


def entry_from(record: Any, names: Names, where: str) -> Entry:
    """Results files store `source` and `default_id`: for a given record they must not change."""
    if isinstance(record, str) or chats.is_chat(record):
        record = {"task": record}
    if not isinstance(record, dict):
        raise InputError(f"{where} is {clip(repr(record), 60)}. Use an object with a 'task'.")
    if list(record) == ["item"] and isinstance(record["item"], dict) and not names.task:
        record = record["item"]  # as OpenAI's hosted evals wrap it
    entry = Entry(where, {})
    for name, value in record.items():
        name = low if (low := folded(name)) in _KNOWN or low in names.aliases else str(name)
        if name in entry.fields:
            raise InputError(f"{where} has {name!r} twice. Remove one.")
        entry.fields[name] = value
    entry.drop("supporting_facts")  # HotpotQA's pointers to the answer have no use here
    _take_id(entry, names.id)
    for role, path in (("reference", names.reference), ("tests", names.tests)):
        if path and (name := entry.locate(path)):
            entry.data[role] = entry.take(name, role)
    task = _humaneval(entry, names) or _last_turn(entry, names) or _task(entry, names)
    task = task.strip() if isinstance(task, str) else task
    entry.source, entry.default_id = digest(task, entry.fields | entry.data), digest(task)
    if "turns" in entry.data:  # many end with the same "Yes, please"
        entry.default_id = digest(entry.data["turns"])
    if chats.is_chat(chat := decoded(task)):
        chats.read_chat(entry, chat)
    elif isinstance(task, str) and task:
        entry.text = task
    else:
        name = entry.roles["task"][0]
        raise InputError(f"{where} has {clip(repr(task), 60)} as its {name!r}. Use some text.")
    return entry


def _take_id(entry: Entry, path: str | None) -> None:
    name = entry.locate(path) if path else next((x for x in ID_NAMES if x in entry.fields), None)
    id = entry.take(name, "id") if name else None
    if isinstance(id, dict | list):
        raise InputError(f"{entry.where} has {clip(repr(id), 60)} as its id. Use text or a number.")
    if filled(id):
        entry.id = json.dumps(id) if isinstance(id, bool) else str(id).strip()
    entry.drop("id")  # it would pose as the id that was named


def _task(entry: Entry, names: Names) -> Any:
    if names.task:
        return _named_task(entry, names.task)
    name = _usual_field(entry, names.aliases)
    if name is None or isinstance(entry.fields[name], dict):
        for group in [x for x in entry.fields if folded(x) in ("inputs", "vars") or x == name]:
            entry.open(group)
        inputs = entry.within(INPUTS)
        if "__expected" in "".join(entry.fields):  # in promptfoo's table, the rest are inputs
            inputs = [x for x in entry.fields if not x.startswith("__")]
        name = (
            entry.find(TASK_NAMES + OTHER_NAMES, INPUTS) or (len(inputs) == 1 and inputs[0]) or None
        )
    if name is None:
        raise _no_task(entry, "Fill it in, or name its field with --task-field")
    return entry.take(name, "task")


def _last_turn(entry: Entry, names: Names) -> str | None:
    """A user's messages, as MT-Bench lists them. The agent answers each."""
    turns = decoded(entry.fields.get("turns"))
    if names.task or entry.find(TASK_NAMES) or not isinstance(turns, list):
        return None
    if not turns or not all(isinstance(turn, str) and turn.strip() for turn in turns):
        raise InputError(f"{entry.where} needs a list of the user's messages as its 'turns'.")
    entry.take("turns", "task")
    entry.data["turns"] = [turn.strip() for turn in turns]
    return str(turns[-1])


def _usual_field(entry: Entry, aliases: Sequence[str]) -> str | None:
    usual = [name for name in TASK_NAMES if name in entry.fields]
    if "input" in usual and not filled(entry.fields["input"]) and entry.find(["instruction"]):
        usual.remove("input")  # Alpaca leaves it empty where the instruction says all
    if len(usual) > 1 and "task" not in usual:
        raise InputError(
            f"{entry.where} has both {usual[0]!r} and {usual[1]!r}. Choose with --task-field."
        )
    return next((name for name in (*usual, *aliases) if name in entry.fields), None)


def _named_task(entry: Entry, paths: Sequence[str]) -> Any:
    """Several fields become paragraphs, in the order given."""
    parts = []
    for path in paths:
        if name := entry.locate(path):
            parts.append(entry.take(name, "task"))
    if not parts:
        raise _no_task(entry, f"--task-field names {', '.join(map(repr, paths))}")
    entry.drop("task")
    if len(paths) == 1:
        return parts[0]
    texts = (
        x if isinstance(x, str) else json.dumps(x, ensure_ascii=False, default=str)
        for x in parts
        if filled(x)
    )
    return "\n\n".join(text.strip() for text in texts)


def _no_task(entry: Entry, advice: str) -> InputError:
    present = clip(", ".join(map(repr, entry.fields)), 200) or "none"
    return InputError(f"{entry.where} has no task. {advice}; its other fields are {present}.")


def _humaneval(entry: Entry, names: Names) -> str | None:
    """Its tests are hidden, and its solution is dropped. The prompt's helpers stay available."""
    fields, visible = entry.fields, entry.roles.get("tests") == ("test",)
    if not {"prompt", "entry_point"} <= set(fields) or not (visible or "test" in fields):
        return None
    if [folded(path) for path in names.task] not in ([], ["prompt"]):
        return None
    role = "tests" if visible else "hidden tests"
    prompt = str(entry.take("prompt", "task"))
    test = entry.data["tests"] if visible else entry.take("test", role)
    tests = [f"{test}\n\ncheck({entry.take('entry_point', role)})"]
    entry.drop(*fields)
    entry.data |= {"setup": prompt, role.replace(" ", "_"): tests}
    return f"Complete this function.\n\n```python\n{prompt.strip()}\n```"
