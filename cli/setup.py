"""Turn the options that `run` and `compare` share into tasks and a loop."""

import os
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.objects import (
    EXAMPLES,
    agent_named,
    evaluators_named,
    model_when_needed,
    open_store,
)
from langgraph_reflexion.cli.tasks.files import FIELD_OPTIONS, TaskFile
from langgraph_reflexion.cli.tasks.grading import Grading, sees_only_the_task
from langgraph_reflexion.cli.terminal import Terminal, print_json
from langgraph_reflexion.core.documents import read_document, read_text
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.experiments.batch import Task, check_tasks
from langgraph_reflexion.graphs import Limits, create_reflexion, recipes
from langgraph_reflexion.graphs.recipes.classify import distinct_labels
from langgraph_reflexion.graphs.recipes.general import GENERAL_CRITERIA, answered
from langgraph_reflexion.graphs.recipes.sql.database import Database
from langgraph_reflexion.graphs.reflexion import Graph
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.memory.proof.holdout import HOLDOUT
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import CommandCheck, Rubric
from langgraph_reflexion.nodes.evaluators.grading import When

_LOOP_OPTIONS = ("instructions", "threshold", "max_attempts", "strategy", "candidates")
# The recipes that take each option. `None` is the loop without a recipe.
_RECIPE_OPTIONS = {
    "one_prompt": (None, "translate"),
    "react": ("qa",),
    "max_steps": ("alfworld", "qa"),
    "source": ("translate",),
    "target": ("translate",),
    "glossary": ("translate",),
    "database": ("sql",),
    "labels": ("classify",),
    "from_memory": ("classify",),
}
_RECORDED_OPTIONS = (
    *(*FIELD_OPTIONS, "agent", "evaluator", "irreversible", "repeatable"),
    *("reveal", "examples", "holdout"),
)


class Setup:
    """The loop that the command's options describe.

    Attributes:
        recipe: The factory, which takes `actor`, `evaluators` and `loop_options`.
        settings: What the results depend on. A results file stores it, to refuse a changed set-up.
    """

    def __init__(self, options: Namespace, file: TaskFile) -> None:
        self._options, self._file, self.grading = options, file, Grading(file, options)
        chosen = _given(options, *_LOOP_OPTIONS, *_RECIPE_OPTIONS)
        _check_together(options, chosen)
        encoding = options.encoding
        if options.glossary:
            chosen["glossary"] = read_document(options.glossary, encoding)
        if options.recipe == "classify":
            chosen["labels"] = _labels(options, self.grading.references)
        rubric = Rubric.from_file(options.rubric, encoding=encoding) if options.rubric else None
        self.settings = {
            "model": options.model,
            "recipe": options.recipe,
            "checks": options.check,
            "rubric": rubric and digest(repr(rubric.criteria)),
            "patience": options.patience,
            **_given(options, *_RECORDED_OPTIONS),
            **chosen,
        }
        if options.database:
            chosen["database"] = database = Database(options.database, encoding=encoding)
            self.settings["database"] = digest(database.schema)
        self.loop_options = {**self.grading.options(), **chosen, "limits": _limits(options)}
        self.actor = agent_named(options.agent) if options.agent else options.model
        if options.agent:
            self.loop_options["model"] = model_when_needed(options.model)

        self.recipe: Callable[..., Graph] = create_reflexion
        default: Any = Rubric(GENERAL_CRITERIA)
        if options.recipe:
            self.recipe, default = getattr(recipes, f"create_{options.recipe}"), None
        elif self.loop_options.pop("one_prompt", False):
            self.recipe, default = recipes.create_one_prompt, answered
            self.loop_options |= {"criteria": rubric.criteria} if rubric else {}
            rubric = None  # its criteria go into the one prompt, and no judge runs
        self.evaluators = self._evaluators(rubric, default)

    def build(self, evaluators: Any = None, **more: Any) -> Graph:
        """Compile the loop, with more options."""
        return self.recipe(self.actor, evaluators or self.evaluators, **self.loop_options | more)

    def checked_tasks(self) -> list[Task]:
        """Check the tasks on a stand-in model, so that bad input is refused before a download."""
        options = dict(self.loop_options)
        if options.get("strategy") == "auto":  # it needs a memory, which is not open yet
            del options["strategy"]
        actor = ScriptedChatModel([]) if isinstance(self.actor, str) else self.actor
        return check_tasks(self.recipe(actor, self.evaluators, **options), self.grading.tasks())

    def store(self, location: str | None) -> LessonStore:
        """Open a store, with the defaults that suit this recipe and this command."""
        options = self._options
        examples = 0 if sees_only_the_task(options) else EXAMPLES
        holdout = 0 if options.command == "compare" else HOLDOUT  # its other arms are the control
        return open_store(location, options, examples, holdout)

    def print_fields(self, *, resumes_first_release: bool = False) -> None:
        """Say how the task file was read."""
        if line := self.grading.fields_line():
            if resumes_first_release:
                line += " Some results are from an older version, which used fewer fields."
            Terminal(stderr=True).line(line, "dim")

    def print_tasks(self) -> None:
        """Print the tasks as they were read, for `--dry-run`."""
        self.print_fields()
        terminal = Terminal()
        for number, entry in enumerate(self._file.entries[: self._options.limit], 1):
            record: dict[str, Any] = entry.record | ({"messages": entry.chat} if entry.chat else {})
            if self._options.json:
                print_json(record)
            else:
                data = ", ".join(name for name in record if name not in ("id", "task"))
                text = headline(record["task"], 120) + (f" [{data}]" if data else "")
                terminal.field(record.get("id", str(number)), text, indent=0)

    def _evaluators(self, rubric: Rubric | None, default: Any) -> list[Any]:
        """The task file's evaluators and the user's. `default` grades a task that has none."""
        named: list[Any] = [CommandCheck(command) for command in self._options.check]
        named += evaluators_named(self._options.evaluator) + ([rubric] if rubric else [])
        own = self.grading.evaluators()
        if default and not named:
            named = [When(lambda data: not any(x.applies(data) for x in own), default)]
        return [*own, *named]


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    """The options that the user gave. 0 counts as given."""
    values = ((name, getattr(options, name, None)) for name in names)
    return {name: x for name, x in values if x is not False and x not in (None, [])}


