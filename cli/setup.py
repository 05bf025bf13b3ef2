"""From the options that `run` and `compare` share to tasks and a loop."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langgraph_reflexion.cli.tasks.files import read_tasks
from langgraph_reflexion.core.documents import read_document
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.experiments.batch.task import Task, as_tasks, check_tasks
from langgraph_reflexion.graphs import Limits, create_reflexion, recipes
from langgraph_reflexion.graphs.recipes.alfworld import find_games
from langgraph_reflexion.graphs.recipes.general import GENERAL_CRITERIA
from langgraph_reflexion.graphs.reflexion import Graph
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import CommandCheck, Rubric

_TASK_ALIASES = {"acronym": ["title"], "dialogue": ["context"], "translate": ["text", "source"]}
_RECIPES_OF = {
    "one_prompt": (None, "translate"),
    "react": ("qa",),
    "max_steps": ("alfworld", "qa"),
    "source": ("translate",),
    "target": ("translate",),
    "glossary": ("translate",),
}


def task_records(options: Namespace) -> list[dict[str, Any]]:
    if (options.task is None) == (options.tasks is None):
        one = ' or one "TASK", not both' if options.command == "run" else ""
        raise InputError(f"Give --tasks FILE{one}.")
    if options.task is not None:
        return [{"task": options.task}]
    if options.recipe == "alfworld" and (
        options.tasks.is_dir() or options.tasks.suffix == ".tw-pddl"
    ):
        return find_games(options.tasks)[: options.limit]
    aliases, whole = _TASK_ALIASES.get(options.recipe, []), options.recipe == "translate"
    found = read_tasks(options.tasks, encoding=options.encoding, aliases=aliases, whole=whole)
    return found[: options.limit]


@dataclass(frozen=True)
class Setup:
    """`settings` is what results depend on, for resuming and for the report."""

    recipe: Callable[..., Graph]
    evaluators: list[Any]
    options: dict[str, Any]
    settings: dict[str, Any]

    def build(self, model: Any, **more: Any) -> Graph:
        return self.recipe(model, self.evaluators, **self.options, **more)

    def checked_tasks(self, records: list[dict[str, Any]]) -> list[Task]:
        """Checked on a stand-in, so that bad input is refused before a model is downloaded."""
        tasks = as_tasks(records)
        check_tasks(self.build(ScriptedChatModel([])), tasks)
        return tasks


def set_up(options: Namespace) -> Setup:
    names = ("instructions", "threshold", "max_attempts", "strategy", *_RECIPES_OF)
    values = ((name, getattr(options, name, None)) for name in names)
    chosen = {name: value for name, value in values if value is not None and value is not False}
    for name, allowed in _RECIPES_OF.items():
        if name in chosen and options.recipe not in allowed:
            recipes_named = " or ".join(filter(None, allowed))
            raise InputError(f"--{name.replace('_', '-')} goes with --recipe {recipes_named}.")
    if options.glossary:
        chosen["glossary"] = read_document(options.glossary, options.encoding)
    rubric = Rubric.from_file(options.rubric, encoding=options.encoding) if options.rubric else None
    settings = {
        "model": options.model,
        "recipe": options.recipe,
        "checks": options.check,
        "rubric": rubric and digest(repr(rubric.criteria)),
        "patience": options.patience,
        **chosen,
    }
    chosen["limits"] = Limits(patience=options.patience)

    evaluators: list[Any] = [CommandCheck(command) for command in options.check]
    if options.one_prompt and not options.recipe:
        del chosen["one_prompt"]
        chosen |= {"criteria": rubric.criteria} if rubric else {}
        return Setup(recipes.create_one_prompt, evaluators, chosen, settings)
    evaluators += [rubric] if rubric else []
    if options.recipe:
        return Setup(getattr(recipes, f"create_{options.recipe}"), evaluators, chosen, settings)
    return Setup(create_reflexion, evaluators or [Rubric(GENERAL_CRITERIA)], chosen, settings)
