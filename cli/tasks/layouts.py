"""Give roles to the fields beside the task, as the common data sets name them."""

import json
from collections.abc import Sequence
from typing import Any

from langgraph_reflexion.cli.tasks import chats
from langgraph_reflexion.cli.tasks.choices import read_choices
from langgraph_reflexion.cli.tasks.entry import INPUTS, OUTPUTS, Entry, decoded, filled, folded
from langgraph_reflexion.cli.tasks.promptfoo import read_assertions
from langgraph_reflexion.cli.tasks.records import Names

REFERENCE_NAMES = (
    *("answer", "expected", "answers", "answerkey", "answer_key", "correct_answer", "final_answer"),
    *("expected_answer", "expected_output", "reference", "references", "reference_answer"),
    *("reference_output", "ground_truth", "gold", "gold_answer", "ideal", "target", "targets"),
    "target_text",
)
# These may as well be a tag or an earlier model's reply, so any name above wins in the whole file.
VAGUE_NAMES = ("output", "outputs", "solution", "completion", "response", "label", "correct")
TEST_NAMES = ("test_list", "test", "test_cases", "unit_tests", "asserts")


def give_roles(entries: Sequence[Entry], names: Names) -> None:
    for entry in entries:
        for name in [x for x in entry.fields if folded(x) in ("outputs", "reference_outputs")]:
            entry.open(name)
    plainly_named = any(entry.find(REFERENCE_NAMES, OUTPUTS) for entry in entries)
    for entry in entries:
        _prompt(entry)
        _tests(entry, named=bool(names.tests))
        read_assertions(entry, may_be_reference=not names.reference)
        if not names.reference and "reference" not in entry.data:
            _find_reference(entry, plainly_named, tuple(names.reference_aliases))
        read_choices(entry)
        _settle_reference(entry)


def _prompt(entry: Entry) -> None:
    if name := _text_field(entry, ("instruction",)):
        entry.reword(before=entry.take(name, "task"))
    if name := _text_field(entry, ("system_prompt",)):  # a plain `system` is often a model's name
        turns = entry.chat or [{"role": "user", "content": entry.text}]
        entry.chat = [{"role": "system", "content": entry.take(name, "task")}, *turns]
    if name := entry.find(("context", "passage"), INPUTS):
        entry.data["context"] = entry.take(name, "context")


def _text_field(entry: Entry, names: tuple[str, ...]) -> str | None:
    name = entry.find(names, INPUTS)
    return name if name and isinstance(entry.fields[name], str) else None


def _tests(entry: Entry, *, named: bool) -> None:
    data, fields = entry.data, entry.fields
    name = None if named else entry.find(("tests", *TEST_NAMES))
    if name and (folded(name) in ("tests", "test_list") or "assert" in str(fields[name])):
        data["tests"] = entry.take(name, "tests")
    entry.drop("tests")
    if name := entry.find(("hidden_tests", "challenge_test_list")):
        data["hidden_tests"] = entry.take(name, "hidden tests")
    keys = [key for key in ("tests", "hidden_tests") if filled(data.get(key))]
    if not keys:
        return
    data |= {key: decoded(data[key]) for key in keys}
    # MBPP's tasks leave the function's name to the tests.
    if "test_list" in map(folded, entry.roles.get("tests", ())) and filled(data["tests"]):
        entry.reword(after=f"It must pass tests such as:\n{_listed(data['tests'])[0]}")
    if name := entry.find(("entry_point",)):  # the function that `check(candidate)` is given
        entry.data["entry_point"] = entry.take(name, "test set-up")
    setup: list[str] = []
    while name := entry.find(("test_imports", "setup")):
        setup += map(str, _listed(decoded(entry.take(name, "test set-up"))))
    if setup:
        data["setup"] = "\n".join(setup)
    # It builds objects of classes that the answer defines, so it cannot run before the answer.
    if name := entry.find(("test_setup_code",)):
        code = str(entry.take(name, "test set-up")).strip()
        data |= {key: [f"{code}\n{test}" for test in _listed(data[key])] for key in keys}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _find_reference(entry: Entry, plainly_named: bool, aliases: tuple[str, ...]) -> None:
    task = entry.roles["task"][0]
    name = entry.find(aliases, OUTPUTS) or entry.find(REFERENCE_NAMES, OUTPUTS)
    if not name and not plainly_named:
        outputs = entry.within(OUTPUTS)
        grouped = len(outputs) == 1 and (INPUTS.match(folded(task)) or "." in outputs[0])
        name = entry.find(VAGUE_NAMES, OUTPUTS) or (outputs[0] if grouped else None)
    if name := name or entry.find((folded(f"{task}.reply"),)):
        entry.data["reference"] = entry.take(name, "reference")


def _settle_reference(entry: Entry) -> None:
    """It goes under `answer`, where nothing else may pose as it."""
    value = entry.data.pop("reference", None)
    entry.drop("answer", "expected")
    name = folded(entry.roles["reference"][0]) if "reference" in entry.roles else ""
    if name.endswith(("answers", "references", "targets", "ideal")) or '"content"' in str(value):
        value = decoded(value)
    if filled(
        value := _accepted(value, entry.where, whole="output" in name and "answer" not in name)
    ):
        entry.data["expected" if name == "expected" else "answer"] = value


def _accepted(value: Any, where: str, *, whole: bool = False) -> Any:
    """One answer, or a list of those that count. With `whole`, a list is itself the answer."""
    if chats.is_chat(turns := _listed(value)):
        return chats.text_of(chats.turns_of(turns, where)[-1])
    if isinstance(value, dict) and value:
        if "aliases" in value and "value" in value:  # TriviaQA
            return [value["value"], *_listed(value["aliases"])]
        if "text" in value and set(value) <= {"text", "answer_start"}:  # SQuAD
            return value["text"]
    elif isinstance(value, list) and not whole:
        return [x for one in value for x in _listed(_accepted(one, where, whole=True)) if filled(x)]
    if isinstance(value, dict | list) and value:
        return json.dumps(value, ensure_ascii=False, default=str)
    return value