def _check_together(options: Namespace, chosen: dict[str, Any]) -> None:
    """Refuse options that do not go together."""
    for name, allowed in _RECIPE_OPTIONS.items():
        if name in chosen and options.recipe not in allowed:
            recipes_named = " or ".join(filter(None, allowed))
            raise InputError(f"--{name.replace('_', '-')} goes with --recipe {recipes_named}.")
    if options.agent and (options.recipe or options.one_prompt):
        raise InputError("--agent is the actor. Leave out --recipe and --one-prompt.")
    if options.recipe == "sql" and not options.database:
        raise InputError(
            "--recipe sql needs --database: a SQLite file, or a script that builds one."
        )
    if options.recipe == "qa" and options.max_steps and not options.react:
        Terminal(stderr=True).line("--max-steps has no effect on qa without --react.", "yellow")


def _limits(options: Namespace) -> Limits:
    repeatable = options.repeatable or ()
    return Limits(
        patience=options.patience,
        irreversible_tools=options.irreversible or (),
        repeatable_tools="all" if "all" in repeatable else repeatable,
    )


def _labels(options: Namespace, references: list[Any]) -> Any:
    """The labels for `--recipe classify`: from `--labels`, or else from the file's references."""
    if not options.labels:
        if len(found := distinct_labels(references)) < 2:
            raise InputError(
                "The tasks have fewer than two labels. Name their field with --reference-field, "
                "or list them with --labels."
            )
        return found
    path = Path(options.labels)
    if "," in options.labels and not os.path.isfile(path):  # noqa: PTH113 (a list may be too long for a path)
        lines = options.labels.split(",")
    elif path.suffix.lower() in (".json", ".yaml", ".yml"):
        return read_document(path, options.encoding)
    else:
        lines = read_text(path, options.encoding).splitlines()
    return [line.strip() for line in lines if line.strip()]
