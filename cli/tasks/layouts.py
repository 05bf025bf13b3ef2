"""Give a record's fields their roles: task, id, prompt, tests, options and reference."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import convert_to_openai_messages

from langgraph_reflexion.cli.tasks.entry import (
    INPUTS,
    JSON_COLUMNS,
    OTHER_TASK_NAMES,
    OUTPUTS,
    TASK_NAMES,
    Entry,
    Names,
    as_list,
    decoded,
    filled,
    folded,
    read_choices,
)
from langgraph_reflexion.cli.tasks.promptfoo import read_assertions
from langgraph_reflexion.core.conversation import as_messages
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.text import as_json, clip

# The names that published layouts give to each role. The earliest that a record has is taken.
FIELDS = {
    "id": ("id", "task_id", "_id"),
    "instruction": ("instruction",),
    "system prompt": ("system_prompt",),  # a plain `system` is often a model's name
    "context": ("context", "passage"),
    "tests": ("tests", "test_list"),
    "tests, if it holds asserts": ("test", "test_cases"),
    "hidden tests": ("hidden_tests", "challenge_test_list"),
    "entry point": ("entry_point",),
    "set-up": ("test_imports", "setup"),
    "set-up after the answer": ("test_setup_code",),
    "reference": (
        *("answer", "expected", "answers", "answerkey", "answer_key", "correct_answer"),
        *("final_answer", "expected_answer", "expected_output", "reference", "references"),
        *("reference_answer", "reference_output", "ground_truth", "gold", "gold_answer", "ideal"),
        *("target", "targets", "target_text"),
    ),
    # These may be a tag or an earlier model's reply, so any name above wins in the whole file.
    "other reference": ("output", "outputs", "solution", "completion", "response", "label"),
}
# These names are put in lower case. Other fields keep the user's spelling.
_OUR_NAMES = {*FIELDS["id"], *JSON_COLUMNS, *TASK_NAMES, "answer", "expected", "setup", "game"}
# OpenAI's evals write few-shot turns as system messages with these names.
_EXAMPLE_ROLES = {"example_user": "user", "example_assistant": "assistant"}


def entry_from(record: Any, names: Names, where: str) -> Entry:
    """Find a record's task and id, and the fields that the user named.

    Results files store `source` and `default_id`, so for a given record they must never change.
    """
    if isinstance(record, str) or is_chat(record):
        record = {"task": record}
    if not isinstance(record, dict):
        raise InputError(f"{where} is {clip(repr(record), 60)}. Use an object with a 'task'.")
    if list(record) == ["item"] and isinstance(record["item"], dict) and not names.task:
        record = record["item"]  # as OpenAI's hosted evals wrap it
    entry = Entry(where, {})
    for name, value in record.items():
        name = low if (low := folded(name)) in _OUR_NAMES or low in names.recipe_task else str(name)
        if name in entry.fields:
            raise InputError(f"{where} has {name!r} twice. Remove one.")
        entry.fields[name] = value
    entry.drop("supporting_facts")  # HotpotQA's pointers to the answer have no use here
    _take_id(entry, names.id)
    for role, path in (("reference", names.reference), ("tests", names.tests)):
        if path and (name := entry.locate(path)):
            entry.data[role] = entry.take(name, role)
    task = _humaneval(entry, names) or _mt_bench(entry, names) or _take_task(entry, names)
    task = task.strip() if isinstance(task, str) else task
    entry.source = digest(task, entry.fields | entry.data)
    entry.default_id = digest(entry.data.get("turns", task))  # many chats end with "Yes, please"
    if is_chat(chat := decoded(task)):
        _read_chat(entry, chat)
    elif isinstance(task, str) and task:
        entry.text = task
    else:
        name = entry.roles["task"][0]
        raise InputError(f"{where} has {clip(repr(task), 60)} as its {name!r}. Use some text.")
    return entry


def give_roles(entries: Sequence[Entry], names: Names) -> None:
    """Move each field that has a role from its entry's `fields` to its `data` or its prompt."""
    for entry in entries:
        for name in [x for x in entry.fields if folded(x) in ("outputs", "reference_outputs")]:
            entry.expand(name)
    plainly_named = any(entry.find(FIELDS["reference"], OUTPUTS) for entry in entries)
    for entry in entries:
        _take_prompt(entry)
        _take_tests(entry, named=bool(names.tests))
        read_assertions(entry, may_be_reference=not names.reference)
        if not names.reference and "reference" not in entry.data:
            _take_reference(entry, names, plainly_named=plainly_named)
        read_choices(entry)
        _store_reference(entry)


