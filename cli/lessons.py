"""`reflexion lessons`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from langgraph_reflexion.cli.report import report
from langgraph_reflexion.cli.terminal import Terminal, print_json
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.experiments.display.wording import effect, record
from langgraph_reflexion.memory import Lesson, LessonStore
from langgraph_reflexion.memory.chroma.database import is_server
from langgraph_reflexion.models.names import load_embeddings

SHORT_ID = 8
_SHOWN = """id text kind status reach effect record author user task steps check failure fix
    copies run_id created_at"""


def main(options: Namespace) -> int:
    embeddings, output = load_embeddings(options.embeddings), Output(options.json)
    missing = not (is_server(options.memory) or Path(options.memory).expanduser().exists())
    if missing and options.action not in ("add", "load", "list", "search"):
        raise InputError(f"There is no lesson store at {options.memory}. Name one with --memory.")
    if options.action == "reembed":
        output.count("reembedded", LessonStore.reembed(options.memory, embeddings))
        return 0
    # Looking must not leave a new folder behind.
    location = None if missing and options.action in ("list", "search") else options.memory
    with LessonStore(location, embeddings=embeddings, namespace=options.namespace) as store:
        match options.action:
            case "list":
                output.table(store.lessons(), store)
            case "report":
                report(store, options.html, as_json=options.json)
            case "examples":
                output.examples(store.examples())
            case "search":
                output.table(_search(store, options.text), store)
            case "show":
                output.whole(_find(store, options.id))
            case "add":
                output.whole(store.add(options.text, task=options.task, trial=options.trial))
            case "edit":
                output.whole(store.edit(_find(store, options.id).id, options.text))
            case "delete":
                store.delete(_find(store, options.id).id)
                output.count("deleted", 1)
            case "export":
                output.count("exported", store.export(options.file))
            case "load":
                output.count("loaded", store.load(options.file))
    return 0


def _search(store: LessonStore, text: str) -> list[Lesson]:
    containing = [
        lesson
        for lesson in store.lessons()
        if text.casefold() in f"{lesson.text}\n{lesson.task or ''}".casefold()
    ]
    return list({lesson.id: lesson for lesson in [*containing, *store.recall(text)]}.values())


def _find(store: LessonStore, id: str) -> Lesson:
    """By its id, or by a start of it that no other shares."""
    matches = [x for x in store.records().all_lessons() if id and x.id.startswith(id)]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} lessons have an id that starts with {id!r}. Give more.")
    return matches[0] if matches else store.get(id)


class Output:
    def __init__(self, as_json: bool) -> None:
        self.as_json, self.terminal = as_json, Terminal()

    def count(self, verb: str, lessons: int) -> None:
        if self.as_json:
            print_json({verb: lessons})
        else:
            self.terminal.line(f"{verb.capitalize()} {lessons} lesson{'s' * (lessons != 1)}.")

    def table(self, lessons: Sequence[Lesson], store: LessonStore) -> None:
        if self.as_json:
            for lesson in lessons:
                self.whole(lesson)
        elif lessons:
            rows = [
                [
                    x.id[:SHORT_ID],
                    x.status,
                    x.reach,
                    f"{x.helped}/{x.uses}",
                    headline(x.text, 160),
                ]
                for x in lessons
            ]
            self.terminal.table([["Id", "Status", "Reach", "Helped", "Lesson"], *rows], wrap_from=4)
        else:
            self.terminal.line(f"No lessons found in the namespace {store.namespace!r}.")
            if others := [name for name in store.namespaces() if name != store.namespace]:
                self.terminal.line(f"Other namespaces: {', '.join(map(repr, others))}")

    def examples(self, examples: Sequence[Lesson]) -> None:
        if self.as_json:
            for example in examples:
                self.whole(example)
        elif examples:
            rows = [
                [x.id[:SHORT_ID], x.status, headline(x.task or "", 100), headline(x.text, 160)]
                for x in examples
            ]
            self.terminal.table([["Id", "Status", "Task", "Answer"], *rows], wrap_from=2)
        else:
            self.terminal.line("No examples found.")

    def whole(self, lesson: Lesson) -> None:
        measured = lesson.effect and lesson.effect._asdict()
        fields = {**asdict(lesson), "reach": lesson.reach, "effect": measured}
        if self.as_json:
            print_json(fields)
            return
        fields |= {"record": record(fields), "effect": measured and effect(measured)}
        for name in _SHOWN.split():
            if fields[name]:
                self.terminal.field(name, fields[name], "bold", indent=0)
