"""Decide how a task file's tests, references and context are used, and tell the user."""

from argparse import Namespace
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langgraph_reflexion.cli.tasks.entry import RECIPE_FIELDS, Entry, RecipeFields, filled
from langgraph_reflexion.cli.tasks.files import TaskFile
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.prompting import paragraphs
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.experiments.batch import Task, as_tasks
from langgraph_reflexion.graphs.recipes import library
from langgraph_reflexion.nodes import ExactMatch, PythonTests
from langgraph_reflexion.nodes.evaluators.exact_match import worked_result
from langgraph_reflexion.nodes.evaluators.expectations import Agreement, Assertions
from langgraph_reflexion.nodes.evaluators.grading import When

SHORT_WORDS, SHORT_BYTES = 12, 80
MAX_NAMES = 30
ANSWER_ALONE = "Reply with the answer alone, in as few words as possible."
_REFERENCE_KEYS = ("answer", "expected")
_SELF_GRADING = ("qa", "sql", "classify")  # these recipes compare with the reference themselves
_MATCHES = {"exact": "exact match", "judge": "shown to a judge", "own": "for --evaluator"}


class Grading:
    """How a file's tasks are graded. The whole file decides, so that `--limit` changes nothing.

    `match` is `exact`, `judge` or `none`, as for `--match`, or `own` where `--evaluator` grades.
    """

    def __init__(self, file: TaskFile, options: Namespace) -> None:
        self._file, self._options, self._recipe = file, options, options.recipe
        tests = (x.data.get(key) for x in file.entries for key in ("tests", "hidden_tests"))
        asked = self._recipe == "code" or bool(options.tests_field)
        # Where nobody asked for tests, a column of that name may hold anything.
        self._runs_tests = asked or (not self._recipe and any("assert" in str(x) for x in tests))
        self.references = [
            x.data[key] for x in file.entries for key in _REFERENCE_KEYS if key in x.data
        ]
        self.match = self._chosen_match()

    def tasks(self) -> list[Task]:
        """The tasks to run, up to `--limit`."""
        entries = self._file.entries[: self._options.limit]
        tasks = as_tasks({**x.record, "id": x.id or x.default_id} for x in entries)
        return [
            replace(task, data=self._data(task.data), chat=self._chat(entry), source=entry.source)
            for task, entry in zip(tasks, entries, strict=True)
        ]

    def evaluators(self) -> list[When]:
        """The evaluators that some task needs and the recipe lacks."""
        found = [When(Assertions.applies, Assertions()), When(Agreement.applies, Agreement())]
        if self._recipe not in _SELF_GRADING and self.match != "own":
            found.insert(0, When(_has_reference, ExactMatch()))
        if self._runs_tests and self._recipe != "code":
            tests = PythonTests(sandbox=not self._options.no_sandbox)
            found.insert(0, When(lambda data: filled(data.get("tests")), tests))
        data = [self._data(entry.data) for entry in self._file.entries]
        return [when for when in found if any(map(when.applies, data))]

    def options(self) -> dict[str, Any]:
        """The loop's options for running tests. The code recipe runs hidden ones by itself."""
        sandbox = not self._options.no_sandbox
        if self._recipe == "code":
            return {"sandbox": sandbox}
        if not self._runs_tests:
            return {}
        hidden = PythonTests(key="hidden_tests", name="hidden_tests", sandbox=sandbox)
        return {"hidden": When(lambda data: filled(data.get("hidden_tests")), hidden)}

    def fields_line(self) -> str:
        """The line that says which field has which role. It is empty for tasks of plain text."""
        file, options = self._file, self._options
        if file.plain and not file.unused:
            return ""
        used: dict[str, dict[str, None]] = {"task": {}}
        unused, counts, total = dict(file.unused), Counter[str](), len(file.entries)
        recipe_reads = RECIPE_FIELDS.get(self._recipe, RecipeFields()).other
        for entry in file.entries:
            for role, names in entry.roles.items():
                if self._uses(role, entry):
                    used.setdefault(role, {}).update(dict.fromkeys(names))
                    counts[role] += 1
                else:
                    unused |= dict.fromkeys(names)
            for name in self._without_a_role(entry):
                if name in recipe_reads:
                    used.setdefault("recipe", {})[name] = None
                elif options.evaluator and name in entry.fields:
                    used.setdefault("for --evaluator", {})[name] = None
                else:
                    unused[name] = None
        how = "same rows" if (self._recipe, self.match) == ("sql", "exact") else None
        parts = []
        for role, own in used.items():
            notes = [how or _MATCHES[self.match]] if role == "reference" else []
            notes += [f"in {counts[role]} of {total}"] if 0 < counts[role] < total else []
            parts.append(f"{role}: {_listed(own)}" + (f" ({', '.join(notes)})" if notes else ""))
        return f"Fields. {'; '.join(parts)}; unused: {_listed(unused) or 'none'}."

    def _without_a_role(self, entry: Entry) -> list[str]:
        variables = entry.roles.get("assertions", ())
        names = [x for x, value in entry.fields.items() if x not in variables and filled(value)]
        turns = ["earlier turns"] if entry.chat and sees_only_the_task(self._options) else []
        return [*names, *entry.dropped, *turns]

    def _uses(self, role: str, entry: Entry) -> bool:
        match role:
            case "reference":
                return self.match != "none" and _has_reference(entry.data)
            case "tests" | "hidden tests" | "test set-up":
                return self._runs_tests
            case "context":
                return self._recipe == "qa" or (not self._recipe and bool(_context(entry)))
        return True

    def _chosen_match(self) -> str:
        options, given = self._options, self.references
        if not given and options.match in ("exact", "judge"):
            raise InputError(
                "--match needs tasks with a reference. Name it with --reference-field."
            )
        if options.match or not given:
            return str(options.match or "none")
        if self._recipe in _SELF_GRADING:
            return "exact"
        if options.evaluator:
            return "own"
        # Beside tests, or for writing, a reference is only one of many right answers.
        if (self._recipe or self._runs_tests) and not options.reference_field:
            return "none"
        return "exact" if not options.rubric and all(map(_is_short, given)) else "judge"

    def _data(self, data: dict[str, Any]) -> dict[str, Any]:
        """A task's data, with the reference under the key of the evaluator that should use it."""
        key = next((key for key in _REFERENCE_KEYS if key in data), None)
        if self.match in ("exact", "own") or not key:
            return data
        rest = {name: value for name, value in data.items() if name != key}
        return rest | {"judged_answer": data[key]} if self.match == "judge" else rest

    def _chat(self, entry: Entry) -> list[dict[str, Any]]:
        """A task's messages. With no recipe, they show the context and ask for a bare answer."""
        told = self._options.instructions or self._options.agent
        told = told or any(x["role"] == "system" for x in entry.chat)
        bare = self.match == "exact" and _has_reference(entry.data) and not told
        if self._recipe or not (system := paragraphs(_context(entry), ANSWER_ALONE * bare)):
            return list(entry.chat)
        turns = entry.chat or [{"role": "user", "content": entry.text}]
        return [{"role": "system", "content": system}, *turns]


def sees_only_the_task(options: Namespace) -> bool:
    """Whether the actor has a prompt of its own, with no place for earlier turns or examples."""
    return options.recipe in ("translate", "alfworld") or options.react


def _listed(names: Mapping[str, None]) -> str:
    shown = ", ".join(repr(headline(name, 60)) for name in list(names)[:MAX_NAMES])
    return shown + (f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else "")


def _has_reference(data: Mapping[str, Any]) -> bool:
    return any(key in data for key in _REFERENCE_KEYS)


def _is_short(reference: Any) -> bool:
    """Whether a reference is short enough for a right answer to match it exactly."""
    if isinstance(reference, list):
        return any(map(_is_short, reference))
    text = (worked_result(str(reference)) or str(reference)).strip()
    # Chinese has no spaces between its words.
    return (
        "\n" not in text
        and len(text.split()) <= SHORT_WORDS
        and len(text.encode(errors="replace")) <= SHORT_BYTES
    )


def _context(entry: Entry) -> str:
    try:
        return library.context_text(entry.data)
    except InputError:
        return ""
