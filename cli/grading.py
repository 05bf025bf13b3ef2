"""Put what a task file supplies to use, and say what is left over."""

from argparse import Namespace
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langgraph_reflexion.cli.tasks.entry import Entry, filled
from langgraph_reflexion.cli.tasks.files import TaskFile
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.prompting import paragraphs
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.experiments.batch.task import Task, as_tasks
from langgraph_reflexion.graphs.recipes import library
from langgraph_reflexion.nodes import ExactMatch, PythonTests
from langgraph_reflexion.nodes.evaluators.expectations import Agreement, Assertions
from langgraph_reflexion.nodes.evaluators.grading import When

SHORT_WORDS = 12
ANSWER_ALONE = "Reply with the answer alone, in as few words as possible."
_REFERENCE_KEYS = ("answer", "expected")
_READS = {"translate": ("glossary", "source_language", "target_language"), "alfworld": ("game",)}


class Grading:
    """Decided from the whole file, so that raising `--limit` changes nothing."""

    def __init__(self, file: TaskFile, options: Namespace) -> None:
        self._file, self._options, self._recipe = file, options, options.recipe
        tests = (x.data.get(key) for x in file.entries for key in ("tests", "hidden_tests"))
        # Without the recipe, a column of that name may hold anything.
        code = (x for x in tests if filled(x) and (options.tests_field or "assert" in str(x)))
        self._runs_tests = self._recipe == "code" or (not self._recipe and any(code))
        self._match = self._chosen_match()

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
        if self._recipe != "qa":
            found.insert(0, When(_has_reference, ExactMatch()))
        if self._runs_tests and not self._recipe:
            found.insert(0, When(lambda data: filled(data.get("tests")), PythonTests()))
        data = [self._data(entry.data) for entry in self._file.entries]
        return [when for when in found if any(map(when.applies, data))]

    def options(self) -> dict[str, Any]:
        """What a loop without a recipe needs beside its evaluators."""
        if self._recipe or not self._runs_tests:
            return {}
        hidden = PythonTests(key="hidden_tests", name="hidden_tests")
        return {"hidden": When(lambda data: filled(data.get("hidden_tests")), hidden)}

    def line(self) -> str:
        """Which field is what. Empty for tasks that are plain text."""
        if self._file.plain and not self._file.unused:
            return ""
        used: dict[str, dict[str, None]] = {"task": {}}
        unused, counts, total = dict(self._file.unused), Counter[str](), len(self._file.entries)
        for entry in self._file.entries:
            for role, names in entry.roles.items():
                if self._uses(role, entry):
                    used.setdefault(role, {}).update(dict.fromkeys(names))
                    counts[role] += 1
                else:
                    unused |= dict.fromkeys(names)
            unused |= dict.fromkeys(self._left_over(entry))
        parts = []
        for role, own in used.items():
            how = {"exact": "exact match", "judge": "shown to a judge"}.get(self._match)
            notes = [how] if role == "reference" and how else []
            notes += [f"in {counts[role]} of {total}"] * (counts[role] < total)
            parts.append(f"{role}: {_listed(own)}" + (f" ({', '.join(notes)})" if notes else ""))
        return f"Fields. {'; '.join(parts)}; unused: {_listed(unused) or 'none'}."

    def _chosen_match(self) -> str:
        options = self._options
        given = [
            x.data[key] for x in self._file.entries for key in _REFERENCE_KEYS if key in x.data
        ]
        if not given and options.match in ("exact", "judge"):
            raise InputError(
                "--match needs tasks with a reference. Name it with --reference-field."
            )
        if options.match or not given:
            return str(options.match or "none")
        if self._recipe == "qa":
            return "exact"
        # Beside tests, or for writing, a reference is only one of many right answers.
        if (self._recipe or self._runs_tests) and not options.reference_field:
            return "none"
        return "exact" if not options.rubric and all(map(_is_short, given)) else "judge"

    def _data(self, data: dict[str, Any]) -> dict[str, Any]:
        if self._match == "exact" or not (
            key := next(filter(data.__contains__, _REFERENCE_KEYS), None)
        ):
            return data
        rest = {name: value for name, value in data.items() if name != key}
        return rest | {"judged_answer": data[key]} if self._match == "judge" else rest

    def _chat(self, entry: Entry) -> list[dict[str, Any]]:
        """Without a recipe, nothing else would show the context or ask for a bare answer."""
        told = self._options.instructions or any(x["role"] == "system" for x in entry.chat)
        bare = self._match == "exact" and _has_reference(entry.data) and not told
        if self._recipe or not (system := paragraphs(_context(entry), ANSWER_ALONE * bare)):
            return list(entry.chat)
        turns = entry.chat or [{"role": "user", "content": entry.text}]
        return [{"role": "system", "content": system}, *turns]

    def _uses(self, role: str, entry: Entry) -> bool:
        match role:
            case "reference":
                return self._match != "none" and any(key in entry.data for key in _REFERENCE_KEYS)
            case "tests" | "hidden tests" | "test set-up":
                return self._runs_tests
            case "context":
                return self._recipe == "qa" or (not self._recipe and bool(_context(entry)))
        return True

    def _left_over(self, entry: Entry) -> list[str]:
        known = (*_READS.get(self._recipe, ()), *entry.roles.get("assertions", ()))
        names = [
            name for name, value in entry.fields.items() if name not in known and filled(value)
        ]
        alone = self._recipe in _READS or self._options.react  # these are shown only the task
        return [*names, *entry.dropped, *(["earlier turns"] if entry.chat and alone else [])]


def _has_reference(data: Mapping[str, Any]) -> bool:
    return any(key in data for key in _REFERENCE_KEYS)


def _is_short(reference: Any) -> bool:
    """Whether a right answer can be expected to match it. GSM8K's result follows `####`."""
    if isinstance(reference, list):
        return any(map(_is_short, reference))
    text = str(reference).rpartition("\n####")[2].strip()
    # Chinese has no spaces between its words.
    return (
        "\n" not in text
        and len(text.split()) <= SHORT_WORDS
        and len(text.encode(errors="replace")) <= 80
    )


def _context(entry: Entry) -> str:
    try:
        pages = library.paragraphs(entry.data)
    except InputError:
        return ""
    return paragraphs(*(f"{title}: {text}" if title else text for title, text in pages))


def _listed(names: Mapping[str, None]) -> str:
    shown = [repr(headline(name, 60)) for name in list(names)[:30]]
    return ", ".join(shown) + (f" and {len(names) - 30} more" if len(names) > 30 else "")
