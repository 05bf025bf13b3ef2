"""From the options that `run` and `compare` share to tasks and a loop."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langgraph_reflexion.cli.fields import fields_line
from langgraph_reflexion.cli.grading import Grading
from langgraph_reflexion.cli.inputs import FIELD_OPTIONS
from langgraph_reflexion.cli.labels import labels_of
from langgraph_reflexion.cli.objects import agent_named, evaluators_named, model_when_needed
from langgraph_reflexion.cli.stores import EXAMPLES, open_store
from langgraph_reflexion.cli.tasks.files import TaskFile
from langgraph_reflexion.cli.terminal import Terminal
from langgraph_reflexion.core.documents import read_document
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.experiments.batch.task import Task, check_tasks
from langgraph_reflexion.graphs import Limits, create_reflexion, recipes
from langgraph_reflexion.graphs.recipes.general import GENERAL_CRITERIA, answered
from langgraph_reflexion.graphs.recipes.sql.database import Database
from langgraph_reflexion.graphs.reflexion import Graph
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.memory.proof.holdout import HOLDOUT
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import CommandCheck, Rubric
from langgraph_reflexion.nodes.evaluators.grading import When
from langgraph_reflexion.nodes.evaluators.protocol import Evaluator

_OLDER = "Some results are from an older version, which used fewer fields."
_RECIPES_OF = {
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
_OWN = ("agent", "evaluator", "irreversible", "repeatable")


@dataclass(frozen=True)
class Setup:
    """`settings` is what results depend on, for resuming and for the report."""

    recipe: Callable[..., Graph]
    evaluators: list[Any]
    options: dict[str, Any]
    settings: dict[str, Any]
    file: TaskFile
    grading: Grading
    fields: str
    actor: Any

    def build(self, evaluators: Any = None, **more: Any) -> Graph:
        return self.recipe(self.actor, evaluators or self.evaluators, **self.options | more)

    def checked_tasks(self) -> list[Task]:
        """Checked on a stand-in, so that bad input is refused before a model is downloaded."""
        options = {name: x for name, x in self.options.items() if (name, x) != ("strategy", "auto")}
        actor = ScriptedChatModel([]) if isinstance(self.actor, str) else self.actor
        stand_in = self.recipe(actor, self.evaluators, **options)
        return check_tasks(stand_in, self.grading.tasks())

    def store(self, location: str | None, options: Namespace) -> LessonStore:
        # These actors have prompts of their own, with no place for an example.
        shows = options.recipe not in ("translate", "alfworld") and not options.react
        holdout = 0 if options.command == "compare" else HOLDOUT  # its other arms are the control
        return open_store(location, options, EXAMPLES * shows, holdout)

    def say_fields(self, *, resumes_older: bool = False) -> None:
        if line := self.fields:
            Terminal(stderr=True).line(f"{line} {_OLDER}" if resumes_older else line, "dim")


def set_up(options: Namespace, file: TaskFile) -> Setup:
    grading = Grading(file, options)
    names = ("instructions", "threshold", "max_attempts", "strategy", "candidates", *_RECIPES_OF)
    values = ((name, getattr(options, name, None)) for name in names)
    chosen = {name: value for name, value in values if value is not None and value is not False}
    for name, allowed in _RECIPES_OF.items():
        if name in chosen and options.recipe not in allowed:
            recipes_named = " or ".join(filter(None, allowed))
            raise InputError(f"--{name.replace('_', '-')} goes with --recipe {recipes_named}.")
    if options.recipe == "qa" and options.max_steps and not options.react:
        Terminal(stderr=True).line("--max-steps has no effect on qa without --react.", "yellow")
    if options.agent and (options.recipe or options.one_prompt):
        raise InputError("--agent is the actor. Leave out --recipe and --one-prompt.")
    if options.glossary:
        chosen["glossary"] = read_document(options.glossary, options.encoding)
    if options.recipe == "classify":
        chosen["labels"] = labels_of(options, file)
    if options.recipe == "sql" and not options.database:
        raise InputError(
            "--recipe sql needs --database: a SQLite file, or a script that builds one."
        )
    rubric = Rubric.from_file(options.rubric, encoding=options.encoding) if options.rubric else None
    settings = {
        "model": options.model,
        "recipe": options.recipe,
        "checks": options.check,
        "rubric": rubric and digest(repr(rubric.criteria)),
        "patience": options.patience,
        **{name: given for name in (*FIELD_OPTIONS, *_OWN) if (given := getattr(options, name))},
        **({"reveal": True} if options.reveal else {}),
        **({} if options.examples is None else {"examples": options.examples}),
        **({} if options.holdout is None else {"holdout": options.holdout}),
        **chosen,
    }
    if options.database:
        chosen["database"] = database = Database(options.database, encoding=options.encoding)
        settings["database"] = digest(database.schema)
    repeatable = options.repeatable or ()
    limits = Limits(
        patience=options.patience,
        irreversible_tools=options.irreversible or (),
        repeatable_tools="all" if "all" in repeatable else repeatable,
    )
    chosen = {**grading.options(), **chosen, "limits": limits}
    actor = agent_named(options.agent) if options.agent else options.model
    if options.agent:
        chosen["model"] = model_when_needed(options.model)

    evaluators: list[Any] = [CommandCheck(command) for command in options.check]
    evaluators += evaluators_named(options.evaluator)
    default: Evaluator | None
    recipe: Callable[..., Graph]
    if options.one_prompt and not options.recipe:
        del chosen["one_prompt"]
        chosen |= {"criteria": rubric.criteria} if rubric else {}
        recipe, default = recipes.create_one_prompt, answered
    else:
        evaluators += [rubric] if rubric else []
        recipe = (
            getattr(recipes, f"create_{options.recipe}") if options.recipe else create_reflexion
        )
        default = None if options.recipe else Rubric(GENERAL_CRITERIA)
    own = grading.evaluators()
    if default and not evaluators:
        evaluators = [When(lambda data: not any(x.applies(data) for x in own), default)]
    line = fields_line(file, grading, options)
    return Setup(recipe, [*own, *evaluators], chosen, settings, file, grading, line, actor)