def _take_id(entry: Entry, path: str | None) -> None:
    name = (
        entry.locate(path) if path else next((x for x in FIELDS["id"] if x in entry.fields), None)
    )
    id = entry.take(name, "id") if name else None
    if isinstance(id, dict | list):
        raise InputError(f"{entry.where} has {clip(repr(id), 60)} as its id. Use text or a number.")
    if filled(id):
        entry.id = json.dumps(id) if isinstance(id, bool) else str(id).strip()
    entry.drop("id")  # it would be mistaken for the id that was named


def _take_task(entry: Entry, names: Names) -> Any:
    if names.task:
        return _take_named_task(entry, names.task)
    usual = [name for name in TASK_NAMES if name in entry.fields]
    if "input" in usual and not filled(entry.fields["input"]) and entry.find(["instruction"]):
        usual.remove("input")  # Alpaca leaves it empty where the instruction says all
    if len(usual) > 1 and "task" not in usual:
        raise InputError(
            f"{entry.where} has both {usual[0]!r} and {usual[1]!r}. Choose with --task-field."
        )
    name = next((x for x in (*usual, *names.recipe_task) if x in entry.fields), None)
    if name is None or isinstance(entry.fields[name], dict):
        for group in [x for x in entry.fields if folded(x) in ("inputs", "vars") or x == name]:
            entry.expand(group)
        inputs = entry.within(INPUTS)
        if "__expected" in "".join(entry.fields):  # in promptfoo's table, the rest are inputs
            inputs = [x for x in entry.fields if not x.startswith("__")]
        only_input = inputs[0] if len(inputs) == 1 else None
        name = entry.find(TASK_NAMES + OTHER_TASK_NAMES, INPUTS) or only_input
    if name is None:
        raise _no_task(entry, "Fill it in, or name its field with --task-field")
    return entry.take(name, "task")


def _take_named_task(entry: Entry, paths: Sequence[str]) -> Any:
    """The field that `--task-field` names. Several become paragraphs, in the order given."""
    parts = [entry.take(name, "task") for path in paths if (name := entry.locate(path))]
    if not parts:
        raise _no_task(entry, f"--task-field names {', '.join(map(repr, paths))}")
    entry.drop("task")
    if len(paths) == 1:
        return parts[0]
    texts = (x if isinstance(x, str) else as_json(x) for x in parts if filled(x))
    return "\n\n".join(text.strip() for text in texts)


def _no_task(entry: Entry, advice: str) -> InputError:
    present = clip(", ".join(map(repr, entry.fields)), 200) or "none"
    return InputError(f"{entry.where} has no task. {advice}; its other fields are {present}.")


def _humaneval(entry: Entry, names: Names) -> str | None:
    """HumanEval's task. Its tests are hidden, its solution is dropped, and its helpers stay."""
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


def _mt_bench(entry: Entry, names: Names) -> str | None:
    """MT-Bench's task, which is the last of the user's `turns`."""
    turns = decoded(entry.fields.get("turns"))
    if names.task or entry.find(TASK_NAMES) or not isinstance(turns, list):
        return None
    if not turns or not all(isinstance(turn, str) and turn.strip() for turn in turns):
        raise InputError(f"{entry.where} needs a list of the user's messages as its 'turns'.")
    entry.take("turns", "task")
    entry.data["turns"] = [turn.strip() for turn in turns]
    return str(turns[-1])


def is_chat(value: Any) -> bool:
    """Whether a value is a list of messages. A structured answer may have a `role` too."""
    return bool(value) and isinstance(value, list) and all(map(_is_message, value))


def _is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    typed = item.get("type") in ("human", "ai", "system", "tool")
    return typed or ("role" in item and ("content" in item or "tool_calls" in item))


def _read_chat(entry: Entry, given: list[dict[str, Any]]) -> None:
    """Make a chat's last request the task. The reply after it may become the reference."""
    turns = _turns(given, entry.where)
    asked = [n for n, turn in enumerate(turns) if turn["role"] == "user"]
    if turns[-1]["role"] == "system" and (not asked or turns[-2]["role"] == "assistant"):
        # OpenAI's evals may put the request in a system message.
        turns[-1], asked = {**turns[-1], "role": "user"}, [len(turns) - 1]
    if not asked or not (text := _text(turns[asked[-1]]).strip()):
        raise InputError(f"{entry.where} has a conversation in which the user asks nothing.")
    *earlier, request = turns[: asked[-1] + 1]
    later = turns[asked[-1] + 1 :]
    earlier += [turn for turn in later if turn["role"] == "system"]
    if replies := [turn for turn in later if turn["role"] == "assistant"]:
        entry.fields[f"{entry.roles['task'][0]}.reply"] = _text(replies[-1])
    entry.text = text
    entry.chat = [*earlier, request] if earlier or isinstance(request["content"], list) else ()


