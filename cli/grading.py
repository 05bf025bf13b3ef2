"""Put what a task file supplies to use: its tests, its reference and its context."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langgraph_reflexion.cli.tasks.entry import Entry, filled
from langgraph_reflexion.cli.tasks.files import TaskFile
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.prompting import paragraphs
from langgraph_reflexion.experiments.batch.task import Task, as_tasks
from langgraph_reflexion.graphs.recipes import library
from langgraph_reflexion.nodes import ExactMatch, PythonTests
from langgraph_reflexion.nodes.evaluators.expectations import Agreement, Assertions
from langgraph_reflexion.nodes.evaluators.grading import When
from langgraph_reflexion.nodes.evaluators.wording import worked_result

SHORT_WORDS = 12
ANSWER_ALONE = "Reply with the answer alone, in as few words as possible."
_REFERENCE_KEYS = ("answer", "expected")
_SELF_GRADING = ("qa", "sql", "classify")  # these recipes compare with the reference themselves


class Grading:
    """Decided from the whole file, so that raising `--limit` changes nothing."""

    def __init__(self, file: TaskFile, options: Namespace) -> None:
        self._file, self._options, self._recipe = file, options, options.recipe
        tests = (x.data.get(key) for x in file.entries for key in ("tests", "hidden_tests"))
        asked = self._recipe == "code" or bool(options.tests_field)
        # Where nobody asked for tests, a column of that name may hold anything.
        self._runs_tests = asked or (not self._recipe and any("assert" in str(x) for x in tests))
        self.match = self._chosen_match()

    def tasks(self) -> list[Task]:
        entries = self._file.entries[: self._options.limit]
        tasks = as_tasks({**x.record, "id": x.id or x.default_id} for x in entries)
        return [
            replace(task, data=self._data(task.data), chat=self._chat(entry), source=entry.source)
            for task, entry in zip(tasks, entries, strict=True)
        ]

    def evaluators(self) -> list[When]:
        """Those that some task needs, and that the recipe lacks."""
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

    def uses(self, role: str, entry: Entry) -> bool:
        match role:
            case "reference":
                return self.match != "none" and _has_reference(entry.data)
            case "tests" | "hidden tests" | "test set-up":
                return self._runs_tests
            case "context":
                return self._recipe == "qa" or (not self._recipe and bool(_context(entry)))
        return True

    def _chosen_match(self) -> str:
        options, given = self._options, references_in(self._file)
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
        key = next((key for key in _REFERENCE_KEYS if key in data), None)
        if self.match in ("exact", "own") or not key:
            return data
        rest = {name: value for name, value in data.items() if name != key}
        return rest | {"judged_answer": data[key]} if self.match == "judge" else rest

    def _chat(self, entry: Entry) -> list[dict[str, Any]]:
        """Without a recipe, nothing else would show the context or ask for a bare answer."""
        told = self._options.instructions or self._options.agent
        told = told or any(x["role"] == "system" for x in entry.chat)
        bare = self.match == "exact" and _has_reference(entry.data) and not told
        if self._recipe or not (system := paragraphs(_context(entry), ANSWER_ALONE * bare)):
            return list(entry.chat)
        turns = entry.chat or [{"role": "user", "content": entry.text}]
        return [{"role": "system", "content": system}, *turns]


def references_in(file: TaskFile) -> list[Any]:
    return [x.data[key] for x in file.entries for key in _REFERENCE_KEYS if key in x.data]


def _has_reference(data: Mapping[str, Any]) -> bool:
    return any(key in data for key in _REFERENCE_KEYS)


def _is_short(reference: Any) -> bool:
    """Whether a right answer can be expected to match it."""
    if isinstance(reference, list):
        return any(map(_is_short, reference))
    text = (worked_result(str(reference)) or str(reference)).strip()
    # Chinese has no spaces between its words.
    return (
        "\n" not in text
        and len(text.split()) <= SHORT_WORDS
        and len(text.encode(errors="replace")) <= 80
    )


def _context(entry: Entry) -> str:
    try:
        return library.context_text(entry.data)
    except InputError:
        return ""
