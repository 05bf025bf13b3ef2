"""The user's own Python objects, named as `MODULE:NAME` or `FILE.py:NAME`."""

import inspect
import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

from langgraph_reflexion.core.errors import InputError, describe
from langgraph_reflexion.models.names import load_model
from langgraph_reflexion.models.wrappers import DeferredModel
from langgraph_reflexion.nodes.evaluators.grading import listed


def load_object(flag: str, name: str) -> Any:
    """Import the object that a flag names."""
    module, _, attribute = name.rpartition(":")
    if not module or not attribute:
        raise InputError(f"{flag} is {name!r}. Use MODULE:NAME or FILE.py:NAME.")
    folders = [Path.cwd()]
    if module.endswith(".py"):
        if not (file := Path(module).expanduser().resolve()).is_file():
            raise InputError(f"{flag} {name}: there is no file {module}.")
        folders, module = [file.parent, *folders], file.stem
    sys.path[:0] = map(str, folders)
    try:
        return attrgetter(attribute)(import_module(module))
    except Exception as error:
        raise InputError(f"Cannot load {flag} {name}. {describe(error)}") from error


def agent_named(name: str) -> Any:
    """Load `--agent`. As in langgraph.json, a function with no arguments builds the agent."""
    agent = load_object("--agent", name)
    if not inspect.isfunction(agent) or inspect.signature(agent).parameters:
        return agent
    try:
        return agent()
    except Exception as error:
        raise InputError(f"--agent {name} failed to build. {describe(error)}") from error


def evaluators_named(names: Sequence[str]) -> list[Any]:
    """Load each `--evaluator`, which may be a list of evaluators."""
    return [one for name in names for one in listed(load_object("--evaluator", name))]


def model_when_needed(name: str) -> DeferredModel:
    """A model that loads at its first call, so that a run which makes none downloads nothing."""
    load = cache(partial(load_model, name))
    if not name.startswith("local"):
        load()  # a missing key is found now
    return DeferredModel(load, embedded=name.startswith("local"))