def _turns(given: list[dict[str, Any]], where: str) -> list[dict[str, Any]]:
    """Convert messages to OpenAI's chat format."""
    messages = [
        {"role": role, "content": x.get("content")}
        if (role := _EXAMPLE_ROLES.get(str(x.get("name"))))
        else x
        for x in given
    ]
    try:
        turns: list[dict[str, Any]] = convert_to_openai_messages(as_messages(messages))
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{where}: {clip(str(error), 300)}") from None
    return [{**x, "role": "system"} if x["role"] == "developer" else x for x in turns]


def _text(turn: dict[str, Any]) -> str:
    content = turn["content"] or ""
    return content if isinstance(content, str) else "\n".join(x.get("text", "") for x in content)


def _take_prompt(entry: Entry) -> None:
    if name := _text_field(entry, "instruction"):
        entry.surround(before=entry.take(name, "task"))
    if name := _text_field(entry, "system prompt"):
        turns = entry.chat or [{"role": "user", "content": entry.text}]
        entry.chat = [{"role": "system", "content": entry.take(name, "task")}, *turns]
    if name := entry.find(FIELDS["context"], INPUTS):
        entry.data["context"] = entry.take(name, "context")


def _text_field(entry: Entry, role: str) -> str | None:
    name = entry.find(FIELDS[role], INPUTS)
    return name if name and isinstance(entry.fields[name], str) else None


def _take_tests(entry: Entry, *, named: bool) -> None:
    data, other = entry.data, entry.find(FIELDS["tests, if it holds asserts"])
    name = entry.find(FIELDS["tests"]) or (other and "assert" in str(entry.fields[other]) and other)
    if name and not named:
        data["tests"] = entry.take(name, "tests")
    entry.drop("tests")
    if name := entry.find(FIELDS["hidden tests"]):
        data["hidden_tests"] = entry.take(name, "hidden tests")
    keys = [key for key in ("tests", "hidden_tests") if filled(data.get(key))]
    if not keys:
        return
    data |= {key: decoded(data[key]) for key in keys}
    # MBPP's tasks leave the function's name to the tests.
    if "test_list" in map(folded, entry.roles.get("tests", ())) and filled(data["tests"]):
        entry.surround(after=f"It must pass tests such as:\n{as_list(data['tests'])[0]}")
    if name := entry.find(FIELDS["entry point"]):  # the function that `check(candidate)` is given
        data["entry_point"] = entry.take(name, "test set-up")
    setup: list[str] = []
    while name := entry.find(FIELDS["set-up"]):
        setup += map(str, as_list(decoded(entry.take(name, "test set-up"))))
    if setup:
        data["setup"] = "\n".join(setup)
    if name := entry.find(FIELDS["set-up after the answer"]):  # it uses the answer's classes
        code = str(entry.take(name, "test set-up")).strip()
        data |= {key: [f"{code}\n{test}" for test in as_list(data[key])] for key in keys}


def _take_reference(entry: Entry, names: Names, *, plainly_named: bool) -> None:
    task = folded(entry.roles["task"][0])
    name = entry.find((*names.recipe_reference, *FIELDS["reference"]), OUTPUTS)
    if not name and not plainly_named:
        name = entry.find(FIELDS["other reference"], OUTPUTS)
        outputs = entry.within(OUTPUTS)  # LangSmith's only output may have any name
        if not name and len(outputs) == 1 and (INPUTS.match(task) or "." in outputs[0]):
            name = outputs[0]
    if name := name or entry.find((f"{task}.reply",)):
        entry.data["reference"] = entry.take(name, "reference")


def _store_reference(entry: Entry) -> None:
    """Store the reference under the key that evaluators read, and drop any field of that name."""
    value = entry.data.pop("reference", None)
    entry.drop("answer", "expected")
    name = folded(entry.roles["reference"][0]) if "reference" in entry.roles else ""
    # Any other cell that looks like a list may be the answer itself.
    if name.endswith(("answers", "references", "targets", "ideal")) or '"content"' in str(value):
        value = decoded(value)
    is_output = "output" in name and "answer" not in name
    if filled(value := _accepted(value, entry.where, whole=is_output)):
        entry.data["expected" if name == "expected" else "answer"] = value


def _accepted(value: Any, where: str, *, whole: bool = False) -> Any:
    """The right answer, or a list of right answers. With `whole`, a list is itself the answer."""
    if is_chat(messages := as_list(value)):
        return _text(_turns(messages, where)[-1])
    if isinstance(value, dict) and "text" in value and set(value) <= {"text", "answer_start"}:
        return value["text"]  # SQuAD's
    if isinstance(value, list) and not whole:
        return [x for one in value for x in as_list(_accepted(one, where, whole=True)) if filled(x)]
    return as_json(value) if isinstance(value, dict | list) and value else value
